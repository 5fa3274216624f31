"""Collects a trace's rows as packed integers, at about 100 bytes a row."""

import struct
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from itertools import count
from typing import Any

import numpy as np
import numpy.typing as npt
import pandas as pd

from explorer.trace.frames import Trace, text_column
from explorer.trace.schema import (
    FLAG,
    INT,
    NULL,
    OPTIONAL,
    ROW,
    SCHEMA,
    TEXT,
    TIME,
    Codes,
    ColumnType,
)
from explorer.trace.task_records import TaskRecords

Cell = int | str | None


def new_symbols() -> dict[str, int]:
    """A dict that numbers each distinct text on first sight. The empty text is 0."""
    return defaultdict(count(1).__next__, {"": 0})


class Table:
    """The rows of one frame. Hot paths append `pack(...)` to `cells` and count `rows` directly.

    They pack, count and append in that order: Python then finds no moment for Ctrl-C between the
    count and the row.
    """

    def __init__(self, schema: Mapping[str, ColumnType], symbols: Mapping[str, int]) -> None:
        self._symbols = symbols
        stored = [name for name, kind in schema.items() if kind not in (ROW, TIME)]
        self._blank = [NULL if schema[name] == OPTIONAL else 0 for name in stored]
        self.offsets = {name: offset for offset, name in enumerate(stored)}
        self.width = len(stored)
        self.pack = struct.Struct(f"{self.width}q").pack
        self.cells = array("q")
        self.rows = 0

    def add(self, **values: Cell) -> int:
        """Append a row and return its number. Omitted cells are empty."""
        row, offsets = self._blank.copy(), self.offsets
        for name, value in values.items():
            if value is not None:
                row[offsets[name]] = self._symbols[value] if isinstance(value, str) else value
        packed = self.pack(*row)
        self.rows += 1
        self.cells.frombytes(packed)
        return self.rows - 1

    def update(self, row: int, /, **values: int | str) -> None:
        for name, value in values.items():
            code = self._symbols[value] if isinstance(value, str) else value
            self.cells[row * self.width + self.offsets[name]] = code

    def column(self, name: str) -> Codes:
        """A copy of the cells so far."""
        return np.frombuffer(self.cells, dtype=np.int64)[self.offsets[name] :: self.width].copy()


def _frame(
    frame: str,
    rows: int,
    column: Callable[[str], Codes],
    texts: npt.NDArray[np.object_],
    log: pd.DataFrame | None,
) -> pd.DataFrame:
    """Decode recorded columns. `log` supplies the times of steps."""
    columns: dict[str, Any] = {}
    for name, kind in SCHEMA[frame].items():
        if kind == ROW:
            columns[name] = np.arange(rows, dtype=np.int64)
        elif kind == TIME:
            assert log is not None
            steps = columns[name.removesuffix("_ns") + "_step"].to_numpy("int64", na_value=-1)
            columns[name] = log["time_ns"].array.take(steps, allow_fill=True)
        else:
            columns[name] = _decode(column(name), kind, texts)
    return pd.DataFrame(columns, copy=False)


def _decode(codes: Codes, kind: ColumnType, texts: npt.NDArray[np.object_]) -> Any:
    if kind == TEXT:
        return text_column(codes, texts)
    if kind == FLAG:
        return codes != 0
    return codes if kind == INT else pd.arrays.IntegerArray(codes, codes == NULL)


class Recorder:
    """One `Table` per frame: `recorder["allocations"].add(size_bytes=512, ...)`.

    A simulation's tasks go to `tasks` instead. The log's `rows` counts theirs, but not its `cells`.
    """

    def __init__(self) -> None:
        self.symbols = new_symbols()
        self.tasks = TaskRecords()
        self._tables = {name: Table(schema, self.symbols) for name, schema in SCHEMA.items()}

    def __getitem__(self, frame: str) -> Table:
        return self._tables[frame]

    def snapshot(
        self,
        *,
        source: str,
        title: str = "",
        notes: Iterable[str] = (),
        settings: Mapping[str, Any] | None = None,
    ) -> Trace:
        """What has been recorded so far. Later rows do not change it."""
        recorded = {name: (table.rows, table.column) for name, table in self._tables.items()}
        if self.tasks.count:
            log = self["log"]
            tasks = self.tasks.unfold(self.symbols, log.rows)
            recorded["log"] = log.rows, lambda name: tasks.log_column(name, log.column(name))
            recorded["tasks"] = self.tasks.count, tasks.task_column
        texts = np.array(list(self.symbols), dtype=object)
        frames: dict[str, pd.DataFrame] = {}
        for name, (rows, column) in recorded.items():  # the log comes first
            frames[name] = _frame(name, rows, column, texts, frames.get("log"))
        return Trace(frames, source=source, title=title, notes=notes, settings=settings)
