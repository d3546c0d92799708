"""Shows a source file, open at one of its lines."""

from textual.app import ComposeResult
from textual.containers import VerticalScroll

from cudascope.render.source import highlighted, numbered
from cudascope.tui.dialogs.viewer import Viewer
from cudascope.tui.widgets.rich_view import RichView

_LINES_ABOVE = 3


class SourceViewer(Viewer):
    """Shows a file, scrolled so that `line` is near the top."""

    def __init__(self, heading: str, text: str, line: int | None) -> None:
        # Long lines wrap, so a line number doesn't say how far to scroll. The lines above go in a
        # widget of their own, and the view scrolls by that widget's height.
        lines, above = highlighted(text), max(0, (line or 1) - 1 - _LINES_ABOVE)
        super().__init__(heading, numbered(lines[:above], 1, line, wrap=True))
        self._rest, self._has_top = numbered(lines[above:], above + 1, line, wrap=True), above > 0

    def compose(self) -> ComposeResult:
        with self.frame(self.KEYS, VerticalScroll):
            yield from (RichView("source-top"), RichView("source-rest"))

    def on_mount(self) -> None:
        self.query_one("#source-rest", RichView).show(self._rest)
        self.call_after_refresh(self._scroll_to_line)

    def _scroll_to_line(self) -> None:
        top = self.query_one("#source-top")
        top.display = self._has_top
        if self._has_top:
            self.query_one(VerticalScroll).scroll_to(y=top.size.height, animate=False)
