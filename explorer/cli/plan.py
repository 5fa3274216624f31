"""`npu-explorer plan`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from explorer.cli.terminal import AsJson, save_table, say, say_json, table
from explorer.errors import at
from explorer.units import format_count, format_size, parse_path

if TYPE_CHECKING:
    from explorer.mindspore import Plan


def plan(
    path: Annotated[
        Path,
        typer.Argument(
            metavar="LIFETIMES.csv",
            help="Columns id, lower, upper and size; or the profiler's static_op_mem.csv.",
        ),
    ],
    graph: Annotated[
        str | None,
        typer.Option(metavar="ID", help="One graph of a static_op_mem.csv. Default: each."),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE.csv", help="Write each buffer's offset there.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Plan static memory for buffers with known lifetimes, as MindSpore's SOMAS would."""
    import pandas as pd

    from explorer.mindspore.somas.lifetimes import plan_lifetimes, read_graphs

    graphs = read_graphs(parse_path(path), graph)
    with at(path):
        plans = {name: plan_lifetimes(buffers) for name, buffers in graphs.items()}
    largest = max(plans, key=lambda name: plans[name].chosen_bytes)
    if out is not None:
        rows = [
            {"graph": name, **buffer._asdict(), "offset": plans[name].offsets[buffer.id]}
            for name, buffers in graphs.items()
            for buffer in buffers
        ]
        offsets = pd.DataFrame(rows)
        save_table(offsets if len(plans) > 1 else offsets.drop(columns="graph"), out, source=path)
    if as_json:
        each = [{"graph": name or None, **_figures(result)} for name, result in plans.items()]
        say_json({"graph": largest or None, **_figures(plans[largest]), "graphs": each})
        return
    title = path.name
    if len(plans) > 1:
        say([f"{title}: {len(plans):,} graphs, each planned on its own", *_overview(plans), ""])
        title = f"The largest, graph {largest}"
    say([f"{title}: {format_count(len(graphs[largest]), 'buffer')}", *_details(plans[largest])])


def _figures(result: "Plan") -> dict[str, Any]:
    sizes = ("lower_bound_bytes", "upper_bound_bytes", "best_bytes", "chosen_bytes")
    figures = {name: getattr(result, name) for name in (*sizes, "best", "chosen", "totals")}
    return {"buffers": len(result.offsets), **figures}


def _overview(plans: dict[str, "Plan"]) -> list[str]:
    cells = [["graph", "buffers", "lower bound", "best", "MindSpore's choice"]]
    for name, result in plans.items():
        sizes = result.lower_bound_bytes, result.best_bytes, result.chosen_bytes
        cells.append([name, f"{len(result.offsets):,}", *map(format_size, sizes)])
    return table(cells)


def _details(result: "Plan") -> list[str]:
    bound = result.lower_bound_bytes
    rows = [
        ("Lower bound", "the most that is live at once", bound),
        ("Best", result.best, result.best_bytes),
        ("MindSpore's choice", result.chosen, result.chosen_bytes),
        ("Without reuse", "every buffer on its own", result.upper_bound_bytes),
    ]
    cells = [
        (name, how, format_size(size), f"{size:,} B", f"{size / bound if bound else 1:.2f}×")
        for name, how, size in rows
    ]
    lines = table(cells, text_columns=2)
    if result.chosen_bytes > result.best_bytes:
        lines += ["", "MindSpore takes a single-object plan only if it saves more than 100 MiB."]
    return lines
