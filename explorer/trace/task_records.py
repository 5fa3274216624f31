"""A simulated task's row and its three log rows, kept as one record until frames are wanted.

Tasks make most of a busy log, and their rows repeat each other. They take their step numbers as
they happen, but are packed once, when the task ends.
"""

import struct
from array import array
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from explorer.trace.schema import NULL, Codes

FIELDS = (
    *("id", "device", "stream", "kind", "name", "owner", "event", "status", "thread"),
    *("submit_step", "submit_ns", "submit_cause"),
    *("start_step", "start_ns"),
    *("end_step", "end_ns", "end_cause", "after"),
)
pack_task = struct.Struct(f"{len(FIELDS)}q").pack

_END_KINDS = {"done": "task_end", "failed": "task_failed", "dropped": "task_dropped"}
_NO_THREAD = 0


class TaskRecords:
    """`cells` holds the tasks that have ended, and `unfinished` packs each stream's others."""

    def __init__(self) -> None:
        self.count = 0
        self.cells = array("q")
        self.unfinished: dict[int, Callable[[], Iterable[bytes]]] = {}

    def unfold(self, symbols: Mapping[str, int], steps: int) -> "UnfoldedTasks":
        """The records as they stand in a log of `steps` rows."""
        queued = b"".join(record for pack in self.unfinished.values() for record in pack())
        parts = [np.frombuffer(part, dtype=np.int64) for part in (self.cells, queued)]
        records = np.concatenate(parts).reshape(-1, len(FIELDS))
        return UnfoldedTasks(dict(zip(FIELDS, records.T, strict=True)), self.count, symbols, steps)


class UnfoldedTasks:
    """Gives the columns of the tasks frame, and puts the tasks' rows into those of the log."""

    def __init__(
        self, fields: dict[str, Codes], count: int, symbols: Mapping[str, int], steps: int
    ) -> None:
        self._fields = fields
        self._count = count
        # The place after the last step takes the moments that have not come yet.
        moments = (fields[f"{moment}_step"] for moment in ("submit", "start", "end"))
        self._steps = [np.where(step == NULL, steps, step) for step in moments]
        self._is_other_row = np.ones(steps + 1, dtype=bool)
        self._is_other_row[np.concatenate([*self._steps, [steps]])] = False
        self._log_cells = _log_cells(fields, symbols)

    def task_column(self, name: str) -> Codes:
        column = np.zeros(self._count, dtype=np.int64)
        column[self._fields["id"]] = self._fields[name]
        return column

    def log_column(self, name: str, other_rows: Codes) -> Codes:
        column = np.empty(len(self._is_other_row), dtype=np.int64)
        column[self._is_other_row] = other_rows
        for steps, cells in zip(self._steps, self._log_cells[name], strict=True):
            column[steps] = cells
        return column[:-1]


def _log_cells(task: dict[str, Codes], symbols: Mapping[str, int]) -> dict[str, tuple[Any, ...]]:
    """For each column of the log, its cells at the tasks' submissions, starts and ends."""
    end_kind = np.select(
        [task["status"] == symbols[status] for status in _END_KINDS],
        [symbols[kind] for kind in _END_KINDS.values()],
    )
    return {
        "time_ns": (task["submit_ns"], task["start_ns"], task["end_ns"]),
        "device": (task["device"],) * 3,
        "thread": (task["thread"], _NO_THREAD, _NO_THREAD),
        "stream": (task["stream"],) * 3,
        "kind": (symbols["submit"], symbols["task_start"], end_kind),
        "subject": (task["name"],) * 3,
        "ref": (task["id"],) * 3,
        "size_bytes": (NULL,) * 3,
        "detail": (task["kind"],) * 3,
        "cause": (task["submit_cause"], task["submit_step"], task["end_cause"]),
        "after": (NULL, task["submit_step"], task["after"]),
    }
