"""Feeds a recording's requests to the allocator model."""

from dataclasses import dataclass

from explorer.acl.profiles import MAX_MEMORY
from explorer.readers.snapshot.history import (
    ALLOC,
    FORCED_RELEASE,
    FREE,
    OOM,
    RELEASE,
    History,
    Span,
    collector_paused,
)
from explorer.torch_npu import messages
from explorer.torch_npu.cache import Cache
from explorer.torch_npu.chunks import Chunk
from explorer.torch_npu.config import Config
from explorer.whatif.counting_driver import CountingDriver


@dataclass(frozen=True, slots=True)
class Failure:
    """`allocation` counts the recording's allocations from 0; None is the starting state."""

    allocation: int | None
    owner: str
    size_bytes: int
    reserved_bytes: int
    idle_bytes: int  # reserved, yet of no use to this request
    message: str


@dataclass(frozen=True, slots=True)
class Setup:
    history: History
    config: Config
    padding: int
    memory: int | None = None  # what the pool can get
    total: int | None = None  # what the device reports, of which a fraction is taken


class Player:
    """Predicts blindly: it reads the sizes and order of requests, and places them all anew."""

    def __init__(self, setup: Setup, driver: CountingDriver) -> None:
        self.setup = setup
        self.driver = driver
        self.cache = Cache(setup.config, driver, setup.total or setup.memory or MAX_MEMORY)
        self.failure: Failure | None = None
        self.stopped = False  # by a failure that the recorded program did not have
        self.allocations = 0
        self._chunks: dict[Span, Chunk] = {}
        self._copies: dict[Span, Span] = {}  # the blocks of the replay's own trace
        self._start: list[Span] = []

    @classmethod
    def run(cls, setup: Setup, *, record: bool = False) -> "Player":
        limit = MAX_MEMORY if setup.memory is None else setup.memory
        player = cls(setup, CountingDriver(limit, record=record))
        with collector_paused():
            player.play()
        return player

    def play(self) -> None:
        for span in self.setup.history.start:
            if span.kind == "block" and not self.allocate(span, None):
                return
        self.mark_start()
        previous = -1
        for action, span, _ in self.setup.history.events:
            if action == ALLOC:
                if not self.allocate(span, self.allocations):
                    return
                self.allocations += 1
            elif action == FREE:
                self.free(span)
            elif action == RELEASE and (previous != RELEASE or span.private):
                self.empty_cache(span.private)
            elif action == OOM:
                self._try_again(span)
            previous = action

    def history(self) -> History:
        """What the model did. It needs a run with `record`."""
        setup = self.setup
        events = self.driver.events or []
        return History(setup.history.device, self._start, events, setup.total or setup.memory)

    def mark_start(self) -> None:
        """Make everything so far the starting state of the replay's trace."""
        if self.driver.events:
            self._start = [span for _, span, _ in self.driver.events]
            self._start.sort(key=lambda span: span.kind == "block")
            self.driver.events.clear()

    def allocate(self, span: Span, number: int | None) -> Chunk | None:
        size = self.setup.config.block_size(span.requested, self.setup.padding)
        chunk = self.cache.allocate(size, span.stream, span.private)
        if chunk is None:
            self.fail(span, size, number)
            self.stopped = True
        else:
            self.lend(span, chunk)
        return chunk

    def lend(self, span: Span, chunk: Chunk) -> None:
        self._chunks[span] = chunk
        if self.driver.events is not None:
            segment = chunk.segment
            copy = self._copies[span] = Span(
                "block",
                chunk.address,
                chunk.size,
                span.requested,
                span.stream,
                span.owner,
                span.purpose or "tensor",
            )
            if not segment.page_size:
                copy.parent = self.driver.spans[segment, segment.address]
            self.driver.events.append((ALLOC, copy, None))

    def free(self, span: Span) -> None:
        if chunk := self._chunks.pop(span, None):
            self.cache.free(chunk)
            if self.driver.events is not None:
                self.driver.events.append((FREE, self._copies.pop(span), None))

    def empty_cache(self, private: int) -> None:
        self.driver.release_action = RELEASE
        self.cache.release_cached(private)
        self.driver.release_action = FORCED_RELEASE

    def fail(self, span: Span, size: int, number: int | None, message: str = "") -> None:
        cache, driver = self.cache, self.driver
        message = message or messages.out_of_memory(
            cache, size, self.setup.history.device, cache.active, driver.free_bytes
        )
        idle = cache.reserved - cache.active
        self.failure = self.failure or Failure(
            number, span.owner, size, cache.reserved, idle, message
        )
        if driver.events is not None:
            request = Span("request", 0, size, size, span.stream, span.owner, message)
            driver.events.append((OOM, request, None))

    def _try_again(self, request: Span) -> None:
        """A request that failed when recorded. Its life is unknown, so it is freed at once."""
        size = self.setup.config.block_size(request.size, 0)  # recorded with its padding
        if chunk := self.cache.allocate(size, request.stream):
            self.lend(request, chunk)
            self.free(request)
        else:
            self.fail(request, size, self.allocations)
