"""The dashboard's figure, with a cursor that lies over it so that stepping redraws nothing.

plotly's own FigureWidget is not used: it sends its 5 MB library with every figure, can miss
updates while that loads, and shows its first state again after a page reload.
"""

from collections.abc import Callable
from typing import Any

import anywidget
import numpy as np
import traitlets
from plotly.io.json import to_json_plotly
from plotly.offline import get_plotlyjs

from explorer.analysis.moments import following, preceding
from explorer.analysis.rows import Ints
from explorer.charts.axis import Axis, Window
from explorer.charts.figures import SUBPLOTS
from explorer.charts.layout import Subplot, compose
from explorer.charts.scene import Scene
from explorer.widgets.events import Events
from explorer.widgets.panel import static

_SNAP_PIXELS = 6


class Chart(anywidget.AnyWidget):
    _esm = static("chart.js")
    _css = static("dashboard.css")
    figure = traitlets.Unicode().tag(sync=True)
    cursor = traitlets.Float().tag(sync=True)

    window: Window

    def __init__(self, events: Events, on_click: Callable[[float, float], None]) -> None:
        super().__init__()
        self.add_class("npu-chart")
        self._subplots: list[Subplot] = []
        self._on_click = on_click
        # Not through `events`: the picture should appear while a later cell is still running.
        self.on_msg(self._send_library)
        events.on_message(self, self._receive)

    def show(self, scene: Scene, by: str) -> None:
        self._subplots = [make(scene) for make in SUBPLOTS]
        self.use_axis(Axis(scene.trace, by))

    def use_axis(self, axis: Axis) -> None:
        self._draw(axis.window())

    def move_cursor(self, step: int) -> None:
        """The window follows only when the cursor leaves it."""
        window = self.window
        self.cursor = x = window.axis.place(step)
        if not window.low <= x <= window.high:
            width = window.high - window.low
            low = np.clip(x - width / 2, 0, window.axis.window().high - width)
            self._draw(window.axis.window(low, low + width))

    def step_near(self, x: float, pixel: float, stops: Ints) -> int:
        """The step at `x`, or a stop if one is within a few pixels of it."""
        axis = self.window.axis
        step = axis.step_at(x)
        near = [s for s in (preceding(stops, step + 1), following(stops, step)) if s is not None]
        best = min(near, key=lambda stop: abs(axis.place(stop) - x), default=step)
        return best if abs(axis.place(best) - x) <= _SNAP_PIXELS * pixel else step

    def _draw(self, window: Window) -> None:
        self.window = window
        self.figure = to_json_plotly(compose(self._subplots, window, legend=False))

    def _send_library(self, _: object, content: dict[str, Any], __: object) -> None:
        if content["type"] == "library":
            self.send({"type": "library"}, [get_plotlyjs().encode()])

    def _receive(self, content: dict[str, Any], _: object) -> None:
        if content["type"] == "zoom":
            self._draw(self.window.axis.window(content.get("low"), content.get("high")))
        elif content["type"] == "click":
            self._on_click(content["x"], content["pixel"])
