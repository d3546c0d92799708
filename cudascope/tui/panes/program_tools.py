"""Reruns the user's program in a dialog, to tune its limits or to run compute-sanitizer."""

from functools import partial

from cudascope.actions.program.runner import Captured
from cudascope.actions.program.sanitize import sanitize
from cudascope.actions.program.subject import ProgramSubject
from cudascope.actions.sanitizer import SanitizerReport
from cudascope.actions.tune import Tuning, tune
from cudascope.model.launches.origin import Tool
from cudascope.model.launches.program import Program
from cudascope.render.tuning import rerun_warning
from cudascope.tui.dialogs.prompt import Prompt
from cudascope.tui.dialogs.sanitizing import open_sanitizer
from cudascope.tui.dialogs.tuning import open_tuning
from cudascope.tui.panes.pane import Pane


def tune_program(pane: Pane, program: Program) -> None:
    """Searches for the limits that the program needs, and shows the search in a dialog.

    The user is asked first, since the program will run many times.
    """
    limits = pane.state.limits

    def start(expect: str) -> None:
        subject = ProgramSubject(pane.bench, program, limits)
        work = partial(tune, subject, Tuning(expect=expect or None))
        pane.app.call_later(open_tuning, pane.app, str(program), work, pane.rerun_with)

    hint = (
        f"{rerun_warning(Tuning())} A run passes with no CUDA error, no lost work and exit "
        "code 0. To check its output too, type a regular expression that a good run prints."
    )
    pane.confirm_memory_use(lambda: pane.app.push_screen(Prompt("Tune it?", "", start, hint)))


def sanitize_program(pane: Pane, program: Program) -> None:
    limits = pane.state.limits

    def check(tool: Tool) -> SanitizerReport:
        return sanitize(pane.bench, program, Captured(), limits, tool)

    pane.confirm_memory_use(partial(open_sanitizer, pane, check, of_a_launch=False))
