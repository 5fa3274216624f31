"""Correct programs that fight over a small card are never accused of a race."""

import random
from contextlib import suppress

import pytest

import explorer as ex
from explorer.ge import Operator
from tests.ge.helpers import add, card


def serve(sim, model, draw):
    ge, stream = sim.ge, sim.acl.create_stream()
    operator = Operator(f"{model.name} operator", weights=100, dynamic=True)
    calls = [
        lambda: ge.run_async(model),
        lambda: ge.run(model),
        lambda: ge.run(model, stream=stream),
        lambda: ge.operators.run(operator, stream, workspace=draw.randrange(2**29), callback=list),
    ]
    ge.load(model)
    for _ in range(15):
        with suppress(ex.GeError):
            draw.choice(calls)()
    ge.run_async(model).wait()
    stream.synchronize()
    ge.operators.release(stream)
    ge.unload(model)
    stream.destroy()


@pytest.mark.parametrize("options", [{}, {"static_memory_policy": 3}, {"runtime_v2": False}])
@pytest.mark.parametrize("seed", range(4))
def test_three_threads_share_the_pools_safely_and_return_everything(seed, options):
    sim, draw = card("6 GiB", options | {"pipeline_iterations": 3}), random.Random(seed)
    for name in "abc":
        sizes = {"weights": 1000, "features": "1 GiB", "inputs": 5000, "outputs": 5000}
        shape = {"streams": draw.choice([1, 3]), "stages": draw.choice([1, 1, 2])}
        model = add(sim, name, dynamic=True, scale_range=[0.1, 2.5], **sizes, **shape)
        sim.spawn(serve, sim, model, draw)
    sim.wait()
    device = sim.acl.devices[0]
    assert (device.used_bytes, device.used_streams) == (0, 1)
    assert sim.trace.findings.query("kind == 'use_after_free'")["message"].tolist() == []
