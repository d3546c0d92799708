"""The Limits pane: `cudaDeviceSetLimit` values, their cost, and what the driver granted."""

from typing import ClassVar

from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from cudascope.actions.limits import apply_limits
from cudascope.actions.workbench import Workbench
from cudascope.diagnosis.errors.codes import cuda_error
from cudascope.model.launches.job import Outcome
from cudascope.model.launches.limits import LIMITS, TUNABLE, Limit, LimitReading
from cudascope.model.sizes import parse_size
from cudascope.render import limits as render
from cudascope.render.launch.result import why_no_context
from cudascope.tui.dialogs.prompt import Prompt
from cudascope.tui.latest_task import LatestTask
from cudascope.tui.panes.pane import Pane
from cudascope.tui.state import State
from cudascope.tui.state_changes import Changed
from cudascope.tui.widgets.rich_view import RichView

_LARGEST = 1 << 62


class LimitsPane(Pane):
    LABEL = "Limits"
    ABOUT = "The cudaDeviceSetLimit values for the next run, and what the last run used."
    FIRST_HINTS = ("change", "type", "apply", "default")
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up,k", "move(-1)", "previous limit", show=False),
        Binding("down,j", "move(1)", "next limit", show=False),
        Binding("left,h", "step(-1)", "lower the limit", show=False),
        Binding("right,l", "step(1)", "change", key_display="←→", tooltip="raise the limit"),
        Binding(
            "shift+left,minus", "scale(0.5)", "halve", key_display="-", tooltip="halve the limit"
        ),
        Binding(
            "shift+right,plus", "scale(2)", "double", key_display="+", tooltip="double the limit"
        ),
        Binding("space,equals_sign", "type", "type", tooltip="type a value"),
        Binding("r", "restore", "default", tooltip="restore its default"),
        Binding("a", "apply", "apply", tooltip="apply the limits without launching"),
    ]

    def __init__(self, state: State, bench: Workbench) -> None:
        super().__init__(state, bench)
        self._cursor = 0
        self._apply_task = LatestTask(self)

    def compose(self) -> ComposeResult:
        yield from (RichView("limit-rows"), RichView("limit-about"))

    def on_resize(self) -> None:
        self.redraw()

    def state_changed(self, changed: Changed) -> None:
        is_about_limits = changed.any_of("gpu", "limits", "readings", "applied", "last_run")
        may_age_the_run = changed.any_of(
            "code_version", "finished_reports", "launches", "chosen", "shape", "program"
        )
        if is_about_limits or (may_age_the_run and self.state.last_run):
            self.redraw()

    @property
    def main_keys(self) -> list[str]:
        """Returns the limits to list when the pane is small.

        They are the stack, the heap, pending launches, the printf buffer, and any other limit that
        the user has set.
        """
        return [key for key in LIMITS if key in TUNABLE or key in self.state.limits]

    @property
    def _limit(self) -> Limit:
        return list(LIMITS.values())[self._cursor]

    @property
    def _value(self) -> int | None:
        return render.current_value(self._limit.key, self.state.limits, self.state.readings)

    @property
    def _starting_value(self) -> int:
        return self._limit.steps_from if self._value is None else self._value

    def action_move(self, rows: int) -> None:
        self._cursor = (self._cursor + rows) % len(LIMITS)
        self.redraw()

    def on_click(self, event: events.Click) -> None:
        if key := event.style.meta.get("limit"):
            self.action_move(list(LIMITS).index(key) - self._cursor)

    def action_step(self, direction: int) -> None:
        """Raises or lowers the selected limit to the next multiple of its step size.

        A positive `direction` raises it.
        """
        step, value = self._limit.step, self._starting_value
        steps = value // step + 1 if direction > 0 else (value - 1) // step
        self._move_to(steps * step)

    def action_scale(self, factor: float) -> None:
        self._move_to(round((self._starting_value or self._limit.step) * factor))

    def action_type(self) -> None:
        now = "" if self._value is None else self._limit.format(self._value)
        hint = "such as 16384, 16k, 1.5 GiB or 0x4000" if self._limit.is_size else "a whole number"
        prompt = Prompt(self._limit.enum, now, lambda text: self._set(parse_size(text)), hint)
        self.app.push_screen(prompt)

    def action_restore(self) -> None:
        kept = {key: n for key, n in self.state.limits.items() if key != self._limit.key}
        self.state.update(limits=kept)

    def action_apply(self) -> None:
        gpu, limits = self.state.local_gpu, self.state.limits
        if gpu is None:
            self.tell(self.state.why_no_launch)
            return

        def applied(outcome: Outcome) -> None:
            if gpu == self.state.gpu:
                self.state.note_readings(outcome.limits, limits)
            error = cuda_error(outcome.code)
            said = f"Refused: {error.label}." if error.code else "Limits applied."
            self.tell(why_no_context(outcome.code) if outcome.stage == "context" else said)

        def apply() -> None:
            self.tell("Applying the limits…")
            self._apply_task.submit(
                lambda: apply_limits(self.bench, gpu, limits), applied, self.tell
            )

        self.confirm_memory_use(apply)

    def _move_to(self, value: int) -> None:
        """Sets the selected limit to `value`, but doesn't raise it past the driver's usual maximum.

        To go higher, the user must type a value.
        """
        self._set(min(value, max(self._limit.usual_maximum or value, self._starting_value)))

    def _set(self, value: int) -> None:
        key, gpu = self._limit.key, self.state.gpu
        if gpu and (why := render.lacking(key, gpu, self.state.readings.get(key, LimitReading()))):
            self.tell(why)
        else:
            self.state.update(limits=self.state.limits | {key: max(0, min(value, _LARGEST))})

    def redraw(self) -> None:
        state, key, run = self.state, self._limit.key, self.state.last_run
        uses = run.limit_uses if run else {}
        panel = render.LimitsPanel(
            state.gpu, state.limits, state.readings, state.applied, uses, state.last_run_is_old
        )
        has_room = self.bright or self.content_size.height > len(LIMITS)
        rows = panel.rows(
            list(LIMITS) if has_room else self.main_keys, key if self.bright else None
        )
        self.query_one("#limit-rows", RichView).show(rows)
        self.query_one("#limit-about", RichView).show(panel.about(key) if self.bright else None)
        self.border_subtitle = Text(f"used by the last run of {run.name}" if run and uses else "")
