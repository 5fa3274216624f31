"""The dashboard: one trace, one cursor, and the panels that follow it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import ipywidgets

from explorer.charts.axis import Axis
from explorer.charts.scene import Scene
from explorer.errors import SimulatedError
from explorer.trace import Trace
from explorer.widgets.chart import Chart
from explorer.widgets.controls import set_visible
from explorer.widgets.events import Events
from explorer.widgets.live import LiveControls
from explorer.widgets.markup import tag
from explorer.widgets.opener import Opener
from explorer.widgets.panel import Panel
from explorer.widgets.source import Openable, Source
from explorer.widgets.state_view import StateView
from explorer.widgets.story_view import StoryView
from explorer.widgets.tab_bar import TabBar
from explorer.widgets.toolbar import Toolbar
from explorer.widgets.transport import Transport


def dashboard(source: Openable = None, *, step: int | None = None) -> "Dashboard":
    """Step through a Simulation, Scenario, Trace, gallery name or path in JupyterLab.

    With a simulation or scenario, more can be loaded and run from it. The cursor starts at `step`:
    by default the first of a scenario, and the last that matters of anything else.
    """
    return Dashboard(source, step)


class Dashboard(ipywidgets.VBox):  # type: ignore[misc]
    """`trace`, `step` and `refresh` are its interface for programs."""

    _source: Source | None = None

    def __init__(self, source: Openable, step: int | None) -> None:
        opened = Source.of(source)
        super().__init__()
        self.add_class("npu").add_class("mathjax_ignore")
        self._step = 0
        self._events = events = Events(self._report)
        self._banner = ipywidgets.HTML().add_class("npu-banner")
        self._bar = ipywidgets.FloatProgress(max=1).add_class("npu-progress")
        self._opener = Opener(events, self._open, self._progress)
        self._toolbar = Toolbar(
            events,
            choose=self._open,
            replay=self._replay,
            pick_device=lambda device: self._show(self._shown, self._step, device),
            toggle_opener=self._opener.toggle,
        )
        self._transport = Transport(events, self._go_to, self._use_axis)
        self._chart = Chart(events, self._click)
        self._story = Panel("npu-story", events, self._go_to)
        self._state = Panel("npu-state", events, self._go_to)
        self._live = LiveControls(events, self._act)
        self._tabs = TabBar(events, self._go_to)
        self._notes = ipywidgets.HTML().add_class("npu-notes")
        left = ipywidgets.VBox([self._chart, self._tabs.widget]).add_class("npu-main")
        right = ipywidgets.VBox([self._state, self._story, self._live.widget]).add_class("npu-side")
        self.children = [
            self._bar,
            self._toolbar.widget,
            self._opener.widget,
            self._transport.widget,
            self._banner,
            ipywidgets.HBox([left, right]).add_class("npu-body"),
            self._notes,
        ]
        self._report("")
        self._show(opened, opened.first_shown if step is None else step)

    def __repr__(self) -> str:
        return f"<Dashboard at step {self._step:,}; it shows in JupyterLab>"

    @property
    def trace(self) -> Trace:
        """The trace that is shown."""
        return self._scene.trace

    @property
    def step(self) -> int:
        """The step at the cursor. Setting it moves the cursor, within the trace."""
        return self._step

    @step.setter
    def step(self, step: int) -> None:
        self._go_to(step)

    def refresh(self) -> None:
        """Catch up with what other cells have done to the simulation."""
        self._show(self._shown, None, self._scene.device)

    def close(self) -> None:
        if self._source:
            self._source.close()
        super().close()

    @property
    def _shown(self) -> Source:
        assert self._source
        return self._source

    def _show(self, source: Source, step: int | None, device: int | None = None) -> None:
        scene = Scene(source.trace, device)
        if self._source and self._source is not source:
            self._source.close()
        self._source, self._scene = source, scene
        self._story_view = StoryView(scene, source.description)
        self._state_view = StateView(scene)
        with self._events.muted():
            self._toolbar.show(source, scene)
            self._transport.show(scene)
            self._live.show(source, scene)
            self._tabs.show(scene)
        self._chart.show(scene, self._transport.by.value)
        self._notes.value = tag("p", " ".join(scene.trace.notes))
        if step is None:
            step = scene.moments.outcome
        self._go_to(step)

    def _go_to(self, step: int) -> None:
        self._step = step = max(min(int(step), self.trace.steps - 1), 0)
        self._chart.move_cursor(step)
        self._story.html = self._story_view.html(step)
        self._state.html = self._state_view.html(step)
        self._tabs.show_step(step, self._transport.stops)
        if self.trace.steps:
            with self._events.muted():
                self._transport.show_step(step)

    def _click(self, x: float, pixel: float) -> None:
        self._go_to(self._chart.step_near(x, pixel, self._transport.stops))

    def _use_axis(self, by: str) -> None:
        self._chart.use_axis(Axis(self.trace, by))
        self._chart.move_cursor(self._step)

    def _open(self, given: Openable) -> None:
        with self._working():
            source = Source.of(given, self._progress)
            self._show(source, source.first_shown)

    def _replay(self, settings: dict[str, Any]) -> None:
        with self._working():
            source = self._shown.replayed(settings, self._progress)
            at_end = self._step >= self._scene.moments.outcome
            self._show(source, None if at_end else self._step, self._scene.device)

    def _act(self, action: str, model: str) -> None:
        with self._working():
            try:
                self._shown.act(action, model, self._scene.device)
            except SimulatedError as error:
                self._report(f"On the simulated card, {error}")
            finally:
                self.refresh()

    @contextmanager
    def _working(self) -> Iterator[None]:
        self._report("")
        self.add_class("npu-working")
        try:
            yield
        finally:
            self.remove_class("npu-working")
            self._progress(0, 1)
            with self._events.muted():  # after a failure, the menus go back to what is shown
                self._toolbar.show(self._shown, self._scene)

    def _progress(self, done: int, total: int) -> None:
        self._bar.value = round(done / max(total, 1), 2)

    def _report(self, message: str) -> None:
        self._banner.value = tag("div", message, role="alert")
        set_visible(self._banner, message)
