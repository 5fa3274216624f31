import pytest

from explorer.acl import Costs
from explorer.errors import InputError
from explorer.units import GiB, KiB, MiB
from tests.acl.machine import fails_with, rows, runtime, trace


@pytest.mark.parametrize(
    ("size", "padded", "aligned"),
    [
        (1, 4 * KiB, 4 * KiB),
        (4064, 4 * KiB, 4 * KiB),
        (4065, 8 * KiB, 4 * KiB),  # rounds to 4,096, and 32 more spill over
        (MiB - 32, MiB, MiB),
        (MiB, 2 * MiB, MiB),
        (MiB + 1, 2 * MiB, 2 * MiB),
        (2 * MiB, 4 * MiB, 2 * MiB),
    ],
)
def test_a_block_is_charged_for_padding_and_whole_pages(size, padded, aligned):
    acl = runtime()
    assert acl.malloc(size).size == padded
    assert acl.malloc(size, padding=False).size == aligned
    assert acl.memory_info() == (30208 * MiB - padded - aligned, 30208 * MiB)


def test_the_950_adds_no_padding():
    assert runtime("950PR").malloc("2 MiB").size == 2 * MiB


@pytest.mark.parametrize("suffix", ["", "_p2p"])
@pytest.mark.parametrize(
    ("policy", "size", "charged", "page"),
    [
        ("huge_first", KiB, 4 * KiB, 4 * KiB),
        ("huge_first", 3 * MiB, 4 * MiB, 2 * MiB),
        ("huge_only", KiB, 2 * MiB, 2 * MiB),
        ("normal_only", 3 * MiB, 3 * MiB + 4 * KiB, 4 * KiB),
        ("huge1g_only", 1, GiB, GiB),
        ("huge1g_only", GiB, GiB, GiB),  # no padding
        ("huge1g_only", GiB + 1, 2 * GiB, GiB),
    ],
)
def test_the_policy_picks_the_page(policy, suffix, size, charged, page):
    acl = runtime()
    acl.malloc(1)
    block = acl.malloc(size, policy=policy + suffix)
    assert (block.size, block.requested, block.address % page) == (charged, size, 0)


def test_only_huge_first_falls_back_to_normal_pages():
    acl = runtime(memory=3 * MiB)
    with fails_with(207001):
        acl.malloc(2 * MiB, policy="huge_only")
    assert acl.malloc(2 * MiB).size == 2 * MiB + 4 * KiB


@pytest.mark.parametrize(
    ("profile", "policy"), [("310P3", "huge1g_only"), ("310B1", "huge_first_p2p")]
)
def test_a_chip_refuses_pages_that_it_lacks(profile, policy):
    with fails_with(207000):
        runtime(profile).malloc(1, policy=policy)


def test_bad_mallocs_and_frees_have_their_codes():
    acl = runtime()
    block = acl.malloc(1)
    acl.free(block)
    with fails_with(100000):
        acl.malloc(0)
    with fails_with(100000):
        acl.free(None)
    with fails_with(207002):
        acl.free(block)
    with pytest.raises(InputError, match="did you mean 'huge_first'"):
        acl.malloc(1, policy="hugefirst")
    assert acl.devices[0].used_bytes == 0


def test_malloc_fails_on_free_bytes_and_never_on_holes():
    acl = runtime(memory=8 * MiB)
    blocks = [acl.malloc(2 * MiB, padding=False) for _ in range(4)]
    acl.free(blocks[0])
    acl.free(blocks[2])
    acl.malloc(4 * MiB, padding=False)
    with fails_with(207001):
        acl.malloc(1, owner="late")
    assert rows(trace(acl).errors, "subject", "reason", "size_bytes") == [("late", "memory", 4096)]


def test_free_waits_for_the_device_only_when_asked():
    acl = runtime()
    first, second = acl.malloc(1), acl.malloc(1)
    acl.default_stream.launch("kernel", 100, reads=[first], writes=second)
    acl.free(first)
    acl.free(second, synchronize=True)
    assert rows(trace(acl).allocations, "last_ns") == [(0,), (100,)]
    assert rows(trace(acl).accesses, "task", "allocation", "mode") == [
        (0, 0, "read"),
        (0, 1, "write"),
    ]


def test_a_blocks_life_is_in_the_log_and_the_allocations_frame():
    acl = runtime(costs=Costs())
    acl.free(acl.malloc(100, owner="chat", purpose="weights", backs="pool"))
    frame, log = trace(acl).allocations, trace(acl).log
    columns = "layer allocator backs requested_bytes size_bytes owner purpose first_ns last_ns"
    assert rows(frame, *columns.split()) == [
        ("device", "driver", "pool", 100, 4096, "chat", "weights", 21_700, 34_600)
    ]
    assert rows(log.tail(2), "kind", "thread", "subject", "ref", "size_bytes", "detail") == [
        ("malloc", "main", "chat", 0, 4096, "weights"),
        ("free", "main", "chat", 0, 4096, "weights"),
    ]


def test_a_ddr_chip_answers_for_hbm_but_an_hbm_chip_has_no_ddr():
    ddr = runtime("310P3")
    assert ddr.memory_info("hbm") == ddr.memory_info("ddr") == (21_525 * MiB, 21_525 * MiB)
    assert runtime().memory_info("ddr") == (0, 0)


@pytest.mark.parametrize(("profile", "used"), [("910B4", 0), ("310B1", MiB)])
def test_pinned_memory_costs_device_memory_only_where_they_share_it(profile, used):
    acl = runtime(profile)
    buffer = acl.malloc_host(MiB)
    assert acl.devices[0].used_bytes == used
    acl.free_host(buffer)
    assert acl.devices[0].used_bytes == 0
    with fails_with(207002):
        acl.free_host(buffer)
    with fails_with(100000):
        acl.malloc_host(0)


def test_without_the_driver_cache_a_free_shows_at_once():
    acl = runtime()
    acl.free(acl.malloc(1))
    assert acl.devices[0].used_bytes == 0


@pytest.mark.parametrize(
    ("policy", "size", "kept"),
    [
        ("huge_only", 36 * MiB, True),
        ("huge_only", 38 * MiB, False),
        ("normal_only", 18 * MiB, True),
        ("normal_only", 18 * MiB + 4 * KiB, False),
    ],
)
def test_the_driver_cache_keeps_small_blocks_for_reuse(policy, size, kept):
    acl = runtime(driver_cache=True)
    acl.free(acl.malloc(size, policy=policy, padding=False))
    assert acl.devices[0].used_bytes == size * kept
    acl.malloc(size, policy=policy, padding=False)
    assert acl.devices[0].used_bytes == size


def test_the_driver_caches_limit_follows_the_live_and_peak_bytes():
    acl, cached = runtime(driver_cache=True), []
    blocks = [acl.malloc(20 * MiB, padding=False) for _ in range(5)]
    for live, block in zip((80, 60, 40, 20, 0), blocks, strict=True):
        acl.free(block)
        cached.append(acl.devices[0].used_bytes // MiB - live)
    assert cached == [20, 40, 60, 40, 20]  # under limits of 90, 80, 70, 40 and 36 MiB


def test_the_driver_gives_up_its_cache_before_it_fails():
    acl = runtime(driver_cache=True, memory=10 * MiB)
    acl.free(acl.malloc(4 * MiB, padding=False))
    acl.malloc(10 * MiB, padding=False)
    assert acl.memory_info().free == 0
