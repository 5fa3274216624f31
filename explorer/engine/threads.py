"""A simulated host thread, and the signal that it sleeps on."""

from dataclasses import dataclass
from typing import Any

from greenlet import greenlet

from explorer.trace import NULL

Signal = list["HostThread"]  # the threads to wake when something changes


@dataclass(slots=True)
class Blocked:
    """What a thread is waiting for, for the message of a deadlock."""

    awaited: str
    source: str


class HostThread:
    """One thread of the simulated process. `Simulation.spawn` starts one."""

    def __init__(self, name: str, symbol: int, runner: greenlet, *, daemon: bool) -> None:
        self.name = name
        self.symbol = symbol
        self.greenlet = runner
        self.resume = runner.switch
        self.token = 0
        self.daemon = daemon  # a library's worker: nobody waits for it to end
        self.cause = NULL  # the log row that its next rows follow from
        self.engine: object = None
        self.in_callback = False  # running a stream's callback, which may do little
        self.device: int | None = None
        self.source: str | None = None  # a scenario's line, in place of Python's
        self.blocked: Blocked | None = None
        self.end_step: int | None = None
        self.ended: Signal = []
        self.result: Any = None

    @property
    def done(self) -> bool:
        return self.end_step is not None

    def __repr__(self) -> str:
        return f"<HostThread {self.name!r}>"
