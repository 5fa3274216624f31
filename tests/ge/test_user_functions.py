"""An exception in a function that the user gave to GE reaches main, and breaks nothing."""

import pytest

import explorer as ex
from explorer.acl.external import AllocatorDescriptor
from tests.ge.helpers import add, card, evicted, used


def broken(*_):
    raise ZeroDivisionError


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_model_serves_on_after_a_callback_has_raised(dynamic):
    sim = card()
    add(sim, "m", dynamic=dynamic)
    requests = [sim.ge.run_async("m", callback=callback) for callback in (broken, None)]
    with pytest.raises(ZeroDivisionError):
        sim.wait()
    sim.wait()
    assert [request.status for request in requests] == ["done", "done"]


def test_the_run_thread_serves_on_after_the_callback_of_a_failure_has_raised():
    sim = card()
    add(sim, "huge", weights="40 GiB"), add(sim, "m")
    requests = [sim.ge.run_async("huge", callback=broken), sim.ge.run_async("m")]
    with pytest.raises(ZeroDivisionError):
        sim.wait()
    sim.wait()
    assert [request.status for request in requests] == ["failed", "done"]


@pytest.mark.parametrize("call", ["load", "run", "run_async"])
def test_an_eviction_order_that_raises_ends_that_load_alone(call):
    divisors = [1, 0]
    sim = card(executor={"eviction": lambda _: 1 / divisors.pop()})
    sim.ge.load(add(sim, "a", weights="20 GiB"))
    add(sim, "b", weights="20 GiB")
    with pytest.raises(ZeroDivisionError):
        getattr(sim.ge, call)("b").wait()
    assert sim.ge.is_loaded("a")
    request = sim.ge.run_async("b")
    sim.wait()
    assert (request.status, evicted(sim)) == ("done", [("a", "memory")])
    assert sim.trace.models["end_reason"].tolist() == ["memory", "failed", ""]


def test_a_load_whose_external_allocator_raises_gives_back_what_it_took():
    sim = card()
    stream, base = sim.acl.create_stream(), sim.acl.malloc(1)
    sim.acl.allocators.register(stream, AllocatorDescriptor("pool", broken, broken, broken))
    model = add(sim, "m", weights=1, features=1, p2p="1 GiB")
    sim.ge.set_base(model, "const", base)
    with pytest.raises(ZeroDivisionError):
        sim.ge.load(model, stream=stream)
    assert used(sim) == 4096


def test_a_bare_executor_serves_on_after_its_listener_has_raised():
    sim = card()
    executor = sim.ge.hybrid_executor(ex.Model("m", dynamic=True))
    executor.init()
    executor.start(lambda request: 1 / request.id)
    requests = [executor.enqueue(), executor.enqueue()]
    with pytest.raises(ZeroDivisionError):
        sim.wait()
    sim.wait()
    assert [request.status for request in requests] == ["done", "done"]


def test_later_callbacks_of_operators_run_after_one_has_raised():
    sim, seen = card(), []
    for callback in (broken, lambda: seen.append("later")):
        sim.ge.operators.run(ex.Operator("add"), callback=callback)
    with pytest.raises(ZeroDivisionError):
        sim.wait()
    sim.wait()
    assert seen == ["later"]


def test_a_job_of_the_thread_pool_raises_in_whoever_asks_for_its_result():
    sim = card()
    job = sim.ge.operators.resource().thread_pool.submit(broken)
    sim.wait()
    with pytest.raises(ZeroDivisionError):
        job.result()
