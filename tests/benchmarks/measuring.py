"""What the benchmarks measure and report with."""

import gc
import re
import statistics
import time
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path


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


def in_fresh_process(job, *arguments):
    """The CPU seconds and the extra peak megabytes of the function that `job(*arguments)` returns.

    What `job` itself does, such as preparing the input, is not counted.
    """
    with get_context("spawn").Pool(1) as pool:
        return pool.apply(_measure, (job, arguments))


def _measure(job, arguments):
    work = job(*arguments)
    gc.collect()
    Path("/proc/self/clear_refs").write_text("5")  # Linux: start the peak again from here
    before, start = _peak_megabytes(), time.process_time()
    work()
    return time.process_time() - start, _peak_megabytes() - before


def _peak_megabytes():
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1000


def yardstick():
    """A figure that shows how fast this machine is just now."""
    (seconds,) = cpu_seconds(lambda: sum(x * x for x in range(10_000_000)), repeats=3)
    return Figure("baseline: 10,000,000 squares in plain Python", seconds, "s")
