"""Draws the Program tab's progress or result, and finds the source lines behind a failure."""

import os
import time
from itertools import dropwhile
from typing import TYPE_CHECKING

from rich.console import Group, RenderableType
from rich.text import Text

from cudascope.model.finding import Fix
from cudascope.model.kernels.kernel import Place
from cudascope.tui.panes.pane import changed_since, error_line, running_line
from cudascope.tui.runs import run_before
from cudascope.tui.state import State

if TYPE_CHECKING:
    from cudascope.actions.program.run import RunResult

_LINES_SHOWN = 4
_NO_PROGRAM = "Run your own program, unedited, to see what it launches and why a launch fails."


def render_outcome(
    state: State, age: list[Text], problem: str | None, printed: str
) -> list[RenderableType]:
    """Draws the run's progress or result, and the last lines that the program printed.

    `age` is the status line shown above the result, such as "The code has changed".
    """
    if state.program is None:
        return [Text(_NO_PROGRAM), Text("Enter or P asks for its command.", "cyan")]
    # Imported here, because it would delay the first frame.
    from cudascope.render.program.run import render_progress, render_run_briefly

    result, tail = state.program_result, printed[-2000:].splitlines()[-_LINES_SHOWN:]
    output = [Text.from_ansi(line, no_wrap=True, overflow="ellipsis") for line in tail]
    if (started := state.program_started) is not None:
        doing = f"running it again {state.program_purpose}" if state.program_purpose else "running"
        line = running_line(f"{doing}, {time.monotonic() - started:,.0f} s")
        return [line, *render_progress(state.processes), *output]
    if result is None:
        advice = Text("Enter runs it once, with these limits. t tunes it.", "cyan")
        return [*age] or [*([error_line(problem)] if problem else []), advice, *output]
    note = age
    if not age and result.run.asked != state.limits:
        note = [changed_since("The limits have")]
    heading = [Text("Output (o shows more)", "dim")] if output else []
    times = _times(state) if result.ok else []
    return [*note, render_run_briefly(result, key_for, times), *heading, *output]


def _times(state: State) -> list[Text]:
    """Returns a line that compares the run's total kernel time with the previous run's.

    If the kernel table is hidden, a second line names the kernel whose time changed most.
    """
    # Imported here, because it would delay the first frame.
    from cudascope.render.program.comparison import largest_change, total_line

    runs = dropwhile(lambda run: run.kernels != state.launched, state.history)
    if (run := next(runs, None)) is None:
        return []
    before = run_before(list(runs), run.name)
    total = total_line(run.kernels, before.kernels if before else ())
    return list(
        filter(None, [total, None if state.all_panes_shown else largest_change(run.kernels)])
    )


def render_whole(result: "RunResult") -> RenderableType:
    """Draws a run's result with all its evidence, and the host call stack of the failed launch."""
    from cudascope.render.program.run import render_run, render_stack  # would delay the first frame

    stack = render_stack(result.culprit) if result.culprit else []
    return Group(render_run(result), *stack)


def key_for(fix: Fix) -> str | None:
    """Returns the keyboard key that carries out `fix`, or None if there is no such key."""
    from cudascope.actions.program import run  # would delay the first frame

    return {run.TUNE_IT: "t", run.LOCATE_IT: "L", run.SETTLE_IT: "L", run.RACE_IT: "L"}.get(
        fix.summary
    )


def lines_to_blame(state: State) -> dict[Place, str]:
    """Returns the source lines behind a failed run, for the user to open in the editor.

    Each has a label, such as "where it faulted". Files that are not on this machine are left out.
    """
    places: dict[Place, str] = {}
    if state.program_result and (seen := state.program_result.culprit):
        if seen.source:
            places[Place(seen.source.file, seen.source.line)] = "where it faulted"
        rows = (row for row in state.report.kernels if row.symbol == seen.kernel.symbol)
        if place := next((row.build.defined_at for row in rows if row.build.defined_at), None):
            places.setdefault(place, "the kernel")
        for site in filter(None, [*seen.origin.users_lines, seen.origin.backward_line]):
            places.setdefault(Place(site.file, site.line), "where it was launched")
    if not (places or state.has_own_code) and state.program and state.program.source:
        places[Place(state.program.source.path)] = "the program"
    return {place: what for place, what in places.items() if os.path.isfile(place.file)}  # noqa: PTH113
