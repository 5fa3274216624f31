"""The scenario argument and its `--set` options, for every command that simulates."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from explorer.cli.terminal import progress_bar
from explorer.errors import InputError
from explorer.readers import open_trace
from explorer.trace import Trace

if TYPE_CHECKING:
    from explorer.scenario import Scenario

Source = Annotated[
    str,
    typer.Argument(
        metavar="SCENARIO", help="A scenario file, or a gallery name such as three_models."
    ),
]
Settings = Annotated[
    list[str] | None,
    typer.Option(
        "--set",
        metavar="KEY=VALUE",
        help="Replace a value of the scenario, as in device.memory=24GiB. May be repeated.",
    ),
]


def split_setting(setting: str) -> tuple[str, str]:
    path, equals, value = (part.strip() for part in setting.partition("="))
    if not (path and equals and value):
        raise InputError(f"--set {setting}: write KEY=VALUE, as in device.memory=24GiB")
    return path, value


def is_scenario(path: str) -> bool:
    from explorer.scenario.core import gallery_names

    if os.path.lexists(path):
        return Path(path).suffix.lower() in (".yaml", ".yml")
    return path in gallery_names()


def load_trace(source: str, settings: list[str] | None) -> Trace:
    """The trace of a scenario's run, or of anything that opens."""
    if is_scenario(source):
        with progress_bar("Simulating") as progress:
            return load_scenario(source, settings).run(progress)
    if settings:
        raise InputError(f"{source}: --set changes a scenario, and this is not one")
    with progress_bar("Reading") as progress:
        return open_trace(source, progress)


def load_scenario(source: str, settings: list[str] | None) -> "Scenario":
    from explorer.scenario import Scenario, document

    changes: dict[str, object] = {}
    for setting in settings or ():
        path, value = split_setting(setting)
        changes.pop(path, None)  # the last one counts, and in its own turn
        changes[path] = document.setting_value(path, value)
    scenario = Scenario.load(source)
    return scenario.with_settings(changes) if changes else scenario
