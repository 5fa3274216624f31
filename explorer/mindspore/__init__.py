"""MindSpore 2.3's device memory: the dynamic pool, its actor, SOMAS and the tracker."""

from explorer.mindspore.graph import KernelGraph
from explorer.mindspore.session import MindSpore
from explorer.mindspore.somas.lifetime_files import read_lifetimes
from explorer.mindspore.somas.lifetimes import Lifetime, plan_lifetimes
from explorer.mindspore.somas.solver import Plan
from explorer.mindspore.status import MindSporeError

__all__ = [
    "KernelGraph",
    "Lifetime",
    "MindSpore",
    "MindSporeError",
    "Plan",
    "plan_lifetimes",
    "read_lifetimes",
]
