"""Draws the answer of `explain`: the error, whether it is sticky, and its likely causes."""

from collections.abc import Iterator, Sequence
from math import ceil

from msgspec.structs import replace
from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.padding import Padding
from rich.segment import Segment
from rich.table import Table
from rich.text import Text

from cudascope.actions.explain import Explanation
from cudascope.diagnosis.errors.ranking import example_in
from cudascope.diagnosis.errors.renumbering import Reading
from cudascope.diagnosis.pasted.account import Occurrence
from cudascope.diagnosis.pasted.scanner import MOST_COUNTED
from cudascope.model.finding import Finding, Fix, Step
from cudascope.render.findings import CodeToCopy, render_findings

_ROLES = {
    "echo": "an echo: it repeats the earlier failure",
    "separate": "a separate failure",
    "routine": "healthy programs get this too",
}
_MOST_LISTED = 8
_SCREEN_LINES = 24
_MOST_STEPS = 4
_MOST_OTHERS = 5
_GUESS = "The text has no error that cudascope knows. This is a guess from its words."
_ASYNCHRONOUS = (
    "The cause may be an earlier launch. To find which, run with CUDA_LAUNCH_BLOCKING=1."
)

# A rank and a part of the answer. Rank 0 is always shown; the highest rank is left out first.
_Part = tuple[int, RenderableType]


def render_explanation(
    explanation: Explanation, *, in_full: bool = False, for_all: str = "add --all"
) -> RenderableType:
    """Draws an explanation, cut down to fit one screen unless `in_full` is set.

    The short form ends by saying how to see the rest. `for_all` is that instruction, such as "add
    --all".
    """
    return _everything(explanation) if in_full else _OneScreen(list(_parts(explanation, for_all)))


class _OneScreen:
    """Draws as many parts of an explanation as fit in 24 lines, in their original order.

    Each part has a rank, where 0 is the most important. Rank 0 is always drawn, and the least
    important parts are left out first.
    """

    def __init__(self, parts: list[_Part]) -> None:
        self._parts = parts

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        def height(part: RenderableType) -> int:
            lines = Segment.split_lines(console.render(part, options.update(height=None)))
            return sum(ceil(Segment.get_line_length(s) / options.max_width) or 1 for s in lines)

        room, kept = _SCREEN_LINES, set()
        for n, (rank, part) in sorted(enumerate(self._parts), key=lambda each: each[1][0]):
            if (lines := height(part)) <= room or not rank:
                room -= lines
                kept.add(n)
        yield Group(*(part for n, (_, part) in enumerate(self._parts) if n in kept))


def _parts(explanation: Explanation, for_all: str) -> Iterator[_Part]:
    """Yields the short explanation piece by piece: the error, its causes, and the next step.

    Each piece comes with a rank. Rank 0 is always shown, and higher ranks only if they fit.
    """
    opening = list(_what_happened(explanation))
    yield from opening
    causes = explanation.findings[explanation.symptom_first :]
    if causes:
        if opening:
            yield 1, Text()
        yield from _likeliest(causes[0], explanation)
    if others := causes[1 : 1 + _MOST_OTHERS]:
        yield 3, Text()
        yield 2, Text("Also:" if others[0].confidence == "proved" else "Or, likeliest first:")
    for other in others:
        yield 2, _hanging("- ", Text(other.summary))
        for fix in _fixes_to_show(other, explanation)[:1]:
            yield (
                2 if other is others[0] else 5,
                Group(_hanging("    ", Text(fix.summary, "dim")), *_to_copy(fix)),
            )
    if explanation.decider:
        yield 3, Text()
        yield 0, _decider(explanation.decider, explanation)
    for other in explanation.other_findings[:2]:
        yield 4, _one_line(Text.assemble(("Also in the text: ", "dim"), other.summary))
    yield 0, Text(f"For every cause and step, {for_all}.", "dim")


def _what_happened(explanation: Explanation) -> Iterator[_Part]:
    """Yields the parts that name the error, quote its line in the log, and say if it is sticky."""
    readings = explanation.readings
    if explanation.is_guess:
        yield 0, Text(_GUESS, "yellow")
    if readings:
        yield from ((0, part) for part in (*_note(readings[0]), _title(readings[0])))
    for other in readings[1:]:
        yield 2, Text("or ") + _title(other)
    for each in [each for each in explanation.occurrences if each.role == "first"][:1]:
        yield (
            1,
            _one_line(Text.assemble((f"Line {each.line:,}{_repeats(each)}: ", "dim"), each.text)),
        )
    if explanation.symptom_first:
        symptom = explanation.findings[0]
        yield 0, render_findings([replace(symptom, evidence=(), fixes=())])
        for line in symptom.evidence[: 3 if symptom.confidence == "proved" else 0]:
            yield 4, _hanging("  ", Text(line, "dim"))
    if readings and not explanation.findings:
        yield from ((2, line) for line in _descriptions(readings[0], brief=False))
    if explanation.must_restart:
        sticky = readings and readings[0].entry.error.sticky
        yield 1, Text(f"{'Sticky: the' if sticky else 'The'} process must restart.", "bold red")
    elif readings:
        yield from ((3, line) for line in _restart_advice(explanation))
    yield from ((1, Text(remark, "yellow")) for remark in explanation.remarks)
    for each in [each for each in explanation.occurrences if each.role != "first"][:2]:
        yield 4 if each.role == "separate" else 7, _one_line(_later_line(each))


def _likeliest(cause: Finding, explanation: Explanation) -> Iterator[_Part]:
    """Yields (rank, text) pairs for the likeliest cause: its summary, evidence and first fixes.

    If they don't all fit on the screen, those with the highest rank numbers are left out.
    """
    label = "Likeliest: " if cause.confidence == "possible" and explanation.decider else ""
    yield 0, render_findings([replace(cause, summary=label + cause.summary, evidence=(), fixes=())])
    for n, line in enumerate(cause.evidence[:4]):
        yield (
            1 if not n else 4 if cause.confidence == "proved" else 6,
            _hanging("  ", Text(line, "dim")),
        )
    for n, fix in enumerate(_fixes_to_show(cause, explanation)[:_MOST_STEPS]):
        rank = 7 if n and _is_an_example(fix) else (0, 1, 4, 7)[n]
        yield rank, Group(_hanging("- ", Text(fix.summary)), *_to_copy(fix))


def _fixes_to_show(finding: Finding, explanation: Explanation) -> list[Fix]:
    """Returns the finding's fixes that are worth showing, with "try an example" fixes last."""
    last = explanation.decider.code if explanation.decider else ""
    # Skip a fix if the closing step gives the same command, or if it needs source code that the
    # user doesn't have.
    return [
        fix
        for fix in sorted(finding.fixes, key=_is_an_example)
        if fix.code != last and not (_needs_source(fix) and not explanation.has_source)
    ]


def _is_an_example(fix: Fix) -> bool:
    return example_in(fix) is not None


def _needs_source(fix: Fix) -> bool:
    return isinstance(fix, Step) and fix.who == "author"


def _decider(step: Step, explanation: Explanation) -> RenderableType:
    """Draws the answer's closing step: what to do next to tell the possible causes apart."""
    several = len(explanation.findings) - explanation.symptom_first > 1
    lead = "The text can't settle it. " if several else ""
    return Group(Text(lead + step.summary), *_to_copy(step))


def _to_copy(fix: Fix) -> list[RenderableType]:
    return [CodeToCopy(fix.code)] if fix.code else []


def _one_line(text: Text) -> RenderableType:
    table = Table.grid()
    table.add_column(no_wrap=True, overflow="ellipsis")
    table.add_row(text)
    return table


def _hanging(bullet: str, text: Text) -> RenderableType:
    """Draws `bullet`, with `text` wrapped in its own column beside it."""
    table = Table.grid()
    table.add_column(no_wrap=True)
    table.add_column(overflow="fold")
    table.add_row(Text(bullet), text)
    return table


def _everything(explanation: Explanation) -> RenderableType:
    sections = (
        _opening(explanation),
        *(
            [Text("or ") + _title(other), *_indented(_note(other))]
            for other in explanation.readings[1:]
        ),
        _later([each for each in explanation.occurrences if each.role != "first"]),
        _findings(_causes_heading(explanation), explanation.findings, explanation),
        [_decider(explanation.decider, explanation)] if explanation.decider else [],
        _findings("Also in the text:", explanation.other_findings, explanation),
    )
    parts = [part for section in sections if section for part in (Text(), *section)]
    return Group(*parts[1:])


def _opening(explanation: Explanation) -> list[RenderableType]:
    if explanation.is_guess:
        return [Text(_GUESS, "yellow")]
    firsts = sorted((e for e in explanation.occurrences if e.role == "first"), key=lambda e: e.line)
    details = [
        Text.assemble((f"Line {each.line:,}{_repeats(each)}: ", "dim"), each.text)
        for each in firsts
    ]
    if not explanation.readings:
        title = Text("A failure with no CUDA error code", "bold")
        return [title, *_indented([*details, *_restart_advice(explanation)])]
    best = explanation.readings[0]
    proved = any(each.confidence == "proved" for each in explanation.findings)
    details += _descriptions(best, brief=proved) + _restart_advice(explanation)
    details += [Text(remark, "yellow") for remark in explanation.remarks]
    return [*_note(best), _title(best), *_indented(details)]


def _repeats(occurrence: Occurrence) -> str:
    """Returns a suffix that counts an error's later lines in a log, such as " and 3 after it".

    Returns "" if the error occurs only once.
    """
    if occurrence.count >= MOST_COUNTED:
        return f" and {MOST_COUNTED - 1:,} or more after it"
    return f" and {occurrence.count - 1:,} after it" if occurrence.count > 1 else ""


def _later_line(each: Occurrence) -> Text:
    return Text.assemble(
        (f"Line {each.line:,}{_repeats(each)}: ", "dim"),
        each.error.label if each.error else each.text,
        (f" ({_ROLES[each.role]})", "dim"),
    )


def _later(occurrences: list[Occurrence]) -> list[RenderableType]:
    lines = [_later_line(each) for each in occurrences[:_MOST_LISTED]]
    if left_out := occurrences[_MOST_LISTED:]:
        lines.append(Text(f"… and {len(left_out)} more, which --json lists", "dim"))
    return [Text("Other errors:"), *_indented(lines)] if lines else []


def _causes_heading(explanation: Explanation) -> str:
    findings = explanation.findings
    if explanation.is_guess:
        return "The closest causes:"
    if not explanation.readings or all(each.confidence == "proved" for each in findings):
        return "What the text shows:"
    order = ", likeliest first" if len(findings) > 1 else ""
    return f"What causes error {explanation.errors[0].code}{order}:"


def _findings(
    heading: str, findings: Sequence[Finding], explanation: Explanation
) -> list[RenderableType]:
    def marked(fix: Fix) -> Fix:
        anothers = _needs_source(fix) and not explanation.has_source
        return replace(fix, summary=f"For the kernel's author: {fix.summary}") if anothers else fix

    shown = [replace(each, fixes=tuple(map(marked, each.fixes))) for each in findings]
    return [Text(heading), Text(), render_findings(shown)] if findings else []


def _title(reading: Reading) -> Text:
    entry = reading.entry
    title = Text.styled(entry.error.label, "bold")
    return title.append(f": {entry.message}") if entry.message else title


def _note(reading: Reading) -> list[Text]:
    return [Text(reading.note, style="yellow")] if reading.note else []


def _indented(lines: list[Text]) -> list[RenderableType]:
    return [Padding(Group(*lines), (0, 0, 0, 2), expand=False)] if lines else []


def _descriptions(reading: Reading, *, brief: bool) -> list[Text]:
    entry = reading.entry
    details = []
    if entry.driver_name not in (None, entry.error.name):
        details.append(Text(f"The driver API calls it {entry.driver_name}.", style="dim"))
    if entry.description and not brief:
        details.append(Text(f"NVIDIA: {entry.description}", style="dim"))
    return details


def _restart_advice(explanation: Explanation) -> list[Text]:
    error = explanation.errors[0] if explanation.readings else None
    if error and error.sticky:
        repeats = " Later CUDA calls repeat this error, and cudaDeviceReset doesn't clear it."
        sticky = Text.assemble(("Sticky: the process must restart.", "bold red"), repeats)
        return [sticky, Text(_ASYNCHRONOUS)]
    if explanation.must_restart:
        why = (
            "This error is not sticky, but another in the text is."
            if error
            else "It can't use CUDA after such a fault."
        )
        return [Text.assemble(("The process must restart.", "bold red"), f" {why}")]
    if error is None:
        return [Text("Nothing in the text forces the process to restart.")]
    if error.code == 0:
        return []
    return [Text("Not sticky: this error alone doesn't force the process to restart.")]
