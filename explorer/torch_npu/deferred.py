"""Frees that wait for other streams, after `record_stream`."""

from collections import Counter, deque
from collections.abc import Callable, Iterable

from explorer.acl import Block, Event, Runtime, Stream


class DeferredFrees:
    """Records an event on each stream that used a block, and completes it after the last."""

    def __init__(self, acl: Runtime, owner: str, complete: Callable[[Block], None]) -> None:
        self.bytes = 0
        self.events = 0
        self._acl = acl
        self._owner = owner
        self._complete = complete
        self._queues: dict[Stream, deque[tuple[Event, Block]]] = {}
        self._awaited: Counter[Block] = Counter()
        self._spare: list[Event] = []

    def add(self, block: Block, streams: Iterable[Stream]) -> None:
        marks = []
        for stream in streams:
            event = self._spare.pop() if self._spare else self._new_event()
            stream.record(event)
            marks.append((stream, event))
        for stream, event in marks:
            self._queues.setdefault(stream, deque()).append((event, block))
        self._awaited[block] = len(marks)
        self.events += len(marks)
        self.bytes += block.size

    def collect(self, *, wait: bool = False) -> None:
        """Complete the frees whose events have finished or, with `wait`, all of them."""
        for stream, queue in list(self._queues.items()):
            while queue:
                event, block = queue[0]
                dropped = event.last_record is not None and event.last_record.status == "dropped"
                if not dropped:
                    if wait:
                        event.synchronize()
                    elif not event.query():
                        break
                queue.popleft()
                self._spare.append(event)
                self.events -= 1
                self._awaited[block] -= 1
                if not self._awaited[block]:
                    del self._awaited[block]
                    self.bytes -= block.size
                    self._complete(block)
            if not queue:
                del self._queues[stream]

    def _new_event(self) -> Event:
        return self._acl.create_event(
            kind="ex", flags=("capture_stream_progress",), owner=self._owner
        )
