"""The Ascend profiler's CSV files as a trace."""

from explorer.readers.profiler.folder import find_profile, read_profile
from explorer.readers.profiler.kinds import kind_of

__all__ = ["find_profile", "kind_of", "read_profile"]
