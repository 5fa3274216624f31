"""The figures by which runs are compared."""

import numpy as np

from explorer.analysis.latency import request_latency, service
from explorer.analysis.summary import summarize
from explorer.trace import Trace

# Each figure's dtype in a frame. One that a run cannot give is None, or <NA>.
FIGURES = {
    "failures": "Int64",
    "evictions": "Int64",
    "reloads": "Int64",
    "reload_ns": "Int64",
    "requests": "Int64",
    "done": "Int64",
    "dropped": "Int64",
    "requests_per_second": "Float64",
    "p50_ns": "Int64",
    "p95_ns": "Int64",
    "p99_ns": "Int64",
    "peak_allocated_bytes": "Int64",
    "peak_reserved_bytes": "Int64",
    "findings": "Int64",
    "duration_ns": "Int64",
    "steps": "Int64",
}


def outcome(trace: Trace, device: int | None = None) -> dict[str, int | float | None]:
    """The `FIGURES` of one run. Latencies are over all the requests that are done."""
    summary, served, split = summarize(trace, device), service(trace), request_latency(trace)
    latencies = split.loc[split["status"] == "done", "latency_ns"].to_numpy()
    figures = {
        **summary,
        **vars(served),
        **{name: len(summary[name]) for name in ("failures", "evictions", "findings")},
        "dropped": summary["requests"].get("dropped", 0),
    }
    for percent in (50, 95, 99):
        rank = np.percentile(latencies, percent, method="inverted_cdf") if len(latencies) else None
        figures[f"p{percent}_ns"] = None if rank is None else int(rank)
    return {name: figures[name] for name in FIGURES}
