"""Writes small snapshots by hand."""

import pickle

from explorer.units import MiB

BASE = 0x12C0_0000_0000
STREAM = 0x5000


def entry(action, offset, size, **more):
    return {"action": action, "addr": BASE + offset, "size": size, "stream": STREAM, **more}


def freed(offset, size, **more):
    return [entry(action, offset, size, **more) for action in ("free_requested", "free_completed")]


def segment(offset, size, *blocks, **more):
    """`blocks` are the live ones, as (offset, size, requested)."""
    listed = [
        {"address": BASE + at, "size": n, "requested_size": asked, "state": "active_allocated"}
        for at, n, asked in blocks
    ]
    kind = "small" if size == 2 * MiB else "large"
    common = {"device": 0, "stream": STREAM, "segment_type": kind, "segment_pool_id": (0, 0)}
    return {**common, "address": BASE + offset, "total_size": size, "blocks": listed, **more}


def stack(*places):
    return [{"filename": file, "name": name, "line": 7} for file, name in places]


def save(folder, segments, *traces, protocol=4, **more):
    path = folder / "snapshot.pickle"
    top = {"segments": segments, "device_traces": list(traces), **more}
    path.write_bytes(pickle.dumps(top, protocol))
    return path
