import explorer as ex
from explorer.analysis.comparison import compare
from explorer.units import GiB, MiB

BASE = ex.Scenario.from_yaml("""
models:
  - {name: a, weights: 12 GiB}
  - {name: b, weights: 12 GiB}
  - {name: c, weights: 12 GiB}
script: [run: a, run: b, run: a, run: c, run: a]
""")


def against(**settings):
    return BASE.run(), BASE.with_settings(settings).run()


def test_runs_part_at_the_choice_of_victim():
    baseline, other = against(**{"executor.eviction": "lru"})
    result = compare(baseline, other)
    rows = [trace.log.loc[result.divergence, ["kind", "subject"]] for trace in (baseline, other)]
    assert [row.tolist() for row in rows] == [["evict", "a"], ["evict", "b"]]
    assert result.figures.loc["reloads"].tolist() == [1, 0, -1]
    assert result.owners.loc["a", ["change_evictions", "change_reloads"]].tolist() == [-1, -1]
    assert result.owners.index[0] == "a"


def test_owners_are_ranked_by_the_change_in_their_peak():
    owners = compare(*against(**{"models.c.weights": "1 GiB"})).owners
    assert owners.index[0] == "c"
    assert owners.loc["c", "baseline_peak_bytes"] == 12 * GiB + 2 * MiB
    assert owners.loc["c", "change_peak_bytes"] == -11 * GiB
    assert owners.loc["a", "change_peak_bytes"] == 0


def test_a_faster_link_changes_times_but_not_what_happens():
    result = compare(*against(**{"device.host_bandwidth": "100 GB/s"}))
    assert result.divergence is None
    assert result.figures.loc["reload_ns", "change"] < 0


def test_a_run_that_goes_on_parts_where_the_other_ends():
    sim = ex.Simulation()
    shorter = sim.trace
    sim.acl.malloc(1)
    assert compare(shorter, sim.trace).divergence == shorter.steps


def test_an_empty_trace_can_be_compared():
    empty = ex.Simulation({"overflow_buffer": 0}).trace
    assert compare(empty, BASE.run()).owners["baseline_peak_bytes"].sum() == 0
