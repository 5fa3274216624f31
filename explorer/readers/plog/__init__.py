"""CANN's plog files as a trace."""

from explorer.readers.plog.lines import is_plog
from explorer.readers.plog.reader import read_plog

__all__ = ["is_plog", "read_plog"]
