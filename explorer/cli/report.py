"""`npu-explorer report`."""

from pathlib import Path
from typing import Annotated

import typer

from explorer.cli.outputs import Outputs
from explorer.cli.scenarios import Settings, inputs_of, scenario_or_path, trace_so_far
from explorer.cli.summary import Device, check_device
from explorer.cli.terminal import INTERRUPTED, keeping_the_result


def report(
    path: Annotated[
        str,
        typer.Argument(
            metavar="PATH", help="A scenario, a gallery name, an export or a recording."
        ),
    ],
    out: Annotated[Path, typer.Option(metavar="FILE.html", help="Where to write the page.")],
    settings: Settings = None,
    device: Device = None,
) -> None:
    """Write one offline HTML page with the summary, charts, findings and settings."""
    from explorer import charts

    subject = scenario_or_path(path, settings)
    if not isinstance(subject, str):
        check_device(device, range(len(subject.devices)))
    with Outputs(inputs_of(path, subject), out) as outputs:
        trace, interrupted = trace_so_far(subject)
        with keeping_the_result():
            outputs.save(out, lambda: charts.report(trace, device=device).encode(errors="replace"))
    if interrupted:
        raise typer.Exit(INTERRUPTED)
