"""Who holds a device's memory at each step, as bands that add up to what is in use."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
import pandas as pd

from explorer.analysis.rows import BEFORE, NEVER, Ints, codes, ints, on_device
from explorer.analysis.usage import innermost_blocks, reserved_blocks
from explorer.trace import Trace

MAX_OWNERS = 10
MAX_PURPOSES = 3  # for each owner
MAX_COUNTERS = 10

Role = Literal["neighbours", "owned", "rest", "idle", "counter"]


@dataclass(frozen=True)
class Level:
    """An amount that is `values[i]` from `steps[i]` on. The first step is BEFORE.

    It keeps only the changes, so that dozens of bands over a million steps stay small.
    """

    steps: Ints
    values: Ints

    @classmethod
    def of(cls, frame: pd.DataFrame, column: str | None = "size_bytes") -> Self:
        """The sum of a column, or else the count, over the rows that are alive."""
        amounts = ints(frame[column], 0) if column else np.ones(len(frame), np.int64)
        first, last = ints(frame["first_step"], BEFORE), ints(frame["last_step"], NEVER)
        ended = last != NEVER
        steps = np.concatenate([[BEFORE], first, last[ended]])
        order = np.argsort(steps, kind="stable")
        values = np.concatenate([[0], amounts, -amounts[ended]])[order].cumsum()
        steps = steps[order]
        settled = np.append(steps[1:] != steps[:-1], True)
        return cls(steps[settled], values[settled])

    def at(self, steps: Ints) -> Ints:
        return self.values[np.searchsorted(self.steps, steps, side="right") - 1]

    def value(self, step: int) -> int:
        return int(self.at(np.array([step]))[0])

    @property
    def peak(self) -> int:
        return int(self.values.max())


@dataclass(frozen=True)
class Band:
    role: Role
    owner: str
    purpose: str
    level: Level

    @property
    def label(self) -> str:
        return " · ".join(filter(None, (self.owner, self.purpose))) or "allocated"


class Occupancy:
    """`bands` stack up to `total`. `counters` are a recording's samples, and may overlap."""

    def __init__(self, trace: Trace, device: int) -> None:
        used = innermost_blocks(trace, device)
        neighbours = on_device(trace.neighbours, device)

        self.in_use = Level.of(used)
        self.neighbours = Level.of(neighbours)
        reserved = Level.of(reserved_blocks(trace, device))
        steps = _union(self.in_use, reserved, self.neighbours)
        # A recording may hold a pool's blocks without the segments that they lie in.
        idle = np.maximum(reserved.at(steps) - self.in_use.at(steps), 0)
        self.idle = Level(steps, idle)
        self.total = Level(steps, self.neighbours.at(steps) + self.in_use.at(steps) + idle)

        bands = [
            Band("neighbours", "other processes", "", self.neighbours),
            *_owned_bands(used, list(trace.definitions["name"]), self.total.peak),
            Band("idle", "idle in pools", "", self.idle),
        ]
        self.bands = [band for band in bands if band.level.peak > 0]
        self.counters = _counter_bands(on_device(trace.counters, device))

        card = trace.devices[trace.devices["id"] == device]
        self.capacity = int(ints(card["total_bytes"], 0).max(initial=0)) or None
        has_ge = len(on_device(trace.definitions, device)) > 0
        # GE admits a model only if it fits in 31/32 of the device.
        self.usable = self.capacity * 31 // 32 if self.capacity and has_ge else None


def _union(*levels: Level) -> Ints:
    steps = np.sort(np.concatenate([level.steps for level in levels]), kind="stable")
    return np.asarray(steps[np.append(True, steps[1:] != steps[:-1])])


def _owned_bands(blocks: pd.DataFrame, models: list[str], peak: int) -> list[Band]:
    owner, owners = codes(blocks["owner"])
    purpose, purposes = codes(blocks["purpose"])
    blocks = blocks[["first_step", "last_step", "size_bytes"]]  # each band copies its rows
    sizes = ints(blocks["size_bytes"])
    rank = {name: index for index, name in enumerate(dict.fromkeys(models))}
    named = np.zeros(len(blocks), dtype=bool)
    bands = []
    chosen = _largest(owner, sizes, MAX_OWNERS)
    for code in sorted(chosen, key=lambda x: rank.get(owners[x], -1)):
        mine = owner == code
        if owners[code] not in rank and Level.of(blocks[mine]).peak * 1000 < peak:
            continue  # too thin to see, so it gets no legend entry of its own
        named |= mine
        kept = _largest(purpose[mine], sizes[mine], MAX_PURPOSES)
        for use in sorted(kept, key=lambda x: purposes[x] != "weights"):
            level = Level.of(blocks[mine & (purpose == use)])
            bands.append(Band("owned", owners[code], purposes[use], level))
        other = blocks[mine & ~np.isin(purpose, kept)]
        bands.append(Band("owned", owners[code], "other", Level.of(other)))
    return [Band("rest", "everything else", "", Level.of(blocks[~named])), *bands]


def _largest(groups: Ints, sizes: Ints, count: int) -> list[int]:
    totals = np.bincount(groups, weights=sizes)
    return [int(x) for x in np.argsort(-totals, kind="stable")[:count] if totals[x] > 0]


def _counter_bands(counters: pd.DataFrame) -> list[Band]:
    bands = []
    ordered = counters.sort_values("step", kind="stable")
    for (component, measure), rows in ordered.groupby(["component", "measure"], observed=True):
        level = Level(np.append(BEFORE, ints(rows["step"])), np.append(0, ints(rows["size_bytes"])))
        bands.append(Band("counter", str(component), str(measure), level))
    bands.sort(key=lambda band: -band.level.peak)
    return [band for band in bands[:MAX_COUNTERS] if band.level.peak > 0]
