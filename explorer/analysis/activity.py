"""What each thread and stream of a device was doing, as spans of steps sorted into lanes."""

from typing import Any

import numpy as np
import pandas as pd

from explorer.analysis.rows import BEFORE, NEVER, Ints, codes, ints, on_device
from explorer.trace import Trace

MAX_LANES = 16
ACTIVITIES = ("run", "load", "evict", "wait")


class Activity:
    """`spans` has lane (a position in `lanes`), first, last, activity, owner and name."""

    def __init__(self, trace: Trace, device: int) -> None:
        log = trace.log
        thread, threads = codes(log["thread"])
        stream_spans, streams = _stream_spans(trace, device)
        thread_spans = _thread_spans(trace, device, thread, threads)
        stream_spans["lane"] += len(threads)
        spans = pd.concat([thread_spans, stream_spans], ignore_index=True)

        # Threads come in the order in which they first acted, and streams after them.
        order = [*pd.unique(thread), *range(len(threads), len(threads) + len(streams))]
        counts = np.bincount(spans["lane"], minlength=len(threads) + len(streams))
        used = [lane for lane in order if counts[lane]]
        kept = used
        if len(used) > MAX_LANES:
            busiest = set(sorted(used, key=lambda lane: -counts[lane])[: MAX_LANES - 1])
            kept = [lane for lane in used if lane in busiest]
        names = [*threads, *streams]
        self.lanes = [names[lane] for lane in kept]
        if len(kept) < len(used):
            self.lanes.append(f"{len(used) - len(kept):,} more")
        position = np.full(len(names), len(kept))
        position[kept] = np.arange(len(kept))
        self.spans = spans.assign(lane=position[ints(spans["lane"])]).astype(
            {"owner": "category", "name": "category"}
        )


def _spans(lane: Any, first: Any, last: Any, activity: Any, owner: Any, name: Any) -> pd.DataFrame:
    def text(values: Any) -> Any:
        return values if isinstance(values, str) else values.to_numpy(object)

    return pd.DataFrame(
        {
            "lane": np.asarray(lane, dtype=np.int64),
            "first": ints(first, BEFORE),
            "last": ints(last, NEVER),
            "activity": ACTIVITIES.index(activity) if isinstance(activity, str) else activity,
            "owner": pd.Series(text(owner), index=range(len(lane)), dtype=object),
            "name": pd.Series(text(name), index=range(len(lane)), dtype=object),
        }
    )


def _thread_spans(trace: Trace, device: int, thread: Ints, threads: list[str]) -> pd.DataFrame:
    def on_threads(first: Any, last: Any, activity: str, owner: Any, name: Any) -> pd.DataFrame:
        steps = ints(first)
        known = (steps >= 0) & (steps < len(thread))
        lanes = np.full(len(steps), -1)
        lanes[known] = thread[steps[known]]
        return _spans(lanes, first, last, activity, owner, name)

    log, models, requests, waits = (
        on_device(frame, device) for frame in (trace.log, trace.models, trace.requests, trace.waits)
    )
    loaded = models["ready_step"].fillna(models["end_step"])
    evictions = log[log["kind"] == "evicted"]
    # A load's own copies are part of its span.
    copies = log[log["kind"].isin(["memcpy_end", "memset_end"])]
    copies = copies[~copies["subject"].isin(models["name"].unique())]
    waits = waits[waits["thread"] != ""]
    spans = pd.concat(
        [
            on_threads(
                requests["started_step"], requests["finished_step"], "run", requests["model"], ""
            ),
            on_threads(copies["cause"], copies["step"], "run", copies["subject"], "copy or fill"),
            on_threads(models["load_step"], loaded, "load", models["name"], ""),
            on_threads(evictions["cause"], evictions["step"], "evict", evictions["subject"], ""),
            on_threads(waits["first_step"], waits["last_step"], "wait", "", waits["awaited"]),
        ]
    )
    unnamed = threads.index("") if "" in threads else -1
    return spans[~spans["lane"].isin([-1, unnamed])]


def _stream_spans(trace: Trace, device: int) -> tuple[pd.DataFrame, list[str]]:
    tasks = on_device(trace.tasks, device)
    tasks = tasks[tasks["start_step"].notna()]
    ids, stream = np.unique(ints(tasks["stream"]), return_inverse=True)
    known = trace.streams.set_index("id").reindex(ids)
    lanes: dict[str, int] = {}
    lane_of = []
    ends: dict[str, list[int]] = {}
    for number, owner, purpose, first, last in zip(
        ids.tolist(),
        known["owner"].tolist(),
        known["purpose"].tolist(),
        ints(known["first_step"], BEFORE).tolist(),
        ints(known["last_step"], NEVER).tolist(),
        strict=True,
    ):
        if purpose == "execute":
            # Each reload makes a new stream. Those that never coexist share a lane.
            slots = ends.setdefault(owner, [])
            slot = next((i for i, end in enumerate(slots) if end <= first), len(slots))
            slots[slot : slot + 1] = [last]
            name = f"{owner} stream" + (f" #{slot + 1}" if slot else "")
        elif number < 0:
            name = "unknown stream"
        else:
            name = f"stream {number}" + (f" ({purpose})" if purpose and pd.notna(purpose) else "")
        lane_of.append(lanes.setdefault(name, len(lanes)))
    waiting = np.where(tasks["kind"] == "wait", ACTIVITIES.index("wait"), ACTIVITIES.index("run"))
    lane = np.array(lane_of, dtype=np.int64)[stream]
    first, last = tasks["start_step"], tasks["end_step"]
    return _spans(lane, first, last, waiting, tasks["owner"], tasks["name"]), list(lanes)
