"""Collects a trace's rows as packed integers, at about 100 bytes a row."""

import struct
from array import array
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import numpy.typing as npt
import pandas as pd

from explorer.trace.frames import Trace, text_column
from explorer.trace.schema import FLAG, INT, OPTIONAL, ROW, SCHEMA, TEXT, TIME, ColumnType

NULL = -(2**63)  # stands for "unknown" in an optional integer column

Cell = int | str | None


class Symbols(dict[str, int]):
    """Numbers each distinct text on first sight. The empty text is 0."""

    def __init__(self) -> None:
        super().__init__({"": 0})

    def __missing__(self, text: str) -> int:
        code = self[text] = len(self)
        return code


class Table:
    """The rows of one frame. Hot paths append `pack(...)` to `cells` and count `rows` directly."""

    def __init__(self, schema: Mapping[str, ColumnType], symbols: Symbols) -> None:
        self._schema = schema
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
        self.cells.frombytes(self.pack(*row))
        self.rows += 1
        return self.rows - 1

    def update(self, row: int, /, **values: int | str) -> None:
        for name, value in values.items():
            code = self._symbols[value] if isinstance(value, str) else value
            self.cells[row * self.width + self.offsets[name]] = code

    def frame(self, texts: npt.NDArray[np.object_], log: pd.DataFrame | None) -> pd.DataFrame:
        """A copy of the rows so far. `log` supplies the times of steps."""
        cells = np.frombuffer(self.cells, dtype=np.int64).reshape(-1, self.width)
        columns: dict[str, Any] = {}
        for name, kind in self._schema.items():
            if kind == ROW:
                columns[name] = np.arange(len(cells), dtype=np.int64)
            elif kind == TIME:
                assert log is not None
                steps = columns[name.removesuffix("_ns") + "_step"].to_numpy("int64", na_value=-1)
                columns[name] = log["time_ns"].array.take(steps, allow_fill=True)
            else:
                columns[name] = _decode(cells[:, self.offsets[name]].copy(), kind, texts)
        return pd.DataFrame(columns, copy=False)


def _decode(codes: npt.NDArray[np.int64], kind: ColumnType, texts: npt.NDArray[np.object_]) -> Any:
    if kind == TEXT:
        return text_column(codes, texts)
    if kind == FLAG:
        return codes != 0
    return codes if kind == INT else pd.arrays.IntegerArray(codes, codes == NULL)


class Recorder:
    """One `Table` per frame: `recorder["allocations"].add(size_bytes=512, ...)`."""

    def __init__(self) -> None:
        self.symbols = Symbols()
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
        texts = np.array(list(self.symbols), dtype=object)
        log = self["log"].frame(texts, None)
        frames = {
            name: log if name == "log" else table.frame(texts, log)
            for name, table in self._tables.items()
        }
        return Trace(frames, source=source, title=title, notes=notes, settings=settings)
