"""Draws findings for both the TUI and the CLI: the cause, its evidence, then its fixes."""

from collections.abc import Callable, Sequence

from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.padding import Padding
from rich.segment import Segment
from rich.style import Style
from rich.table import Table
from rich.text import Text

from cudascope.model.finding import Finding, Fix

KeyFor = Callable[[Fix], str | None]

_CONFIDENCE_STYLES = {"proved": "green", "possible": "yellow"}
_INDENT = 2
_BRIEF_EVIDENCE = 2


def render_findings(
    findings: Sequence[Finding],
    key_for: KeyFor | None = None,
    *,
    brief: bool = False,
    is_placed: bool = False,
) -> RenderableType:
    """Draws each finding's summary, evidence and fixes.

    `key_for` returns the keyboard key to show beside a fix. `brief` shortens the evidence. With
    `brief`, set `is_placed` if the failing source line is already on screen: a proved finding that
    has a fix then shows no evidence.
    """
    parts: list[RenderableType] = []
    for finding in findings:
        if parts:
            parts.append(Text())
        confidence = (f"({finding.confidence})", _CONFIDENCE_STYLES[finding.confidence])
        parts.append(Text.assemble((finding.summary, "bold"), " ", confidence))
        evidence = _brief_evidence(finding, is_placed=is_placed) if brief else finding.evidence
        parts += [indented(Text(line)) for line in evidence]
        for fix in finding.fixes:
            parts.append(indented(_fix(fix, key_for(fix) if key_for else None)))
            parts += [CodeToCopy(fix.code)] if fix.code else []
        if evidence != finding.evidence:
            parts.append(
                indented(Text.assemble(("i", "bold cyan"), (" shows the evidence", "dim")))
            )
    return Group(*parts)


def _brief_evidence(finding: Finding, *, is_placed: bool) -> tuple[str, ...]:
    """Returns the first lines of a finding's evidence, or () if it is proved and its fix is clear.

    `is_placed` means that the failing source line is already on screen.
    """
    from cudascope.diagnosis.runs.shortages import LIMIT_CAUSES  # would slow `check`

    # A proved cause needs no evidence if the fix is a higher limit, or one key press.
    has_cure = finding.cause in LIMIT_CAUSES.values() or any(fix.change for fix in finding.fixes)
    # If the failing source line is already on screen, any fix will do.
    has_cure = has_cure or (is_placed and bool(finding.fixes))
    return () if finding.confidence == "proved" and has_cure else finding.evidence[:_BRIEF_EVIDENCE]


def indented(content: RenderableType, width: int = _INDENT) -> Padding:
    """Indents `content`, including the lines that wrap."""
    return Padding(content, (0, 0, 0, width), expand=False)


def labelled(label: Text, text: Text) -> Table:
    """Puts `text` beside `label`, and wraps it in its own column."""
    table = Table.grid(padding=(0, 1))
    table.add_column(no_wrap=True)
    table.add_column(overflow="fold")
    table.add_row(label, text)
    return table


def _fix(fix: Fix, key: str | None) -> Table:
    return labelled(Text.styled(key, "bold reverse") if key else Text("-"), Text(fix.summary))


class CodeToCopy:
    """Draws code for the user to copy.

    On the command line, long lines are left for the terminal to wrap, so that they copy as one
    line. Elsewhere, Rich breaks them to fit.
    """

    def __init__(self, code: str) -> None:
        self._code = code

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        if console.soft_wrap and options.max_width == console.width:
            for line in self._code.splitlines():
                yield Segment(" " * 2 * _INDENT + line, Style(color="cyan"))
                yield Segment.line()
        else:
            yield indented(Text(self._code, "cyan", overflow="fold"), 2 * _INDENT)
