"""`npu-explorer run`."""

import typer

from explorer.cli.gate import FailOn, breaches, parse_gate
from explorer.cli.outputs import ChromeTrace, Out, Outputs, Snapshot
from explorer.cli.scenarios import Settings, Source, inputs_of, load_scenario, trace_so_far
from explorer.cli.summary import Device, check_device, show_summary
from explorer.cli.terminal import INTERRUPTED, AsJson, keeping_the_result, warn

GATE_FAILED = 1


def run(
    source: Source,
    settings: Settings = None,
    out: Out = None,
    chrome_trace: ChromeTrace = None,
    snapshot: Snapshot = None,
    fail_on: FailOn = None,
    device: Device = None,
    as_json: AsJson = False,
) -> None:
    """Simulate a scenario and summarise what happened."""
    gate = parse_gate(fail_on)
    scenario = load_scenario(source, settings)
    check_device(device, range(len(scenario.devices)))
    with Outputs(inputs_of(source, scenario), chrome_trace, snapshot, folder=out) as outputs:
        trace, interrupted = trace_so_far(scenario)
        with keeping_the_result():
            outputs.save_trace(trace, out, chrome_trace, snapshot)
            show_summary(trace, device, as_json)
    if interrupted:
        raise typer.Exit(INTERRUPTED)
    if found := breaches(trace, gate):
        warn(f"--fail-on: the run has {', '.join(found)}")
        raise typer.Exit(GATE_FAILED)
