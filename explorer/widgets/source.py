"""Where the dashboard's trace comes from: a live simulation, a scenario, or a file."""

import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

from explorer.errors import InputError, at, unknown_name
from explorer.readers import open_trace
from explorer.scenario import Interrupted, Scenario, gallery
from explorer.simulation import Simulation
from explorer.trace import Trace

Openable = Simulation | Scenario | Trace | str | os.PathLike[str] | None
Progress = Callable[[int, int], None]

_SCENARIO_SUFFIXES = (".yaml", ".yml")
_FINAL_WAIT = "the end of the script"  # the source of the wait that ends every scenario


class Source:
    """`simulation` is None for a trace that can only be read."""

    def __init__(
        self,
        given: Simulation | Scenario | Trace,
        progress: Progress | None = None,
        gallery_name: str = "",
    ) -> None:
        self.gallery_name = gallery_name
        self._scenario = given if isinstance(given, Scenario) else None
        self._opened = _simulate(given, progress) if isinstance(given, Scenario) else given
        self._has_acted = False
        self.simulation = self._opened if isinstance(self._opened, Simulation) else None

    @classmethod
    def of(cls, given: Openable, progress: Progress | None = None) -> Self:
        if isinstance(given, Simulation | Scenario | Trace):
            return cls(given, progress)
        if given is not None and not isinstance(given, str | os.PathLike):
            raise InputError(
                "a dashboard shows a Simulation, Scenario, Trace, gallery name or path, "
                f"not {type(given).__name__}"
            )
        scenarios = gallery()
        name = next(iter(scenarios)) if given is None else os.fspath(given)
        if not isinstance(given, os.PathLike) and name in scenarios:
            return cls(scenarios[name], progress, name)
        path = Path(name).expanduser()
        if path.suffix.lower() in _SCENARIO_SUFFIXES:
            return cls(Scenario.load(path), progress)
        if name == path.stem and not os.path.lexists(path):
            raise unknown_name("file or gallery scenario", name, scenarios)
        return cls(open_trace(path, progress=progress))

    @property
    def trace(self) -> Trace:
        return self._opened.trace if isinstance(self._opened, Simulation) else self._opened

    @property
    def description(self) -> str:
        return self._scenario.description if self._scenario else ""

    @property
    def first_shown(self) -> int | None:
        """A scenario is told from its start. None stands for the outcome."""
        return 0 if self._scenario else None

    def scenario(self) -> Scenario:
        """Everything done so far, the live controls included."""
        if self._scenario:
            return self._scenario
        if self.simulation is None:
            raise InputError("this trace was only opened, so it has no scenario")
        with at("this simulation cannot be saved or replayed as a scenario"):
            return Scenario.from_simulation(self.simulation)

    def replayed(self, settings: dict[str, Any], progress: Progress | None = None) -> "Source":
        return Source(self.scenario().with_settings(settings), progress, self.gallery_name)

    def act(self, action: str, model: str, device: int) -> None:
        """Do "load", "run", "run_async", "unload" or "wait" at the end of the simulation."""
        simulation = self.simulation
        if simulation is None:
            raise InputError("this trace was only opened, so nothing can run in it")
        if self._scenario:
            # Before the call: one that fails on the simulated card is still part of the script.
            steps: list[Any] = [action if action == "wait" else {action: model}]
            if not self._has_acted and (self.trace.waits["source"] == _FINAL_WAIT).any():
                steps.insert(0, "wait")  # it is no longer the end, so the script has to say it
            self._scenario = self._scenario.with_steps(steps)
        self._has_acted = True
        if action == "wait":
            simulation.wait()
        else:
            getattr(simulation.session(device), action)(model)

    def close(self) -> None:
        """Close the simulation, unless it is the caller's own."""
        if self._scenario and self.simulation and not sys.is_finalizing():
            self.simulation.close()


def _simulate(scenario: Scenario, progress: Progress | None) -> Simulation | Trace:
    try:
        return scenario.simulate(progress)
    except Interrupted as interrupt:
        interrupt.simulation.close()
        return interrupt.trace
