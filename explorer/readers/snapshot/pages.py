"""Cuts mapped ranges into pieces that are only ever mapped and unmapped whole."""

from bisect import bisect_left
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from explorer.errors import LimitError, at
from explorer.readers.snapshot.fields import MAX_ADDRESS, MAX_ENTRIES, Record, number

# So many pieces are allowed in any file, and so many more for each range.
_PIECES, _PIECES_PER_RANGE = 500_000, 256


class PageCuts:
    """Every address at which a mapped range of one device begins or ends."""

    def __init__(self, entries: list[Any], segments: list[Record]) -> None:
        with at("a mapped range"):
            ranges = [
                (number(entry, "addr", MAX_ADDRESS), number(entry, "size"))
                for entry in entries
                if type(entry) is dict and entry.get("action") in ("segment_map", "segment_unmap")
            ] + [
                (number(segment, "address", MAX_ADDRESS), number(segment, "total_size"))
                for segment in segments
                if segment.get("is_expandable")
            ]
        self._cuts = cuts = sorted({edge for low, size in ranges for edge in (low, low + size)})
        pieces = sum(bisect_left(cuts, low + size) - bisect_left(cuts, low) for low, size in ranges)
        if pieces > (most := min(MAX_ENTRIES, _PIECES + _PIECES_PER_RANGE * len(ranges))):
            raise LimitError(f"mapped ranges overlap in {pieces:,} pieces; the limit is {most:,}")

    def pieces(self, address: int, size: int) -> Iterator[tuple[int, int]]:
        """Where each piece of one of the ranges begins and ends."""
        cuts = self._cuts
        return pairwise(cuts[bisect_left(cuts, address) : bisect_left(cuts, address + size) + 1])
