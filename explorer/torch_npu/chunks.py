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
    # Both by size, then address.
    free: list[tuple[int, int, Chunk]] = field(default_factory=list)
    unmapped: list[tuple[int, int, Chunk]] = field(default_factory=list)

    def add(self, chunk: Chunk) -> None:
        insort(self.free if chunk.mapped else self.unmapped, (chunk.size, chunk.address, chunk))

    def remove(self, chunk: Chunk) -> None:
        listed = self.free if chunk.mapped else self.unmapped
        del listed[bisect_left(listed, (chunk.size, chunk.address, chunk))]

    def merge_and_add(self, chunk: Chunk) -> None:
        """Add `chunk`, grown by those of its neighbours that are unused and mapped as it is."""
        before, after, mapped = chunk.before, chunk.after, chunk.mapped
        listed = self.free if mapped else self.unmapped
        if before and not before.used and before.mapped is mapped:
            del listed[bisect_left(listed, (before.size, before.address, before))]
            chunk.address = before.address
            chunk.size += before.size
            chunk.before = before = before.before
            if before:
                before.after = chunk
        if after and not after.used and after.mapped is mapped:
            del listed[bisect_left(listed, (after.size, after.address, after))]
            chunk.size += after.size
            chunk.after = after = after.after
            if after:
                after.before = chunk
        insort(listed, (chunk.size, chunk.address, chunk))
