"""Scenario files: their format, their runner, and the gallery."""

from explorer.scenario.core import Interrupted, Scenario, gallery

__all__ = ["Interrupted", "Scenario", "gallery"]
