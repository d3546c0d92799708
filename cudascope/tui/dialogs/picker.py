"""Lets the user pick one item from a list, and filter the list by typing."""

from collections.abc import Callable, Sequence
from typing import ClassVar

from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.widgets import Input

from cudascope.tui.dialogs.dialog import Dialog, text_box
from cudascope.tui.widgets.rich_view import RichView
from cudascope.tui.widgets.rows import Rows

Choice = tuple[Text, Callable[[], object]]  # its row, and what picking it does

_FITS_ANY_ROW = 75  # a choice of up to this many cells is never cut off, so needs no preview
_FRAME_LINES = 4  # the borders, the search box, and a gap above the preview


class Picker(Dialog):
    KEYS: ClassVar[str] = "↑↓ move · Enter picks · Esc cancels"
    PREVIEW_LINES: ClassVar[int] = 3
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up", "move(-1)"),
        Binding("down", "move(1)"),
        Binding("pageup", "move(0, -1)"),
        Binding("pagedown", "move(0, 1)"),
    ]

    def __init__(self, heading: str, choices: Sequence[Choice]) -> None:
        super().__init__(heading)
        self._choices = self._matches = choices

    def compose(self) -> ComposeResult:
        with self.frame(self.KEYS):
            yield self._search_box()
            yield Rows()
            yield RichView()

    def on_mount(self) -> None:
        long = any(text.cell_len > _FITS_ANY_ROW for text, _ in self._choices)
        self.query_one(RichView).styles.height = preview = self.PREVIEW_LINES if long else 1
        self.query_one(".dialog").styles.height = len(self._choices) + preview + _FRAME_LINES
        self._draw()

    def on_input_changed(self, event: Input.Changed) -> None:
        self._matches = self._search(event.value.lower().strip())
        self._draw()

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self._submit(self._current, event.value)

    def on_click(self, event: events.Click) -> None:
        if event.chain > 1 and isinstance(event.widget, Rows):
            self._submit(self._current, self.query_one(Input).value)

    def action_move(self, rows: int, pages: int = 0) -> None:
        self.query_one(Rows).move(rows, pages)

    def on_rows_moved(self) -> None:
        self.query_one(RichView).show(self._preview(self._current))

    def on_rows_resized(self) -> None:
        self.on_rows_moved()

    @property
    def _current(self) -> Choice | None:
        return self._matches[self.query_one(Rows).cursor] if self._matches else None

    def _search_box(self) -> Input:
        return text_box(placeholder="type to filter")

    def _search(self, query: str) -> Sequence[Choice]:
        return self._matching(query)

    def _matching(self, query: str) -> Sequence[Choice]:
        """Returns the choices that contain every word of `query`, with prefix matches first."""
        found = (c for c in self._choices if all(w in c[0].plain.lower() for w in query.split()))
        return sorted(found, key=lambda c: not c[0].plain.lower().startswith(query))

    def _submit(self, choice: Choice | None, typed: str) -> None:
        if choice:
            self.dismiss()
            choice[1]()

    def _preview(self, choice: Choice | None) -> Text:
        """Returns a choice's full label if it is too long for its row, to show under the list."""
        if choice is None:
            return Text("Nothing matches.", "dim")
        return choice[0] if choice[0].cell_len > self.query_one(Rows).line_width else Text()

    def _draw(self) -> None:
        matches = self._matches
        self.query_one(Rows).set_rows(len(matches), lambda index: matches[index][0], cursor=0)
        self.on_rows_moved()
