"""A debugger for the Ascend runtime that needs no Ascend card."""

from explorer.errors import (
    AclError,
    DeadlockError,
    ExplorerError,
    GeError,
    InputError,
    SimulatedError,
)
from explorer.ge import Model
from explorer.simulation import Simulation
from explorer.trace import Trace

__all__ = [
    "AclError",
    "DeadlockError",
    "ExplorerError",
    "GeError",
    "InputError",
    "Model",
    "SimulatedError",
    "Simulation",
    "Trace",
]
