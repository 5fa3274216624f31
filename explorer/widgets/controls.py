"""Stock ipywidgets, set up in the dashboard's style."""

from collections.abc import Sequence
from typing import Any

import ipywidgets

from explorer.errors import InputError, at
from explorer.units import MiB, parse_size


def button(text: str, tooltip: str, icon: str = "") -> Any:
    return ipywidgets.Button(description=text, tooltip=tooltip, icon=icon)


def dropdown(label: str, css: str, tooltip: str) -> Any:
    return ipywidgets.Dropdown(description=label, tooltip=tooltip).add_class(css)


def text_box(label: str, css: str, tooltip: str) -> Any:
    return ipywidgets.Text(description=label, tooltip=tooltip).add_class(css)


def typed_memory(text: str) -> int | None:
    """The bytes in a memory box, or None if it is empty."""
    if not text.strip():
        return None
    with at("Memory"):
        if (size := parse_size(text.strip())) < MiB:
            raise InputError(f"{text.strip()} is under 1 MiB; write it with its unit, like 24 GiB")
    return size


def line(css: str, *children: Any) -> Any:
    return ipywidgets.HBox(children).add_class("npu-line").add_class(css)


def offer(menu: Any, options: Sequence[tuple[str, Any]], value: Any) -> None:
    """Give a dropdown its (label, value) options, and choose `value` if it is among them."""
    if tuple(options) != tuple(menu.options):
        menu.options = tuple(options)
    values = [value for _, value in options]
    menu.index = values.index(value) if value in values else 0 if values else None


def set_visible(widget: Any, visible: object) -> None:
    widget.layout.display = None if visible else "none"


def toggle(widget: Any) -> None:
    set_visible(widget, widget.layout.display == "none")
