"""A piece of HTML in which a click on anything with a step moves the cursor."""

from collections.abc import Callable
from pathlib import Path

import anywidget
import traitlets

from explorer.widgets.events import Events

STATIC = Path(__file__).parent / "static"


def static(name: str) -> str:
    return (STATIC / name).read_text(encoding="utf-8")


class Panel(anywidget.AnyWidget):
    _esm = static("panel.js")
    html = traitlets.Unicode().tag(sync=True)

    def __init__(self, css: str, events: Events, go_to: Callable[[int], None]) -> None:
        super().__init__()
        self.add_class(css)
        events.on_message(self, lambda content, _: go_to(int(content["step"])))
