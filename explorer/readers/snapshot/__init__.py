"""Memory snapshots of torch_npu and of PyTorch on CUDA."""

import os

from explorer.readers.snapshot.history import Progress, Snapshot
from explorer.readers.snapshot.parsing import load_snapshot
from explorer.readers.snapshot.tracing import snapshot_trace
from explorer.trace import Trace

__all__ = ["Snapshot", "load_snapshot", "read_snapshot"]


def read_snapshot(path: str | os.PathLike[str], progress: Progress | None = None) -> Trace:
    """The trace of a snapshot file. `progress(done, total)` is called along the way."""
    return snapshot_trace(load_snapshot(path, progress))
