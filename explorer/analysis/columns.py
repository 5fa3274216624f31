"""Searches over whole columns, which stand in for loops over a trace's rows."""

import numpy as np
import pandas as pd

from explorer.analysis.rows import Mask
from explorer.analysis.usage import Integers


def codes(column: pd.Series) -> Integers:
    """A number for each text of a text column."""
    return np.asarray(column.array.codes, dtype=np.int64)


def among(column: pd.Series, *texts: str) -> Mask:
    """`isin` for a text column, at a fraction of its fixed cost."""
    values: pd.Categorical = column.array
    wanted = np.zeros(len(values.categories), dtype=bool)
    for text in texts:
        if text in values.categories:
            wanted[values.categories.get_loc(text)] = True
    return np.asarray(wanted[values.codes])


def take(values: Integers, rows: Integers, missing: int = -1) -> Integers:
    """`values[rows]`, with `missing` for a row of -1."""
    if not len(values):
        return np.full(len(rows), missing)
    return np.where(rows < 0, missing, values[rows])


def latest(groups: Integers, steps: Integers, group: Integers, step: Integers) -> Integers:
    """For each `group` and `step`, the position of the group's last entry up to then, or -1."""
    if not len(groups) or not len(group):
        return np.full(len(group), -1)
    span = int(max(steps.max(), step.max())) + 2
    keys = groups * span + steps
    order = np.argsort(keys, kind="stable")
    found = take(order, np.searchsorted(keys[order], group * span + step, side="right") - 1)
    return np.where(groups[found] == group, found, -1)


def starts(*keys: Integers) -> Mask:
    """Marks the first row of each run of equal keys."""
    first = np.zeros(len(keys[0]), dtype=bool)
    first[:1] = True
    for key in keys:
        first[1:] |= key[1:] != key[:-1]
    return first
