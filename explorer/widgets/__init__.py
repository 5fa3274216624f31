"""The ipywidgets dashboard."""
