"""The scheduler. The caller is the thread `main`, and runs the others whenever it blocks."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from heapq import heappop, heappush
from typing import Any, Protocol

from greenlet import GreenletExit, getcurrent, greenlet

from explorer.engine.journal import Journal
from explorer.engine.source import user_line
from explorer.engine.threads import Blocked, HostThread, Signal
from explorer.errors import DeadlockError, ExplorerError, LimitError, UsageError
from explorer.trace import NULL

MAX_STEPS = 10_000_000
MAX_TIME_NS = 2**62


class Actor(Protocol):
    """A thread or stream. Changing its `token` cancels what was scheduled for it."""

    token: int

    def resume(self) -> Any: ...


class Engine(Journal):
    """Runs actors in the order of (time, scheduling order), so that a run always repeats."""

    def __init__(self, max_steps: int = MAX_STEPS) -> None:
        super().__init__()
        self.max_steps = max_steps
        self.threads: dict[str, HostThread] = {"main": self.main}
        self.closed = False
        self._agenda: list[tuple[int, int, Actor, int]] = []
        self._order = 0
        self._os_thread = threading.current_thread()
        self._scheduling = False
        self._quiet: Signal = []
        self._is_finished: Callable[[], bool] = bool
        self._deferring = False
        self._atomic_depth = 0
        self._pending: BaseException | None = None  # to be raised on main, between steps
        self._waits = self.recorder["waits"]

    def schedule(self, actor: Actor, delay: int) -> None:
        self._order += 1
        heappush(self._agenda, (self.now + delay, self._order, actor, actor.token))

    def spend(self, duration: int) -> None:
        """Keep the current thread busy. Every simulated call starts with this."""
        thread = self.current
        if getcurrent() is not thread.greenlet or self._log.rows > self.max_steps:
            self.check_caller()
        end, agenda = self.now + duration, self._agenda
        if not agenda or agenda[0][0] > end:
            self.now = end
            return
        self._order += 1
        heappush(agenda, (end, self._order, thread, thread.token))
        if thread is self.main:
            self._run_others(interruptible=False)
        else:
            self.main.resume()

    def sleep(self, duration: int) -> None:
        """Leave the current thread idle."""
        self.check_caller()
        self.log("sleep", detail=f"{duration} ns")
        self.schedule(self.current, duration)
        self._suspend()

    def notify(self, waiters: Signal) -> None:
        """Have the threads that wait on a signal look at their conditions again."""
        for thread in waiters:
            self.schedule(thread, 0)
        waiters.clear()

    def wait_until(
        self,
        condition: Callable[[], object],
        waiters: Signal,
        reason: str,
        awaited: str,
        *,
        device: int = NULL,
        ref: int = NULL,
        timeout: int | None = None,
        idle: bool = False,
    ) -> bool:
        """Block until `condition` holds, or return False after `timeout` nanoseconds.

        The span goes into the waits frame, unless it is a worker that is merely `idle`.
        Raises DeadlockError on main if nothing is left that could make the condition true.
        """
        self.check_caller()
        if condition():
            return True
        thread = self.current
        deadline = None if timeout is None else self.now + timeout
        if not idle:
            row, step = self._begin_wait(reason, awaited, device, ref)
        try:
            while not condition():
                if deadline is not None:
                    if self.now >= deadline:
                        return False
                    self.schedule(thread, deadline - self.now)
                waiters.append(thread)
                try:
                    self._suspend()
                finally:
                    if thread in waiters:
                        waiters.remove(thread)
            return True
        finally:
            if not idle and not self.closed:
                thread.blocked = None
                end = self.log("resume", awaited, device=device, ref=row, cause=step)
                self._waits.update(row, last_step=end)

    def wait_for_everything(self, is_finished: Callable[[], bool]) -> None:
        """On main, run until nothing is scheduled. Work that is left then is a deadlock."""
        self._is_finished = lambda: (
            is_finished()
            and all(thread.daemon or thread is self.main for thread in self.threads.values())
        )
        self.wait_until(
            lambda: not self._agenda and self._is_finished(), self._quiet, "all", "all work"
        )
        self.log("idle")

    def source_line(self) -> str:
        source = self.current.source
        return user_line() if source is None else source

    def spawn(self, name: str, function: Callable[[], Any], *, daemon: bool = False) -> HostThread:
        """Start a thread on the current one's device. It first runs when the caller blocks."""
        self.check_caller()
        unique, number = name, 1
        while unique in self.threads:
            number += 1
            unique = f"{name} #{number}"
        step = self.log("spawn", unique)
        runner = greenlet(lambda: self._run_thread(thread, function, step))
        thread = HostThread(unique, self.symbols[unique], runner, daemon=daemon)
        thread.device = self.current.device
        self.threads[unique] = thread
        self.schedule(thread, 0)
        return thread

    def join(self, thread: HostThread) -> Any:
        """Wait for `thread` to end and return what its function returned."""
        self.wait_until(lambda: thread.done, thread.ended, "thread", thread.name)
        assert thread.end_step is not None
        self.log("join", thread.name, after=thread.end_step)
        return thread.result

    def check_caller(self) -> None:
        """Raise unless the caller may drive the simulation now."""
        if getcurrent() is not self.current.greenlet:
            if self.closed:
                raise UsageError("this simulation is closed")
            if threading.current_thread() is not self._os_thread:
                raise UsageError("a simulation belongs to the OS thread that made it")
            if self._scheduling:
                raise UsageError("this simulation is already running and cannot be re-entered")
            self.main.greenlet = getcurrent()
            self.main.resume = self.main.greenlet.switch
        if self._log.rows > self.max_steps:
            raise LimitError(f"the simulation passed its limit of {self.max_steps:,} steps")
        if self.now > MAX_TIME_NS:
            raise LimitError("the simulated clock passed its limit of 146 years")

    @contextmanager
    def atomic(self) -> Iterator[None]:
        """Hold back an interrupt, or another thread's exception, until the block has ended."""
        self.check_caller()
        if self.current is not self.main:
            yield
            return
        with self.interrupts_deferred():
            self._atomic_depth += 1
            try:
                yield
            finally:
                self._atomic_depth -= 1
        self.checkpoint()

    def checkpoint(self) -> None:
        """On main, raise what has been held back."""
        if self._pending is not None and self.current is self.main and not self._atomic_depth:
            error, self._pending = self._pending, None
            raise error

    @contextmanager
    def interrupts_deferred(self) -> Iterator[None]:
        """Turn Ctrl-C into a KeyboardInterrupt at the next wait or `checkpoint`."""
        if (
            self._deferring
            or self._os_thread is not threading.main_thread()
            or signal.getsignal(signal.SIGINT) is not signal.default_int_handler
        ):
            yield
            return
        self._deferring = True
        signal.signal(signal.SIGINT, self._on_interrupt)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, signal.default_int_handler)
            self._deferring = False
        self.checkpoint()

    def close(self) -> None:
        """Unwind every thread. Nothing can run afterwards."""
        if self.closed:
            return
        if self._scheduling or threading.current_thread() is not self._os_thread:
            raise UsageError("only the thread that made a simulation can close it")
        self.closed = True
        self.main.greenlet = greenlet()  # nobody's, so that every later call is checked
        self._agenda.clear()
        for thread in list(self.threads.values()):
            if thread is not self.main:
                thread.greenlet.parent = getcurrent()
                with suppress(ExplorerError):
                    thread.greenlet.throw()

    def _on_interrupt(self, *_: object) -> None:
        if isinstance(self._pending, KeyboardInterrupt):
            raise KeyboardInterrupt  # asked twice: some thread is not giving way
        self._pending = KeyboardInterrupt()

    def _begin_wait(self, reason: str, awaited: str, device: int, ref: int) -> tuple[int, int]:
        source = self.source_line()
        self.current.blocked = Blocked(awaited, source)
        step = self.log("block", awaited, device=device, ref=self._waits.rows, detail=reason)
        row = self._waits.add(
            device=device,
            thread=self.current.name,
            reason=reason,
            awaited=awaited,
            ref=ref,
            source=source,
            first_step=step,
        )
        return row, step

    def _suspend(self) -> None:
        if self.current is self.main:
            self._run_others(interruptible=not self._atomic_depth)
        else:
            self.main.resume()

    def _run_others(self, *, interruptible: bool) -> None:
        if not self._deferring:
            with self.interrupts_deferred():
                self._run_until_main(interruptible)
        else:
            self._run_until_main(interruptible)

    def _run_until_main(self, interruptible: bool) -> None:
        agenda, main = self._agenda, self.main
        self._scheduling = True
        try:
            while agenda:
                if interruptible and self._pending is not None:
                    break
                time, _, actor, token = heappop(agenda)
                if token != actor.token:
                    continue
                self.now = time
                if actor is main:
                    return
                actor.token = token + 1
                if type(actor) is HostThread:
                    self.current = actor
                actor.resume()
                self.current = main
        finally:
            self._scheduling = False
            self.current = main
            main.token += 1
        if self._pending is not None:
            error, self._pending = self._pending, None
            raise error
        if not (self._quiet and self._is_finished()):
            raise self._deadlock()

    def _run_thread(self, thread: HostThread, function: Callable[[], Any], spawned: int) -> None:
        thread.cause = self.log("start", thread.name, cause=spawned, after=spawned)
        try:
            thread.result = function()
        except GreenletExit:
            return
        except BaseException as error:
            error.add_note(f"(raised on the simulated thread {thread.name!r})")
            self._pending = self._pending or error
        if not self.closed:
            thread.end_step = self.log("exit", thread.name)
            del self.threads[thread.name]
            self.notify(thread.ended)
            thread.greenlet.parent = self.main.greenlet

    def _deadlock(self) -> DeadlockError:
        stuck = [
            f"{thread.name} waits for {blocked.awaited}"
            + (f" at {blocked.source}" if blocked.source else "")
            for thread in self.threads.values()
            if (blocked := thread.blocked)
        ]
        message = "nothing can run any more: " + "; ".join(stuck)
        step = self.log("deadlock", self.main.name, detail=message)
        return self.fail(DeadlockError(None, "wait", message, "deadlock"), "main", cause=step)
