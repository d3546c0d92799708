"""Draws the table of source lines where a kernel spills, or otherwise uses local memory."""

from collections.abc import Sequence
from pathlib import PurePath

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from cudascope.actions.kernel.spills import SpillSite

_KINDS = {True: ("spill", "yellow"), False: ("local", "dim"), None: ("either", "")}
_LEGENDS = {
    True: "spill: registers that the compiler moved to local memory and back.",
    False: "local: an array or a call's frame, not a spill. More registers won't remove it.",
    None: "either: a spill or a local array. Only code built by CUDA 13 marks which.",
}


def describe_place(site: SpillSite) -> str:
    return f"{PurePath(site.file).name}:{site.line}" if site.file else "(no line)"


def render_spills(sites: Sequence[SpillSite]) -> RenderableType:
    if not sites:
        return Text("It doesn't spill, and uses no local memory.")
    table = Table(box=None, pad_edge=False, header_style="bold")
    table.add_column("where", overflow="fold")
    table.add_column("kind")
    table.add_column("stores", justify="right")
    table.add_column("loads", justify="right")
    table.add_column("source", overflow="fold")
    for site in sites:
        table.add_row(
            Text(describe_place(site), "cyan"),
            Text(*_KINDS[site.is_spill]),
            f"{site.stores:,}",
            f"{site.loads:,}",
            Text(site.text or ""),
        )
    kinds = {site.is_spill for site in sites}
    notes = [legend for kind, legend in _LEGENDS.items() if kind in kinds]
    notes.append("The counts are instructions in the code; one in a loop runs many times.")
    verdict = [Text("It doesn't spill, but it uses local memory.")] if kinds == {False} else []
    return Group(*verdict, table, Text(), *(Text(note, "dim") for note in notes))
