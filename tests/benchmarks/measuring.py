"""What the benchmarks measure and report with."""

import gc
import statistics
import time
from dataclasses import dataclass


@dataclass(frozen=True)
class Figure:
    """One result, with its target if it has one."""

    label: str
    value: float
    unit: str = ""
    at_least: float | None = None
    at_most: float | None = None

    def __str__(self):
        number = f"{self.value:,.{0 if self.value >= 100 else 2}f}"
        line = f"{self.label:<44}{number:>10} {self.unit:<10}"
        if self.at_least is not None:
            line += f"{'meets' if self.value >= self.at_least else 'MISSES'} >= {self.at_least:g}"
        if self.at_most is not None:
            line += f"{'meets' if self.value <= self.at_most else 'MISSES'} <= {self.at_most:g}"
        return line.rstrip()


def cpu_seconds(*functions, repeats=5):
    """The median CPU time of each function. They take turns, so that all meet the same noise."""
    times = [[] for _ in functions]
    for _ in range(repeats):
        for function, taken in zip(functions, times, strict=True):
            gc.collect()
            start = time.process_time()
            function()
            taken.append(time.process_time() - start)
    return [statistics.median(taken) for taken in times]
