"""Charts of a trace, as plain plotly figures.

Each takes `by` ("step" or "time"), `device` (by default the fullest) and `window`, the first
and last step to show. Long traces are thinned to what a screen can show, so a narrower window has
more detail.
"""

from explorer.charts.figures import memory, overview, timeline

__all__ = ["memory", "overview", "timeline"]
