"""Lays the panes out, and knows which of them has the keyboard."""

from functools import cached_property
from typing import TYPE_CHECKING

from rich.style import Style
from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.containers import Container, Horizontal
from textual.message import Message

from cudascope.actions.workbench import Workbench
from cudascope.tui.panes.device import DevicePane
from cudascope.tui.panes.history import HistoryPane
from cudascope.tui.panes.kernels import KernelsPane
from cudascope.tui.panes.launch import LaunchPane
from cudascope.tui.panes.limits import LimitsPane
from cudascope.tui.panes.output import OutputPane
from cudascope.tui.panes.pane import Pane
from cudascope.tui.panes.program import ProgramPane
from cudascope.tui.panes.runner import RunnerPane
from cudascope.tui.state import State
from cudascope.tui.state_changes import Changed, Tab
from cudascope.tui.widgets.heights import Focus, Wants, share_height

if TYPE_CHECKING:
    from cudascope.tui.captures import Captures

_ROOM_FOR_FOUR = (100, 28)
_BARS = 2  # the title and the hints


class PaneLayout(Container):
    """Lays out four panes: Device and Limits on top, Kernels in the middle, and tabs at the bottom.

    The bottom pane, numbered 4 on screen, shows one tab at a time: Launch, Program, Output or
    History.
    """

    class Arranged(Message):
        """Posted when the focus or the set of visible panes has changed."""

    def __init__(self, state: State, bench: Workbench) -> None:
        super().__init__(id="panes")
        self._state = state
        self.kernels, self._limits = KernelsPane(state, bench), LimitsPane(state, bench)
        self.launch, self.program = LaunchPane(state, bench), ProgramPane(state, bench)
        self.tabs: dict[Tab, Pane] = {
            "launch": self.launch,
            "program": self.program,
            "output": OutputPane(state, bench),
            "history": HistoryPane(state, bench),
        }
        console = list(self.tabs.values())
        # The four panes by name. "launch" is the bottom pane, whichever tab it shows.
        self.places: dict[str, Pane] = {
            "device": DevicePane(state, bench),
            "kernels": self.kernels,
            "limits": self._limits,
            "launch": self.tabs[state.tab],
        }
        self.all_panes = list(dict.fromkeys([*self.places.values(), *console]))
        is_ready_to_run = state.chosen or state.tab == "program"
        self.active: Pane = self.places["launch"] if is_ready_to_run else self.kernels
        self.single = self.zoomed = False
        # These are mounted after the first frame, which they would delay.
        self._unmounted = [pane for pane in console if pane is not self.places["launch"]]
        self._top = Horizontal(self.places["device"], self._limits, id="top")

    def compose(self) -> ComposeResult:
        for number, pane in enumerate(self.all_panes, 1):
            is_tab = pane in self.tabs.values()
            pane.border_title = self._tab_titles(pane) if is_tab else f"{number} {pane.LABEL}"
        yield from (self._top, self.kernels, self.places["launch"])

    def _tab_titles(self, shown: Pane) -> Text:
        title = Text(f"{len(self.places)}")
        for name, pane in self.tabs.items():
            look = (
                Style(bold=True, underline=True) if pane is shown else Style(bold=False, dim=True)
            )
            title.append("  " if pane is not self.launch else " ")
            title.append(pane.LABEL, look + Style(meta={"tab": name}))
        return title

    def on_mount(self) -> None:
        self._state.listeners.append(self._state_changed)
        self.call_after_refresh(self._mount_the_rest)
        self.call_after_refresh(self._follow_a_capture)

    def _follow_a_capture(self) -> None:
        if (launch := self._state.launch) and launch.capture:
            self.call_later(lambda: self.captures.follow_edits())

    def _mount_the_rest(self) -> None:
        panes, self._unmounted = self._unmounted, []
        for pane in panes:
            pane.display = False
        self.mount_all(panes)

    def _state_changed(self, changed: Changed) -> None:
        if changed.any_of("history", "outputs", "limits", "chosen"):
            self._share_height()
        if changed.any_of("chosen"):
            self._follow_a_capture()
        if changed.any_of("tab"):
            self._mount_the_rest()
            hidden, self.places["launch"] = self.places["launch"], self.tabs[self._state.tab]
            self.go(self.places["launch"] if self.active is hidden else self.active)

    @cached_property
    def captures(self) -> "Captures":
        from cudascope.tui.captures import Captures  # would delay the first frame

        self._mount_the_rest()
        return Captures(self.program, self.launch)

    @property
    def runner(self) -> RunnerPane:
        """Returns the pane, Launch or Program, whose kernel or program runs on pressing Enter."""
        return self.program if self._state.runner_tab == "program" else self.launch

    def on_resize(self) -> None:
        self._share_height()

    def on_runner_pane_measured(self) -> None:
        self._share_height()

    def on_kernels_pane_loaded(self) -> None:
        self._share_height()

    def on_descendant_focus(self, event: events.DescendantFocus) -> None:
        for pane in self.places.values():
            if pane in event.widget.ancestors_with_self and pane.has_focus_within:
                self.active = pane
                self._share_height()
                self.post_message(self.Arranged())

    def on_click(self, event: events.Click) -> None:
        if name := event.style.meta.get("tab"):
            self.go(self.tabs[name])

    def named(self, name: str) -> Pane:
        """Returns the pane or tab called `name`.

        For "launch", it returns whichever tab the bottom pane is showing, even if that is not the
        Launch tab.
        """
        return self.places.get(name) or next(pane for pane in self.all_panes if pane.id == name)

    def go(self, pane: Pane) -> None:
        """Shows a pane and gives it the focus."""
        self.active = pane
        if pane not in self.places.values():
            self._state.update(tab=next(name for name, tab in self.tabs.items() if tab is pane))
        self.lay_out()
        self.screen.set_focus(pane)

    def cycle(self, step: int) -> None:
        panes = list(self.places.values())
        self.go(panes[(panes.index(self.active) + step) % len(panes)])

    def cycle_tabs(self, step: int) -> None:
        tabs = list(self.tabs.values())
        self.go(tabs[(tabs.index(self.places["launch"]) + step) % len(tabs)])

    def zoom(self) -> None:
        self.zoomed = not self.zoomed
        self.lay_out()

    def show_cursor(self, *, covered: bool) -> None:
        """Brightens the active pane's cursor, and dims the other panes' cursors.

        Set `covered` while a dialog is open, to dim them all.
        """
        self.set_class(covered, "covered")
        for pane in self.all_panes:
            pane.set_bright(pane is self.active and not covered)

    def lay_out(self) -> None:
        """Shows all four panes, or only the active one if it is zoomed or the terminal is small."""
        width, height = self.app.size
        self.single = self.zoomed or width < _ROOM_FOR_FOUR[0] or height < _ROOM_FOR_FOUR[1]
        self.set_class(self.single, "single")
        for pane in self.all_panes:
            pane.display = pane is self.active if self.single else pane in self.places.values()
        self._top.display = not self.single or self.active.parent is self._top
        self._state.update(all_panes_shown=not self.single)
        self._share_height()
        self.post_message(self.Arranged())

    def _share_height(self) -> None:
        """Sets the panes' heights, favouring the focused pane and any pane that shows a failure."""
        console = self.places["launch"]
        if self.single:
            self._top.styles.height = console.styles.height = "1fr"
            return
        focuses: dict[Pane, Focus] = {
            self.places["device"]: "device",
            self._limits: "limits",
            self.kernels: "kernels",
        }
        wants = Wants(
            len(self._limits.main_keys),
            self.kernels.lines_wanted(is_focused=self.active is self.kernels),
            console.most_lines,
            console.failure_lines if isinstance(console, RunnerPane) else 0,
        )
        height = self.size.height or self.app.size.height - _BARS
        heights = share_height(height, focuses.get(self.active, "console"), wants)
        self._top.styles.height, console.styles.height = heights
