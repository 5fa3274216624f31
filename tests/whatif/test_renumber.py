import random
from itertools import permutations

import pytest

import explorer as ex
from explorer.analysis.latency import reloads
from explorer.whatif import renumber


def scenario(weights, turns, **device):
    models = [{"name": name, "weights": f"{size} GiB"} for name, size in weights.items()]
    script = [{"run": name} for name in turns]
    return ex.Scenario.from_yaml(f"device: {device}\nmodels: {models}\nscript: {script}")


def test_the_busiest_model_gets_the_highest_id():
    # Two of three fit. As numbered, c stays once it is in, and a and b throw each other out.
    result = renumber(scenario({"a": 13, "b": 11, "c": 11}, "abac" * 3 + "a"))
    assert max(result.ids, key=result.ids.get) == "a"
    assert (result.before.reloads, result.after.reloads, result.exact) == (5, 4, True)
    assert len(reloads(result.scenario.run())) == 4
    assert "2  a" in str(result)


def test_a_numbering_that_cannot_be_bettered_is_kept():
    result = renumber(scenario({"a": 1, "b": 1}, "abab"))
    assert (result.ids, result.runs) == ({"a": 0, "b": 1}, 1)
    assert str(result).startswith("No numbering does better")


def least_reload_time(weights, turns):
    """Brute force, on bare simulations."""
    times = []
    for order in permutations(weights):
        with ex.Simulation() as sim:
            for name in order:
                sim.ge.add(ex.Model(name, weights=f"{weights[name]} GiB"))
            seen, lost = set(), 0
            for name in turns:
                start = sim.now
                sim.ge.load(name)
                lost += (sim.now - start) * (name in seen)
                seen.add(name)
                sim.ge.run(name)
            times.append(lost)
    return min(times)


@pytest.mark.parametrize(("count", "seed"), [(3, 0), (4, 1), (4, 2), (5, 3), (6, 4)])
def test_the_search_matches_brute_force(count, seed):
    rng = random.Random(seed)
    weights = {name: rng.randint(6, 14) for name in "abcdef"[:count]}
    turns = [*weights, *rng.choices(list(weights), k=8)]
    result = renumber(scenario(weights, turns))
    assert result.after.reload_ns == least_reload_time(weights, turns)
    assert result.before.reload_ns > 0


def test_beyond_six_models_the_search_is_local_and_says_so():
    result = renumber(scenario(dict.fromkeys("abcdefg", 12), "abacadaeafaga"))
    assert (result.after.reloads, result.exact) == (0, False)
    assert "found in" in str(result)
