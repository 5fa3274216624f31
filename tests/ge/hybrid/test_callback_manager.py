import pytest

from explorer.ge import GeStatus
from explorer.ge.hybrid.callbacks import CallbackManager
from explorer.ge.process import Process
from tests.ge.helpers import card, code_of


@pytest.fixture
def sim():
    return card(queue_depth=10_000)


def register(sim, manager, durations):
    """One stream for each duration. Returns the list that gets (index, milliseconds) per call."""
    calls = []
    for index, duration in enumerate(durations):
        stream = sim.acl.create_stream()
        stream.launch("work", duration)
        manager.register(stream, lambda index=index: calls.append((index, sim.now // 10**6)))
    return calls


def test_callbacks_run_in_the_order_of_registration_and_destroy_drains_them(sim):
    manager = CallbackManager(Process(sim.acl), "net")
    calls = register(sim, manager, ["5 ms", "1 ms", "9 ms"])
    manager.destroy()
    assert calls == [(0, 5), (1, 5), (2, 9)]
    assert sim.trace.events["last_step"].notna().tolist() == [True] * 3


def test_after_a_timeout_the_callback_still_runs_and_the_status_is_failed(sim):
    manager = CallbackManager(Process(sim.acl), "net", timeout_ms=3)
    calls = register(sim, manager, ["50 ms", "1 ms"])
    assert code_of(manager.destroy) == GeStatus.FAILED
    assert calls == [(0, 3), (1, 3)]


def test_any_other_failed_wait_ends_the_thread(sim):
    manager = CallbackManager(Process(sim.acl), "net")
    sim.acl.inject("synchronize", skip=1)
    calls = register(sim, manager, ["1 ms"] * 3)
    assert code_of(manager.destroy) == GeStatus.RT_FAILED
    assert calls == [(0, 1)]


def test_registering_waits_while_2048_are_queued(sim):
    manager, stream = CallbackManager(Process(sim.acl), "net"), sim.acl.create_stream()
    stream.launch("work", "1 s")
    for _ in range(1 + 2048):  # the thread has taken the first
        manager.register(stream, list)
    assert sim.now < 10**9
    manager.register(stream, list)
    assert sim.now > 10**9
