"""Problems that users of real cards report. Each gets its answer, and its fixed twin gets none."""

import pytest

from explorer.scenario import Scenario
from tests.scenario.helpers import failures, scenario

# A 310P has 1,023 event ids. Each record that is queued behind the long kernel holds one.
EVENT_IDS = """\
device: 310P3
script:
  - launch: {name: long, duration: 2 s}
  - repeat:
      times: 1024
      script:
        - create_event: {name: e, owner: profiler}
        - record_event: e
        - destroy_event: e
"""

BACKLOG = """\
models: [{name: chat, weights: 1 GiB, features: 1 GiB}]
script:
  - repeat:
      times: 128
      script: [{run: chat}, {malloc: {name: out$i, size: 4 MiB}}, {unload: chat}]
  - repeat:
      from: 128
      times: 64
      script:
        - run: chat
        - malloc: {name: out$i, size: 4 MiB}
        - free: out$(i - 128)
        - unload: chat
"""


def answer(problem, kind):
    findings = problem.run().findings
    return findings[findings.kind == kind].message.item()


def assert_clean(twin):
    trace = twin.run()
    assert trace.findings.message.tolist() == [] and failures(trace) == []


def test_a_neighbours_share_explains_a_server_that_will_not_start():
    problem = Scenario.load("shared_card")
    assert "20.0 GiB (held by first server)" in answer(problem, "load_failed")
    assert_clean(problem.with_settings({"neighbours.first server.memory": "10 GiB"}))


def test_too_many_streams_are_counted_by_owner_and_not_blamed_on_memory():
    problem = Scenario.load("too_many_streams")
    message = answer(problem, "out_of_streams")
    assert all(x in message for x in ("'layer 29'", "67 by 'layer 0'", "Memory was not the cause"))
    one_for_each_layer = {"create_stream": "layer $layer"}
    assert_clean(problem.with_settings({"script.1.repeat.script": [one_for_each_layer]}))


def test_a_record_that_waits_for_an_event_id_names_the_thread_and_the_holder():
    problem = scenario(EVENT_IDS)
    message = answer(problem, "event_id_wait")
    assert all(x in message for x in ("'main'", "s.yaml:8", "1,023 by 'profiler'"))
    steps = [{"create_event": "e"}, {"record_event": "e"}, {"synchronize_event": "e"}]
    fixed = {"script.1.repeat.script": [*steps, {"destroy_event": "e"}]}
    assert_clean(problem.with_settings(fixed))


@pytest.mark.parametrize(
    "cure", [{"script.8.reset_event.stream": "consumer"}, {"costs.record_event": "10 ms"}]
)
def test_an_early_reset_is_a_deadlock_that_names_the_wait_that_lost_its_record(cure):
    problem = Scenario.load("deadlock")
    message = answer(problem, "deadlock")
    assert all(x in message for x in ("'ready'", "deadlock.yaml:17", "reset"))
    assert_clean(problem.with_settings(cure))


def test_a_workspace_freed_too_soon_names_its_task():
    problem = Scenario.load("use_after_free")
    assert "'attention'" in answer(problem, "use_after_free")
    fixed = {"script.5.free": {"buffer": "workspace", "synchronize": True}}
    assert_clean(problem.with_settings(fixed))


def test_a_leak_gives_its_growth_its_owner_and_the_cycle_that_will_fail():
    problem = Scenario.load("leak")
    message = answer(problem, "leak")
    assert all(x in message for x in ("'server'", "230.0 MiB", "cycle 49"))  # 115 pages of 2 MiB
    fixed = {"script.0.repeat.script.2": {"free": "outputs"}}
    assert_clean(problem.with_settings(fixed))


def test_a_bounded_backlog_is_not_a_leak():
    assert_clean(scenario(BACKLOG))


def test_thrashing_counts_its_reloads_against_lru():
    problem = Scenario.load("thrashing")
    message = answer(problem, "thrashing")
    # Every eviction but the last leads to a reload: of 52, and with lru of 11.
    assert "51 reloads" in message and "10 reloads" in message
    assert_clean(problem.with_settings({"device.profile": "910B2"}))
