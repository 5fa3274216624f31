"""Runs what a user does on the dashboard's own OS thread, and reports what goes wrong."""

import asyncio
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from explorer.errors import ExplorerError


class Events:
    """JupyterLab may deliver widget messages on a subshell's thread, but a simulation belongs to
    the thread of the cell that made it. So every handler is passed to that thread's event loop,
    which also keeps two from running at once.
    """

    def __init__(self, report: Callable[[str], None]) -> None:
        self._report = report
        self._thread = threading.current_thread()
        self._muted = False
        try:
            self._loop: asyncio.AbstractEventLoop | None = asyncio.get_running_loop()
        except RuntimeError:
            self._loop = None

    def call(self, handler: Callable[..., object], *args: Any) -> None:
        if self._loop and threading.current_thread() is not self._thread:
            self._loop.call_soon_threadsafe(self._run, handler, args)
        else:
            self._run(handler, args)

    def on_click(self, button: Any, handler: Callable[..., object], *args: Any) -> None:
        button.on_click(lambda _: self.call(handler, *args))

    def on_change(self, widget: Any, handler: Callable[[Any], object]) -> None:
        """The handler gets the value at the time it runs, so a backlog skips to the newest."""

        def changed(_: object) -> None:
            if not (self._muted and threading.current_thread() is self._thread):
                self.call(lambda: handler(widget.value))

        widget.observe(changed, "value")

    def on_message(
        self, widget: Any, handler: Callable[[dict[str, Any], list[Any]], object]
    ) -> None:
        widget.on_msg(lambda _, content, buffers: self.call(handler, content, buffers))

    def on_enter(self, box: Any, handler: Callable[[], object]) -> None:
        """A text box sends a message when Enter is pressed in it."""
        self.on_message(box, lambda *_: handler())

    @contextmanager
    def muted(self) -> Iterator[None]:
        """Set controls without it counting as the user's doing."""
        outer, self._muted = self._muted, True
        try:
            yield
        finally:
            self._muted = outer

    def _run(self, handler: Callable[..., object], args: tuple[Any, ...]) -> None:
        try:
            handler(*args)
        except ExplorerError as error:
            self._report(str(error))
        except KeyboardInterrupt:
            self._report("Interrupted.")
        except Exception as error:  # JupyterLab would put it in a log that nobody reads
            self._report(f"Unexpected {type(error).__name__}: {error}")
