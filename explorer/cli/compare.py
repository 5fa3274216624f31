"""`npu-explorer compare`."""

from typing import Annotated

import typer

from explorer.cli.scenarios import Settings, load_trace
from explorer.cli.terminal import AsJson, say, say_json, table, wrapped
from explorer.errors import InputError
from explorer.units import format_size

_MOST_OWNERS = 12


def compare(
    baseline: Annotated[
        str, typer.Argument(metavar="BASELINE", help="A scenario, an export or a recording.")
    ],
    other: Annotated[
        str | None, typer.Argument(metavar="[OTHER]", help="Default: BASELINE with --set applied.")
    ] = None,
    settings: Settings = None,
    as_json: AsJson = False,
) -> None:
    """Show how two runs differ, and where they part."""
    from explorer.analysis import comparison
    from explorer.analysis.outcome import format_figure, label
    from explorer.analysis.summary import records

    if other is None and not settings:
        raise InputError("give a second run to compare with, or a change with --set")
    traces = load_trace(baseline, None), load_trace(other or baseline, settings)
    result = comparison.compare(*traces)
    figures, owners = records(result.figures.reset_index()), records(result.owners.reset_index())
    if as_json:
        steps = {"divergence": result.divergence, "parting": result.parting}
        say_json({**steps, "figures": figures, "owners": owners})
        return
    cells = [["", "baseline", "other"]]
    for row in figures:
        name = row["figure"]
        cells.append([label(name), *(format_figure(name, row[side]) for side in cells[0][1:])])
    say(table(cells))
    changes = [["owner", "peak", "evictions", "reloads"]]
    for row in owners[:_MOST_OWNERS]:
        size, *counts = (row[f"change_{x}"] for x in ("peak_bytes", "evictions", "reloads"))
        if size or any(counts):
            peak = ("+" if size > 0 else "") + format_size(size)
            changes.append(
                [row["owner"], peak, *(f"{count:+,}" if count else "0" for count in counts)]
            )
    if len(changes) > 1:
        say(["", "Changes by owner", *table(changes)])
    if result.parting is None:
        say(["", "The same things happen in both, in the same order."])
        return
    first, second = (
        f"{trace.log['kind'][step]} {trace.log['subject'][step]}"
        if step < trace.steps
        else "its end"
        for trace, step in zip(traces, result.parting, strict=True)
    )
    here, there = result.parting
    at = f"step {here:,}" if here == there else f"steps {here:,} and {there:,}"
    say(["", *wrapped(f"They part at {at}: {first} in the baseline, {second} in the other.")])
