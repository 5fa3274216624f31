"""Writes the log: every row gets the time, its thread and its cause."""

from contextlib import AbstractContextManager
from typing import TypeVar

from greenlet import getcurrent

from explorer.engine.threads import HostThread
from explorer.errors import SimulatedError
from explorer.trace import NULL, Recorder

Failure = TypeVar("Failure", bound=SimulatedError)


class _Because:
    """A class, since a generator costs more here than the rows that it surrounds."""

    __slots__ = ("_cause", "_thread")

    def __init__(self, thread: HostThread, cause: int) -> None:
        self._thread = thread
        self._cause = cause

    def __enter__(self) -> int:
        self._thread.cause, self._cause = self._cause, self._thread.cause
        return self._thread.cause

    def __exit__(self, *_: object) -> None:
        self._thread.cause = self._cause


class Journal:
    """The part of the engine that records. `Engine` adds the part that schedules."""

    def __init__(self) -> None:
        self.now = 0
        self.recorder = Recorder()
        self.symbols = self.recorder.symbols
        self._log = self.recorder["log"]
        self._waits = self.recorder["waits"]
        self._wait_end = self._waits.offsets["last_step"]
        self.main = HostThread("main", self.symbols["main"], getcurrent(), daemon=False)
        self.current = self.main
        self.main.cause = self.log("start", "main")

    @property
    def steps(self) -> int:
        return self._log.rows

    def log(
        self,
        kind: str,
        subject: str = "",
        *,
        device: int = NULL,
        stream: int = NULL,
        ref: int = NULL,
        size: int = NULL,
        detail: str = "",
        cause: int = NULL,
        after: int = NULL,
        on_device: bool = False,
    ) -> int:
        """Add a row and return its step. It is the current thread's unless `on_device`."""
        table, symbols, thread = self._log, self.symbols, self.current
        row = table.pack(
            self.now,
            device,
            0 if on_device else thread.symbol,
            stream,
            symbols[kind],
            symbols[subject],
            ref,
            size,
            symbols[detail],
            thread.cause if cause == NULL else cause,
            after,
        )
        step = table.rows
        table.rows = step + 1
        table.cells.frombytes(row)
        return step

    def open_wait(
        self,
        device: int,
        thread: str,
        stream: int,
        reason: str,
        awaited: str,
        ref: int,
        source: str,
        step: int,
    ) -> int:
        """Add the blocked span of a thread, or else of a stream, and return its row."""
        table, symbols = self._waits, self.symbols
        who, what = symbols[thread], symbols[awaited]
        row = table.pack(
            device, who, stream, symbols[reason], what, ref, symbols[source], step, NULL
        )
        table.rows += 1
        table.cells.frombytes(row)
        return table.rows - 1

    def close_wait(self, row: int, step: int) -> None:
        self._waits.cells[row * self._waits.width + self._wait_end] = step

    def because(self, step: int) -> AbstractContextManager[int]:
        """Make `step` the cause of what the current thread logs in the block."""
        return _Because(self.current, step)

    def fail(
        self,
        error: Failure,
        subject: str = "",
        *,
        device: int = NULL,
        stream: int = NULL,
        size: int = NULL,
        allocator: str = "",
        cause: SimulatedError | int = NULL,
    ) -> Failure:
        """Log `error` and return it for raising. An error given as `cause` counts as handled."""
        if isinstance(cause, SimulatedError):
            self.recover(cause)
            error.__cause__ = cause
            cause = NULL if cause.step is None else cause.step
        errors = self.recorder["errors"]
        error.step = self.log(
            "error",
            subject,
            device=device,
            stream=stream,
            ref=errors.rows,
            size=size,
            detail=str(error),
            cause=cause,
        )
        error.row = errors.add(
            step=error.step,
            device=device,
            operation=error.operation,
            subject=subject,
            code=error.code,
            status=None if error.code is None else error.code.name,
            reason=error.reason,
            message=error.message,
            size_bytes=size,
            allocator=allocator,
            stream=stream,
        )
        return error

    def recover(self, error: SimulatedError) -> None:
        """Mark `error` as handled: its caller retries or carries on, so it is no failure."""
        if error.row is not None:
            self.recorder["errors"].update(error.row, handled=True)

    def note_quirk(self, subject: str, message: str, *, device: int = NULL) -> int:
        """Mark a moment at which upstream's surprising behaviour is being reproduced."""
        return self.log("quirk", subject, device=device, detail=message)
