"""`npu-explorer report`."""

from pathlib import Path
from typing import Annotated

import typer

from explorer.cli.scenarios import Settings, load_trace
from explorer.cli.summary import Device
from explorer.cli.terminal import save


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

    page = charts.report(load_trace(path, settings), device=device)
    save(page.encode(errors="replace"), out, source=Path(path))
