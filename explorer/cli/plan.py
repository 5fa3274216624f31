"""`npu-explorer plan`."""

from pathlib import Path
from typing import Annotated

import typer

from explorer.cli.terminal import AsJson, save_table, say, say_json, table
from explorer.errors import at
from explorer.units import format_count, format_size


def plan(
    path: Annotated[
        Path,
        typer.Argument(
            metavar="LIFETIMES.csv",
            help="Columns id, lower, upper and size; or the profiler's static_op_mem.csv.",
        ),
    ],
    graph: Annotated[
        str | None, typer.Option(metavar="ID", help="Which graph of a static_op_mem.csv.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE.csv", help="Write each buffer's offset there.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Plan static memory for buffers with known lifetimes, as MindSpore's SOMAS would."""
    import pandas as pd

    from explorer.mindspore import plan_lifetimes, read_lifetimes

    lifetimes = read_lifetimes(path.expanduser(), graph)
    with at(path):
        result = plan_lifetimes(lifetimes)
    if out is not None:
        offsets = [result.offsets[buffer.id] for buffer in lifetimes]
        save_table(pd.DataFrame(lifetimes).assign(offset=offsets), out, source=path)
    bound = result.lower_bound_bytes
    if as_json:
        sizes = ("lower_bound_bytes", "upper_bound_bytes", "best_bytes", "chosen_bytes")
        figures = {name: getattr(result, name) for name in (*sizes, "best", "chosen", "totals")}
        say_json({"buffers": len(lifetimes), **figures})
        return
    rows = [
        ("Lower bound", "the most that is live at once", bound),
        ("Best", result.best, result.best_bytes),
        ("MindSpore's choice", result.chosen, result.chosen_bytes),
        ("Without reuse", "every buffer on its own", result.upper_bound_bytes),
    ]
    cells = [
        (name, how, format_size(size), f"{size:,} B", f"{size / (bound or 1):.2f}×")
        for name, how, size in rows
    ]
    say([f"{path.name}: {format_count(len(lifetimes), 'buffer')}", *table(cells, text_columns=2)])
    if result.chosen_bytes > result.best_bytes:
        say(["", "MindSpore takes a single-object plan only if it saves more than 100 MiB."])
