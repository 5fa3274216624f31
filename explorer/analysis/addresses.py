"""Where an allocator's blocks and segments lie, with the unused addresses between closed up."""

import numpy as np
import pandas as pd

from explorer.analysis.pool_state import DRIVER
from explorer.analysis.rows import Ints, Lives, Mask, among, ints, on_device
from explorer.trace import Trace


class Extents(Lives):
    """Rows of `allocations`, each from `low` to `high` in a closed-up address space."""

    def __init__(self, frame: pd.DataFrame, low: Ints) -> None:
        super().__init__(frame)
        self.frame = frame
        self.size = ints(frame["size_bytes"])
        self.low, self.high = low, low + self.size


class AddressSpace:
    """`blocks` are what the allocator handed out, and `segments` what it carves them from."""

    def __init__(self, trace: Trace, device: int, allocator: str) -> None:
        rows = _placed(trace, device)
        mine = among(rows["allocator"], allocator)
        backing = np.zeros(len(rows), dtype=bool)
        if allocator != DRIVER:
            mapped = among(rows["layer"], "mapping")
            parents = ints(rows["parent"])
            backing = among(rows["backs"], allocator) | (mapped & np.isin(parents, parents[mine]))
        low, self.size = _closed_up(rows, mine | backing)
        self.allocator = allocator
        self.blocks = Extents(rows[mine], low[mine])
        self.segments = Extents(rows[backing], low[backing])


def allocators(trace: Trace, device: int) -> list[str]:
    """Those whose blocks have addresses. One that failed comes first, and then the busiest."""
    rows = _placed(trace, device)
    # A pool's segments and pages are no reason to prefer the driver to the pool itself.
    in_use = pd.Series(among(rows["backs"], "") & ~among(rows["layer"], "mapping"), rows.index)
    counts = in_use.groupby(rows["allocator"]).sum().sort_values(ascending=False, kind="stable")
    errors = on_device(trace.errors, device)
    failed = set(errors.loc[among(errors["reason"], "memory"), "allocator"].unique()) - {DRIVER}
    names = [str(name) for name in counts.index if name]
    return sorted(names, key=lambda name: name not in failed)


def _placed(trace: Trace, device: int) -> pd.DataFrame:
    rows = on_device(trace.allocations, device)
    # A reservation is mostly empty, and would dwarf the pages that are mapped into it.
    placed = rows["address"].notna().to_numpy() & ~among(rows["layer"], "reservation")
    return rows if placed.all() else rows[placed]


def _closed_up(rows: pd.DataFrame, chosen: Mask) -> tuple[Ints, int]:
    """Each chosen row's offset once addresses that none ever covers are gone, and the total."""
    address = ints(rows["address"])
    order = np.flatnonzero(chosen)
    order = order[np.argsort(address[order], kind="stable")]
    low = address[order]
    reached = np.maximum.accumulate(low + ints(rows["size_bytes"])[order])
    skipped = np.maximum(low - np.append(0, reached)[:-1], 0).cumsum()
    offsets = np.zeros(len(rows), dtype=np.int64)
    offsets[order] = low - skipped
    return offsets, int((reached - skipped).max(initial=0))
