"""The Launch tab: edits one kernel launch, runs it, and applies the suggested fixes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, ClassVar

from rich.console import Group
from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from cudascope.actions.kernel.verdict import assess
from cudascope.actions.launch.lookup import rows_of, source_text
from cudascope.actions.workbench import Workbench
from cudascope.model.finding import Fix
from cudascope.model.hardware.gpu import Gpu
from cudascope.model.kernels.kernel import Place
from cudascope.model.launches.launch import SOURCE_SUFFIXES, Launch
from cudascope.model.problems import ProblemError
from cudascope.render.kernel.detail import render_detail
from cudascope.render.launch.result import render_result
from cudascope.tui.dialogs.copy import Copy
from cudascope.tui.dialogs.picker import Picker
from cudascope.tui.dialogs.prompt import Prompt
from cudascope.tui.dialogs.viewer import Viewer
from cudascope.tui.keys import moves
from cudascope.tui.latest_task import LatestTask
from cudascope.tui.panes.launch_forecast import Forecast
from cudascope.tui.panes.launch_form import Field, fields_of, is_folded, render_form
from cudascope.tui.panes.launch_outcome import LaunchOutcome
from cudascope.tui.panes.pane import NOTHING_TO_COPY, Scroller
from cudascope.tui.panes.runner import RunnerPane
from cudascope.tui.runs import Printed, past_launch, short_title
from cudascope.tui.state import State
from cudascope.tui.state_changes import Changed, FieldName
from cudascope.tui.widgets.rich_view import RichView

if TYPE_CHECKING:
    from cudascope.actions.launch.diagnose import LaunchResult

_FOLD = "more"  # the label of the field that shows or hides the unset options
# The fields of `State` that this pane doesn't show, so changing them needs no redraw.
_NOT_SHOWN: tuple[FieldName, ...] = (
    "report",
    "building",
    "readings",
    "applied",
    "outputs",
    "processes",
    "history",
    "last_run",
    "predicted_to_fail",
    "built_at",
)
_FORM_LINES = 2  # the form's least height; it grows in a tall pane that has the focus
_USUAL_LINES, _REPLAY_LINES = 9, 13
_QUICK_LAUNCH_SECONDS = 0.08  # wait this long to show "running"; most launches end first


class LaunchPane(RunnerPane):
    LABEL = "Launch"
    ABOUT = "The chosen kernel's launch configuration and arguments, the prediction and the result."
    FIRST_HINTS = ("examples", "field", "edit", "editor", "tabs")
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("left,h", "field(-1)", "previous field", show=False),
        Binding("right,l", "field(1)", "field", key_display="←→", tooltip="next field"),
        Binding("space,equals_sign", "edit", "edit", tooltip="edit the field, or toggle it"),
        Binding("s", "source", "source", tooltip="view the source"),
        Binding("i", "detail", "detail", tooltip="show the evidence, and the kernel's figures"),
        Binding("w", "app.what_if", "what if", tooltip="time other block sizes and launch bounds"),
        Binding("S", "sanitize", "sanitizer", tooltip="launch it under compute-sanitizer"),
        Binding("K", "app.keep_capture", "keep", tooltip="keep a capture: save it to a file"),
        Binding("r", "app.go('history')", "list earlier runs, and recall one", show=False),
        Binding("o", "app.go('output')", "show the kernel's output", show=False),
        *moves("scroll_by", "scroll"),
    ]

    def __init__(self, state: State, bench: Workbench) -> None:
        super().__init__(state, bench)
        self._field = 0
        self._forecast = Forecast(self, self._forecast_changed)
        self._fix_when_known = False  # f was pressed before the prediction was ready
        self._outcome = LaunchOutcome(state, self._forecast)
        self._under_way: object | None = None  # a token that identifies the running launch
        self._just_started = False
        self._unfolded = False
        self._version: int | None = None  # the last launch's code_version; None for an example
        self._launch_task = LatestTask(self)
        # A hook that `Captures` sets. It updates a captured launch to the latest code, and then
        # calls its argument.
        self.bring_code_up_to_date: Callable[[Callable[[], object]], object] = lambda then: then()

    def compose(self) -> ComposeResult:
        yield RichView("form")
        with Scroller():
            yield RichView("outcome")

    def on_resize(self) -> None:
        self.redraw()

    def state_changed(self, changed: Changed) -> None:
        if changed.any_of("program_started") and self.state.program_running:
            self.action_stop()
        if changed.any_of("chosen"):
            self._field, self._forecast.parameters, self._forecast.contents = 0, None, None
            self._outcome.applied, self.waiting = [], False
        if changed.any_of("chosen", "shape", "gpu", "tab"):
            self._fix_when_known = False
        if changed.any_of("finished_reports", "launches", "chosen", "shape", "gpu", "machine"):
            self._forecast.refresh()
        if changed.any_except(*_NOT_SHOWN):
            self.redraw()

    def action_field(self, step: int) -> None:
        if fields := self._fields:
            self._field = (self._field + step) % len(fields)
            self.redraw()

    def on_click(self, event: events.Click) -> None:
        if (index := event.style.meta.get("field")) is not None:
            self.action_field(index - self._field)
            if event.chain > 1:
                self.action_edit()

    def action_edit(self) -> None:
        if not (fields := self._fields):
            return
        field = fields[self._field % len(fields)]

        def accept(text: str) -> None:
            self.state.set_launch(field.edit(text))

        if (field.group, field.label) == ("options", _FOLD):
            self._unfolded = not self._unfolded
            self._field = len(self._fields) - 1
            self.redraw()
        elif field.hint is None:
            accept("")
        else:
            self.app.push_screen(Prompt(field.label, field.value, accept, field.hint))

    def pick_example(self) -> None:
        choices = [
            (Text.assemble(f"{name:<12} ", (each.about, "dim")), partial(self.state.choose, name))
            for name, each in self.state.launches.items()
        ]
        self.app.push_screen(Picker("Examples", choices))

    def action_source(self) -> None:
        from cudascope.tui.dialogs.source import SourceViewer  # would delay the first frame

        if chosen := self.state.launch:
            line = next((place.line for place in self.places_to_edit), None)
            try:
                self.app.push_screen(SourceViewer(chosen.name, source_text(chosen), line))
            except ProblemError as problem:
                self.tell(problem)

    def action_detail(self) -> None:
        if ready := self._forecast.prediction:
            row = assess(ready.kernel, ready.gpu, ready.launch.shape)
            detail = render_detail(row, ready.build.report.diagnostics)
            result = self._outcome.result
            evidence = [render_result(result), Text()] if result else []
            self.app.push_screen(Viewer("Detail", Group(*evidence, detail)))
        else:
            self.tell("The kernel has not been compiled yet.")

    def _recall(self, result: LaunchResult, version: int | None) -> None:
        """Restores an earlier launch and its result, when the user picks it in the History tab."""
        self._outcome.last, self._version = result, version
        self.state.set_launch(result.prediction.launch)
        self.state.update(tab="launch")
        self.redraw()

    @property
    def places_to_edit(self) -> dict[Place, str]:
        if (chosen := self.state.launch) is None:
            return {}
        file, here = chosen.defined_in or chosen.source.path, self.state.captures.get(chosen.name)
        rows = rows_of(chosen, self.state.report.kernels)
        if place := next((row.build.defined_at for row in rows if row.build.defined_at), None):
            return {place: chosen.name}
        if here and here.place:
            return {here.place: chosen.name}
        return {Place(file): chosen.name} if file.endswith(SOURCE_SUFFIXES) else {}

    @property
    def uses_build(self) -> bool:
        return bool(self.state.launch and not self.state.launch.source.bundled)

    @property
    def waits_for_build(self) -> bool:
        """Whether this tab's launch must wait for the user's build to finish."""
        launch = self.state.launch
        if launch and launch.capture:
            # A replay must wait only if its code comes from a binary that the build makes. Code
            # from the capture or from a source file is available at once.
            is_a_capture = launch.source.path == launch.capture
            return not (is_a_capture or launch.source.path.endswith(SOURCE_SUFFIXES))
        return self.uses_build

    @property
    def can_rerun(self) -> bool:
        if self._follows_saves:
            return False
        return (self.state.last_ran or self.state.tab) == "launch" and self.uses_build

    @property
    def _follows_saves(self) -> bool:
        """Whether saving a source file should automatically replay this tab's capture.

        It is True from when the user first replays the capture until they next run the whole
        program.
        """
        launch = self.state.launch
        is_replayed = launch is not None and launch.capture in self._outcome.replayed
        return is_replayed and self.state.last_ran == "launch"

    @property
    def has_stale_capture(self) -> bool:
        """Whether the kernel's parameters or variables no longer match its captured launch."""
        return self._forecast.parameters_changed

    def replay_after_a_save(self) -> None:
        if self._follows_saves and self.state.local_gpu:
            self.call_later(self.action_launch)

    @property
    def error_code(self) -> int | None:
        result = self._outcome.result
        return result.error.error.code if result and result.error else None

    @property
    def running(self) -> bool:
        return self._under_way is not None

    @property
    def next_steps(self) -> list[str]:
        if self.running or self.waiting:
            return ["stop"]
        can_launch, fixable = self.state.launch and self.state.local_gpu, self._outcome.safe_fix
        copyable = self._outcome.lines_to_copy
        steps: dict[str, object]
        result = self._outcome.result
        steps = {"fix": fixable, "launch": can_launch, "copy": copyable}
        steps |= {"sanitizer": result and result.outcome.faulted and not fixable}
        steps |= {"profile": result and result.ok, "tune": can_launch}
        if self.state.launch and self.state.launch.capture:
            is_temporary = self.state.has_temporary_capture
            steps = {"capture": self.has_stale_capture, "fix": fixable, "launch": can_launch}
            steps |= {
                "sanitizer": result and not result.ok,
                "editor": bool(self.places_to_edit),
                "what if": can_launch,
                "profile": can_launch,
                "keep": is_temporary,
            }
        return [step for step, possible in steps.items() if possible]

    @property
    def first_hints(self) -> Sequence[str]:
        is_example = self.state.launch is None or self.state.launch.source.bundled
        return self.FIRST_HINTS if is_example else ("field", "edit", "what if", "editor", "SASS")

    @property
    def most_lines(self) -> int:
        launch = self.state.launch
        return _REPLAY_LINES if launch and launch.capture else _USUAL_LINES

    def start(self) -> None:
        self.bring_code_up_to_date(partial(self._when_ready, self._launch))

    def action_sanitize(self) -> None:
        self.after_build(partial(self._when_ready, self._sanitize))

    def _sanitize(self, chosen: Launch, gpu: Gpu) -> None:
        from cudascope.tui.dialogs.sanitizing import sanitize_kernel  # would delay the first frame

        sanitize_kernel(self, chosen, gpu)

    def action_tune(self) -> None:
        self.after_build(partial(self._when_ready, self._tune))

    def _when_ready(self, start: Callable[[Launch, Gpu], None]) -> None:
        """Stops any running launch, and calls `start(launch, gpu)` for this tab and the local GPU.

        The user must confirm first if the stack, heap and other limits would take much GPU memory.
        With no launch selected or no GPU, this only shows a notice.
        """
        chosen, gpu = self.state.launch, self.state.local_gpu
        if chosen is None or gpu is None:
            self.tell(self.state.why_no_launch if chosen else "Press x to pick an example.")
        else:
            self.stop()
            self.confirm_memory_use(partial(start, chosen, gpu))

    def _tune(self, chosen: Launch, gpu: Gpu) -> None:
        from cudascope.tui.dialogs.tuning import tune_kernel  # would delay the first frame

        tune_kernel(self, chosen, gpu)

    def _launch(self, chosen: Launch, gpu: Gpu) -> None:
        """Launches the kernel in a thread, which sends partial and final results to `_advanced`."""
        # Imported here, because they would delay the first frame.
        from cudascope.actions.launch.diagnose import launch
        from cudascope.actions.launch.predict import predict

        ticket = self._under_way = object()
        self._outcome.start(chosen)
        self._version = self.state.code_version if self.uses_build else None
        self.state.update(last_ran="launch")

        def progress(result: LaunchResult) -> None:
            self.call_later(self._advanced, ticket, result)

        self._launch_task.submit(
            lambda: launch(self.bench, predict(self.bench, chosen, gpu), progress),
            partial(self._advanced, ticket),
            partial(self._launch_failed, chosen),
        )
        self.query_one(Scroller).scroll_home(animate=False)
        self._just_started = True
        self.set_timer(_QUICK_LAUNCH_SECONDS, self._show_progress)

    def stop(self) -> None:
        self._launch_task.cancel()

    def action_fix(self) -> None:
        if fix := self._outcome.safe_fix:
            self._apply(fix)
        elif self._outcome.applicable:
            self.tell(
                "The fix changes the launch shape, and maybe the results. Press F to apply it."
            )
        elif self.running:
            self.tell("Still looking for the cause.")
        elif self._forecast.pending and not self._outcome.result:
            self._fix_when_known = True
        else:
            self.tell("There is no fix to apply.")

    def action_choose_fix(self) -> None:
        if choices := [
            (Text(f.summary), partial(self._apply, f)) for f in self._outcome.applicable
        ]:
            self.app.push_screen(Picker("Apply a fix", choices))
        else:
            self.action_fix()

    def action_copy(self) -> None:
        if blocks := self._outcome.lines_to_copy:
            self.app.push_screen(Copy("\n".join(blocks)))
        else:
            self.tell(NOTHING_TO_COPY)

    @property
    def _fields(self) -> list[Field]:
        chosen = self.state.launch
        if chosen is None:
            return []
        every = fields_of(chosen, self._forecast.binding)
        shown = [each for each in every if self._unfolded or not is_folded(each)]
        return [*shown, Field(_FOLD, "◂" if self._unfolded else "▸", lambda _: chosen)]

    def _apply(self, fix: Fix) -> None:
        from cudascope.actions.launch.predict import apply_change  # would delay the first frame

        if fix.change and self.state.launch:
            self._outcome.applied.append(fix)
            self.state.set_launch(apply_change(self.state.launch, fix.change))
            if self.state.local_gpu:
                self.action_launch()

    def _forecast_changed(self) -> None:
        if not self._forecast.pending:
            ready = self._forecast.prediction
            is_refused = ready and ready.verdict.launchable is False
            self.state.update(
                predicted_to_fail=ready.kernel.symbol if ready and is_refused else None
            )
        self.redraw()
        if self._fix_when_known and not self._forecast.pending:
            self._fix_when_known = False
            self.action_fix()

    def _advanced(self, ticket: object, result: LaunchResult) -> None:
        """Shows a launch's partial or final result. A final one also goes to Output and History."""
        # Ignore a late result from a run that has been replaced.
        if ticket is not self._under_way:
            return
        self._outcome.last = result
        if result.activity is None:
            self._under_way = None
            self._outcome.note_final(result)
            version, name = self._version, short_title(result.prediction.launch)
            self.state.note_output("launch", Printed(name, result.outcome.output.text, version))
            recall = partial(self._recall, result, version)
            self.state.note_run(past_launch(result, version, recall))
            self.call_later(self.resume)
        elif self._just_started and not result.error:
            return  # drawing now would only delay the final result
        self._show(result)

    def _show_progress(self) -> None:
        """Shows that the launch is running, if it still is.

        It is called after `_QUICK_LAUNCH_SECONDS`, so that a quick launch shows only its result.
        """
        self._just_started = False
        if self.running:
            self._show(self._outcome.last)

    def _show(self, result: LaunchResult | None) -> None:
        if result and result.prediction.gpu == self.state.gpu:
            self.state.note_readings(result.outcome.limits, result.prediction.launch.limits)
        self.redraw()

    def _launch_failed(self, chosen: Launch, problem: ProblemError) -> None:
        self._under_way = self._outcome.last = None
        self._outcome.failure = chosen, str(problem)
        self.state.update(last_run=None)
        self.resume()
        self.redraw()
        if chosen == self.state.launch:
            self._forecast.note_launch_problem(problem)

    def redraw(self) -> None:
        chosen = self.state.launch
        self.border_subtitle = Text(short_title(chosen) if chosen else "")
        fields, width = self._fields, self.content_size.width - 1
        cursor = self._field % len(fields) if fields and self.bright else None
        height = max(_FORM_LINES, self.content_size.height * 2 // 5 if self.bright else 0)
        form = render_form(fields, cursor, width, height) if fields else None
        age = self.age_lines(self._version if self._outcome.result else None)
        self.query_one("#form", RichView).show(form)
        outcome, result = self._outcome.render(age, under_way=self.running), self._outcome.result
        self.query_one("#outcome", RichView).show(outcome)
        has_failed = not result.ok if result else bool(self.state.predicted_to_fail)
        self.make_room_for(outcome if has_failed else None)
        self.refresh_bindings()
