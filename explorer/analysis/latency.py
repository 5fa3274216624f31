"""Where each request's time went, and what reloading evicted models cost."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from explorer.analysis.rows import NEVER, among, ints, text_ids
from explorer.analysis.searches import latest, starts, take
from explorer.trace import Trace
from explorer.units import SECOND

PARTS = ("queueing_ns", "loading_ns", "waiting_ns", "running_ns")
PERCENTILES = (50, 90, 95, 99)
EVICTED = ("memory", "stream", "event")
_MOMENTS = ("queued_ns", "taken_ns", "dispatched_ns", "started_ns", "finished_ns")


@dataclass(frozen=True)
class Service:
    """A whole run in figures. `requests_per_second` is None if no time passed."""

    requests: int
    done: int
    requests_per_second: float | None
    reloads: int
    reload_ns: int


def request_latency(trace: Trace) -> pd.DataFrame:
    """A row for each request that has ended. Its four parts add up to `latency_ns`."""
    requests = trace.requests.dropna(subset=["queued_ns", "finished_ns"])
    moments = np.column_stack([ints(requests[name], NEVER) for name in _MOMENTS])
    # A request that ended early spent the rest of its time in the stage that it had reached.
    moments = np.minimum.accumulate(moments[:, ::-1], axis=1)[:, ::-1]
    parts = dict(zip(PARTS, np.diff(moments).T, strict=True))
    known = requests[["id", "model", "device", "status", "queued_step", "queued_ns"]]
    return known.assign(**parts, latency_ns=moments[:, -1] - moments[:, 0]).reset_index(drop=True)


def model_latency(trace: Trace) -> pd.DataFrame:
    """A row for each model asked to run or reloaded. Times cover the requests that are done."""
    requests, again = trace.requests, reloads(trace)
    asked, reloaded = requests["model"].astype(str), again["name"].astype(str)
    table = pd.DataFrame(
        index=pd.Index([*asked.unique(), *reloaded.unique()], name="model").unique()
    )

    def total(values: pd.Series, names: pd.Series) -> pd.Series:
        return values.groupby(names).sum().reindex(table.index, fill_value=0).astype("int64")

    table["requests"] = total(requests["id"] >= 0, asked)
    for status in ("done", "failed", "dropped"):
        table[status] = total(requests["status"] == status, asked)
    split = request_latency(trace)
    done = split[split["status"] == "done"]
    by_model = done.groupby(done["model"].astype(str))
    ranked = {name: np.sort(times) for name, times in by_model["latency_ns"]}
    for name, percent in [*((f"p{x}_ns", x) for x in PERCENTILES), ("max_ns", 100)]:
        # The nearest rank, so that a percentile is the latency of a real request.
        values = {model: x[-(-len(x) * percent // 100) - 1] for model, x in ranked.items()}
        table[name] = pd.Series(values, dtype="Int64")
    for part in PARTS:
        table[f"mean_{part}"] = by_model[part].mean().round().astype("Int64")
    table["requests_per_second"] = table["done"] * SECOND / (_span(requests) or np.nan)
    table["reloads"] = total(again["id"] >= 0, reloaded)
    table["reload_ns"] = total(again["duration_ns"], reloaded)
    return table.reset_index()


def service(trace: Trace) -> Service:
    """Throughput, from the first request queued to the last ended, and the cost of reloads."""
    requests, again = trace.requests, reloads(trace)
    done, span = int((requests["status"] == "done").sum()), _span(requests)
    rate = done * SECOND / span if span else None
    return Service(len(requests), done, rate, len(again), int(again["duration_ns"].sum()))


def reloads(trace: Trace) -> pd.DataFrame:
    """The rows of `models` that bring an evicted model back, each with its `duration_ns`."""
    log, models = trace.log, trace.models
    name, device = text_ids(models["name"]), ints(models["device"])
    loaded = np.flatnonzero(ints(models["ready_step"]) >= 0)
    loaded = loaded[np.lexsort((loaded, name[loaded], device[loaded]))]
    previous = np.roll(loaded, 1)
    ready = ints(models["ready_step"])
    replaces = ints(models["end_step"], NEVER)[previous] <= ready[loaded]
    afresh = starts(name[loaded], device[loaded])
    afresh |= replaces & ~among(models["end_reason"], *EVICTED)[previous]
    # A model that was unloaded in between would have needed this load anyway.
    unloads = log[among(log["kind"], "unload")]
    unloaded = models["name"].cat.categories.get_indexer(pd.Index(unloads["subject"]))
    keys = (unloaded << 16) + ints(unloads["device"]), ints(unloads["step"])
    last_unload = latest(*keys, ((name << 16) + device)[loaded], ints(models["load_step"])[loaded])
    afresh |= take(keys[1], last_unload) >= ready[previous]
    # Of several instances, one is new if that many have not been resident together before.
    index = np.arange(len(loaded))
    beside = index - np.maximum.accumulate(np.where(afresh | replaces, index, 0))
    level = np.cumsum(afresh) * len(loaded) + beside
    again = ~afresh & (level <= np.roll(np.maximum.accumulate(level), 1))
    rows = models.iloc[np.sort(loaded[again])]
    return rows.assign(duration_ns=rows["ready_ns"] - rows["load_ns"])


def _span(requests: pd.DataFrame) -> int:
    first, last = requests["queued_ns"].min(), requests["finished_ns"].max()
    return 0 if pd.isna(first) or pd.isna(last) else int(last - first)
