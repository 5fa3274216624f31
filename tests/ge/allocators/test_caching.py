import pytest

import explorer as ex
from explorer.ge import GeStatus
from explorer.units import GiB, KiB, MiB, TiB
from tests.ge.helpers import add, card, code_of, quirks, used


def chunks(sim):
    return sim.trace.allocations.query("layer == 'device'")["requested_bytes"].tolist()


@pytest.mark.parametrize(
    ("size", "block", "chunk"),
    [
        (0, 512, 512 * KiB),
        (513, 1024, 512 * KiB),
        (256 * KiB, 256 * KiB, 512 * KiB),  # half of it: the chunk splits
        (256 * KiB + 1, 512 * KiB, 512 * KiB),  # more: it does not
        (512 * KiB + 1, 512 * KiB + 512, 8 * MiB + 512),
        (8 * MiB + 512, 8 * MiB + 512, 8 * MiB + 512),
        (8 * MiB + 513, 8 * MiB + 1024, 32 * MiB + 512),
        (100 * MiB, 128 * MiB + 512, 128 * MiB + 512),
        (200 * MiB, 256 * MiB + 512, 256 * MiB + 512),
        (512 * MiB, 512 * MiB + 512, 512 * MiB + 512),
        (600 * MiB, GiB, GiB),
        (GiB + 1, 2 * GiB, 2 * GiB),
    ],
)
def test_a_miss_takes_the_limit_of_its_bin(size, block, chunk):
    sim = card()
    assert sim.ge.allocators.cache.malloc(size).size == block
    assert chunks(sim) == [chunk]


def test_a_request_never_uses_another_bin():
    sim = card()
    cache = sim.ge.allocators.cache
    cache.free(cache.malloc(GiB))
    cache.malloc(MiB)
    assert chunks(sim) == [GiB, 8 * MiB + 512]


def test_the_smallest_fit_wins_and_then_the_lowest_address():
    cache = card().ge.allocators.cache
    blocks = [cache.malloc(size * KiB) for size in (8, 1, 4, 1, 4, 1)]
    for hole in blocks[::2]:
        cache.free(hole)
    start = blocks[0].address
    assert [cache.malloc(4 * KiB).address - start for _ in range(3)] == [9 * KiB, 14 * KiB, 0]


def test_freed_neighbours_merge_and_only_a_wholly_free_chunk_is_trimmed():
    sim = card()
    cache = sim.ge.allocators.cache
    first, second, third = (cache.malloc(2 * MiB) for _ in range(3))
    cache.free(first)
    cache.free(second)
    cache.trim()
    assert used(sim) == 10 * MiB  # 8 MiB + 512 B, in huge pages
    merged = cache.malloc(4 * MiB)
    assert merged.address == first.address
    cache.free(merged)
    cache.free(third)
    cache.trim()
    assert used(sim) == 0


def test_an_unknown_block_is_refused():
    sim = card()
    cache = sim.ge.allocators.cache
    cache.free(block := cache.malloc(1))
    assert code_of(cache.free, block) == GeStatus.PARAM_INVALID
    assert code_of(cache.free, sim.acl.malloc(1)) == GeStatus.PARAM_INVALID


def test_the_unbound_cache_retries_once_without_freeing_anything():
    sim = card("1100 MiB")
    cache = sim.ge.allocators.cache
    cache.free(cache.malloc(GiB))
    assert code_of(cache.malloc, 100 * MiB) == GeStatus.MEMALLOC_FAILED
    errors = sim.trace.errors
    assert errors["allocator"].tolist() == ["driver", "driver", "GE cache"]
    assert errors["handled"].tolist() == [True, True, False]
    assert used(sim) == GiB + 2 * MiB


@pytest.mark.parametrize(
    ("size", "padding", "block"), [(480, 0, 512), (481, 0, 1024), (1, 512, 1024), (513, 512, 1536)]
)
def test_a_stream_cache_pads_before_it_rounds(size, padding, block):
    sim = card()
    pool = sim.ge.allocators.stream_cache(sim.acl.create_stream())
    assert pool.malloc(size, padding=padding).size == block


@pytest.mark.parametrize("size", [0, TiB + 1])
def test_a_stream_cache_refuses_nothing_and_more_than_a_tebibyte(size):
    sim = card("4 TiB")
    pool = sim.ge.allocators.stream_cache(sim.acl.create_stream())
    assert code_of(pool.malloc, size) == GeStatus.MEMALLOC_FAILED


def two_busy_streams(memory):
    sim = card(memory)
    streams = sim.acl.create_stream(), sim.acl.create_stream()
    pools = [sim.ge.allocators.stream_cache(stream) for stream in streams]
    for stream, pool, duration in zip(streams, pools, ("10 ms", "50 ms"), strict=True):
        block = pool.malloc(600 * MiB)
        stream.launch("work", duration, writes=[block])
        pool.free(block)
    return sim, streams, pools


@pytest.mark.parametrize(("memory", "waited_ms"), [("3200 MiB", 10), ("2100 MiB", 50)])
def test_it_synchronises_and_trims_its_own_stream_before_the_others(memory, waited_ms):
    sim, _, pools = two_busy_streams(memory)
    pools[0].malloc(1500 * MiB)  # a chunk of 2 GiB
    assert sim.now // 10**6 == waited_ms
    assert sim.trace.errors["handled"].all()


def test_a_cleared_stream_is_no_longer_raided_but_is_still_trimmed():
    sim, streams, pools = two_busy_streams("2100 MiB")
    sim.ge.allocators.clear_stream(streams[1])
    assert sim.now // 10**6 == 50 and used(sim) == GiB + 2 * MiB
    pools[1].free(pools[1].malloc(600 * MiB))
    with pytest.raises(ex.GeError):
        pools[0].malloc(1500 * MiB)
    failure = sim.trace.errors.query("not handled").squeeze()
    assert (failure["allocator"], failure["size_bytes"], failure["stream"], failure["reason"]) == (
        "GE cache of stream 1",
        1500 * MiB,
        1,
        "memory",
    )
    sim.ge.allocators.trim()
    assert used(sim) == 0


def test_caches_are_trimmed_only_after_a_futile_eviction():
    sim = card("8 GiB")
    for pool in (sim.ge.allocators.cache, sim.ge.allocators.stream_cache(sim.acl.create_stream())):
        pool.free(pool.malloc(1500 * MiB))
    sim.ge.load(add(sim, "small", weights="1 GiB"))
    sim.ge.load(add(sim, "large", weights="6 GiB"))
    assert sim.ge.is_loaded("large") and not sim.ge.is_loaded("small")
    assert "gave back 4.0 GiB" in quirks(sim)
    assert used(sim) == 6 * GiB + 2 * MiB
