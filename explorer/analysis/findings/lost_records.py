"""Why the record that a stuck wait needs never came."""

from typing import Any

import pandas as pd

from explorer.analysis.rows import NEVER, among, ints
from explorer.trace import Trace


def why_no_record(
    trace: Trace, tasks: pd.DataFrame, wait: dict[Any, Any], step: int
) -> tuple[str, int | None]:
    """The rest of the sentence about an event wait open at `step`, and the stream to blame."""
    tasks = tasks[ints(tasks["event"]) == wait["ref"]]
    records = tasks[among(tasks["kind"], "record")]
    lost = ""
    if wait["thread"]:
        records = records[ints(records["submit_step"]) < wait["first_step"]].tail(1)
    else:
        waits = tasks[among(tasks["kind"], "wait") & (ints(tasks["stream"]) == wait["stream"])]
        waits = waits[ints(waits["start_step"], NEVER) <= wait["first_step"]]
        if trace.events["kind"].iloc[wait["ref"]] == "flag":
            lost = _lost_record(tasks[ints(tasks["end_step"], NEVER) <= step], waits)
        else:
            records = records[ints(records["submit_step"]) < waits["submit_step"].max()].tail(1)

    ended = ints(records["end_step"], NEVER) <= step
    if len(pending := records[~ended]):
        stream = int(pending["stream"].iloc[0])
        submitted = pending["submit_step"].iloc[0]
        queued = f"record (submitted at step {submitted:,}) is stuck on stream {stream}"
        return (f"{lost}; the next {queued}" if lost else f", whose {queued}"), stream
    if len(records) and (last := records.iloc[-1])["status"] != "done":
        log, end = trace.log, last["end_step"]
        cause = log["kind"].iloc[log["cause"].iloc[end]]
        why = {"abort_stream": "was aborted", "destroy_stream": "was destroyed"}.get(
            cause, "failed"
        )
        return (
            f", whose record was dropped at step {end:,} when stream {last['stream']} {why}",
            None,
        )
    if lost:
        return lost, None
    if len(records):
        return ", which was reset after its last use, and no new record was ever submitted", None
    return ", for which no record was ever submitted", None


def _lost_record(ended: pd.DataFrame, waits: pd.DataFrame) -> str:
    """Replay a latch. Each record should let one of the stream's `waits` through."""
    records = ended[among(ended["kind"], "record")]
    earlier = records.loc[records["submit_step"] < waits["submit_step"].min(), "submit_step"]
    # Records from before the one that the stream's first wait was written for were for others.
    since = earlier.max() if len(earlier) else -1
    ours = ended["id"].isin(waits["id"]) | ~among(ended["kind"], "wait")
    history = ended[ours & among(ended["status"], "done")].sort_values("end_step")
    lost, unclaimed, claimed = "", [], False
    columns = ("kind", "stream", "submit_step", "end_step")
    for kind, stream, submitted, step in zip(*(history[x].tolist() for x in columns), strict=True):
        if kind == "record":
            unclaimed += [step] if submitted >= since else []
        elif kind == "wait":
            unclaimed, claimed = unclaimed[1:], True
        elif unclaimed and claimed:
            lost = (
                f", but its record is lost: it ran at step {unclaimed[0]:,} as a second record, "
                f"while the event was still set, and the reset at step {step:,} cleared both"
            )
        elif unclaimed:
            lost = (
                f", but its record is lost: it ran at step {unclaimed[0]:,}, and stream {stream} "
                f"reset the event too early, at step {step:,}, before the wait had begun"
            )
        if kind == "reset":
            unclaimed, claimed = [], False
    return lost
