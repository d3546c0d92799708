"""Writes a report as Markdown, short enough for a pull request comment.

The CI gate's result and the changes from the baseline come first.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from cudascope.actions.kernel.verdict import Row
from cudascope.actions.report.comparison import Changes
from cudascope.actions.report.gate import Gate
from cudascope.actions.report.review import Review
from cudascope.model.escapes import harmless
from cudascope.model.kernels.kernel import Diagnostic
from cudascope.model.kernels.names import fit_name
from cudascope.render.kernel.columns import COLUMNS, kernel_title, verdict_mark
from cudascope.render.report.changes import (
    count_changes,
    describe_change,
    describe_gate,
    describe_gone,
    describe_new,
)
from cudascope.render.report.table import describe_judging
from cudascope.render.words import counted

_SECTION_BYTES = 14_000  # four of these stay under GitHub's 65,536 for a comment
_LONGEST_TEXT = 300
_TITLES = {
    "arch": "arch",
    "registers": "registers",
    "stack": "stack",
    "spills": "spills",
    "shared": "shared",
    "max_threads": "largest block",
    "occupancy": "occupancy",
}


def render_markdown(review: Review) -> str:
    sections = [["### CUDA kernel resources"]]
    if review.report.failed:
        sections.append(["**The build failed.**"])
    if review.gate:
        sections += _gate(review.gate)
    if review.changes:
        sections += _changes(review.changes)
    sections += [*_messages(review.report.diagnostics), *_kernels(review)]
    return "\n\n".join("\n".join(lines) for lines in sections if lines)


def _code(text: str) -> str:
    """Wraps text in a Markdown code span, so that markup and @mentions in it have no effect."""
    text = " ".join(harmless(text).split())
    if len(text) > _LONGEST_TEXT:
        text = text[: _LONGEST_TEXT - 1] + "…"
    # A | ends a table cell even inside a code span, and Markdown parsers differ on escaping it.
    text = text.replace("|", "¦")
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text or not text else f"`{text}`"


def _bounded(lines: Iterable[str], count: int) -> list[str]:
    """Returns as many of `lines` as fit in a section's byte limit.

    If some are left out, a last line says how many. `count` is the total number of lines.
    """
    kept, room = list[str](), _SECTION_BYTES
    for line in lines:
        room -= len(line.encode()) + 1
        if room < 0:
            return [*kept, "", f"And {count - len(kept):,} more; `--json` has them all."]
        kept.append(line)
    return kept


def _table_row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _gate(gate: Gate) -> Iterator[list[str]]:
    yield [f"**{describe_gate(gate)}**"]
    unjudged = (f"- {_code(reason)}" for reason in gate.unjudged)
    broken = (f"- {_code(kernel_title(each.kernel))} {each.message}" for each in gate.violations)
    yield _bounded(chain(unjudged, broken), len(gate.unjudged) + len(gate.violations))


def _changes(changes: Changes) -> Iterator[list[str]]:
    yield [count_changes(changes)]
    if count := len(changes.changed) + len(changes.new) + len(changes.gone):
        entries = chain(
            ((each.row.kernel, describe_change(each)) for each in changes.changed),
            ((row.kernel, describe_new(row.kernel)) for row in changes.new),
            ((kernel, describe_gone(changes)) for kernel in changes.gone),
        )
        lines = (_table_row([_code(kernel_title(kernel)), what]) for kernel, what in entries)
        yield ["| kernel | change |", "|---|---|", *_bounded(lines, count)]


def _messages(diagnostics: Sequence[Diagnostic]) -> Iterator[list[str]]:
    ordered = sorted(diagnostics, key=lambda each: each.severity != "error")
    yield _bounded((f"- {each.severity}: {_code(each.message)}" for each in ordered), len(ordered))


def _kernels(review: Review) -> Iterator[list[str]]:
    rows = review.rows
    if not rows:
        yield ["No kernels."]
        return
    unfolded = "" if review.changes else " open"
    yield [f"<details{unfolded}><summary>{counted(len(rows), 'kernel')}</summary>"]
    lines = (_kernel_row(row, review.labels.get(index)) for index, row in enumerate(rows))
    yield [
        _table_row(["kernel", *_TITLES.values(), "launches"]),
        "|---|---" + "|--:" * len(_TITLES) + "|",
        *_bounded(lines, len(rows)),
    ]
    yield [describe_judging(review)]
    yield ["</details>"]


def _kernel_row(row: Row, label: str | None) -> str:
    arch, *figures = (column.cell(row)[0] for column in COLUMNS if column.key in _TITLES)
    name = label or row.kernel.title or fit_name(row.kernel.symbol)
    return _table_row([_code(name), _code(arch), *figures, verdict_mark(row.verdict.launchable)[0]])
