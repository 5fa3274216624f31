"""The dashboard, for JupyterLab."""

from explorer.widgets.board import dashboard

__all__ = ["dashboard"]
