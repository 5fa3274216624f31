"""RtCallbackManager: runs host functions, in order, once their streams have got that far."""

from collections.abc import Callable
from contextlib import suppress

from explorer.acl import Event, Stream
from explorer.engine import BlockingQueue, QueueStopped
from explorer.errors import AclError, GeError
from explorer.ge.process import Process
from explorer.ge.status import GeStatus

Entry = tuple[Event, Callable[[], object]]


class CallbackManager:
    """Its thread starts at once, on the caller's device."""

    def __init__(self, process: Process, owner: str, timeout_ms: int = -1) -> None:
        self._process = process
        self._engine = engine = process.acl.engine
        self._owner = owner
        self._timeout_ms = timeout_ms
        self._queue = BlockingQueue[Entry | None](engine, f"the callbacks of {owner}")
        self._failure: tuple[GeStatus, AclError] | None = None
        self._thread = engine.spawn(f"{owner} callbacks", self._serve, daemon=True)

    def register(self, stream: Stream, callback: Callable[[], object]) -> None:
        """Call `callback` after what `stream` holds now. Waits while 2,048 are queued."""
        event = None
        try:
            event = self._process.acl.create_event(
                kind="flag", flags=["capture_stream_progress"], owner=self._owner
            )
            stream.record(event)
        except AclError as error:
            if event:
                event.destroy()
            raise self._fail(GeStatus.RT_FAILED, "no event was recorded", error) from error
        self._queue.put((event, callback))

    def destroy(self) -> None:
        """Run what is queued and end the thread. Raises GeError if a wait failed or timed out."""
        if self._thread is self._engine.current:  # a callback cannot wait for itself
            self._queue.try_put(None)
            return
        if not self._thread.done:
            with suppress(QueueStopped):
                self._queue.put(None)
        self._engine.join(self._thread)
        for entry in self._queue.stop():
            if entry:
                entry[0].destroy()
        failure, self._failure = self._failure, None
        if failure:
            raise self._fail(failure[0], "a callback's wait failed", failure[1])

    def _serve(self) -> None:
        while entry := self._queue.get():
            event, callback = entry
            try:
                event.synchronize(self._timeout_ms)
            except AclError as error:
                timed_out = error.reason == "timeout"
                if self._failure:
                    self._engine.recover(self._failure[1])
                self._failure = (GeStatus.FAILED if timed_out else GeStatus.RT_FAILED), error
                if not timed_out:
                    event.destroy()
                    return
            event.destroy()
            self._process.call_back(callback)

    def _fail(self, code: GeStatus, message: str, cause: AclError) -> GeError:
        return self._process.fail(code, "callback", self._owner, message, cause=cause)
