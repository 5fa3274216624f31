import os
import pickle
import random
from contextlib import suppress

import pytest

from explorer.errors import InputError, LimitError
from explorer.readers.snapshot import load_snapshot, read_snapshot
from explorer.readers.snapshot.tracing import snapshot_trace
from explorer.units import MiB
from explorer.whatif import replay
from tests.readers.snapshots import entry, freed, save, segment, stack


class MakesFolder:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


@pytest.mark.parametrize("protocol", range(6))
def test_a_pickle_that_names_a_global_is_refused_unrun(tmp_path, protocol):
    path = tmp_path / "snapshot.pickle"
    path.write_bytes(pickle.dumps(MakesFolder(tmp_path / "ran"), protocol))
    with pytest.raises(InputError, match="names a global"):
        read_snapshot(path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (b"a,b\n1,2\n", "not a memory snapshot"),
        (pickle.dumps({"weights": [1]}), "no 'segments'"),
        (pickle.dumps({"segments": [1]}), "segment 0: expected a dictionary"),
        (pickle.dumps({"segments": list(range(99))})[:-40], "cut short"),
        (b"\x80\x04]r\xff\xff\xff\x7f" + b"N" * 20 + b".", "damaged"),  # a memo of 32 GiB
        (b"\x80\x04X\xff\xff\xff\x7fabc.", "cut short"),
        (b"\x80\x04\x8e" + (2**40).to_bytes(8, "little") + b"N" * 20 + b".", "damaged"),
        (b"\x80\x04\x95" + (2**40).to_bytes(8, "little") + b"N.", "damaged"),
        (b"\x80\x04})" + b"\x85" * 999 + b"Ns.", "damaged"),  # a key of nested tuples
        (pickle.dumps({"segments": [10**400]}), "damaged"),
        (pickle.dumps({"segments": [], "extra": {1}}), "value that no snapshot has"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_gets_one_message_with_its_name(tmp_path, data, cause):
    path = tmp_path / "bad.pickle"
    path.write_bytes(data)
    with pytest.raises(InputError, match=f"bad.pickle: .*{cause}"):
        read_snapshot(path)


@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [
        ("size", "8", "is not a whole number"),
        ("size", 2**51, "is above the limit"),
        ("addr", -1, "is not a whole number"),
        ("addr", 2**63, "is above the limit"),
        ("block_size", None, "is not a whole number"),
        ("stream", True, "is not a whole number"),
        ("time_us", None, "is not a whole number"),
        ("time_us", 2**54, "is above the limit"),
    ],
)
def test_a_wrong_field_is_named_with_its_place(tmp_path, key, value, cause):
    path = save(tmp_path, [], [], [entry("alloc", 0, 8), entry("alloc", 512, 8) | {key: value}])
    with pytest.raises(InputError, match=f"device 1: entry 1: '{key}' {cause}"):
        read_snapshot(path)


def test_an_entry_can_hold_a_tuple_of_numbers_and_no_other(tmp_path):
    entries = [entry("alloc", 512 * n, 8, stream=0, pool_id=(n, 0)) for n in range(4)]
    assert len(read_snapshot(save(tmp_path, [], entries)).allocations) == 4
    entries[-1]["pool_id"] = ((3, 0), 0)
    with pytest.raises(InputError, match="value that no snapshot has"):
        read_snapshot(save(tmp_path, [], entries))


def test_shared_references_cannot_multiply(tmp_path):
    with pytest.raises(LimitError, match="repeat themselves"):
        read_snapshot(save(tmp_path, [], *[[entry("alloc", 0, 8)] * 1000] * 1000))


def test_overlapping_maps_cannot_multiply(tmp_path):
    entries = [entry("segment_map", n * MiB, 2000 * MiB) for n in range(2000)]
    with pytest.raises(LimitError, match="overlap"):
        read_snapshot(save(tmp_path, [], entries))


def parts():
    frames = stack(("train.py", "step"))
    entries = [
        *(entry(x, 900 * MiB, 4 * MiB) for x in ("workspace_snapshot", "segment_alloc", "alloc")),
        *freed(512, 8),
        entry("segment_alloc", 2 * MiB, 20 * MiB, frames=frames),
        entry("alloc", 2 * MiB, 3 * MiB, frames=frames, pool_id=(0, 0)),
        *freed(2 * MiB, 3 * MiB),
        entry("segment_free", 2 * MiB, 20 * MiB),
        entry("oom", 0, 64 * MiB, device_free=MiB, time_us=5),
        entry("segment_map", 120 * MiB, 40 * MiB),
        entry("alloc", 120 * MiB, 3 * MiB),
        entry("segment_unmap", 140 * MiB, 20 * MiB),
    ]
    pages = segment(100 * MiB, 40 * MiB, (100 * MiB, 2 * MiB, 9), is_expandable=True)
    segments = [segment(0, 2 * MiB, (0, 512, 8)), pages]
    return segments, entries, [*segments, *entries, *frames, *pages["blocks"]]


def use(path, with_traces):
    with suppress(InputError):
        snapshot = load_snapshot(path)
        for conf in (None, "", "expandable_segments:True"):
            result = replay(snapshot, conf)
            if with_traces and conf != "":
                assert result.trace.steps and snapshot_trace(snapshot).steps


def test_only_our_error_comes_out_of_odd_values(tmp_path):
    rng, cycle = random.Random(1), []
    cycle.append(cycle)
    odd = [None, -1, 0, 1, 2**49, 2**70, 1.5, True, "", "alloc", "\ud800", b"x", [], {}, cycle]
    for attempt in range(int(os.environ.get("EXPLORER_FUZZ", 300))):
        segments, entries, records = parts()
        top = {"allocator_settings": {}, "npu_explorer": {"capacity": 0}} if attempt % 3 else {}
        for record in rng.sample([*records, *filter(None, [top])], rng.randint(1, 3)):
            key = rng.choice(list(record))
            record[key] = rng.choice([*odd, *(r[key] for r in records if key in r)])
        entries.insert(rng.randrange(9), entries.pop(rng.randrange(9)))
        use(save(tmp_path, segments, entries, **top), attempt % 40 == 0)


def test_only_our_error_comes_out_of_damaged_bytes(tmp_path):
    rng, path = random.Random(2), save(tmp_path, *parts()[:2])
    clean = path.read_bytes()
    for _ in range(int(os.environ.get("EXPLORER_FUZZ", 300))):
        data = bytearray(clean)
        for _ in range(rng.randint(1, 3)):
            data[rng.randrange(len(data))] = rng.randrange(256)
        path.write_bytes(data)
        use(path, False)
