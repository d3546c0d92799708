"""Draws a table of one launch's verdict on several GPUs, and the reasons for any failures."""

from collections.abc import Sequence

from rich.console import Console, ConsoleOptions, Group, JustifyMethod, RenderableType, RenderResult
from rich.table import Table
from rich.text import Text

from cudascope.actions.kernel.verdict import Row
from cudascope.model.hardware.compatibility import compiled_for
from cudascope.model.launches.shape import describe_shape
from cudascope.render.kernel.columns import COLUMNS, verdict_mark
from cudascope.render.kernel.verdicts import caveats, code_note, describe_verdict

_TITLES = {"registers": "registers", "spills": "spills", "max_threads": "max block"}
_DROPPED_FIRST = ("spills", "max block", "registers", "built for")


def render_other_gpus(rows: Sequence[Row]) -> RenderableType:
    gpus_by_note: dict[str, list[str]] = {}
    for row in rows:
        for note in _notes(row):
            gpus_by_note.setdefault(note, []).append(_name(row))
    notes = (
        Text.assemble(
            ("All" if len(names) == len(rows) > 1 else ", ".join(names), "bold"), f": {n}"
        )
        for n, names in gpus_by_note.items()
    )
    return Group(Text(describe_shape(rows[0].shape), "dim"), _Verdicts(rows), Text(), *notes)


class _Verdicts:
    """The table of GPUs. It drops the less important columns until each row fits on one line."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self._rows = rows

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        rows = self._rows
        columns = {
            "": [Text(*verdict_mark(row.verdict.launchable)) for row in rows],
            "GPU": [Text(_name(row)) for row in rows],
            "built for": [Text(row.kernel.arch or "-", "dim") for row in rows],
            **{
                _TITLES[column.key]: [Text(*column.cell(row)) for row in rows]
                for column in COLUMNS
                if column.key in _TITLES
            },
            " verdict": [Text(f" {_outcome(row)}") for row in rows],
        }
        widths = {title: max(len(title), *map(len, cells)) + 1 for title, cells in columns.items()}
        for title in _DROPPED_FIRST:
            if sum(widths[kept] for kept in columns) > options.max_width:
                del columns[title]
        table = Table(box=None, pad_edge=False, header_style="bold", padding=(0, 1, 0, 0))
        for title in columns:
            side: JustifyMethod = "right" if title in _TITLES.values() else "left"
            table.add_column(title, justify=side, no_wrap=title != " verdict")
        for cells in zip(*columns.values(), strict=True):
            table.add_row(*cells)
        yield table


def _name(row: Row) -> str:
    return row.gpu.name.removeprefix("NVIDIA ") if row.gpu else "?"


def _outcome(row: Row) -> str:
    """Returns the row's verdict in a few words, such as "launches, 50% occupancy"."""
    verdict = row.verdict
    if verdict.launchable:
        found = verdict.occupancy
        return f"launches, {found.fraction:.0%} occupancy" if found else "launches"
    if verdict.launchable is None:
        may_not_load = row.gpu and "architecture" in verdict.unchecked
        return "fits, but may not load" if may_not_load else "can't be checked"
    if verdict.code is None:
        return "does not compile"
    return f"fails: {verdict.findings[0].cause}" if verdict.findings else "fails"


def _notes(row: Row) -> list[str]:
    verdict = row.verdict
    notes = [finding.summary for finding in verdict.findings] + caveats(row)
    if verdict.code or _outcome(row) == "can't be checked":
        notes.insert(0, f"The launch {describe_verdict(verdict)}.")
    if row.gpu and not compiled_for(row.kernel.arch, row.gpu.arch) and (how := code_note(row)):
        notes.append(how)
    return notes
