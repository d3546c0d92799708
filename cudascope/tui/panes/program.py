"""The Program tab: runs the user's whole program."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, ClassVar

from msgspec.structs import replace
from rich.console import Group
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from cudascope.actions.program.kernels import compared_with, last_timed, launched_kernels
from cudascope.actions.workbench import Workbench
from cudascope.model.finding import Fix
from cudascope.model.kernels.kernel import Kernel, Place
from cudascope.model.launches.job import Output
from cudascope.model.launches.program import Program
from cudascope.model.launches.run import ProcessRecord
from cudascope.model.problems import ProblemError
from cudascope.tui.dialogs.copy import Copy, offer_exports
from cudascope.tui.dialogs.prompt import Prompt
from cudascope.tui.dialogs.viewer import Viewer
from cudascope.tui.keys import moves
from cudascope.tui.latest_task import LatestTask
from cudascope.tui.panes.pane import (
    NOTHING_TO_COPY,
    Scroller,
)
from cudascope.tui.panes.program_outcome import (
    key_for,
    lines_to_blame,
    render_outcome,
    render_whole,
)
from cudascope.tui.panes.runner import RunnerPane
from cudascope.tui.runs import Printed, past_program, run_before
from cudascope.tui.state import State
from cudascope.tui.state_changes import Changed
from cudascope.tui.widgets.rich_view import RichView

if TYPE_CHECKING:
    from cudascope.actions.program.run import RunResult

_STILL_RUNNING = "It is still running. Esc stops it."
_CHARACTERS_SHOWN = 100_000
_REDRAW_SECONDS = 0.25
_USUAL_LINES = 5  # the command, a warning, the verdict, the times and the counts
_OUTPUT_LINES = 5

# A function that is called in a thread to run the program. It returns a callback that shows the
# result, to be called on the UI thread.
Work = Callable[[], Callable[[], object]]


class ProgramPane(RunnerPane):
    LABEL = "Program"
    ABOUT = "Your own program, run with the limits in pane 3. P sets it."
    FIRST_HINTS = ("auto-rerun", "tabs", "command", "output")
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("space,equals_sign", "edit", "command", tooltip="edit the command"),
        Binding("o", "app.go('output')", "output", tooltip="show the program's output"),
        Binding("r", "app.go('history')", "list earlier runs, and recall one", show=False),
        Binding("w", "app.what_if", "what if", tooltip="try other block sizes and launch bounds"),
        Binding("i", "detail", "detail", tooltip="show the evidence, and the host's stack"),
        Binding("S,s", "sanitize", "sanitizer", tooltip="rerun it under compute-sanitizer"),
        *moves("scroll_by", "scroll"),
    ]

    def __init__(self, state: State, bench: Workbench) -> None:
        super().__init__(state, bench)
        self._problem: str | None = None
        self._output = ""
        self._has_printed = False  # never reset, so the pane keeps its height between runs
        self._version = 0  # the code_version when the run began
        self._under_way = False
        self._run_task = LatestTask(self)

    def compose(self) -> ComposeResult:
        yield RichView("command")
        with Scroller():
            yield RichView("run-outcome")

    def on_mount(self) -> None:
        self._ticker = self.set_interval(_REDRAW_SECONDS, self._tick, pause=True)

    def on_resize(self) -> None:
        self.redraw()

    def on_unmount(self) -> None:
        self.stop()

    def state_changed(self, changed: Changed) -> None:
        if changed.any_of("program"):
            self.action_stop()
            self._forget_run()
            self.state.update(launched=())
        is_relaid = changed.any_of("tab", "all_panes_shown")
        if is_relaid or changed.any_of("program", "limits", "code_version", "finished_reports"):
            self.redraw()

    @property
    def uses_build(self) -> bool:
        return self.state.has_own_code

    @property
    def can_rerun(self) -> bool:
        return (self.state.last_ran or self.state.tab) == "program" and bool(self.state.program)

    @property
    def places_to_edit(self) -> dict[Place, str]:
        return lines_to_blame(self.state)

    @property
    def error_code(self) -> int | None:
        return self._result.error.error.code if self._result and self._result.error else None

    @property
    def running(self) -> bool:
        return self._under_way

    @property
    def next_steps(self) -> list[str]:
        copyable = self.state.limits or any(fix.code for fix in self._fixes)
        if self.running or self.waiting:
            return ["stop"]
        refused = bool(self._result and self._result.culprit and self._result.culprit.code)
        located = self._result and any(each.located for each in self._result.run.processes)
        steps = {"locate": self._can_locate and not located}
        has_failed = bool(self._result and not self._result.ok)
        has_kernels = bool(self.state.launched and self.state.local_gpu)
        steps |= {"launch": True, "tune": self._suggests_tuning, "what if": refused, "editor": True}
        steps |= {"capture": has_kernels, "profile": has_kernels and not has_failed}
        steps |= {
            "detail": has_failed,
            "copy": bool(copyable),
            "sanitizer": has_failed and not refused,
        }
        return [step for step, useful in steps.items() if useful]

    @property
    def first_hints(self) -> Sequence[str]:
        return [*self.FIRST_HINTS, "tune", "sanitizer"] if self.state.program else self.FIRST_HINTS

    @property
    def most_lines(self) -> int:
        return _USUAL_LINES + (_OUTPUT_LINES if self._has_printed else 0)

    def action_detail(self) -> None:
        if self._result:
            self.app.push_screen(Viewer("Detail", render_whole(self._result)))
        else:
            self.tell("The program has not run yet.")

    def action_edit(self) -> None:
        def accept(text: str) -> None:
            self.state.update(program=Program.from_typed(text, self.state.flags))
            self.app.call_later(self.app.run_action, "go('program')")

        now = self.state.program.typed if self.state.program else ""
        hint = "such as ./app in.dat > out.ppm, N=4 python train.py, or a .cu file with a main"
        self.app.push_screen(Prompt("Your program", now, accept, hint))

    def start(self) -> None:
        if self.running:
            self.tell(_STILL_RUNNING)
        elif self.state.program is None:
            self.action_edit()
        else:
            self.confirm_memory_use(self._run)

    def stop(self) -> None:
        self._run_task.cancel()

    def action_fix(self) -> None:
        if self._suggests_tuning:
            self.action_tune()
        else:
            self.tell("No fix can be applied from here. Press y to copy code for your program.")

    action_choose_fix = action_fix

    def action_copy(self) -> None:
        if lines := [fix.code for fix in self._fixes if fix.code and not key_for(fix)]:
            self.app.push_screen(Copy("\n".join(lines)))
        elif self.state.limits:
            offer_exports(self.app, self.state.limits, self.state.program)
        else:
            self.tell(NOTHING_TO_COPY)

    def action_tune(self) -> None:
        self.when_idle(self._tune)

    def action_sanitize(self) -> None:
        self.when_idle(self._sanitize)

    def when_idle(self, start: Callable[[Program], None]) -> None:
        """Calls `start` with the program, now or once the running build has succeeded.

        If the program is already running, or none has been named, it shows a notice instead.
        """
        if self.running:
            self.tell(_STILL_RUNNING)
        elif program := self.state.program:
            self.after_build(partial(start, program))
        else:
            self.tell("Press P to name your program.")

    def _tune(self, program: Program) -> None:
        from cudascope.tui.panes import program_tools  # would delay the first frame

        program_tools.tune_program(self, program)

    def _sanitize(self, program: Program) -> None:
        from cudascope.tui.panes import program_tools  # would delay the first frame

        program_tools.sanitize_program(self, program)

    def action_locate(self) -> None:
        if self.running:
            self.tell(_STILL_RUNNING)
        elif self._result and self._can_locate:
            self._locate(self._result)
        else:
            self.tell(
                "L finds the faulting line after a fault, and settles the suspects of a hang."
            )

    @property
    def _can_locate(self) -> bool:
        if self._result is None:
            return False
        from cudascope.actions.program.locate import can_locate  # would delay the first frame

        return can_locate(self._result)

    def _locate(self, first: "RunResult") -> None:
        # Imported here, because they would delay the first frame.
        from cudascope.actions.program.locate import locate
        from cudascope.actions.program.runner import Captured

        def work() -> Callable[[], None]:
            return partial(self.state.update, program_result=locate(self.bench, first, Captured()))

        self.run_for("to locate the failure", work)

    def _run(self) -> None:
        """Runs the program in a thread, with the current limits."""
        # Imported here, because they would delay the first frame.
        from cudascope.actions.program.run import run_program
        from cudascope.actions.program.runner import Captured

        program, limits = self.state.program, self.state.limits
        assert program is not None
        before = run_before(self.state.history, program.typed)

        def on_output(text: str) -> None:
            self._output = (self._output + text)[-_CHARACTERS_SHOWN:]
            self._has_printed = True

        def on_progress(processes: Sequence[ProcessRecord]) -> None:
            self.call_later(self._progressed, program, processes, launched_kernels(processes))

        def run() -> Callable[[], None]:
            streams = Captured(on_output=on_output, report_cancel=True, on_progress=on_progress)
            result = run_program(self.bench, program, limits, streams, kernels=True)
            launched = launched_kernels(result.run.processes, result.run.kernels)
            earlier = last_timed(before.kernels) if before else []
            # A failed run does less work, so compare its registers and other figures, but not its
            # times.
            if not result.ok:
                earlier = [replace(each, use=None) for each in earlier]
            return partial(self._note_run, result, compared_with(launched, earlier))

        self._forget_run()
        self._version = self.state.code_version
        self.state.update(last_ran="program")
        self.run_for(None, run)

    def _forget_run(self) -> None:
        self._problem, self._output = None, ""
        self.state.update(program_result=None, processes=())

    def _recall(self, result: "RunResult", version: int, launched: tuple[Kernel, ...]) -> None:
        """Restores the result, program and limits of a run that the user picked in History."""
        if self.running:
            self.tell(_STILL_RUNNING)
            return
        self.state.update(program=result.program, limits=result.run.asked, tab="program")
        self._version, self._output = version, result.run.output.text
        self.state.update(program_result=result, launched=launched, launched_version=version)
        self._tick()

    def _tick(self) -> None:
        """Passes what the program has printed so far to the Output tab, and redraws."""
        if program := self.state.program:
            printed = Printed(f"$ {program.typed}", self._output.rstrip("\n"), self._version)
            self.state.note_output("program", printed)
        self.redraw()

    def run_for(self, purpose: str | None, work: Work) -> None:
        """Runs the user's program by calling `work` in a thread.

        `purpose` tells the user the reason for an extra run, such as "to capture saxpy". It is None
        for an ordinary run.
        """
        self._under_way, ended = True, partial(self._ended, self.state.program)
        self._run_task.submit(work, ended, ended)
        self.state.update(program_started=time.monotonic(), program_purpose=purpose)
        self._ticker.resume()
        self.redraw()

    def _progressed(
        self, program: Program, processes: Sequence[ProcessRecord], launched: tuple[Kernel, ...]
    ) -> None:
        """Stores what the running program has launched so far."""
        if program == self.state.program:
            self.state.update(processes=processes)
            # Keep the previous run's kernels until the first launch, so the table doesn't jump.
            if launched:
                self.state.update(launched=launched, launched_version=self._version)

    def _ended(self, program: Program | None, ending: Callable[[], object] | ProblemError) -> None:
        """Handles the end of a run, and then starts any queued run.

        `ending` is either a callback that shows the result, or the error that ended the run.
        """
        self._under_way, purpose = False, self.state.program_purpose
        self.state.update(program_started=None, program_purpose=None, processes=())
        self._ticker.pause()
        if not isinstance(ending, ProblemError):
            if program == self.state.program:
                ending()
        elif purpose:  # an extra run failed, so keep showing the ordinary run's result
            self.tell(ending)
        else:
            self._problem = str(ending)
            self.state.update(launched=(), last_run=None)
        self._tick()
        self.resume()

    def _note_run(self, result: "RunResult", launched: tuple[Kernel, ...]) -> None:
        version = self._version
        if result.run.on_gpu:
            self.state.note_readings(result.run.readings, result.run.asked)
        self.state.update(program_result=result, launched=launched, launched_version=version)
        kept = replace(result, run=replace(result.run, output=Output(self._output)))
        recall = partial(self._recall, kept, version, launched)
        self.state.note_run(past_program(result, launched, version, recall))

    @property
    def _result(self) -> "RunResult | None":
        return self.state.program_result

    @property
    def _fixes(self) -> list[Fix]:
        findings = self._result.findings if self._result else []
        return [fix for finding in findings for fix in finding.fixes]

    @property
    def _suggests_tuning(self) -> bool:
        return any(key_for(fix) == "t" for fix in self._fixes)

    def redraw(self) -> None:
        program = self.state.program
        typed = program.typed if program else ""
        command = Text.assemble(("$ ", "dim"), (typed, "bold"), overflow="fold")
        self.query_one("#command", RichView).show(command if program else None)
        age = self.age_lines(self._version if self._result else None)
        outcome = Group(*render_outcome(self.state, age, self._problem, self._output))
        self.query_one("#run-outcome", RichView).show(outcome)
        has_failed = self._problem or (self._result and not self._result.ok)
        self.make_room_for(outcome if has_failed else None)
        self.refresh_bindings()
