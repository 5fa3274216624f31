"""`npu-explorer inspect`."""

import os
import shlex
from pathlib import Path
from typing import Annotated

import typer

from explorer.cli.summary import Device, show_summary
from explorer.cli.terminal import AsJson, progress_bar
from explorer.errors import InputError


def inspect(
    path: Annotated[
        str, typer.Argument(metavar="PATH", help="An export, a compiled .om model or a recording.")
    ],
    device: Device = None,
    as_json: AsJson = False,
) -> None:
    """Summarise an export, a compiled model or a recording."""
    from explorer.readers import open_trace

    try:
        with progress_bar("Reading") as progress:
            trace = open_trace(path, progress)
    except InputError:
        if _is_scenario(path):
            command = f"npu-explorer run {shlex.quote(path)}"
            raise InputError(f"{path}: this is a scenario; simulate it with: {command}") from None
        raise
    show_summary(trace, device, as_json)


def _is_scenario(path: str) -> bool:
    from explorer.scenario.core import gallery_names

    if os.path.lexists(path):
        return Path(path).suffix.lower() in (".yaml", ".yml")
    return path in gallery_names()
