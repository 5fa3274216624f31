"""Holds back Ctrl-C, and other threads' exceptions, until main is between two steps."""

# The public module wraps these in enum conversions that cost more than a simulated call does.
import _signal  # type: ignore[import-not-found]
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import wraps
from typing import Any, TypeVar, cast

from explorer.engine.journal import Journal

Result = TypeVar("Result")
Method = TypeVar("Method", bound=Callable[..., Any])

_ALREADY_DEFERRING = nullcontext()


class Interruptible(Journal):
    """The part of the engine that decides when an exception may reach main."""

    def __init__(self) -> None:
        super().__init__()
        self.deferring = False
        self._os_thread = threading.current_thread()
        self._gets_signals = self._os_thread is threading.main_thread()
        self._atomic_depth = 0
        self._pending: BaseException | None = None

    def check_caller(self) -> None:
        raise NotImplementedError

    def _make_threads_yield(self) -> None:
        raise NotImplementedError

    def raise_on_main(self, error: BaseException) -> None:
        """Hand over an exception of the current thread. Main raises it between steps."""
        place = f"on the simulated thread {self.current.name!r}"
        if self._pending is None:
            error.add_note(f"(raised {place})")
            self._pending = error
            self._make_threads_yield()
        else:
            self._pending.add_note(f"(and {place}: {error!r})")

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

    def interrupts_deferred(self) -> AbstractContextManager[None]:
        """Turn Ctrl-C into a KeyboardInterrupt at the next wait or `checkpoint`."""
        return _ALREADY_DEFERRING if self.deferring else self._defer()

    @contextmanager
    def _defer(self) -> Iterator[None]:
        replaced = self._start_deferring()
        try:
            yield
        finally:
            self._stop_deferring(replaced)

    def call_deferring(
        self, function: Callable[..., Result], /, *args: Any, **kwargs: Any
    ) -> Result:
        """As a call inside `interrupts_deferred`, but quicker. Not while already deferring."""
        self.check_caller()
        replaced = self._start_deferring()
        try:
            return function(*args, **kwargs)
        finally:
            self._stop_deferring(replaced)

    def _start_deferring(self) -> bool:
        """Say whether Python's own handler was replaced. A program's handler is left alone."""
        replace = (
            self._gets_signals and _signal.getsignal(_signal.SIGINT) is _signal.default_int_handler
        )
        if replace:
            _signal.signal(_signal.SIGINT, self._on_interrupt)
        self.deferring = True
        return replace

    def _stop_deferring(self, replaced: bool) -> None:
        self.deferring = False
        if replaced:
            _signal.signal(_signal.SIGINT, _signal.default_int_handler)
        self.checkpoint()

    def _on_interrupt(self, *_: object) -> None:
        if isinstance(self._pending, KeyboardInterrupt):
            raise KeyboardInterrupt  # asked twice: some thread is not giving way
        interrupt = KeyboardInterrupt()
        interrupt.__context__, self._pending = self._pending, interrupt
        self._make_threads_yield()


def whole_call(method: Method) -> Method:
    """Keep Ctrl-C from leaving half done a method of an object that has an `engine`."""

    @wraps(method)
    def call(self: Any, *args: Any, **kwargs: Any) -> Any:
        if self.engine.deferring:
            return method(self, *args, **kwargs)
        return self.engine.call_deferring(method, self, *args, **kwargs)

    return cast(Method, call)
