"""The log around the cursor."""

import numpy as np

from explorer.analysis.rows import Ints
from explorer.charts.axis import elapsed_ns
from explorer.charts.scene import Scene
from explorer.units import format_duration
from explorer.widgets.markup import Html, row, table, tag
from explorer.widgets.tabs.base import around, timing


class LogTab:
    def __init__(self, scene: Scene) -> None:
        self.title = "Log" if scene.trace.steps else ""
        self._narrator = scene.narrator
        self._times = elapsed_ns(scene.trace)

    def html(self, step: int, stops: Ints) -> Html:
        near = around(int(np.searchsorted(stops, step)), len(stops), 40)
        steps = sorted({step, *stops[near.start : near.stop].tolist()})
        rows = (self._row(each, step) for each in steps)
        return table(["Step", "Time", "Who", "What happened", "Kind"], rows)

    def _row(self, step: int, cursor: int) -> Html:
        entry = self._narrator.log[step]
        return row(
            f"{step:,}",
            "" if self._times is None else format_duration(self._times[step]),
            self._narrator.actor(entry),
            self._narrator.headline(entry),
            tag("code", entry.kind),
            step=step,
            css=timing(step, cursor),
        )
