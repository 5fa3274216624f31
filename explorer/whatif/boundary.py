"""Finds an amount that passes while one unit less fails, without assuming that more is better."""

from collections.abc import Callable, Iterable

_PROBES = 8


def find_boundary(passes: Callable[[int], bool], starts: Iterable[int]) -> int | None:
    """Bisect below the first of `starts` that passes. None if none does."""
    high = next((amount for amount in starts if passes(amount)), None)
    return None if high is None else _bisect(passes, high)


def probe_below(passes: Callable[[int], bool], boundary: int, floor: int) -> int:
    """Try some amounts from `floor` up to `boundary`, and move down to any that passes."""
    while True:
        gap = boundary - 1 - floor
        near = {boundary - 1 - 2**power for power in range(_PROBES)}
        spread = {floor + gap * index // _PROBES for index in range(_PROBES)}
        tries = sorted(amount for amount in near | spread if floor <= amount < boundary - 1)
        if (lower := find_boundary(passes, tries)) is None:
            return boundary
        boundary = lower


def _bisect(passes: Callable[[int], bool], high: int) -> int:
    low = -1
    while high - low > 1:
        middle = (low + high) // 2
        if passes(middle):
            high = middle
        else:
            low = middle
    return high
