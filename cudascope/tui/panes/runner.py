"""The base class of the Launch and Program tabs. It queues a run until the build has ended."""

from collections.abc import Callable

from rich.console import RenderableType
from rich.text import Text
from textual.message import Message

from cudascope.actions.workbench import Workbench
from cudascope.tui.panes.pane import Pane, changed_since, running_line
from cudascope.tui.state import State
from cudascope.tui.state_changes import Changed

_MARGINS = 4  # the borders, the padding and the scrollbar
_LINES_AROUND = 4  # the command or the form above a result, and a blank line below it


class RunnerPane(Pane):
    class Measured(Message):
        """Posted when the pane needs its height changed to fit a failure's text."""

    def __init__(self, state: State, bench: Workbench) -> None:
        super().__init__(state, bench)
        self.waiting = False  # a run is queued behind the build, or behind a run that is stopping
        self._waiting_to: Callable[[], None] = self.start
        self.failure_lines = 0  # the height that would show all of a failure; 0 if there is none

    def on_mount(self) -> None:
        self.state.listeners.append(self._follow_build)

    @property
    def uses_build(self) -> bool:
        """Whether the code that this pane runs comes from the user's build."""
        raise NotImplementedError

    @property
    def waits_for_build(self) -> bool:
        """Whether this pane needs the build's output, and so must wait for the build to succeed."""
        return self.uses_build

    @property
    def can_rerun(self) -> bool:
        """Whether this pane should run again automatically after a successful build."""
        raise NotImplementedError

    def start(self) -> None:
        raise NotImplementedError

    def stop(self) -> None:
        raise NotImplementedError

    def make_room_for(self, failure: RenderableType | None) -> None:
        """Asks the layout to make this pane tall enough to show `failure`.

        It does nothing while a run is under way or queued.
        """
        if self.running or self.waiting:
            return
        lines, console = 0, self.app.console
        if failure is not None:
            options = console.options.update_width(max(1, self.app.size.width - _MARGINS))
            lines = _LINES_AROUND + len(console.render_lines(failure, options, pad=False))
        if lines != self.failure_lines:
            self.failure_lines = lines
            self.post_message(self.Measured())

    def action_launch(self) -> None:
        self.after_build(self.start)

    def after_build(self, start: Callable[[], None]) -> None:
        """Calls `start` now, unless this pane needs the result of a build that is still running.

        In that case, `start` is called once the build has succeeded.
        """
        self.waiting, self._waiting_to = self.waits_for_build and self.state.building, start
        if self.waiting:
            self.redraw()
        else:
            start()

    def action_stop(self) -> None:
        self.waiting = False
        self.stop()
        self.redraw()

    def resume(self) -> None:
        """Starts the queued run, unless a build or an earlier run is still under way.

        If the build failed, it drops the queued run and tells the user.
        """
        if self.waiting and not (self.running or self.state.building):
            self.waiting = False
            if self.state.report.failed:
                self.tell("The build failed, so nothing ran. E opens the error.")
            else:
                self._waiting_to()
            self.redraw()

    def age_lines(self, version: int | None) -> list[Text]:
        """Returns the status line to show above a result, such as "The code has changed", or [].

        `version` is the value of `State.code_version` when the result was made. Pass None for a
        bundled example, or if there is no result.
        """
        if self.waiting:
            return [running_line("waiting for the build")]
        if version is None:
            return []
        if self.waits_for_build and self.state.report.failed:
            return [Text("Old result: the last build failed. E opens the error.", "bold yellow")]
        return [changed_since("The code has")] if version != self.state.code_version else []

    def _follow_build(self, changed: Changed) -> None:
        """When a build ends, starts the run that was waiting for it.

        With automatic reruns on (the `A` key), a successful build can also trigger a rerun.
        """
        state = self.state
        built_well = changed.any_of("built_version") and not state.report.failed
        if built_well and state.reruns and self.can_rerun:
            if not self.waiting:  # don't replace a run that the user queued
                self.waiting, self._waiting_to = True, self.start
            self.stop()
        if changed.any_of("building", "built_version"):
            self.resume()
