import pytest

from explorer.analysis.summary import summarize
from explorer.units import MiB
from tests.torch_npu.pools import cache, exactly, pool_on, reserved_mib


def hand_over(*, record):
    """A block is freed on its own stream and reused while another stream still reads it."""
    sim, pool = pool_on()
    compute, copy = sim.acl.create_stream("compute"), sim.acl.create_stream("copy")
    gradients = pool.malloc(exactly(64), compute, owner="gradients")
    compute.launch("backward", "1 ms", writes=[gradients])
    ready = sim.acl.create_event()
    compute.record(ready)
    copy.wait(ready)
    copy.launch("all-reduce", "10 ms", reads=[gradients])
    if record:
        pool.record_stream(gradients, copy)
    pool.free(gradients)
    batch = pool.malloc(exactly(64), compute, owner="next batch")
    compute.launch("forward", "1 ms", writes=[batch])
    sim.wait()
    pool.free(batch)
    pool.free(pool.malloc(exactly(64), compute, owner="later"))
    return sim.trace


def test_reuse_while_another_stream_reads_is_a_use_after_free():
    (finding,) = hand_over(record=False).findings.query("kind == 'use_after_free'").itertuples()
    assert "gradients" in finding.message and "next batch" in finding.message


def test_record_stream_ends_the_race_at_the_cost_of_a_second_block():
    racy, safe = hand_over(record=False), hand_over(record=True)
    assert "use_after_free" not in set(safe.findings["kind"])
    peaks = [summarize(trace)["peak_reserved_bytes"] for trace in (racy, safe)]
    assert peaks == [64 * MiB, 128 * MiB]


def deferred_block(conf="", memory_mib=1024, durations=("5 ms",)):
    sim, pool = pool_on(memory_mib, conf)
    block = pool.malloc(exactly(60))
    for duration in durations:
        stream = sim.acl.create_stream()
        stream.launch("copy", duration, reads=[block])
        pool.record_stream(block, stream)
    pool.free(block)
    return sim, pool, block


def test_a_block_stays_active_until_a_malloc_sees_every_event_finished():
    sim, pool, block = deferred_block(durations=("5 ms", "9 ms"))
    assert (pool.stats().allocated_bytes, pool.stats().active_bytes) == (0, 60 * MiB)
    sim.sleep("6 ms")
    pool.malloc(512)
    sim.wait()
    assert block.live
    assert pool.malloc(exactly(60)).address == block.address


def test_noting_the_blocks_own_stream_also_defers():
    sim, pool = pool_on()
    block = pool.malloc(512)
    pool.record_stream(block, sim.acl.default_stream)
    pool.free(block)
    assert block.live


def test_a_retry_waits_for_deferred_frees():
    sim, pool, _ = deferred_block(memory_mib=100)
    pool.malloc(exactly(70))
    assert sim.now > 5_000_000 and reserved_mib(pool) == 70


@pytest.mark.parametrize("lazy", [False, True])
def test_lazy_reclaim_looks_at_events_only_on_a_miss(lazy):
    sim, pool, block = deferred_block(f"multi_stream_lazy_reclaim:{lazy}")
    cache(pool, 0.5)
    sim.wait()
    pool.malloc(512)
    assert block.live == lazy
    assert pool.malloc(exactly(60)).address == block.address
