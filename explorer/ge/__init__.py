"""Graph Engine: the session, its ModelExecutor, loaders and allocators."""

from explorer.ge.model import Model
from explorer.ge.options import Options
from explorer.ge.requests import Request
from explorer.ge.session import Session
from explorer.ge.single_op import Operator
from explorer.ge.status import GeStatus

__all__ = ["GeStatus", "Model", "Operator", "Options", "Request", "Session"]
