import pytest

from explorer import GeError, Model
from explorer.mindspore import MindSporeError
from explorer.units import GiB, MiB
from tests.mindspore.helpers import failures, live, logged, mib, rows, start


def held(sim):
    return live(sim, layer="device", backs="mindspore")["size_bytes"].sum() / MiB


def mapped(sim):
    """The mapped runs, in MiB from the start of the first reservation."""
    base = rows(sim, layer="reservation")["address"].iloc[0]
    runs = live(sim, layer="mapping").sort_values("address").itertuples()
    return [((x.address - base) / MiB, (x.address - base + x.size_bytes) / MiB) for x in runs]


@pytest.mark.parametrize(
    ("profile", "settings", "expected"),
    [
        ("910B4", {}, True),
        ("910C", {}, True),
        ("910A", {}, False),
        ("910A", {"vmm": True}, True),
        ("910B4", {"mode": "pynative"}, False),
        ("910B4", {"vmm": True, "jit_level": "O2"}, False),
    ],
)
def test_vmm_is_the_default_on_910b_in_graph_mode(profile, settings, expected):
    sim, ms = start(profile=profile, **settings)
    ms.allocate(1)
    assert len(rows(sim, layer="reservation")) == expected


def test_only_the_pages_under_a_buffer_are_taken_in_one_row():
    sim, ms = start(max_device_memory="8 GiB")
    assert held(sim) == 0
    ms.allocate(mib(1001))
    ms.allocate(mib(1))  # the rest of the last page
    ms.allocate(mib(3))
    assert mapped(sim) == [(0, 1002), (1002, 1006)]
    assert held(sim) == 1006
    assert sim.acl.memory_info().free == 16 * GiB - 1006 * MiB
    stats = ms.memory_stats()
    assert stats["total_reserved_memory"] == 8 * GiB
    assert stats["total_eager_free_memory"] == 8 * GiB - 1005 * MiB


def test_idle_memory_stays_mapped_while_the_limit_allows():
    sim, ms = start(max_device_memory="64 MiB")
    first = ms.allocate(mib(20))
    ms.allocate(mib(2))
    ms.free(first)
    ms.allocate(mib(42))  # 2 used + 20 idle + 42 is exactly the limit
    assert held(sim) == 64
    assert logged(sim, "eager_free").empty


def test_at_the_limit_whole_idle_pages_move_to_where_they_are_needed():
    sim, ms = start(max_device_memory="64 MiB")
    ms.allocate(mib(3))
    middle = ms.allocate(mib(30))
    ms.allocate(mib(3))
    ms.free(middle)
    # 3 to 33 is idle, so the pages from 4 to 32 go. The 28 MiB above 36 are too few addresses.
    big = ms.allocate(mib(40))
    assert mapped(sim) == [(0, 4), (32, 34), (34, 36), (64, 104)]
    assert held(sim) == 48
    assert big.address == rows(sim, layer="reservation")["address"].iloc[1]
    assert logged(sim, "eager_free")["size_bytes"].item() == 30 * MiB


def test_unmapping_waits_for_the_streams():
    sim, ms = start(max_device_memory="64 MiB")
    block = ms.allocate(mib(40), stream=1)
    ms.stream(1).launch("slow", "1 s", writes=[block])
    ms.free(block)
    ms.allocate(mib(40))
    assert sim.now > 10**9
    assert held(sim) == 40
    assert sim.trace.findings.empty


def test_a_request_past_the_limit_is_refused_without_unmapping():
    sim, ms = start(max_device_memory="64 MiB")
    ms.allocate(mib(40))
    with pytest.raises(MindSporeError, match=r"40.0 MiB is in use, and the limit is 64.0 MiB"):
        ms.allocate(mib(25))
    assert held(sim) == 40


def test_half_used_pages_can_exhaust_the_limit():
    _, ms = start(max_device_memory="8 MiB")
    for block in [ms.allocate(mib(1)) for _ in range(8)][::2]:
        ms.free(block)
    with pytest.raises(MindSporeError, match=r"8.0 MiB of pages is mapped"):
        ms.allocate(mib(2))


def test_a_weight_does_not_fall_back_to_idle_common_memory():
    sim, ms = start()
    weight = ms.allocate(mib(2), persistent=True)
    ms.free(ms.allocate(mib(2)))
    assert ms.allocate(mib(2), persistent=True).address == weight.address + 2 * MiB
    assert rows(sim, layer="reservation")["purpose"].tolist() == ["persistent pool", "common pool"]


def test_a_model_loaded_later_takes_what_the_pool_counted_on():
    sim, ms = start()
    sim.ge.load(sim.ge.add(Model("chat", weights="10 GiB")))
    with pytest.raises(MindSporeError, match="the device refused"):
        ms.allocate("8 GiB")
    assert failures(sim)["allocator"].tolist() == ["mindspore"]
    sim.ge.unload("chat")
    ms.allocate("8 GiB")


def test_pages_are_never_given_back_so_a_model_fails_beside_idle_memory():
    sim, ms = start()
    ms.free(ms.allocate("8 GiB"))
    with pytest.raises(GeError):
        sim.ge.load(sim.ge.add(Model("chat", weights="10 GiB")))


def test_a_second_thread_waits_while_the_pool_grows():
    sim, ms = start(max_device_memory="64 MiB")
    ms.stream().launch("slow", "1 s")
    threads = [sim.spawn(ms.allocate, mib(20)) for _ in range(3)]
    sim.wait()
    low = min(thread.result.address for thread in threads)
    assert sorted(thread.result.address - low for thread in threads) == [0, 20 * MiB, 40 * MiB]
    assert held(sim) == 60
