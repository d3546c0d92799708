"""Draws the text under the Launch form: first the prediction, and later the result."""

from __future__ import annotations

from typing import TYPE_CHECKING

from msgspec.structs import replace
from rich.console import Group, RenderableType
from rich.text import Text

from cudascope.model.finding import Fix
from cudascope.model.launches.launch import Launch
from cudascope.render.launch.capture import render_contents
from cudascope.render.launch.result import View, render_prediction, render_result
from cudascope.render.snippets import export
from cudascope.tui.panes.launch_forecast import Forecast
from cudascope.tui.panes.pane import changed_since, error_line, running_line
from cudascope.tui.state import State

if TYPE_CHECKING:
    from cudascope.actions.launch.diagnose import LaunchResult


class LaunchOutcome:
    def __init__(self, state: State, forecast: Forecast) -> None:
        self._state, self._forecast = state, forecast
        self.last: LaunchResult | None = None
        self.failure: tuple[Launch, str] | None = None  # why a launch gave no result
        self.applied: list[Fix] = []
        # For each capture, the last two timed replays that differ in code, shape or arguments.
        self.replayed: dict[str | None, list[LaunchResult]] = {}

    def start(self, launch: Launch) -> None:
        self.last = self.failure = None
        if launch.capture:
            self.replayed.setdefault(launch.capture, [])

    def note_final(self, result: LaunchResult) -> None:
        """Remembers how long a capture's replay took, for comparison with later replays."""
        ready = result.prediction
        if ready.launch.capture and result.timing:
            others = [
                e for e in self.replayed[ready.launch.capture] if _variant(e) != _variant(result)
            ]
            self.replayed[ready.launch.capture] = [*others[-1:], result]

    @property
    def result(self) -> LaunchResult | None:
        """Returns the last result, or None if the launch or the GPU has been changed since.

        Changing only the limits doesn't discard the result.
        """
        chosen, last = self._state.launch, self.last
        if chosen is None or last is None or last.prediction.gpu != self._state.gpu:
            return None
        return last if replace(last.prediction.launch, limits=chosen.limits) == chosen else None

    @property
    def fixes(self) -> list[Fix]:
        predicted = self._forecast.prediction
        if result := self.result:
            findings = result.findings
        else:
            findings = predicted.verdict.findings if predicted else ()
        return [fix for finding in findings for fix in finding.fixes]

    @property
    def applicable(self) -> list[Fix]:
        return [fix for fix in self.fixes if fix.change]

    @property
    def safe_fix(self) -> Fix | None:
        """Returns the first fix that surely leaves the kernel's results unchanged, or None."""
        if (chosen := self._state.launch) is None:
            return None
        safe = (f for f in self.fixes if f.change and not f.change.may_change_results(chosen.shape))
        return next(safe, None)

    @property
    def lines_to_copy(self) -> list[str]:
        """Returns what the `y` key copies: C++ that sets the limits, then each fix's code."""
        chosen = self._state.launch
        blocks = [export(self._state.limits, "cpp")] if self._state.limits else []
        in_effect = []
        if chosen and self.applied:
            # Imported here, because it would delay the first frame.
            from cudascope.actions.launch.predict import apply_change

            in_effect = [
                f for f in self.applied if f.change and apply_change(chosen, f.change) == chosen
            ]
        for fix in (*in_effect, *self.fixes):
            if fix.code and fix.code not in "".join(blocks):
                blocks.append(fix.code)
        return blocks

    def render(self, age: list[Text], *, under_way: bool) -> RenderableType:
        """Draws the launch's result, or its prediction if there is no result.

        `age` holds any status lines to show on top, such as "The code has changed".
        """
        if (chosen := self._state.launch) is None:
            return Text("Pick a kernel in pane 2, press x for an example, or P for your program.")
        view = View(self._key_for, brief=True, beside_panes=self._state.all_panes_shown)
        if result := self.result:
            since = age or self._since(result, chosen)
            timed = self.replayed.get(chosen.capture, [])
            before = (
                timed[0]
                if timed[1:] and timed[1] is result and not timed[0].is_as_captured
                else None
            )
            return Group(*since, render_result(result, view, before), *self._contents)
        parts: list[RenderableType] = [*age]
        about = [Text(f"\n{chosen.about}", "dim")] if chosen.about else []
        if (prediction := self._forecast.prediction) and not (
            chosen.capture and prediction.verdict.launchable
        ):
            parts.append(render_prediction(prediction, view))
            if assumed := prediction.binding.assumed:
                parts.append(Text(f"Assumed: {', '.join(assumed)}. Space edits a field.", "dim"))
        if problem := self._forecast.problem:
            return Group(*parts, self._question or self._error(problem), *self._contents)
        if self.failure and self.failure[0] == chosen:
            parts.append(error_line(self.failure[1]))
        another = " x picks another example." if chosen.source.bundled else ""
        if under_way:
            parts.append(running_line())
        elif self._state.local_gpu:
            parts.append(
                Text(f"Enter {'replays' if chosen.capture else 'launches'} it.{another}", "cyan")
            )
        else:
            parts.append(Text(f"{another} {self._state.why_no_launch}".lstrip(), "cyan"))
        return Group(*parts, *about, *self._contents)

    @property
    def _contents(self) -> list[RenderableType]:
        contents = self._forecast.contents
        return [Text(), render_contents(contents)] if contents else []

    def _error(self, problem: str) -> Text:
        can_recapture = self._forecast.parameters_changed and self._state.has_temporary_capture
        return error_line(problem).append(" C does that." if can_recapture else "", "not bold cyan")

    def _key_for(self, fix: Fix) -> str | None:
        """Returns the keyboard key that carries out `fix`, or None if there is no such key."""
        if fix not in self.applicable:
            return "S" if (fix.code or "").endswith(" --sanitize") else None
        # f applies the fix that can't change the kernel's output. F offers the others.
        return "f" if (safe := self.safe_fix) and fix.change == safe.change else "F"

    @property
    def _question(self) -> Text | None:
        """Returns a message asking the user to fill in arguments of unknown type, or None."""
        missing = binding.missing if (binding := self._forecast.binding) else []
        if not missing or any(each.obstacle for each in missing):
            return None
        names = ", ".join(each.name for each in missing)
        # The usual error advises --arg, which is no use in the TUI.
        how = "Move to each empty field with the arrows, and press Space."
        return Text(f"The type of {names} can't be read from the code. {how}", "yellow")

    def _since(self, result: LaunchResult, chosen: Launch) -> list[Text]:
        """Returns a warning if the code or the limits have changed since `result`, or else [].

        If the edited code doesn't compile, it returns the error instead.
        """
        then, now = result.prediction, self._forecast.prediction
        if problem := self._forecast.problem:
            return [self._error(problem)]
        if now and now.build.cubin != then.build.cubin:
            return [changed_since("The code has")]
        if then.launch.limits != chosen.limits:
            return [changed_since("The limits have")]
        return []


def _variant(result: LaunchResult) -> object:
    """Returns a replay's cubin, shape and arguments, as a key for comparing two replays."""
    ready = result.prediction
    return ready.build.cubin, ready.launch.shape, ready.launch.arguments
