"""Charts as plain plotly figures, and the HTML report.

A chart over steps takes `by` ("step" or "time"), `device` (by default the fullest) and, for one
trace, `window`: the first and last step to show. Long traces are thinned to what a screen can
show, so a narrower window has more detail.
"""

from explorer.charts.figures import address_map, latency, memory, overview, timeline
from explorer.charts.pairing import comparison
from explorer.charts.reporting import report
from explorer.charts.sweeps import sweep

__all__ = [
    "address_map",
    "comparison",
    "latency",
    "memory",
    "overview",
    "report",
    "sweep",
    "timeline",
]
