"""Segments, the chunks that they are cut into, and the lists of free chunks."""

from bisect import bisect_left, insort
from dataclasses import dataclass, field


@dataclass(eq=False, slots=True)
class Segment:
    """Memory from the driver or, if it has a `page_size`, addresses that are mapped on demand."""

    pool: "Pool"
    address: int
    size: int
    page_size: int = 0


@dataclass(eq=False, slots=True)
class Chunk:
    """A piece of a segment: handed out, free, or without memory behind it."""

    segment: Segment
    address: int
    size: int
    mapped: bool = True
    used: bool = False
    before: "Chunk | None" = None
    after: "Chunk | None" = None
    idle_since: int = 0  # the count of searches when it became free

    def __lt__(self, other: "Chunk") -> bool:
        # Only a contradictory recording gives two chunks one address; sorting must survive it.
        return id(self) < id(other)

    @property
    def whole(self) -> bool:
        return self.before is None and self.after is None

    @property
    def reach(self) -> int:
        """The size that it could grow to by mapping what follows it."""
        after = self.after
        return self.size + after.size if after and not after.mapped else self.size

    def split(self, size: int) -> "Chunk":
        """Keep the first `size` bytes, and return the rest as a new chunk that is not in use."""
        after = self.after
        rest = Chunk(
            self.segment, self.address + size, self.size - size, self.mapped, False, self, after
        )
        if after:
            after.before = rest
        self.after, self.size = rest, size
        return rest


@dataclass(eq=False, slots=True)
class Pool:
    """The unused chunks of one stream and size class. `private` is 0 for the common pools."""

    stream: int
    small: bool
    private: int
    free: list[tuple[int, int, Chunk]] = field(default_factory=list)  # by size, then address
    unmapped: list[tuple[int, int, Chunk]] = field(default_factory=list)  # by address

    def add(self, chunk: Chunk) -> None:
        if chunk.mapped:
            insort(self.free, (chunk.size, chunk.address, chunk))
        else:
            insort(self.unmapped, (chunk.address, 0, chunk))

    def remove(self, chunk: Chunk) -> None:
        if chunk.mapped:
            del self.free[bisect_left(self.free, (chunk.size, chunk.address, chunk))]
        else:
            del self.unmapped[bisect_left(self.unmapped, (chunk.address, 0, chunk))]

    def merge_and_add(self, chunk: Chunk) -> None:
        """Add `chunk`, grown by those of its neighbours that are unused and mapped as it is."""
        before, after = chunk.before, chunk.after
        if before and not before.used and before.mapped == chunk.mapped:
            self.remove(before)
            chunk.address = before.address
            chunk.size += before.size
            chunk.before = before = before.before
            if before:
                before.after = chunk
        if after and not after.used and after.mapped == chunk.mapped:
            self.remove(after)
            chunk.size += after.size
            chunk.after = after = after.after
            if after:
                after.before = chunk
        self.add(chunk)
