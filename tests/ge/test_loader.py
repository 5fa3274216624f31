"""What loading takes. aclrtMalloc pads by 32 bytes, so a round size costs one more huge page."""

import pytest

import explorer as ex
from explorer.ge import GeStatus
from explorer.units import GiB, KiB, MiB
from tests.ge.helpers import (
    add,
    card,
    code_of,
    evicted,
    live,
    needs,
    quirks,
    stream_with_allocator,
    used,
)

PAGE = 2 * MiB


def test_loading_and_unloading_follow_upstream_order():
    sim = card()
    sizes = {"weights": 100, "p2p": 100, "features": 100, "file_constants": 100}
    model = add(sim, "m", **sizes, variables={"v": 100}, streams=2, events=1)
    sim.ge.load(model)
    sim.ge.unload(model)
    log = sim.trace.log.query("subject in ('m', 'session')")
    log = log[log["kind"].str.contains("malloc|free|create|destroy")]
    assert [f"{row.kind} {row.detail}".strip() for row in log.itertuples()] == [
        *("malloc weights", "malloc p2p", "malloc features", "malloc weights", "malloc variables"),
        *("create_stream model", "create_stream model", "create_event event 0"),
        "create_stream execute",
        *("destroy_stream", "destroy_stream", "destroy_stream", "destroy_event event 0"),
        *("free weights", "free weights", "free features", "free p2p"),
    ]


def test_a_load_costs_its_weights_over_the_host_link():
    slow, fast = card(host_bandwidth="1 GiB/s"), card(host_bandwidth="4 GiB/s")
    for sim in (slow, fast):
        sim.ge.load(add(sim, "m", weights="8 GiB"))
    assert slow.now - fast.now == (8 - 2) * 10**9


def test_reloads_and_failed_loads_use_up_model_ids():
    sim = card()
    sim.ge.load(add(sim, "a", weights="20 GiB"))
    code_of(sim.ge.load, add(sim, "huge", weights="40 GiB"))
    sim.ge.load("a")
    assert sim.trace.models["model_id"].dropna().tolist() == [1, 3]


@pytest.mark.parametrize(
    ("operation", "skip", "code"),
    [
        ("malloc", 0, 245000),
        ("malloc", 1, 245000),
        ("memcpy", 0, 507000),
        ("create_stream", 1, 207005),
        ("create_stream", 2, 207005),
        ("create_event", 1, 207007),
    ],
)
def test_a_failure_at_any_stage_gives_everything_back(operation, skip, code):
    sim = card()
    model = add(sim, "m", weights="1 GiB", features="1 GiB", streams=2, events=2)
    sim.acl.inject(operation, skip=skip)
    assert code_of(sim.ge.load, model) == code
    assert (used(sim), sim.acl.available_streams(), sim.acl.available_events()) == (0, 1983, 65536)
    sim.ge.run(model)


def test_extra_memory_that_does_not_fit_only_warns():
    sim = card()
    sim.ge.load(add(sim, "m", weights="1 GiB", p2p="40 GiB"))
    assert live(sim) == [("m", "weights", GiB + PAGE)]
    assert ex.summarize(sim.trace)["failures"] == []


def test_session_scope_memory_outlives_its_model():
    sim = card()
    model = add(sim, "m", session_scope="10 MiB")
    for _ in range(2):
        sim.ge.load(model)
        sim.ge.unload(model)
    assert used(sim) == 12 * MiB
    sim.ge.finalize()
    assert used(sim) == 0


def test_notifies_are_limited_and_come_back():
    sim = card(notifies=10)
    sim.ge.load(add(sim, "a", notifies=6))
    assert code_of(sim.ge.load, add(sim, "b", notifies=5)) == 207009
    sim.ge.unload("a")
    sim.ge.load("b")


@pytest.mark.parametrize(("parallel", "copies"), [(0, 2), (2, 1)])
def test_parallel_instances_share_one_weight_buffer(parallel, copies):
    sim = card(executor={"max_parallel_models": parallel})
    sim.ge.load(sim.ge.add(ex.Model("m", weights="1 GiB", features="1 GiB"), instances=2))
    assert used(sim) == (copies + 2) * (GiB + PAGE)
    sim.ge.unload("m")
    assert used(sim) == 0


def test_variables_are_rounded_shared_counted_once_and_kept_through_eviction():
    sim = card()
    add(sim, "a", weights="20 GiB", variables={"step": 8, "table": "3 MiB"})
    add(sim, "b", weights="20 GiB", variables={"table": "3 MiB"})
    sim.ge.load("a")
    sim.ge.load("b")
    step, table = 512 + KiB, 3 * MiB + KiB
    assert needs(sim) == [20 * GiB + step + table, 20 * GiB, 20 * GiB]
    assert [size for *_, size in live(sim, "pool")] == [step, table]
    assert used(sim) == 20 * GiB + PAGE + 2 * PAGE
    sim.ge.finalize()
    assert live(sim) == [("b", "weights", 20 * GiB + PAGE)]


@pytest.mark.parametrize(
    ("device", "executor", "expected"),
    [({"virtual_memory": False}, {}, 4 * KiB), ({}, {"variable_gigabyte_pages": True}, GiB)],
)
def test_the_page_size_of_variables(device, executor, expected):
    sim = card(executor=executor, **device)
    sim.ge.load(add(sim, "m", variables={"v": 8}))
    assert used(sim) == expected


def test_one_variable_cannot_have_two_sizes():
    sim = card()
    add(sim, "a", variables={"v": 8})
    with pytest.raises(ex.InputError, match="'v' has 16 bytes here but 8"):
        add(sim, "b", variables={"v": 16})


def test_graphs_overlay_the_shared_pool_until_the_last_leaves():
    sim = card(executor={"static_memory_policy": 2})
    sim.ge.load(add(sim, "big", features="6 GiB"))
    sim.ge.load(add(sim, "small", features="4 GiB"))
    sim.ge.unload("big")
    assert live(sim) == [("shared pool", "features", 6 * GiB + PAGE)]
    sim.ge.unload("small")
    assert used(sim) == 0


def test_a_segment_that_fits_no_block_costs_more_than_the_check_expects():
    sim = card(executor={"static_memory_policy": 2})
    sim.ge.load(add(sim, "small", features="4 GiB"))
    sim.ge.load(add(sim, "big", features="6 GiB"))
    assert needs(sim) == [4 * GiB, 2 * GiB]
    assert used(sim) == 10 * GiB + 2 * PAGE
    assert "whole new one" in quirks(sim)


def test_segments_go_largest_first_into_existing_blocks():
    sim = card(executor={"static_memory_policy": 1})
    sim.ge.load(add(sim, "a", features="4 GiB"))
    sim.ge.load(add(sim, "b", features=4 * GiB + 3 * MiB, segments=["3 MiB", "1 GiB", "3 GiB"]))
    assert [size for *_, size in live(sim)] == [4 * GiB + PAGE, 4 * MiB + PAGE]


def test_under_policy_4_the_pool_grows_by_the_difference_in_8_mib_pages():
    sim = card(executor={"static_memory_policy": 4})
    sim.ge.load(add(sim, "small", features="4 GiB"))
    sim.ge.load(add(sim, "big", features=6 * GiB + 1))
    assert [size for *_, size in live(sim)] == [4 * GiB, 2 * GiB + 8 * MiB]


def test_an_external_allocator_supplies_a_load_and_keeps_it_through_eviction():
    sim = card()
    stream = stream_with_allocator(sim)
    sim.ge.load(add(sim, "a", weights="8 GiB", features="2 GiB"), stream=stream)
    held = [("external", "buffer", 8 * GiB), ("external", "buffer", 2 * GiB)]
    assert live(sim) == held
    code_of(sim.ge.load, add(sim, "b", weights="25 GiB"))
    assert (evicted(sim), live(sim)) == ([("a", "memory")], held)
    sim.ge.run("a", stream=stream)
    stream.synchronize()
    assert (needs(sim)[-1], live(sim)) == (0, held)
    sim.ge.unload("a")
    assert used(sim) == 0


def test_refreshable_features_do_not_come_from_the_external_allocator():
    sim = card(executor={"feature_base_refreshable": True})
    sim.ge.load(add(sim, "a", weights="2 GiB", features="2 GiB"), stream=stream_with_allocator(sim))
    assert [owner for owner, *_ in live(sim)] == ["external", "a"]


class TestFixedMemory:
    def prepared(self, **executor):
        sim = card(executor=executor or {"feature_base_refreshable": True})
        add(sim, "m", features=8, fixed=8, p2p_fixed=1024)
        return sim, sim.ge._nodes["m"]

    def sources(self, node):
        return {kind: (held.source, held.size) for kind, held in node.fixed.items()}

    def test_ge_takes_an_entry_for_each_type_and_releases_both(self):
        sim, node = self.prepared()
        sim.ge.load("m")
        assert self.sources(node) == {"hbm": ("inner", 8), "p2p": ("inner", 1024)}
        sim.ge.unload("m")
        assert used(sim) == 0

    def test_the_session_allocator_gives_every_graph_the_same_base(self):
        sim, node = self.prepared(static_memory_policy=4)
        sim.ge.load("m")
        sim.ge.load(add(sim, "n", features="9 MiB", fixed="9 MiB"))
        assert sim.ge._nodes["n"].fixed["hbm"].address == node.fixed["hbm"].address
        assert [size for *_, size in live(sim)] == [8 * MiB] * 3  # HBM, P2P, HBM's growth

    def test_without_virtual_memory_the_plain_allocator_steps_in(self):
        sim = card(executor={"static_memory_policy": 2}, virtual_memory=False)
        sim.ge.load(add(sim, "m", features=8, fixed=8))
        assert live(sim) == [("m", "fixed features", 4 * KiB)]

    def test_only_the_users_entry_survives_release(self):
        sim, node = self.prepared()
        sim.ge.set_base("m", "fixed", sim.acl.malloc(12))
        sim.acl.inject("create_stream")
        code_of(sim.ge.load, "m")
        assert self.sources(node) == {"hbm": ("user", 12)}

    def test_an_external_allocator_supplies_hbm_only(self):
        sim, node = self.prepared()
        sim.ge.load("m", stream=stream_with_allocator(sim))
        assert self.sources(node) == {"hbm": ("external", 8), "p2p": ("inner", 1024)}

    def test_a_feature_base_leaves_only_p2p_to_allocate(self):
        sim, node = self.prepared()
        sim.ge.set_base("m", "feature", sim.acl.malloc(8))
        sim.ge.load("m")
        assert self.sources(node) == {"p2p": ("inner", 1024)}

    def test_static_model_addr_fixed_turns_it_off(self):
        sim, node = self.prepared(feature_base_refreshable=True, static_model_addr_fixed=True)
        sim.ge.load("m")
        assert node.fixed == {}

    def test_a_failure_hides_behind_param_invalid(self):
        sim, _ = self.prepared()
        sim.acl.inject("malloc")
        assert code_of(sim.ge.load, "m") == GeStatus.PARAM_INVALID
