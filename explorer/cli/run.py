"""`npu-explorer run`."""

from pathlib import Path
from typing import Annotated

import typer

from explorer.cli.scenarios import Settings, Source, load_scenario
from explorer.cli.summary import Device, show_summary
from explorer.cli.terminal import AsJson, progress_bar, warn

INTERRUPTED = 130


def run(
    source: Source,
    settings: Settings = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write the trace there, as CSV files.")
    ] = None,
    device: Device = None,
    as_json: AsJson = False,
) -> None:
    """Simulate a scenario and summarise what happened."""
    from explorer.scenario import Interrupted

    scenario = load_scenario(source, settings)
    interrupted = False
    try:
        with progress_bar("Simulating") as progress:
            trace = scenario.run(progress)
    except Interrupted as interrupt:
        trace, interrupted = interrupt.trace, True
    if out is not None:
        trace.to_csv(out.expanduser())
    show_summary(trace, device, as_json)
    if out is not None:
        warn(f"Wrote the trace to {out}")
    if interrupted:
        raise typer.Exit(INTERRUPTED)
