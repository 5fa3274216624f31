"""The top line: what is shown, the settings that replay it, and Open and Export."""

from collections.abc import Callable
from typing import Any

from explorer.acl.profiles import PROFILES
from explorer.charts.scene import Scene
from explorer.ge.eviction import ORDERS
from explorer.scenario import gallery
from explorer.widgets.controls import button, dropdown, line, offer, set_visible
from explorer.widgets.events import Events
from explorer.widgets.exports import ExportMenu
from explorer.widgets.source import Source


class Toolbar:
    def __init__(
        self,
        events: Events,
        *,
        choose: Callable[[str], None],
        replay: Callable[[dict[str, Any]], None],
        pick_device: Callable[[int], None],
        toggle_opener: Callable[[], None],
    ) -> None:
        self._gallery = [
            ((each.title or name) + (" (slow)" if each.slow else ""), name)
            for name, each in gallery().items()
        ]
        self.scenario = dropdown("Scenario", "npu-scenario", "Run a scenario of the gallery")
        self.profile = dropdown("Device", "npu-profile", "Replay on another chip")
        self.eviction = dropdown("Eviction", "npu-eviction", "Replay with another eviction order")
        self.device = dropdown("Show", "npu-device", "The device that the charts and tables show")
        self.open = button("Open…", "Open a scenario or a trace")
        self.export = ExportMenu(events)
        self.widget = line(
            "npu-toolbar",
            *(self.scenario, self.profile, self.eviction, self.device),
            self.open.add_class("npu-push"),
            self.export,
        )
        events.on_change(self.scenario, choose)
        events.on_change(self.profile, lambda name: replay({"device.profile": name}))
        events.on_change(self.eviction, lambda name: replay({"executor.eviction": name}))
        events.on_change(self.device, pick_device)
        events.on_click(self.open, toggle_opener)

    def show(self, source: Source, scene: Scene) -> None:
        trace = scene.trace
        untitled = "Your simulation" if source.simulation else f"Opened {trace.source}"
        own = [] if source.gallery_name else [(trace.title or untitled, "")]
        offer(self.scenario, [*own, *self._gallery], source.gallery_name)

        cards = dict(zip(trace.devices["id"], trace.devices["profile"], strict=True))
        profile = cards.get(scene.device, "")
        offer(self.profile, [(name, name) for name in dict.fromkeys([*PROFILES, profile])], profile)
        orders = [
            (name.replace("_", " ") + (" (as GE)" if name == "graph_id" else " (what-if)"), name)
            for name in ORDERS
        ]
        offer(self.eviction, orders, trace.settings.get("executor", {}).get("eviction"))
        offer(self.device, [(f"device {number}", number) for number in scene.devices], scene.device)

        set_visible(self.profile, source.simulation)
        set_visible(self.eviction, source.simulation and len(trace.definitions))
        set_visible(self.device, len(scene.devices) > 1)
        self.export.show(source, trace)
