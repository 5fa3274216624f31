"""A trace in a few figures, as plain JSON data."""

from typing import Any

import pandas as pd

from explorer.analysis.budget import device_budget
from explorer.analysis.counters import pools_peak, process_peak, samples
from explorer.analysis.latency import model_latency, service
from explorer.analysis.usage import busiest_device, innermost_blocks, live_at, peak, reserved_blocks
from explorer.errors import InputError
from explorer.trace import Trace


def summarize(trace: Trace, device: int | None = None) -> dict[str, Any]:
    """Peaks are those of `device`, by default the busiest. What the trace cannot say is None."""
    if not isinstance(trace, Trace):
        raise InputError(f"a summary takes a Trace, such as sim.trace, not {type(trace).__name__}")
    device = busiest_device(trace) if device is None else device
    innermost, reserved = innermost_blocks(trace, device), reserved_blocks(trace, device)
    simulated = trace.source == "simulation"
    counters_only = trace.source == "profiler" and trace.allocations.empty

    def peak_of(blocks: pd.DataFrame, amount: str) -> int | None:
        known = simulated or (len(blocks) and blocks[amount].notna().all())
        return peak(blocks, trace.steps, amount) if known else None

    allocated, taken = peak_of(innermost, "size_bytes"), peak_of(reserved, "size_bytes")
    pool_reserved, budget = pools_peak(trace, device, "reserved"), device_budget(trace, device)
    if (counted := pools_peak(trace, device, "allocated")) is not None:
        allocated = max(counted, int(live_at(innermost, -1)["size_bytes"].sum()))
    # A plog's driver totals are a single late sample, which says nothing of the peak.
    if taken is None and trace.source != "plog":
        taken = process_peak(trace, device)
    return {
        "source": trace.source,
        "title": trace.title,
        "device": device,
        "steps": trace.steps,
        "duration_ns": _duration(trace),
        "allocations": None
        if counters_only
        else int(innermost_blocks(trace)["first_step"].count()),
        "peak_allocated_bytes": allocated,
        "peak_reserved_bytes": taken,
        "peak_requested_bytes": peak_of(innermost, "requested_bytes"),
        "peak_pool_reserved_bytes": pool_reserved,
        "components": _components(trace, device),
        "budget": budget.to_dict() if budget else None,
        "devices": records(trace.devices.drop(columns="assumed")),
        "evictions": records(evictions(trace)),
        "failures": records(failures(trace)),
        "findings": records(trace.findings),
        "models": records(_definitions(trace)),
        "requests": {str(k): int(n) for k, n in trace.requests["status"].value_counts().items()},
        "requests_per_second": service(trace).requests_per_second,
        "latency": records(model_latency(trace)) if len(trace.requests) else [],
        "notes": list(trace.notes),
    }


def evictions(trace: Trace) -> pd.DataFrame:
    """One row for each graph evicted: `step`, `model`, `reason` and for whom."""
    decisions = trace.decisions
    evicted = decisions.loc[decisions["role"] == "evicted", ["step", "term", "resource", "model"]]
    return evicted.set_axis(["step", "model", "reason", "evicted_for"], axis="columns")


def failures(trace: Trace) -> pd.DataFrame:
    """The errors that reached the program, leaving out those that a lower layer dealt with."""
    errors = trace.errors
    columns = ["step", "operation", "subject", "code", "status", "reason", "message"]
    return errors.loc[~errors["handled"], columns]


def records(frame: pd.DataFrame) -> list[dict[Any, Any]]:
    """A frame's rows as JSON data, with None for what is unknown."""
    return frame.astype(object).where(frame.notna(), None).to_dict("records")


def _components(trace: Trace, device: int) -> list[dict[str, Any]]:
    """The peaks of each pool, and of the whole process (APP), as a recording counted them."""
    measures = {x: samples(trace, device, x) for x in ("allocated", "reserved")}
    return [
        {"name": name}
        | {
            f"peak_{measure}_bytes": int(found[name].sizes.max()) if name in found else None
            for measure, found in measures.items()
        }
        for name in sorted(set().union(*measures.values()))
    ]


def _definitions(trace: Trace) -> pd.DataFrame:
    ge_names = {
        "feature_bytes": "memory_size",
        "weight_bytes": "weight_size",
        "streams": "stream_num",
        "events": "event_num",
    }
    return trace.definitions.drop(columns=["id", "step"]).rename(columns=ge_names)


def _duration(trace: Trace) -> int | None:
    times = trace.log["time_ns"].dropna()
    return int(times.max() - times.min()) if len(times) else None
