"""Searches over whole columns, which stand in for loops over a trace's rows."""

import numpy as np

from explorer.analysis.rows import Ints, Mask


def take(values: Ints, rows: Ints, missing: int = -1) -> Ints:
    """`values[rows]`, with `missing` for a row of -1."""
    if not len(values):
        return np.full(len(rows), missing)
    return np.where(rows < 0, missing, values[rows])


def latest(groups: Ints, steps: Ints, group: Ints, step: Ints) -> Ints:
    """For each `group` and `step`, the position of the group's last entry up to then, or -1."""
    if not len(groups) or not len(group):
        return np.full(len(group), -1)
    span = int(max(steps.max(), step.max())) + 2
    keys = groups * span + steps
    order = np.argsort(keys, kind="stable")
    found = take(order, np.searchsorted(keys[order], group * span + step, side="right") - 1)
    return np.where(groups[found] == group, found, -1)


def starts(*keys: Ints) -> Mask:
    """Marks the first row of each run of equal keys."""
    first = np.zeros(len(keys[0]), dtype=bool)
    first[:1] = True
    for key in keys:
        first[1:] |= key[1:] != key[:-1]
    return first


def matches(keys: Ints, ascending: Ints) -> tuple[Ints, Ints]:
    """Every pair of positions at which the two arrays are equal."""
    low = np.searchsorted(ascending, keys)
    counts = np.searchsorted(ascending, keys, side="right") - low
    left = np.repeat(np.arange(len(keys)), counts)
    return left, np.arange(len(left)) + (low - np.cumsum(counts) + counts)[left]
