"""What the cache needs from below: the simulated runtime, or a replay's count of bytes."""

from contextlib import AbstractContextManager
from typing import Literal, Protocol

from explorer.torch_npu.chunks import Pool, Segment

# Why memory goes back: garbage collection, oversize blocks after a failure, or the last resort.
Pressure = Literal["collect", "oversize", "retry"]


class Driver(Protocol):
    def malloc(self, pool: Pool, size: int) -> Segment | None:
        """A segment with memory behind it, or None if there is no room."""

    def reserve(self, pool: Pool, size: int, page_size: int) -> Segment | None:
        """A segment of addresses only."""

    def free(self, segment: Segment) -> None:
        """Give back a segment of either kind."""

    def map(self, segment: Segment, address: int, size: int) -> bool:
        """Put memory behind all of these pages or, if there is no room, behind none."""

    def unmap(self, segment: Segment, address: int, size: int) -> None: ...

    def under_pressure(self, pressure: Pressure) -> AbstractContextManager[object]:
        """Synchronise before the releases in the block. A retry also completes deferred frees."""
