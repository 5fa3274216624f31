"""The scenario argument and its `--set` options, for every command that simulates."""

from typing import TYPE_CHECKING, Annotated

import typer

from explorer.errors import InputError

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


def load_scenario(source: str, settings: list[str] | None) -> "Scenario":
    from explorer.scenario import Scenario, document

    changes: dict[str, object] = {}
    for setting in settings or ():
        path, equals, value = (part.strip() for part in setting.partition("="))
        if not (path and equals and value):
            raise InputError(f"--set {setting}: write KEY=VALUE, as in device.memory=24GiB")
        is_yaml = value == "~" or value.startswith(("[", "{", '"', "'"))
        changes.pop(path, None)  # the last one counts, and in its own turn
        changes[path] = document.parse(value, f"setting {path}") if is_yaml else value
    scenario = Scenario.load(source)
    return scenario.with_settings(changes) if changes else scenario
