"""The Output tab, which shows the text printed by the last launch and the last program run."""

from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from cudascope.tui.keys import moves
from cudascope.tui.panes.pane import Pane
from cudascope.tui.state_changes import Changed
from cudascope.tui.widgets.rows import Rows


class OutputPane(Pane):
    LABEL = "Output"
    ABOUT = "The end of what your program and the last launch printed. It follows new output."
    FIRST_HINTS = ("tabs",)
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("r", "app.go('history')", "list earlier runs, and recall one", show=False),
        *moves("scroll_by", "scroll"),
    ]

    def compose(self) -> ComposeResult:
        yield Rows(has_cursor=False)

    def state_changed(self, changed: Changed) -> None:
        if changed.any_of("outputs", "tab", "code_version"):
            self.redraw()

    def on_rows_resized(self) -> None:
        self.redraw()

    def action_scroll_by(self, lines: int, pages: int = 0) -> None:
        rows = self.query_one(Rows)
        rows.scroll_relative(y=lines + pages * (rows.size.height - 1), animate=False)

    def redraw(self) -> None:
        rows = self.query_one(Rows)
        if self.state.tab != "output" or not (width := rows.line_width):
            return
        lines: list[Text | str] = []  # most are styled only when they are drawn
        for output in self.state.outputs.values():
            is_old = output.code_version not in (None, self.state.code_version)
            if lines:
                lines.append("")
            title = Text.assemble((output.title, "bold cyan"))
            if is_old:
                title.append("  old code", "yellow")
            lines.append(title)
            for line in output.text.expandtabs().split("\n") if output.text else ():
                shown = line.rstrip("\r").rpartition("\r")[2]  # only a progress bar's last update
                if len(shown) > width:
                    whole = Text.from_ansi(shown)
                    lines += whole.divide(range(width, len(whole), width))
                else:
                    lines.append(shown)
            if not output.text:
                lines.append(Text("No output.", "dim"))
        lines = lines or ["Nothing has run yet."]

        def draw(index: int) -> Text:
            line = lines[index]
            return Text.from_ansi(line) if isinstance(line, str) else line

        at_end = rows.scroll_y >= rows.max_scroll_y
        rows.set_rows(len(lines), draw)
        if at_end:
            rows.scroll_end(animate=False)
