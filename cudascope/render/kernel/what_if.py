"""Draws the table of a kernel's registers, spills and occupancy under other launch bounds."""

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from cudascope.actions.kernel.verdict import Row
from cudascope.actions.kernel.what_if import WhatIf
from cudascope.model.kernels.changes import spilled
from cudascope.model.launches.shape import describe_dim3
from cudascope.render.kernel.columns import UNKNOWN, kernel_title, verdict_mark
from cudascope.render.kernel.verdicts import caveats

_FROM_PTX = "* Compiled from edited PTX. Spills may differ once the line is in your source."


def render_what_if(result: WhatIf) -> RenderableType:
    current, variants = result.current, result.variants
    table = Table(box=None, pad_edge=False, header_style="bold")
    table.add_column("compiled with", overflow="fold")
    for title in ("registers", "spill stores", "loads", "max block", "occupancy", ""):
        table.add_column(title, justify="right")
    table.add_row(Text("no change", "dim"), *_figures(current))
    for each in variants:
        line = Text.assemble((each.line, "cyan"), " *" if each.from_ptx else "")
        table.add_row(line, *(_figures(each.row) if each.row else [Text("fails", "red")]))

    on = f" on {current.gpu.name}" if current.gpu else ""
    block = describe_dim3(current.shape.block)
    notes = [
        f"Checked for block size {block}{on}. Spills are in bytes. Compiled by {result.compiler}."
    ]
    notes += caveats(current)
    if any(each.from_ptx for each in variants):
        notes.append(_FROM_PTX)
    notes += [f"{each.line}: {each.problem}" for each in variants if each.problem]
    if variants:
        advice = "Higher occupancy is not always faster: time a change before you keep it."
    else:
        advice = "No register cap would raise its occupancy or its largest block."
    name = Text(kernel_title(current.kernel), "bold")
    return Group(name, table, Text(), Text(advice), *(Text(note, "dim") for note in notes))


def _figures(row: Row) -> list[Text]:
    def number(value: int | None, alarm: str = "") -> Text:
        return Text(UNKNOWN if value is None else f"{value:,}", alarm if value else "dim")

    occupancy = row.verdict.occupancy
    return [
        number(row.kernel.registers),
        *(number(each, "yellow") for each in spilled(row.kernel) or (None, None)),
        number(row.verdict.max_threads),
        Text(f"{occupancy.fraction:.0%}" if occupancy else UNKNOWN),
        Text(*verdict_mark(row.verdict.launchable)),
    ]
