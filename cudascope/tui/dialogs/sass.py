"""The dialog that shows a kernel's SASS beside its source, and reloads after each build."""

from collections.abc import Callable
from itertools import chain
from pathlib import Path
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from cudascope.actions.kernel.sass import Sass, kernel_sass
from cudascope.model.kernels.changes import Baseline
from cudascope.model.kernels.kernel import Kernel
from cudascope.model.kernels.names import fit_name
from cudascope.model.problems import BadInputError, ProblemError
from cudascope.render.kernel.sass import SassLines, render_sass_summary
from cudascope.tui.dialogs.dialog import Dialog
from cudascope.tui.editor import open_editor
from cudascope.tui.keys import moves
from cudascope.tui.latest_task import LatestTask
from cudascope.tui.panes.kernel_preview import compile_errors
from cudascope.tui.panes.pane import Pane, error_line
from cudascope.tui.state_changes import Changed
from cudascope.tui.widgets.rich_view import RichView
from cudascope.tui.widgets.rows import Rows

_Shown = tuple[Sass, SassLines, Text]


class SassDialog(Dialog):
    KEYS: ClassVar[str] = "↑↓ move · n N next, previous spill · E edits the line · Esc closes"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("q,enter", "dismiss"),
        Binding("n", "find_spill(1)"),
        Binding("N", "find_spill(-1)"),
        Binding("E,e", "edit"),
        Binding("space", "move(0, 1)"),
        *moves("move", "move"),
    ]

    def __init__(self, pane: Pane, kernel: Kernel) -> None:
        arch = f" ({kernel.arch})" if kernel.arch else ""
        super().__init__(f"SASS: {fit_name(kernel.symbol)}{arch}")
        self._pane, self._state, self._kernel = pane, pane.state, kernel
        self._summary, self._foot = RichView("sass-summary"), RichView("sass-source")
        self._rows, self._loading = Rows(), LatestTask(self)
        self._lines: SassLines | None = None
        self._cursor = 0  # the cursor's row, remembered while a message replaces the listing
        self._request = object()  # identifies the load whose results may be shown

    def compose(self) -> ComposeResult:
        with self.frame(self.KEYS):
            yield from (self._summary, self._rows, self._foot)

    def on_mount(self) -> None:
        self._state.listeners.append(self._state_changed)
        self._load(self._kernel)

    def on_unmount(self) -> None:
        self._state.listeners.remove(self._state_changed)
        self._loading.cancel()

    def _state_changed(self, changed: Changed) -> None:
        if changed.any_of("code_version", "built_version", "building", "finished_reports"):
            self._load(None)

    def _load(self, known: Kernel | None) -> None:
        """Disassembles the kernel in a thread, and shows the listing when it is ready.

        Pass the kernel as `known`, or pass None after a rebuild to look it up in the new build.
        """
        state, bench, old = self._state, self._pane.bench, self._kernel
        report, sources, request = state.report, state.sources, object()
        self._request = request
        self._loading.cancel()
        if state.building or (report.activity and not known):
            self._say(Text("… waiting for the build", "yellow"))
            return
        self._say(Text("… disassembling; Esc cancels", "yellow"))

        def if_current(handler: Callable[..., None], *arguments: object) -> None:
            if request is self._request:
                handler(*arguments)

        def progress(sass: Sass) -> None:
            self.call_later(if_current, self._show, _prepared(sass))

        def work() -> _Shown:
            kernel = known or Baseline(report.kernels).facing([old]).counterpart(old)
            if kernel is None:
                raise BadInputError(f"The build no longer has {fit_name(old.symbol)}.")
            return _prepared(kernel_sass(bench, kernel, sources, bench.kept_builds, progress))

        def failed(problem: ProblemError) -> None:
            if_current(self._say, error_line(str(problem)))

        self._loading.submit(work, lambda shown: if_current(self._show, shown), failed)

    def _say(self, message: Text) -> None:
        """Shows a message in place of the listing."""
        if self._lines:
            self._lines, self._cursor = None, self._rows.cursor
        self._summary.show(message)
        self._rows.set_rows(0, lambda _: Text())
        self._foot.show(None)

    def _show(self, shown: _Shown) -> None:
        sass, lines, summary = shown
        cursor = self._rows.cursor if self._lines else self._cursor
        self._kernel, self._lines = sass.kernel, lines
        if self._state.report.failed:
            summary = Text("\n").join([error_line("The latest build failed."), summary])
        self._summary.show(summary)

        def draw(row: int) -> Text:
            return Text.assemble(*lines.pieces(row, self._rows.line_width))

        self._rows.set_rows(len(lines.items), draw, cursor)
        self.call_after_refresh(self._rows.move, 0)  # scrolls to the cursor at the new height
        self.on_rows_moved()

    def on_rows_moved(self) -> None:
        if self._lines:
            self._show_foot(self._lines.source_line(self._rows.cursor))

    def _show_foot(self, line: Text) -> None:
        line.no_wrap, line.overflow = True, "ellipsis"
        self._foot.show(line)

    def action_move(self, rows: int, pages: int = 0) -> None:
        self._rows.move(rows, pages)

    def action_find_spill(self, step: int) -> None:
        """Moves the cursor to the next spill if `step` is 1, or to the previous one if it is -1.

        The search wraps round at the ends of the listing.
        """
        if lines := self._lines:
            start = self._rows.cursor + (step > 0)
            rows = list(chain(range(start, len(lines.items)), range(start)))[::step]
            if (row := next(filter(lines.may_spill, rows), None)) is None:
                self._show_foot(Text("No instruction is a spill.", "yellow"))
            else:
                self._rows.go_to(row)
                top = row - self._rows.size.height // 2
                self._rows.scroll_to(y=top, animate=False, immediate=True)

    def action_edit(self) -> None:
        if not self._lines:
            if place := next(iter(compile_errors(self._state.report)), None):
                open_editor(self._pane, place)
        elif (place := self._lines.place_of(self._rows.cursor)) is None:
            self._show_foot(Text("This instruction has no source line to edit.", "yellow"))
        elif not Path(place.file).is_file():
            self._show_foot(Text(f"{place.file} is not on this machine.", "yellow"))
        else:
            open_editor(self._pane, place)


def _prepared(sass: Sass) -> _Shown:
    """Returns `sass` with its listing and its summary, ready to show.

    This reads every instruction, so call it off the UI thread.
    """
    return sass, SassLines(sass), render_sass_summary(sass)
