import pytest

import explorer as ex
from explorer.ge import Operator
from explorer.units import MiB
from tests.ge.helpers import card, live, quirks, stream_with_allocator, used

MATMUL = Operator("matmul", workspace="64 MiB", run_time="1 ms")
SORT = Operator("sort", workspace="10 MiB", run_time="1 ms", dynamic=True)
LOOKUP = Operator("lookup", weights="3 MiB")


@pytest.fixture
def sim():
    return card(malloc_padding=0)


def workspaces(sim):
    return sim.trace.allocations.query("purpose == 'workspace'")


def test_launches_reuse_one_workspace_in_stream_order(sim):
    stream = sim.acl.create_stream()
    for _ in range(3):
        sim.ge.operators.run(MATMUL, stream)
    assert sim.now < 10**6
    stream.synchronize()
    assert sim.now // 10**6 == 3
    blocks = workspaces(sim)
    assert blocks["address"].nunique() == 1 and blocks["stream"].tolist() == [stream.id] * 3
    assert used(sim) == 65 * MiB
    sim.ge.operators.release(stream)
    assert used(sim) == 0 and not quirks(sim) and sim.trace.findings.empty


def test_a_task_declares_its_buffers_weights_and_workspace(sim):
    source, result = sim.acl.malloc(MiB), sim.acl.malloc(MiB, purpose="result")
    operator = Operator("conv", workspace=1, weights=1, p2p=1)
    sim.ge.operators.run(operator, reads=[source], writes=[result])
    rows = sim.trace.accesses.join(sim.trace.allocations, on="allocation")
    assert rows.groupby("mode")["purpose"].agg(" ".join).to_dict() == {
        "read": "buffer weights",
        "write": "result p2p workspace",
    }
    assert sim.trace.tasks["stream"].tolist() == [sim.acl.default_stream.id]


def test_the_streams_external_allocator_supplies_the_workspace(sim):
    stream = stream_with_allocator(sim)
    sim.ge.operators.run(MATMUL, stream)
    assert sim.trace.allocations.query("owner == 'external'")["size_bytes"].tolist() == [64 * MiB]
    assert workspaces(sim).empty
    sim.acl.allocators.unregister(stream)
    sim.ge.operators.run(MATMUL, stream)
    assert len(workspaces(sim)) == 1


def test_an_operator_is_built_once_for_each_stream(sim):
    streams = sim.acl.create_stream(), sim.acl.create_stream()
    for stream in streams * 2:
        sim.ge.operators.run(LOOKUP, stream)
    assert [row for row in live(sim) if row[0] == "lookup"] == [("lookup", "weights", 4 * MiB)] * 2


def test_only_a_dynamic_operator_changes_its_workspace(sim):
    sim.ge.operators.run(SORT, workspace="3 MiB")
    sim.ge.operators.run("sort", workspace=0)
    assert workspaces(sim)["requested_bytes"].tolist() == [3 * MiB]
    with pytest.raises(ex.InputError, match="not dynamic"):
        sim.ge.operators.run(MATMUL, workspace="3 MiB")


def test_bad_input_is_named(sim):
    sim.ge.operators.run(MATMUL)
    with pytest.raises(ex.InputError, match="already named"):
        sim.ge.operators.run(Operator("matmul"))
    with pytest.raises(ex.InputError, match="did you mean 'matmul'"):
        sim.ge.operators.run("matmull")
    with pytest.raises(ex.InputError, match="another simulation"):
        sim.ge.operators.run(MATMUL, card().acl.create_stream())
    with pytest.raises(ex.InputError, match=r"workspace: .*ambiguous"):
        Operator("add", workspace="4G")


def test_a_destroyed_stream_is_refused_before_anything_is_allocated(sim):
    (stream := sim.acl.create_stream()).destroy()
    with pytest.raises(ex.AclError, match="was destroyed"):
        sim.ge.operators.run(MATMUL, stream)
    assert used(sim) == 0


def test_deleting_synchronises_every_stream_that_has_the_operator(sim):
    streams = [sim.acl.create_stream() for _ in range(3)]
    sim.ge.operators.run(MATMUL, streams[0])
    sim.ge.operators.run(MATMUL, streams[1], run_time="5 ms")
    sim.ge.operators.run(SORT, streams[2], run_time="50 ms")
    sim.ge.operators.delete(MATMUL)
    assert sim.now // 10**6 == 5
    assert not sim.ge.operators.resource(streams[0]).get_operator("matmul", dynamic=False)


def test_a_callback_runs_after_its_operator(sim):
    times = []
    for _ in range(2):
        sim.ge.operators.run(MATMUL, callback=lambda: times.append(sim.now // 10**6))
    sim.wait()
    assert times == [1, 2]


def test_overflow_detection_uses_the_contexts_buffer():
    sim = ex.Simulation(executor={"overflow_detection": True})
    sim.ge.operators.run(Operator("add"))
    assert sim.trace.accesses["allocation"].tolist() == [sim.acl.overflow_buffer.id]


def test_the_thread_pool_runs_eight_jobs_at_a_time(sim):
    resource = sim.ge.operators.resource()
    jobs = [
        resource.thread_pool.submit(lambda: sim.sleep("1 ms") or sim.now // 10**6) for _ in range(9)
    ]
    assert [job.result() for job in jobs] == [1] * 8 + [2]
    with pytest.raises(ex.AclError):
        resource.thread_pool.submit(lambda: sim.acl.malloc("1 TiB")).result()
    sim.ge.operators.release(sim.acl.default_stream)
    assert list(sim.acl.engine.threads) == ["main"]


def test_releasing_an_unknown_stream_still_trims_the_caches(sim):
    cache = sim.ge.allocators.cache
    cache.free(cache.malloc(1))
    sim.ge.operators.release(sim.acl.create_stream())
    assert used(sim) == 0


def test_the_internal_workspace_only_grows(sim):
    for size in (4, 2, 6, 6):
        sim.ge.operators.run(SORT, workspace=size * MiB, direct=True)
    assert workspaces(sim)["size_bytes"].tolist() == [4 * MiB, 6 * MiB]
    assert not quirks(sim) and sim.trace.findings.empty


def test_quirk_init_succeeds_without_its_buffer():
    sim = card("512 KiB")
    sim.ge.operators.run(Operator("add"))
    assert "1 MiB buffer" in quirks(sim) and sim.trace.errors["handled"].tolist() == [True]


def test_quirk_a_failed_growth_loses_the_old_workspace(sim):
    sim.ge.operators.run(SORT, direct=True)
    with pytest.raises(ex.AclError):
        sim.ge.operators.run(SORT, workspace="1 TiB", direct=True)
    assert "10.0 MiB is gone too" in quirks(sim) and used(sim) == MiB


@pytest.mark.parametrize("synchronised", [False, True])
def test_quirk_growth_waits_for_the_wrong_stream(sim, synchronised):
    stream = sim.acl.create_stream()
    sim.ge.operators.run(SORT, stream, direct=True)
    if synchronised:
        stream.synchronize()
    sim.ge.operators.run(SORT, stream, workspace="20 MiB", direct=True)
    assert ("waits for the default stream" in quirks(sim)) != synchronised


def test_quirk_a_static_operator_gets_a_dangling_workspace(sim):
    sim.ge.operators.run(MATMUL, direct=True)
    assert not quirks(sim)
    sim.ge.operators.run(MATMUL, direct=True)
    (freed,) = workspaces(sim)["id"]
    assert sim.trace.accesses["allocation"].tolist() == [freed, freed]
    assert "already freed" in quirks(sim) and used(sim) == MiB


def test_quirk_weights_pile_up_when_an_operator_is_deleted_and_rebuilt(sim):
    sim.ge.operators.run(LOOKUP)
    sim.ge.operators.delete(LOOKUP)
    assert not quirks(sim)
    sim.ge.operators.run(LOOKUP)
    assert "3.0 MiB, stay allocated" in quirks(sim) and used(sim) == (1 + 4 + 4) * MiB


def test_quirk_releasing_the_null_stream_misses_the_default_one(sim):
    sim.ge.operators.release(None)
    assert not quirks(sim)
    sim.ge.operators.run(LOOKUP)
    sim.wait()
    sim.ge.operators.release(None)
    assert "frees nothing" in quirks(sim) and used(sim) == 5 * MiB
    sim.ge.operators.release(sim.acl.default_stream)
    assert used(sim) == 0


def test_releasing_a_busy_stream_frees_weights_that_are_in_use(sim):
    stream = sim.acl.create_stream()
    sim.ge.operators.run(LOOKUP, stream)
    sim.ge.operators.release(stream)
    assert sim.trace.findings["kind"].tolist() == ["use_after_free"]
