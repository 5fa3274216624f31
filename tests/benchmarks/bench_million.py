"""`npu-explorer run million`, from start-up to the summary with its findings."""

import json
import resource
import subprocess
import sys

from tests.benchmarks.measuring import Figure, yardstick


def measure():
    command = [sys.executable, "-m", "explorer", "run", "million", "--json"]
    summary = json.loads(subprocess.check_output(command))
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    yield Figure("log rows", summary["steps"], at_least=1_000_000)
    yield Figure("CPU", used.ru_utime + used.ru_stime, "s", at_most=15)
    yield Figure("peak memory", used.ru_maxrss / 1000, "MB", at_most=600)
    yield yardstick()
