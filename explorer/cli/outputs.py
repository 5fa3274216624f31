"""The other forms in which `run` and `inspect` can save a trace."""

from pathlib import Path
from typing import Annotated

import typer

from explorer.cli.terminal import save
from explorer.trace import Trace

ChromeTrace = Annotated[
    Path | None,
    typer.Option(metavar="FILE.json", help="Write a timeline there, for Perfetto to open."),
]
Snapshot = Annotated[
    Path | None,
    typer.Option(metavar="FILE.pickle", help="Write the pools there, for PyTorch's memory viewer."),
]


def save_other_forms(
    trace: Trace, source: str, *, chrome_trace: Path | None, snapshot: Path | None
) -> None:
    if chrome_trace is not None:
        from explorer.analysis.chrome_trace import chrome_trace as as_json

        save(as_json(trace).encode(), chrome_trace, source=Path(source))
    if snapshot is not None:
        from explorer.analysis.snapshot_export import snapshot_bytes

        save(snapshot_bytes(trace), snapshot, source=Path(source))
