"""MindSpore and single operators in scenario files."""

import pytest

from explorer.scenario import Scenario
from explorer.units import MiB
from tests.scenario.helpers import MS, failures, refusal, rows, run, scenario

GRAPH = """\
graphs:
  - name: net
    inputs: {no: 1 MiB}
    Kernels:
      - {name: 1.10, inputs: no, outputs: {y: 2 MiB}, time: 3 ms}
      - {name: relu, inputs: [y], outputs: {z: 2 MiB}, Time: 1 ms}
    outputs: z
"""


def uses_somas(trace):
    return (trace.allocations.allocator == "mindspore SOMAS").any()


def test_a_written_graph_keeps_its_names_and_times():
    trace = run(GRAPH, "script: [{run_graph: {graph: net, steps: 2}}, {unload_graph: net}]")
    kernels = trace.tasks[trace.tasks.name.isin(["1.10", "relu"])]
    assert kernels.name.tolist() == ["1.10", "relu"] * 2
    assert (kernels.end_ns - kernels.start_ns).tolist() == [3 * MS, MS] * 2
    assert trace.allocations.query("allocator == 'mindspore'").last_step.notna().all()


def test_each_step_of_a_graph_reports_progress():
    calls = []
    scenario(GRAPH, "script: [{run_graph: {graph: net, steps: 3}}]").run(lambda *x: calls.append(x))
    assert calls == [(done, 6) for done in range(1, 7)]  # MindSpore, the graph, 3 steps, run_graph


def test_a_setting_switches_somas_and_a_step_overrides_it():
    plain = scenario(GRAPH, "script: [{run_graph: {graph: net}}]")
    planned = plain.with_settings({"graphs.net.somas": True})
    assert uses_somas(planned.run()) and not uses_somas(plain.run())
    assert not uses_somas(planned.with_settings({"script.0.run_graph.somas": False}).run())


def test_settings_reach_mindspore_and_the_shape_of_a_transformer():
    small = {"mindspore.max_device_memory": "1 GiB", "graphs.gpt.transformer.layers": 1}
    trace = Scenario.load("transformer").with_settings(small).run()
    assert [reason for _, reason in failures(trace)] == ["memory"]


def test_an_operator_draws_from_mindspores_pool_once_that_is_registered():
    trace = run("""
        mindspore: {}
        operators: [{name: sort, workspace: 8 MiB}]
        script:
          - mindspore_stream: compute
          - register_allocator: compute
          - mindspore_malloc: {name: x, size: 1 MiB}
          - run_operator: {operator: sort, stream: compute, writes: x}
          - free: {buffer: x, synchronize: true}
    """)
    blocks = trace.allocations.query("allocator == 'mindspore'")
    assert blocks.requested_bytes.tolist() == [MiB, 8 * MiB]
    assert blocks.last_step.notna().all() and trace.findings.empty


def test_an_operator_is_built_again_after_it_is_deleted_and_a_release_frees_its_weights():
    steps = "{run_operator: a}, {run_operator: a}, {delete_operator: a}, {run_operator: a}"
    operators = scenario(
        "operators: {name: a, weights: 1 MiB}\n",
        f"script: [{steps}, synchronize_stream, release_operators]",
    )
    trace = operators.with_settings({"operators.a.weights": "3 MiB"}).run()
    assert len(rows(trace, "build_operator")) == 2
    weights = trace.allocations[trace.allocations.requested_bytes == 3 * MiB]
    assert len(weights) == 2 and weights.last_step.notna().all()


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (GRAPH.replace("3 ms", "3"), "unit"),
        (GRAPH.replace("inputs: [y]", "inputs: [w]"), "unknown tensor 'w'"),
        (GRAPH + "script: [{run_graph: nett}]", "unknown graph 'nett'"),
        ("graphs: [{name: g, transformer: {layers: 1}}]", "it needs hidden, batch, sequence"),
        ("mindspore: {max_device_memory: 20 GB}", "ambiguous"),
        ("mindspore: {device: 1}", "the ids end at 0"),
        ("script: [{mindspore_malloc: 1 MiB}]", "add the top-level key"),
        ("operators: [{name: a, run_time: 5}]", "unit"),
    ],
)
def test_bad_definitions_are_refused_with_their_place(text, problem):
    message = refusal(text)
    assert problem in message and message.startswith("s.yaml")
