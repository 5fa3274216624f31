"""The eight heuristics, and the choice among them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import product

import numpy as np

from explorer.errors import LimitError
from explorer.mindspore.somas.problem import FOREVER, Flags, Ints, Problem, check_count
from explorer.units import MAX_SIZE, MiB, format_size

HEURISTICS = tuple(
    "/".join(choice)
    for choice in product(("shared", "single"), ("size", "reuse"), ("best", "smallest"))
)
# A single-object result displaces a shared-objects one only by saving more than this.
_SINGLE_OBJECT_MARGIN = 100 * MiB

Item = Sequence[int]  # one tensor, or a contiguous list


@dataclass(frozen=True)
class Plan:
    """Offsets for a set of buffers. `chosen` is what MindSpore would use, and not always `best`."""

    lower_bound_bytes: int
    upper_bound_bytes: int
    best: str
    chosen: str
    totals: dict[str, int] = field(repr=False)  # bytes by heuristic
    offsets: dict[str, int] = field(repr=False)  # of the chosen heuristic, by id
    best_offsets: dict[str, int] = field(repr=False)
    merged_blocks: dict[int, int] = field(repr=False)  # size by offset

    @property
    def best_bytes(self) -> int:
        return self.totals[self.best]

    @property
    def chosen_bytes(self) -> int:
        return self.totals[self.chosen]


def solve(problem: Problem) -> Plan:
    check_count(len(problem.names))
    sizes = problem.sizes.tolist()
    if sum(sizes) > MAX_SIZE:
        raise LimitError(f"the sizes add up to more than the limit of {format_size(MAX_SIZE)}")
    if not sizes:
        return Plan(0, 0, HEURISTICS[0], HEURISTICS[0], dict.fromkeys(HEURISTICS, 0), {}, {}, {})
    bound, at_peak = problem.peak()
    conflicts, reusable = _conflicts(problem, at_peak)

    listed = {tensor for members in problem.lists for tensor in members}
    lone = [tensor for tensor, size in enumerate(sizes) if size and tensor not in listed]
    on_top = [tensor for tensor in lone if tensor in problem.lifelong]
    items: list[Item] = [*problem.lists, *([t] for t in lone if t not in problem.lifelong)]
    items.sort(key=lambda item: (-sum(sizes[tensor] for tensor in item), item[0]))
    orders = {
        "size": sorted(items, key=lambda item: item[0] not in problem.outputs),
        "reuse": sorted(items, key=lambda x: (x[0] not in problem.outputs, reusable[x[0]])),
    }

    totals, offsets = {}, {}
    for name in HEURISTICS:
        algorithm, sort, fit = name.split("/")
        layout = _Layout(problem.sizes, conflicts, algorithm == "shared", fit == "best")
        for item in orders[sort]:
            layout.place(item)
        for tensor in on_top:
            layout.put([tensor], layout.top)
        totals[name], offsets[name] = layout.top, layout.starts.tolist()

    best, chosen = min(totals, key=totals.__getitem__), _choose(totals)
    return Plan(
        lower_bound_bytes=bound,
        upper_bound_bytes=sum(sizes),
        best=best,
        chosen=chosen,
        totals=totals,
        offsets=dict(zip(problem.names, offsets[chosen], strict=True)),
        best_offsets=dict(zip(problem.names, offsets[best], strict=True)),
        merged_blocks=_merge(items + [[tensor] for tensor in on_top], offsets[chosen], sizes),
    )


def _conflicts(problem: Problem, at_peak: Flags) -> tuple[list[bytes], list[int]]:
    """Each tensor's conflicts as packed bits, and the bytes at the peak that it may share."""
    peak = np.flatnonzero(at_peak)
    peak_sizes = problem.sizes[peak]
    packed, reusable = [], []
    for tensor in range(len(problem.names)):
        row = problem.conflicts(tensor)
        packed.append(np.packbits(row).tobytes())
        reusable.append(int(peak_sizes[~row[peak]].sum()))
    return packed, reusable


class _Layout:
    """One heuristic's placement. All slabs are searched at once, as gaps cut at their borders."""

    def __init__(self, sizes: Ints, conflicts: list[bytes], shared: bool, best_fit: bool) -> None:
        self.top = 0
        self.starts = np.zeros_like(sizes)
        self._ends = np.zeros_like(sizes)
        self._sizes: list[int] = sizes.tolist()
        self._conflicts = conflicts
        self._shared = shared
        self._best_fit = best_fit
        self._placed = np.zeros(len(conflicts[0]), dtype=np.uint8)  # packed, like the conflicts
        self._borders = np.array([0] if shared else [0, FOREVER], dtype=np.int64)

    def place(self, item: Item) -> None:
        offset = self._find(item)
        self.put(item, self.top if offset is None else offset)
        if offset is None:
            self._borders = np.append(self._borders, self.top)

    def put(self, item: Item, offset: int) -> None:
        for tensor in item:
            self.starts[tensor] = offset
            self._ends[tensor] = offset = offset + self._sizes[tensor]
            self._placed[tensor >> 3] |= 128 >> (tensor & 7)
        self.top = max(self.top, offset)

    def _find(self, item: Item) -> int | None:
        borders = self._borders
        lows, highs = self._forbidden(item)
        lows.sort()
        highs.sort()
        # With both ends sorted apart, a gap lies wherever an end is followed by a later start.
        gaps = lows[1:] - highs[:-1]
        fitting = (gaps >= self._sizes[item[0]]).nonzero()[0]
        if len(item) > 1:
            slab_ends = borders[borders.searchsorted(highs[fitting], "right")]
            size = sum(self._sizes[tensor] for tensor in item)
            fitting = fitting[highs[fitting] + size <= slab_ends]
        if not len(fitting):
            return None
        lowest = int(highs[fitting[0]])
        if len(fitting) == 1 or (not self._best_fit and lowest < borders[1]):
            return lowest
        if self._shared:
            slab_end = borders[borders.searchsorted(lowest, "right")]
            fitting = fitting[highs[fitting] < slab_end]
        return int(highs[fitting[gaps[fitting].argmin()]])

    def _forbidden(self, item: Item) -> tuple[Ints, Ints]:
        """The ranges in which the item may not start. Each border is one of no length."""
        borders = self._borders
        lows, highs, distance = [borders], [borders], 0
        for tensor in item:
            bits = np.frombuffer(self._conflicts[tensor], dtype=np.uint8) & self._placed
            others = np.unpackbits(bits).view(np.bool_).nonzero()[0]
            low, high = self.starts[others], self._ends[others]
            if len(item) > 1:
                slab_start = borders[borders.searchsorted(low, "right") - 1]
                low = np.maximum(low - distance - self._sizes[tensor], slab_start)
                high = np.maximum(high - distance, slab_start)
                distance += self._sizes[tensor]
            lows.append(low)
            highs.append(high)
        return np.concatenate(lows), np.concatenate(highs)


def _choose(totals: dict[str, int]) -> str:
    leader = HEURISTICS[0]
    for name, total in totals.items():
        displaces_shared = name.startswith("single") and leader.startswith("shared")
        if total + (_SINGLE_OBJECT_MARGIN if displaces_shared else 0) < totals[leader]:
            leader = name
    return leader


def _merge(items: list[Item], offsets: list[int], sizes: list[int]) -> dict[int, int]:
    """Fuse the ranges that overlap. Those that only touch stay apart."""
    merged: dict[int, int] = {}
    start = end = 0
    for low, high in sorted((offsets[x[0]], offsets[x[-1]] + sizes[x[-1]]) for x in items):
        if low >= end:
            start = low
        end = max(end, high)
        merged[start] = end - start
    return merged
