"""The trace: one declared schema, a recorder that fills it, and its CSV form."""

from explorer.trace.frames import Trace, require_trace
from explorer.trace.recorder import Recorder
from explorer.trace.schema import NULL

__all__ = ["NULL", "Recorder", "Trace", "require_trace"]
