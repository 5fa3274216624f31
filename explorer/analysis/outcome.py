"""The figures by which runs are compared."""

import numpy as np

from explorer.analysis.latency import request_latency, service
from explorer.analysis.summary import summarize
from explorer.trace import Trace
from explorer.units import format_duration, format_size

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


def label(figure: str) -> str:
    """A figure's name for people, without its unit: "peak reserved"."""
    name = figure.removesuffix("_bytes").removesuffix("_ns").replace("_", " ")
    return "reload time" if figure == "reload_ns" else name


def format_figure(figure: str, value: float | None) -> str:
    """A value in the unit that its figure's name ends with."""
    if value is None:
        return "–"
    if figure.endswith("_bytes"):
        return format_size(value)
    if figure.endswith("_ns"):
        return format_duration(value)
    return f"{value:,.2f}" if figure.endswith("_per_second") else f"{value:,.0f}"
