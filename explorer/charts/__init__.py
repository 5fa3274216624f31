"""Plain functions from a Trace to a plotly figure."""
