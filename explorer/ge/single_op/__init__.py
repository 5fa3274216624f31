"""Single operators: kernels launched one at a time, with a cache and a workspace per stream."""

from explorer.ge.single_op.manager import SingleOpManager
from explorer.ge.single_op.operator import Operator

__all__ = ["Operator", "SingleOpManager"]
