"""Lays the panes out, and knows which of them has the keyboard."""

from functools import cached_property
from typing import TYPE_CHECKING

from rich.style import Style
from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.containers import Container, Vertical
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

if TYPE_CHECKING:
    from cudascope.tui.captures import Captures

_ROOM_FOR_FOUR = (110, 32)


class PaneLayout(Container):
    """Lays out the four panes. The fourth shows one tab: Launch, Program, Output or History.

    `places` holds the four by name. Its "launch" entry is whichever tab is showing.
    """

    class Arranged(Message):
        """Posted when the focus or the set of visible panes has changed."""

    def __init__(self, state: State, bench: Workbench) -> None:
        super().__init__(id="panes")
        self._state = state
        self.kernels = KernelsPane(state, bench)
        self.launch, self.program = LaunchPane(state, bench), ProgramPane(state, bench)
        self.tabs: dict[Tab, Pane] = {
            "launch": self.launch,
            "program": self.program,
            "output": OutputPane(state, bench),
            "history": HistoryPane(state, bench),
        }
        console = list(self.tabs.values())
        self.places: dict[str, Pane] = {
            "device": DevicePane(state, bench),
            "kernels": self.kernels,
            "limits": LimitsPane(state, bench),
            "launch": self.tabs[state.tab],
        }
        self.all_panes = list(dict.fromkeys([*self.places.values(), *console]))
        self.active: Pane = self.places["launch"] if state.chosen else self.kernels
        self.single = self.zoomed = False
        self._unmounted: list[Pane] = console[
            1:
        ]  # mounted after the first frame, which they would delay
        left = self.places["device"], self.places["limits"]
        right = (pane for pane in self.all_panes if pane not in (*left, *self._unmounted))
        self._columns = Vertical(*left, id="left"), Vertical(*right, id="right")

    def compose(self) -> ComposeResult:
        for number, pane in enumerate(self.all_panes, 1):
            is_tab = pane in self.tabs.values()
            pane.border_title = self._tab_titles(pane) if is_tab else f"{number} {pane.LABEL}"
        yield from self._columns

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
        self._columns[1].mount_all(panes)

    def _state_changed(self, changed: Changed) -> None:
        if changed.any_of("history", "last_ran"):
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
        """Returns the pane that Enter runs: Launch or Program.

        It is whichever of the two is shown. If neither is shown, it is whichever ran last.
        """
        shown = self.places["launch"]
        if isinstance(shown, RunnerPane):
            return shown
        return self.program if self._state.last_ran == "program" else self.launch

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
        """Returns the pane or tab called `name`. "launch" gives whichever tab pane 4 is showing."""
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
        """Brightens only the active pane's cursor, or none while a dialog covers the panes."""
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
        for column in self._columns:
            column.display = not self.single or self.active.parent is column
        self._share_height()
        self.post_message(self.Arranged())

    def _share_height(self) -> None:
        """Sizes pane 4: small until something has run, and large while it explains a failure."""
        self.set_class(self._state.has_own_code and not self._state.last_ran, "reading")
        failed = any(not run.ok for run in self._state.history[:1])
        self.set_class(failed and self.active is not self.kernels, "explaining")
