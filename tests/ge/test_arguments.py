"""A wrong argument is refused in words, before anything has happened."""

import pandas as pd
import pytest

import explorer as ex
from tests.ge.helpers import add, card


def foreign_request():
    other = card()
    return other.ge.run_async(add(other, "m"))


def block_of_device_1(sim):
    with sim.acl.on_device(1):
        return sim.acl.malloc(1)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda _: ex.Simulation(executor="lru"), "executor: 'lru' does not map"),
        (lambda _: ex.Simulation(costs=[1]), "costs: .* does not map"),
        (lambda _: ex.Simulation({1: 2}), "unknown device setting '1'"),
        (lambda _: ex.Simulation(title=5), "title must be text"),
        (lambda _: ex.Simulation(seed="x"), "seed: 'x'"),
        (lambda _: ex.Model.from_om(5), "5 is not a path"),
        (lambda _: ex.Model.from_om("a.om", runtime=1), "did you mean 'run_time'"),
        (lambda sim: sim.session(2), "no device 2; the ids end at 1"),
        (lambda sim: sim.session(-1), "no device -1"),
        (lambda sim: sim.session("1"), "device must be a whole number"),
        (lambda sim: sim.spawn("work"), "expected a function"),
        (lambda sim: sim.spawn(print, name=1), "name must be text"),
        (lambda sim: sim.wait(foreign_request()), "another simulation"),
        (lambda sim: sim.trace.to_csv(None), "None is not a path"),
        (lambda sim: sim.ge.add(ex.Model("n"), compile="no"), "compile: 'no'"),
        (lambda sim: sim.ge.run(ex.Model("m", weights=2)), "already named 'm'"),
        (lambda sim: sim.ge.load("m", stream=1), "expected a Stream"),
        (lambda sim: sim.ge.run("m", stream=0), "expected a Stream"),
        (lambda sim: sim.ge.run_async("m", callback="done"), "callback must be a function"),
        (lambda sim: sim.ge.set_base("m", "const", 4096), "expected a Block"),
        (lambda sim: sim.ge.pa_remapped("0x10", 1), "address must be a whole number"),
        (lambda sim: sim.ge.operators.run(ex.Operator("op"), callback=1), "must be a function"),
    ],
)
def test_a_wrong_argument_is_named_and_changes_nothing(call, words):
    sim = ex.Simulation(["910B4"] * 2)
    add(sim, "m", weights=1)
    before = repr(sim)
    with pytest.raises(ex.InputError, match=words):
        call(sim)
    assert repr(sim) == before


def test_a_model_can_be_made_from_the_cells_of_a_frame():
    row = pd.DataFrame({"name": ["m"], "weights": [5], "hccl": [True]}).loc[0]
    assert ex.Model(**row) == ex.Model("m", weights=5, hccl=True)


def test_a_base_must_be_on_the_device_of_its_graph():
    sim = ex.Simulation(["910B4"] * 2)
    with pytest.raises(ex.InputError, match="on device 1, not on device 0"):
        sim.ge.set_base(add(sim, "m", weights=1), "const", block_of_device_1(sim))


def test_an_export_to_a_tilde_goes_to_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    trace = card().trace
    assert trace.to_csv("~/run") == tmp_path / "run"
    assert ex.open("~/run") == trace
