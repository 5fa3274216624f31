"""`npu-explorer inspect`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from explorer.cli.outputs import ChromeTrace, Snapshot, save_other_forms
from explorer.cli.scenarios import is_scenario
from explorer.cli.summary import Device, show_summary
from explorer.cli.terminal import AsJson, Out, progress_bar, save
from explorer.errors import InputError
from explorer.readers import open_trace


def inspect(
    path: Annotated[
        str, typer.Argument(metavar="PATH", help="An export, a compiled .om model or a recording.")
    ],
    out: Out = None,
    chrome_trace: ChromeTrace = None,
    snapshot: Snapshot = None,
    scenario: Annotated[
        Path | None,
        typer.Option(metavar="FILE.yaml", help="Write a scenario that loads the models found."),
    ] = None,
    device: Device = None,
    as_json: AsJson = False,
) -> None:
    """Summarise an export, a compiled model or a recording."""
    try:
        with progress_bar("Reading") as progress:
            trace = open_trace(path, progress)
    except InputError:
        if is_scenario(path):
            command = f"npu-explorer run {shlex.quote(path)}"
            raise InputError(f"{path}: this is a scenario; simulate it with: {command}") from None
        raise
    if out is not None:
        trace.to_csv(out)
    save_other_forms(trace, path, chrome_trace=chrome_trace, snapshot=snapshot)
    if scenario is not None:
        import yaml

        from explorer.scenario.recorded import scenario_data

        text = yaml.safe_dump(scenario_data(trace, device), allow_unicode=True, sort_keys=False)
        save(text.encode(), scenario, source=Path(path))
    show_summary(trace, device, as_json)
