"""Finds the line of the user's program that made the current call."""

import linecache
import sys
from functools import lru_cache
from pathlib import Path
from types import CodeType, FrameType

_LIBRARY_MODULES = ("explorer.", "contextlib")


def user_line() -> str:
    """`file:line: code` of the innermost caller outside this package; empty on a worker thread."""
    frame: FrameType | None = sys._getframe(2)
    while frame is not None and frame.f_globals.get("__name__", "").startswith(_LIBRARY_MODULES):
        frame = frame.f_back
    if frame is None:
        return ""
    return _describe(frame.f_code, frame.f_code.co_filename, frame.f_lineno)


@lru_cache(maxsize=4096)
def _describe(_code: CodeType, filename: str, line: int) -> str:
    # A notebook cell is a temporary file whose name changes from one kernel to the next.
    in_cell = "ipykernel" in filename or filename.startswith("<ipython")
    place = f"{'cell' if in_cell else Path(filename).name}:{line}"
    text = linecache.getline(filename, line).strip()
    return f"{place}: {text}" if text else place
