"""Runs the benchmarks: `python -m tests.benchmarks [NAME ...]`.

A benchmark is a module `bench_NAME.py` of this folder. Its docstring's first line is its title,
and its `measure()` yields `Figure`s. Each runs in a process of its own, so that none inherits
another's heap.
"""

import argparse
import importlib
import subprocess
import sys
from pathlib import Path

NAMES = sorted(
    path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*.py")
)


def report(name):
    module = importlib.import_module(f"tests.benchmarks.bench_{name}")
    print(f"{name}: {module.__doc__.splitlines()[0]}", flush=True)
    for figure in module.measure():
        print(f"  {figure}", flush=True)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"from: {', '.join(NAMES)}")
    names = parser.parse_args().names or NAMES
    if unknown := [name for name in names if name not in NAMES]:
        parser.error(f"no benchmark is called {unknown[0]!r}; choose from {', '.join(NAMES)}")
    if len(names) == 1:
        report(names[0])
        return 0
    runs = [subprocess.run([sys.executable, "-m", "tests.benchmarks", name]) for name in names]
    return int(any(run.returncode for run in runs))


if __name__ == "__main__":
    sys.exit(main())
