"""Lifetimes and conflicts of a kernel graph's tensors."""

import numpy as np

from explorer.mindspore.memory import padded
from explorer.mindspore.somas.problem import FOREVER, Problem, check_count
from explorer.mindspore.wiring import Wiring


def graph_problem(wiring: Wiring) -> Problem:
    """Only what kernels make is planned. Aliases count as one tensor, with all of their users."""
    planned = [storage for storage in wiring.storages if storage.producer is not None]
    check_count(len(planned))
    numbers = {storage: number for number, storage in enumerate(planned)}
    rows = {s: row for row, s in enumerate({node.kernel.stream for node in wiring.nodes})}
    last_use = np.full((len(rows), len(planned)), -1, dtype=np.int64)
    after = last_use.copy()
    lower = np.array([storage.users[0] for storage in planned], dtype=np.int64)
    upper = np.array([storage.users[-1] + 1 for storage in planned], dtype=np.int64)
    for number, storage in enumerate(planned):
        for user in storage.users:
            last_use[rows[wiring.nodes[user].kernel.stream], number] = user
        for stream, latest in wiring.nodes[storage.users[0]].after.items():
            after[rows[stream], number] = latest
        if storage.lifelong in ("all", "start"):
            lower[number], after[:, number] = 0, -1
        if storage.lifelong in ("all", "end") or storage.is_output:
            upper[number], last_use[:, number] = len(wiring.nodes), FOREVER
    return Problem(
        [storage.name for storage in planned],
        np.array([padded(storage.size) for storage in planned], dtype=np.int64),
        lower,
        upper,
        last_use,
        after,
        outputs=frozenset(numbers[s] for s in planned if s.is_output),
        lifelong=frozenset(numbers[s] for s in planned if s.lifelong == "all"),
        lists=[[numbers[storage] for storage in members] for members in wiring.lists],
    )
