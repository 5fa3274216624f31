import pickle

import pytest

import explorer as ex
from tests.ge.helpers import add, card


def test_figures_are_kept_as_integers():
    model = ex.Model(" chat ", weights="14 GiB", run_time="40 ms", variables={"v": "1 kB"})
    assert (model.name, model.weights, model.run_time) == ("chat", 15_032_385_536, 40_000_000)
    assert model.variables == {"v": 1000}
    assert pickle.loads(pickle.dumps(model)) == model


@pytest.mark.parametrize(
    ("figures", "message"),
    [
        ({"weights": "14 G"}, "weights: size '14 G' is ambiguous"),
        ({"streams": -1}, "streams: -1 is not a whole number"),
        ({"run_time": 0.04}, "run_time: duration 0.04 needs one of the units"),
        ({"hccl": "no"}, "hccl: 'no' is neither true nor false"),
        ({"features": 1, "segments": [2]}, "segments: they add up to more"),
    ],
)
def test_a_bad_figure_is_named(figures, message):
    with pytest.raises(ex.InputError, match=message):
        ex.Model("m", **figures)


def test_graph_ids_follow_the_order_of_adding_unless_given():
    sim = card()
    add(sim, "a"), add(sim, "b", id=7), add(sim, "c")
    assert sim.trace.definitions["graph_id"].tolist() == [0, 7, 2]
    with pytest.raises(ex.InputError, match="graph id 7 already belongs to 'b'"):
        add(sim, "d", id=7)


def test_names_must_be_known_and_unique():
    sim = card()
    add(sim, "chat")
    with pytest.raises(ex.InputError, match="unknown model 'caht'; did you mean 'chat'"):
        sim.ge.load("caht")
    with pytest.raises(ex.InputError, match="already named 'chat'"):
        add(sim, "chat", weights=1)
