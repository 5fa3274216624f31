"""Plans for plain lists of lifetimes, and the CSV files that hold such lists."""

import os
import re
from collections import Counter
from collections.abc import Iterable
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from explorer.errors import InputError, at, unknown_name
from explorer.mindspore.fields import parse_name
from explorer.mindspore.somas.problem import FOREVER, Problem, check_count
from explorer.mindspore.somas.solver import Plan, solve
from explorer.trace.tables import TextTable, column_key, header_keys, read_table
from explorer.units import MAX_SIZE, KiB, parse_count, parse_size

_START, _END, _KIB = "Node Index Start", "Node Index End", "Size(KB)"
_NAME, _MODEL, _GRAPH = "Op Name", "Model Name", "Graph ID"
_TOTALS = ("total", "totals", "sum", "subtotal", "grand total", "合计", "总计")
_DECIMAL = re.compile(r"[0-9]{1,30}(\.[0-9]{0,30})?([eE]-[0-9]{1,3})?")


class Lifetime(NamedTuple):
    """A buffer of `size` bytes that is live from `lower` up to, but not at, `upper`."""

    id: str
    lower: int
    upper: int
    size: int


def plan_lifetimes(lifetimes: Iterable[Iterable[Any]]) -> Plan:
    """Plan (id, lower, upper, size) buffers with SOMAS. Sizes are used as given, unpadded."""
    rows = list(lifetimes)
    check_count(len(rows))
    checked: dict[str, Lifetime] = {}
    for number, row in enumerate(rows, start=1):
        with at(f"buffer {number}"):
            _add(checked, row)
    lower, upper, sizes = np.array([x[1:] for x in checked.values()], np.int64).reshape(-1, 3).T
    lower, upper = lower.copy(), upper.copy()  # contiguous, since every buffer scans them
    return solve(Problem(list(checked), sizes, lower, upper, upper[None], lower[None]))


def read_lifetimes(path: str | os.PathLike[str], graph: str | int | None = None) -> list[Lifetime]:
    """Read a CSV file of `id,lower,upper,size`, or the profiler's static_op_mem.csv.

    `graph` picks one of several graphs in the latter: its id, or "model/id" for a subgraph.
    """
    source = Path(path)
    if column_key(_START) in header_keys(source):
        table = read_table(source, (_NAME, _START, _END, _KIB), (_MODEL, _GRAPH))
        lifetimes = _from_profile(table, graph)
    elif graph is not None:
        raise InputError(f"{source.name}: only a static_op_mem.csv has graphs to choose from")
    else:
        lifetimes = _from_plain(read_table(source, Lifetime._fields))
    if not lifetimes:
        raise InputError(f"{source.name}: there are no buffers under the header")
    return lifetimes


def _add(lifetimes: dict[str, Lifetime], row: Iterable[Any]) -> None:
    values = tuple(row) if isinstance(row, Iterable) and not isinstance(row, str | dict) else ()
    if len(values) != len(Lifetime._fields):
        raise InputError(f"{row!r} is not (id, lower, upper, size)")
    with at("id"):
        name = parse_name(values[0])
    with at("lower"):
        lower = parse_count(values[1], FOREVER)
    with at("upper"):
        upper = parse_count(values[2], FOREVER)
    if upper <= lower:
        raise InputError(
            f"upper ({upper}) must be above lower ({lower}); upper is the first moment at which "
            "the buffer is no longer live"
        )
    if name in lifetimes:
        raise InputError(f"the id {name!r} is used twice")
    lifetimes[name] = Lifetime(name, lower, upper, parse_size(values[3]))


def _from_plain(table: TextTable) -> list[Lifetime]:
    with at(table.name):
        check_count(len(table))
    for row, name in enumerate(table.text("id")):
        if name.casefold().rstrip(":") in _TOTALS:
            raise table.error(row, "id", "looks like a row of totals; remove it, or rename the id")
    cells = table.text("size")
    with_units = any(cell[-1:].isalpha() for cell in cells)
    for row, cell in enumerate(cells if with_units else ()):
        if not (cell[-1:].isalpha() or cell.isdecimal()):
            raise table.error(row, "size", "is neither a whole number nor has a unit")
    columns = (
        table.text("id").tolist(),
        table.integers("lower").tolist(),
        table.integers("upper").tolist(),
        (cells if with_units else table.integers("size")).tolist(),
    )
    lifetimes: dict[str, Lifetime] = {}
    for line, values in zip(table.lines, zip(*columns, strict=True), strict=True):
        with at(f"{table.name}, line {line}"):
            _add(lifetimes, values)
    return list(lifetimes.values())


def _from_profile(table: TextTable, graph: str | int | None) -> list[Lifetime]:
    names = table.text(_NAME).tolist()
    rows = [row for row in _rows_of_graph(table, graph) if names[row].upper() != "TOTAL"]
    with at(table.name):
        check_count(len(rows))
    starts, ends = table.integers(_START).tolist(), table.integers(_END).tolist()
    lifetimes: dict[str, Lifetime] = {}
    repeats: Counter[str] = Counter()
    for row in rows:
        if ends[row] < starts[row]:
            raise table.error(row, _END, f"is before the start, {starts[row]}")
        name = names[row]
        while name in lifetimes:  # an operator has a row for each of its buffers
            repeats[names[row]] += 1
            name = f"{names[row]} #{repeats[names[row]] + 1}"
        size = _bytes(table, row)
        with at(f"{table.name}, line {table.lines[row]}"):
            # The end is the last node that uses the buffer, so it is still live there.
            _add(lifetimes, (name, starts[row], ends[row] + 1, size))
    return list(lifetimes.values())


def _rows_of_graph(table: TextTable, graph: str | int | None) -> list[int]:
    ids = table.integers(_GRAPH).tolist() if _GRAPH in table else [0] * len(table)
    models = table.text(_MODEL).tolist() if _MODEL in table else [""] * len(table)
    graphs: dict[str, list[int]] = {}
    for row, (model, id) in enumerate(zip(models, ids, strict=True)):
        graphs.setdefault(str(id) if model in ("", "0") else f"{model}/{id}", []).append(row)
    with at(table.name):
        if graph is None and len(graphs) > 1:
            raise InputError(
                f"it holds {len(graphs)} graphs, each with its own memory; choose one graph from "
                + ", ".join(list(graphs)[:40])
            )
        if graph is not None and str(graph).strip() not in graphs:
            raise unknown_name("graph", graph, graphs)
    return next(iter(graphs.values()), []) if graph is None else graphs[str(graph).strip()]


def _bytes(table: TextTable, row: int) -> int:
    cell = table.text(_KIB)[row]
    if not _DECIMAL.fullmatch(cell):
        raise table.error(row, _KIB, "is not a plain number with a point for decimals")
    if (size := round(Decimal(cell) * KiB)) > MAX_SIZE:
        raise table.error(row, _KIB, "is too large")
    return size
