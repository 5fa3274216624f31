"""One of the two pools: blocks tiled by buffers, their free lists and their counters."""

from bisect import bisect_left, insort
from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count

from explorer.acl import Block

ALIGNMENT = 512

USED, IDLE, USED_BY_EVENT, EAGER_FREE = "used", "idle", "used_by_event", "eager_free"


@dataclass(eq=False, slots=True)
class PoolBlock:
    """A piece of the arena, or a reservation. It belongs to one pool and one stream for good."""

    pool: "SubPool"
    stream: int
    memory: Block
    address: int
    size: int
    lowest: int | None = None  # the extent of all that was ever allocated in it
    highest: int = 0

    @property
    def extent(self) -> int:
        return 0 if self.lowest is None else self.highest - self.lowest


@dataclass(eq=False, slots=True)
class Buffer:
    block: PoolBlock
    address: int
    size: int
    status: str
    below: "Buffer | None" = None
    above: "Buffer | None" = None
    rank: int = 0  # its place among free buffers of the same size
    row: Block | None = None  # what the trace knows it as, while it is taken
    events: dict[int, deque[int]] = field(default_factory=dict)  # task ids by user stream


class SubPool:
    """The common or the persistent pool. Every change of a buffer's status goes through it."""

    def __init__(self, name: str, unit: int, highest_first: bool) -> None:
        self.name = name
        self.unit = unit
        self.blocks: list[PoolBlock] = []
        self.buffers: dict[int, Buffer] = {}
        self.bytes = dict.fromkeys((USED, IDLE, USED_BY_EVENT, EAGER_FREE), 0)
        self.reserved = self.peak = self.max_allocated = 0
        self.allocated_baseline = self.reserved_baseline = 0
        self._highest_first = highest_first
        self._arrivals = count()
        self._free: defaultdict[tuple[int, str], list[tuple[int, int, Buffer]]] = defaultdict(list)

    @property
    def allocated(self) -> int:
        return self.bytes[USED] + self.bytes[USED_BY_EVENT]

    @property
    def actual_peak(self) -> int:
        return self.reserved - self.blocks[-1].size + self.blocks[-1].extent if self.blocks else 0

    def add_block(self, memory: Block, stream: int, status: str) -> Buffer:
        assert memory.address is not None
        block = PoolBlock(self, stream, memory, memory.address, memory.size)
        self.blocks.append(block)
        self.reserved += block.size
        buffer = self.buffers[block.address] = Buffer(block, block.address, block.size, status)
        self._enter(buffer, status)
        return buffer

    def best_fit(self, size: int, stream: int, status: str) -> Buffer | None:
        free = self._free[stream, status]
        index = bisect_left(free, (size,))
        return free[index][2] if index < len(free) else None

    def take(self, buffer: Buffer, size: int) -> Buffer:
        """Use the low end of a free buffer. Too small a remainder goes with it."""
        self._leave(buffer)
        if buffer.size - size >= ALIGNMENT:
            self._enter(self.cut(buffer, size), buffer.status)
        self._enter(buffer, USED)
        block = buffer.block
        block.lowest = min(buffer.address, buffer.address if block.lowest is None else block.lowest)
        block.highest = max(block.highest, buffer.address + buffer.size)
        self._sample_peaks()
        return buffer

    def keep(self, buffer: Buffer, address: int, size: int) -> Buffer:
        """Use exactly this range of an idle buffer."""
        self._leave(buffer)
        if address > buffer.address:
            left, buffer = buffer, self.cut(buffer, address - buffer.address)
            self._enter(left, IDLE)
        if buffer.size > size:
            self._enter(self.cut(buffer, size), IDLE)
        self._enter(buffer, USED)
        self._sample_peaks()
        return buffer

    def cut(self, buffer: Buffer, size: int) -> Buffer:
        """Shorten a buffer that is in no free list to `size`, and return the rest."""
        rest = Buffer(
            buffer.block,
            buffer.address + size,
            buffer.size - size,
            buffer.status,
            buffer,
            buffer.above,
        )
        if buffer.above:
            buffer.above.below = rest
        buffer.size, buffer.above = size, rest
        self.buffers[rest.address] = rest
        return rest

    def hold(self, buffer: Buffer) -> None:
        self._leave(buffer)
        self._enter(buffer, USED_BY_EVENT)

    def release(self, buffer: Buffer, status: str = IDLE) -> Buffer:
        """Give a buffer a free status, and merge it with neighbours that have the same."""
        self._leave(buffer)
        if (below := buffer.below) and below.status == status:
            self._leave(below)
            buffer = self._join(below, buffer)
        if (above := buffer.above) and above.status == status:
            self._leave(above)
            self._join(buffer, above)
        self._enter(buffer, status)
        return buffer

    def idle_buffers(self) -> list[Buffer]:
        lists = [free for (_, status), free in self._free.items() if status == IDLE]
        return [buffer for free in lists for _, _, buffer in free]

    def buffers_of(self, block: PoolBlock) -> Iterator[Buffer]:
        buffer: Buffer | None = self.buffers[block.address]
        while buffer:
            yield buffer
            buffer = buffer.above

    def _join(self, lower: Buffer, upper: Buffer) -> Buffer:
        del self.buffers[upper.address]
        lower.size += upper.size
        lower.above = upper.above
        if upper.above:
            upper.above.below = lower
        return lower

    def _enter(self, buffer: Buffer, status: str) -> None:
        buffer.status = status
        self.bytes[status] += buffer.size
        if status in (IDLE, EAGER_FREE):
            buffer.rank = -buffer.address if self._highest_first else next(self._arrivals)
            insort(self._free[buffer.block.stream, status], (buffer.size, buffer.rank, buffer))

    def _leave(self, buffer: Buffer) -> None:
        self.bytes[buffer.status] -= buffer.size
        if buffer.status in (IDLE, EAGER_FREE):
            free = self._free[buffer.block.stream, buffer.status]
            del free[bisect_left(free, (buffer.size, buffer.rank))]

    def _sample_peaks(self) -> None:
        self.peak = max(self.peak, self.allocated)
        self.max_allocated = max(self.max_allocated, self.allocated - self.allocated_baseline)
