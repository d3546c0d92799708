"""The panes' base classes, and the status lines that several panes show."""

from collections.abc import Callable, Sequence
from typing import ClassVar

from rich.text import Text
from textual.containers import Vertical, VerticalScroll
from textual.message import Message
from textual.widgets import Input

from cudascope.actions.limits import crowding
from cudascope.actions.workbench import Workbench
from cudascope.model.kernels.kernel import Place
from cudascope.model.launches.limits import Limits
from cudascope.model.problems import ProblemError
from cudascope.tui.dialogs.confirm import Confirm
from cudascope.tui.dialogs.dialog import text_box
from cudascope.tui.state import State
from cudascope.tui.state_changes import Changed
from cudascope.tui.widgets.rows import Rows

NOTHING_TO_COPY = "Every limit is at its default, so there is nothing to copy."


def running_line(doing: str = "running") -> Text:
    return Text(f"… {doing}; Esc stops it", "yellow")


def changed_since(what_has: str) -> Text:
    return Text(f"Old result. {what_has} changed since this run. Enter reruns.", "bold yellow")


def error_line(message: str) -> Text:
    return Text(f"✗ {message}", "bold red")


class Noticed(Message):
    """Asks the app to show a one-line notice under the panes."""

    def __init__(self, text: str) -> None:
        super().__init__()
        self.text = text


class Scroller(VerticalScroll, can_focus=False):
    """A scrolling area, scrolled by its pane's keys. It takes no focus, so Tab skips it."""


class Pane(Vertical, can_focus=True):
    """A bordered view of the shared state. Its `state_changed` runs whenever the state changes."""

    LABEL: ClassVar[str]
    ABOUT: ClassVar[str]
    FIRST_HINTS: ClassVar[tuple[str, ...]]  # the key hints that must fit in 80 columns

    def __init__(self, state: State, bench: Workbench) -> None:
        super().__init__(id=self.LABEL.lower())
        self.state = state
        self.bench = bench
        self.bright = True  # whether it has the keyboard, and so a bright cursor

    def on_mount(self) -> None:
        if self.app.return_code is None:  # Textual stops mounting children once the user has quit
            self.draw_first()
            self.state.listeners.append(self.state_changed)

    def draw_first(self) -> None:
        """Draws the pane for the first time."""
        self.redraw()

    def state_changed(self, changed: Changed) -> None:
        raise NotImplementedError

    def redraw(self) -> None:
        """Draws the pane again. By default it does nothing, and panes override it as needed."""

    def set_bright(self, bright: bool) -> None:
        if bright != self.bright and self.is_mounted:
            self.bright = bright
            for rows in self.query(Rows):
                rows.bright = bright
                rows.refresh()
            self.redraw()

    @property
    def places_to_edit(self) -> dict[Place, str]:
        """Returns the source lines that the E key can open, each with a description."""
        return {}

    @property
    def error_code(self) -> int | None:
        """Returns the code of the CUDA error that the pane shows, or None."""
        return None

    @property
    def running(self) -> bool:
        return False

    @property
    def first_hints(self) -> Sequence[str]:
        return self.FIRST_HINTS

    @property
    def most_lines(self) -> int | None:
        """Returns the greatest height, in lines, that this tab needs, or None for no maximum."""
        return None

    @property
    def next_steps(self) -> list[str]:
        """Returns the labels of the keys that the user is likely to want next, likeliest first.

        The hint bar shows them. The list is empty except in the Launch and Program tabs.
        """
        return []

    def tell(self, what: str | ProblemError) -> None:
        """Shows a one-line notice under the panes."""
        self.post_message(Noticed(str(what)))

    def rerun_with(self, limits: Limits) -> None:
        self.state.update(limits=self.state.limits | limits)
        self.call_later(self.run_action, "launch")

    def confirm_memory_use(self, proceed: Callable[[], object]) -> None:
        """Calls `proceed`, once the user has approved any large use of GPU memory.

        It asks only if raising the limits would use more than half the free memory. While the
        user's program is running, it shows a notice instead, and doesn't call `proceed`.
        """
        state = self.state
        # The program may need the memory. In exclusive compute mode, it needs the whole GPU.
        if state.program_running:
            self.tell("Your program is still running. Esc stops it.")
            return

        def agreed() -> None:
            state.approved_limits = state.limits
            proceed()

        # While the worker keeps its context, the last run's limits already hold their memory, so
        # only an increase over them counts.
        applied = (self.bench.holds_gpu and state.applied) or {}
        held = {key: max(n, state.approved_limits.get(key, 0)) for key, n in applied.items()}
        if state.local_gpu and (
            warning := crowding(state.gpu, state.limits, state.approved_limits | held)
        ):
            self.app.push_screen(Confirm("Use this much GPU memory?", warning, agreed))
        else:
            proceed()

    def action_scroll_by(self, lines: int, pages: int = 0) -> None:
        scroller = self.query_one(Scroller)
        scroller.scroll_relative(y=lines + pages * (scroller.size.height - 1), animate=False)


class FilterablePane(Pane):
    """A pane in which / opens a filter box. Enter keeps the filter, and Esc clears it."""

    filter_text = ""

    @property
    def filter_keys(self) -> dict[str, str]:
        """Returns the key hints to show while the filter box has the focus."""
        return {"↑↓": "move", "Enter": "keep the filter", "Esc": "clear it"}

    def filter_changed(self) -> None:
        raise NotImplementedError

    async def action_filter(self) -> None:
        if not self.query(Input):
            await self.mount(text_box(placeholder="type to filter; Esc clears"), before=0)
        self.query_one(Input).focus()

    def action_clear_filter(self) -> None:
        if self.query(Input):
            self.focus()
            self.query(Input).remove()
        self.filter_text = ""
        self.filter_changed()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "clear_filter" or bool(self.query(Input))

    def on_input_changed(self, event: Input.Changed) -> None:
        self.filter_text = event.value
        self.filter_changed()

    def on_input_submitted(self) -> None:
        self.focus()
        if not self.filter_text:
            self.action_clear_filter()
