"""A list widget that has a cursor. Only the visible rows are drawn."""

from collections.abc import Callable

from rich.segment import Segment
from rich.style import Style
from rich.text import Text
from textual import events
from textual.geometry import Region, Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip

_CURSOR = Style(reverse=True, bold=True, dim=False, color="default")
_QUIET_CURSOR = Style(bold=True, color="cyan")
_LINES_KEPT = 400


class Rows(ScrollView, can_focus=False):
    class Moved(Message):
        """Posted when the user moves the cursor to another row."""

    class Resized(Message):
        pass

    def __init__(self, *, has_cursor: bool = True) -> None:
        super().__init__()
        self._has_cursor = has_cursor
        self.bright = True
        self.count = 0
        self.cursor = 0
        self._draw: Callable[[int], Text] = lambda _: Text()
        self._strips: dict[int, Strip] = {}

    @property
    def line_width(self) -> int:
        return self.scrollable_content_region.width

    def set_rows(self, count: int, draw: Callable[[int], Text], cursor: int | None = None) -> None:
        """Replaces the rows. `draw(index)` draws one row, and is called only for visible rows."""
        self.count, self._draw = count, draw
        self._strips.clear()
        self.virtual_size = Size(0, count)
        self._place(self.cursor if cursor is None else cursor)
        self.refresh()

    def move(self, rows: int, pages: int = 0) -> None:
        self.go_to(self.cursor + rows + pages * max(1, self.size.height - 1))

    def go_to(self, row: int) -> None:
        before = self.cursor
        self._place(row)
        if self.cursor != before:
            self.refresh_line(before)
            self.refresh_line(self.cursor)
            self.post_message(self.Moved())

    def _place(self, row: int) -> None:
        self.cursor = max(0, min(row, self.count - 1))
        if self.size.height and self._has_cursor:
            self.scroll_to_region(Region(0, self.cursor, 1, 1), animate=False, immediate=True)

    def on_click(self, event: events.Click) -> None:
        if (row := self.scroll_offset.y + event.y) < self.count:
            self.go_to(row)

    def on_resize(self) -> None:
        self._strips.clear()
        self.refresh()  # otherwise Textual keeps showing the lines drawn at the old size
        self._place(self.cursor)
        self.post_message(self.Resized())

    def render_line(self, y: int) -> Strip:
        index, width = self.scroll_offset.y + y, self.line_width
        if index >= self.count:
            return Strip.blank(width)
        if index not in self._strips:
            if len(self._strips) > _LINES_KEPT:
                self._strips.clear()
            line = self._draw(index).copy()
            line.rstrip()
            line.truncate(width, overflow="ellipsis")
            self._strips[index] = Strip(line.render(self.app.console))
        strip = self._strips[index].adjust_cell_length(width).apply_style(Style())
        if index != self.cursor or not self._has_cursor:
            return strip
        if self.bright:
            return Strip([segment._replace(style=_CURSOR) for segment in strip], width)
        return Strip(Segment.apply_style(strip, _QUIET_CURSOR), width)
