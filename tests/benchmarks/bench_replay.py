"""Replaying a snapshot of 1,000,000 allocations and frees: reading, the check and a prediction."""

import pickle
import tempfile
from pathlib import Path

import explorer as ex
from tests.benchmarks import inputs
from tests.benchmarks.measuring import Figure, in_fresh_process, yardstick


def replaying(path, conf):
    def work():
        check = ex.whatif.replay(path, conf).check
        assert check.addresses_matched == check.addresses_total

    return work


def unpickling(path):
    return lambda: pickle.loads(path.read_bytes())


def measure():
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "snapshot.pickle")
        inputs.write_snapshot(path, 1_000_000)
        for label, conf in (("check", None), ("check and prediction", "expandable_segments:True")):
            yield Figure(label, in_fresh_process(replaying, path, conf)[0], "s", at_most=15)
        yield Figure("baseline: pickle.loads alone", in_fresh_process(unpickling, path)[0], "s")
    yield yardstick()
