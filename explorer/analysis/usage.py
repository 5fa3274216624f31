"""How much memory and how many streams and events were in use after each step."""

import numpy as np
import pandas as pd

from explorer.analysis.rows import Ints
from explorer.trace import Trace


def live_at(rows: pd.DataFrame, step: int) -> pd.DataFrame:
    """The rows, of any frame with `first_step` and `last_step`, that exist after `step`."""
    first = rows["first_step"].to_numpy(np.int64, na_value=-1)
    last = rows["last_step"].to_numpy(np.int64, na_value=np.iinfo(np.int64).max)
    return rows[(first <= step) & (step < last)]


def running_total(rows: pd.DataFrame, steps: int, amount: str | None = None) -> Ints:
    """For each of `steps` steps, the sum of `amount` over the live rows, or else their number."""
    amounts = 1 if amount is None else rows[amount].to_numpy(np.int64, na_value=0)
    changes = np.zeros(steps + 1, dtype=np.int64)
    np.add.at(changes, rows["first_step"].to_numpy(np.int64, na_value=0), amounts)
    np.subtract.at(changes, rows["last_step"].to_numpy(np.int64, na_value=steps), amounts)
    return np.cumsum(changes[:steps])


def peak(rows: pd.DataFrame, steps: int, amount: str = "size_bytes") -> int:
    """The highest running total, counting what was live before the first step."""
    at_start = int(rows.loc[rows["first_step"].isna(), amount].sum())
    return int(running_total(rows, steps, amount).max(initial=at_start))


def reserved_blocks(trace: Trace, device: int) -> pd.DataFrame:
    """The allocations that this process took from the device."""
    blocks = trace.allocations
    return blocks[(blocks["device"] == device) & blocks["layer"].isin(["device", "driver_cache"])]


def innermost_blocks(trace: Trace, device: int | None = None) -> pd.DataFrame:
    """The allocations that hold a program's data, rather than a pool's other blocks."""
    blocks = trace.allocations
    wanted = blocks["layer"].isin(["device", "pool"]) & (blocks["backs"] == "")
    return blocks[wanted if device is None else wanted & (blocks["device"] == device)]


def usage(trace: Trace, device: int = 0) -> pd.DataFrame:
    """A row for each step, with what this process and the other processes hold on `device`."""
    steps, innermost = trace.steps, innermost_blocks(trace, device)
    streams, event_ids, others = (
        frame[frame["device"] == device]
        for frame in (trace.streams, trace.event_ids, trace.neighbours)
    )
    totals = {
        "requested_bytes": running_total(innermost, steps, "requested_bytes"),
        "allocated_bytes": running_total(innermost, steps, "size_bytes"),
        "reserved_bytes": running_total(reserved_blocks(trace, device), steps, "size_bytes"),
        "streams": running_total(streams, steps),
        "events": running_total(event_ids, steps),
        "other_bytes": running_total(others, steps, "size_bytes"),
        "other_streams": running_total(others, steps, "streams"),
        "other_events": running_total(others, steps, "events"),
    }
    return pd.DataFrame(totals, copy=False).rename_axis("step")


def busiest_device(trace: Trace) -> int:
    """The device with the highest peak of memory: the one to show when none is asked for."""
    ids = trace.devices["id"].tolist()
    if len(ids) < 2:
        return int(ids[0]) if ids else 0
    sampled = trace.counters.groupby("device")["size_bytes"].max()

    def highest(device: int) -> int:
        layers = reserved_blocks(trace, device), innermost_blocks(trace, device)
        return max(int(sampled.get(device, 0)), *(peak(rows, trace.steps) for rows in layers))

    return int(max(ids, key=highest))
