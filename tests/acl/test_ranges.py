import random
from itertools import groupby

import pytest

from explorer.acl.ranges import FreeRanges

REGIONS = [(0, 40), (40, 24), (100, 30)]  # the first two touch


def runs(free):
    """The size and start of each run of free addresses within one region."""
    for start, size in REGIONS:
        for is_free, run in groupby(range(start, start + size), free.__contains__):
            addresses = list(run)
            if is_free:
                yield len(addresses), addresses[0]


@pytest.mark.parametrize("seed", range(10))
def test_best_fit_agrees_with_a_search_of_every_address(seed):
    chance, ranges, free, taken = random.Random(seed), FreeRanges(), set(), []
    for start, size in REGIONS:
        ranges.add_region(start, size)
        free.update(range(start, start + size))
    for _ in range(300):
        size = chance.randint(1, 20)
        best = min((run for run in runs(free) if run[0] >= size), default=None)
        assert ranges.best_fit(size) == (best and best[::-1])
        if best and (not taken or chance.random() < 0.55):
            ranges.take(best[1], size)
            free.difference_update(range(best[1], best[1] + size))
            taken.append((best[1], size))
        else:
            start, size = taken.pop(chance.randrange(len(taken)))
            ranges.give_back(start, size)
            free.update(range(start, start + size))


def test_only_a_wholly_free_region_can_be_withdrawn():
    ranges = FreeRanges()
    ranges.add_region(0, 10)
    ranges.take(0, 4)
    assert not ranges.remove_region(0, 10)
    ranges.give_back(0, 4)
    assert ranges.remove_region(0, 10)
    assert ranges.best_fit(1) is None
