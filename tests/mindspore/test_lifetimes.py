from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from explorer import InputError
from explorer.errors import LimitError
from explorer.mindspore import plan_lifetimes, read_lifetimes
from explorer.units import MiB

# What MindSpore 2.3.0's own solver gave on MiniMalloc's "challenging" set.
FIGURES = {  # buffers, lower bound, the first best heuristic, its total, the chosen total
    "A": (154, 1048576, "shared/size/best", 1349632, 1349632),
    "B": (170, 1048576, "single/size/smallest", 1420288, 1425408),
    "C": (203, 1039360, "shared/size/smallest", 1417216, 1417216),
    "D": (213, 986112, "single/size/smallest", 1292288, 1334272),
    "E": (215, 1048576, "single/reuse/smallest", 1423360, 1445888),
    "F": (296, 1048576, "single/size/best", 1433600, 1477632),
    "G": (308, 1048576, "single/size/smallest", 1421312, 1515520),
    "H": (316, 1048576, "single/size/best", 1355776, 1458176),
}
TOTALS = {  # shared then single; within each, size then reuse; within each, best then smallest
    "A": [1349632, 1364992, 1989632, 1815552, 1374208, 1352704, 1850368, 1686528],
    "B": [1425408, 1425408, 2501632, 2501632, 1432576, 1420288, 1817600, 1826816],
    "C": [1436672, 1417216, 3477504, 3477504, 1417216, 1417216, 1898496, 1814528],
    "D": [1334272, 1334272, 1837056, 1837056, 1339392, 1292288, 1386496, 1528832],
    "E": [1445888, 1445888, 2565120, 2565120, 1513472, 1435648, 1459200, 1423360],
    "F": [1477632, 1477632, 1914880, 1914880, 1433600, 1433600, 1629184, 1433600],
    "G": [1515520, 1515520, 1707008, 1707008, 1459200, 1421312, 1505280, 1505280],
    "H": [1458176, 1458176, 1594368, 1594368, 1355776, 1355776, 1487872, 1438720],
}
PROFILE = "Device_id,Op Name,Model Name,Graph ID,Node Index Start,Node Index End,Size(KB)\n"


@pytest.fixture
def read(tmp_path):
    def read_text(text, graph=None):
        (tmp_path / "plan.csv").write_bytes(text.encode())
        return read_lifetimes(tmp_path / "plan.csv", graph)

    return read_text


@pytest.mark.parametrize("name", FIGURES)
def test_every_heuristic_gives_upstreams_total(samples, name):
    plan = plan_lifetimes(read_lifetimes(samples / "lifetimes" / f"{name}.csv"))
    assert list(plan.totals.values()) == TOTALS[name]
    figures = plan.lower_bound_bytes, plan.best, plan.best_bytes, plan.chosen_bytes
    assert (len(plan.offsets), *figures) == FIGURES[name]


@pytest.mark.parametrize(("unit", "chosen", "units"), [(50, "shared", 10), (51, "single", 8)])
def test_a_single_object_wins_only_by_more_than_100_mib(unit, chosen, units):
    # The slab of 6 takes one buffer of 4 but not both: 10 in slabs, against 8 in one piece.
    buffers = [("a", 0, 1, 6), ("b", 1, 2, 4), ("c", 1, 2, 4)]
    plan = plan_lifetimes([(*buffer, size * unit * MiB) for *buffer, size in buffers])
    assert (plan.chosen, plan.chosen_bytes) == (f"{chosen}/size/best", units * unit * MiB)
    assert plan.best_bytes == plan.lower_bound_bytes == 8 * unit * MiB


def test_nothing_and_empty_buffers_take_no_memory():
    assert plan_lifetimes([]).chosen_bytes == 0
    assert plan_lifetimes([("a", 0, 1, 0)]).offsets == {"a": 0}


@given(st.lists(st.tuples(st.integers(0, 12), st.integers(1, 6), st.integers(1, 9)), max_size=25))
def test_buffers_that_are_live_together_never_overlap(draws):
    buffers = [(str(n), low, low + span, size) for n, (low, span, size) in enumerate(draws)]
    plan = plan_lifetimes(buffers)
    live = [sum(size for _, low, high, size in buffers if low <= t < high) for t in range(20)]
    assert plan.lower_bound_bytes == max(live) <= plan.best_bytes
    for at, top in ((plan.offsets, plan.chosen_bytes), (plan.best_offsets, plan.best_bytes)):
        assert max((at[id] + size for id, _, _, size in buffers), default=0) == top
        for (a, a_low, a_high, a_size), (b, b_low, b_high, b_size) in combinations(buffers, 2):
            if a_low < b_high and b_low < a_high:
                assert at[a] + a_size <= at[b] or at[b] + b_size <= at[a]


def test_too_many_buffers_are_refused():
    with pytest.raises(LimitError, match="limit of 20,000"):
        plan_lifetimes((n, 0, 1, 1) for n in range(20_001))


def test_a_file_may_be_saved_by_a_spreadsheet_and_have_units(read):
    text = "\ufeffMy plan\r\nSize;ID;Lower;Upper\r\n2 KiB;a;0;2\r\n\r\n512;b;1;3.0\r\n"
    assert read(text) == [("a", 0, 2, 2048), ("b", 1, 3, 512)]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("", "no buffers"),
        ("a,3,3,1", r"line 2: upper \(3\) must be above lower"),
        ("a,0,1,1\na,1,2,1", "line 3: the id 'a' is used twice"),
        ("a,0,1,1\nTotal,0,1,1", "line 3, id: 'Total' looks like a row of totals"),
        ("a,0,1,1\nb,0,1,2\nSum,0,1,3", "line 4, id: 'Sum' looks like a row of totals"),
        ("a,0,1,-1", "negative"),
        ("a,0,1,1.024", "line 2, size"),
        ("a,0,1,1.000\nb,0,1,1 KiB", "line 2, size"),
        ("a,0,1,1.05E+06", "rounded by a spreadsheet"),
        ("a,0,,1", "line 2, upper"),
    ],
)
def test_a_bad_row_is_named(read, rows, message):
    with pytest.raises(InputError, match=message):
        read("id,lower,upper,size\n" + rows)


def test_a_tilde_is_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "plan.csv").write_text("id,lower,upper,size\na,0,1,8")
    assert read_lifetimes("~/plan.csv") == [("a", 0, 1, 8)]


def test_an_operator_may_be_called_sum(read):
    assert read("id,lower,upper,size\nmul,0,2,64\nsum,1,3,8")[1] == ("sum", 1, 3, 8)


def test_joined_profiles_keep_their_devices_apart(read):
    text = PROFILE + "0,a,0,7,0,1,1\n" + PROFILE + "1,a,0,7,0,1,2\n"
    assert read(text, "1:7") == [("a", 0, 2, 2048)]


def test_a_profiled_buffer_lives_through_its_last_node(read):
    text = PROFILE + "host,mul,0,0,1,2,1.5\nhost,mul,0,0,2,4294967295,0.211914063\n"
    buffers = read(text + "host,TOTAL,0,0,1,4294967295,1.7\n")
    assert buffers == [("mul", 1, 3, 1536), ("mul #2", 2, 2**32, 217)]
    assert plan_lifetimes(buffers).chosen_bytes == 1536 + 217


def test_one_of_several_profiled_graphs_must_be_chosen(read):
    text = PROFILE + "0,a,0,7,0,1,1\n0,b,loop,7,0,1,2\n"
    with pytest.raises(InputError, match="choose one graph from 7, loop/7"):
        read(text)
    assert (read(text, 7), read(text, "loop/7")) == ([("a", 0, 2, 1024)], [("b", 0, 2, 2048)])


def test_the_profilers_sample_has_27_buffers_in_each_graph(samples):
    for graph in (0, 1):
        buffers = read_lifetimes(
            samples / "ascend_profiler/excerpt_edited/static_op_mem.csv", graph
        )
        assert len(buffers) == 27
        assert round(plan_lifetimes(buffers).upper_bound_bytes / 1024, 2) == 19_784.71
