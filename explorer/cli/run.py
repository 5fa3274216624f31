"""`npu-explorer run`."""

import typer

from explorer.cli.gate import FailOn, breaches, parse_gate
from explorer.cli.outputs import ChromeTrace, Snapshot, save_other_forms
from explorer.cli.scenarios import Settings, Source, load_scenario
from explorer.cli.summary import Device, show_summary
from explorer.cli.terminal import INTERRUPTED, AsJson, Out, progress_bar, warn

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
    from explorer.scenario import Interrupted

    gate = parse_gate(fail_on)
    scenario = load_scenario(source, settings)
    interrupted = False
    try:
        with progress_bar("Simulating") as progress:
            trace = scenario.run(progress)
    except Interrupted as interrupt:
        trace, interrupted = interrupt.trace, True
    if out is not None:
        trace.to_csv(out)
    save_other_forms(trace, source, chrome_trace=chrome_trace, snapshot=snapshot)
    show_summary(trace, device, as_json)
    if out is not None:
        warn(f"Wrote the trace to {out}")
    if interrupted:
        raise typer.Exit(INTERRUPTED)
    if found := breaches(trace, gate):
        warn(f"--fail-on: the run has {', '.join(found)}")
        raise typer.Exit(GATE_FAILED)
