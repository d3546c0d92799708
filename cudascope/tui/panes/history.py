"""The History tab: each launch and each run of the program, newest first."""

from typing import ClassVar

from rich.console import Group
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from cudascope.actions.workbench import Workbench
from cudascope.model.kernels.speed import total_ms, total_slowdown
from cudascope.render.times import short_time, speed_mark
from cudascope.tui.dialogs.viewer import Viewer
from cudascope.tui.keys import moves
from cudascope.tui.panes.pane import Pane
from cudascope.tui.runs import PastRun, run_before
from cudascope.tui.state import State
from cudascope.tui.state_changes import Changed
from cudascope.tui.widgets.rich_view import RichView
from cudascope.tui.widgets.rows import Rows

_WIDEST_NAME = 22
_OTHER_LINES = 4  # the heading, a gap, and two lines about the selected run
_COLD = "A cold launch's time includes start-up, and varies. A capture's replay is timed warm."


class HistoryPane(Pane):
    LABEL = "History"
    ABOUT = (
        "Each run's outcome, time and limits, newest first. A program's kernel time is compared "
        "with its run before: ▲ slower, ▼ faster."
    )
    FIRST_HINTS = ("recall", "compare", "mark", "tabs")
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "recall", "recall", tooltip="bring back that run's result and settings"),
        Binding(
            "c", "compare", "compare", tooltip="compare with the marked run, or the one before"
        ),
        Binding("space,m", "mark", "mark", tooltip="mark the run to compare others with"),
        Binding("o", "app.go('output')", "show the output", show=False),
        *moves("move", "move"),
    ]

    def __init__(self, state: State, bench: Workbench) -> None:
        super().__init__(state, bench)
        self._marked: PastRun | None = None

    def compose(self) -> ComposeResult:
        yield from (RichView("history-heading"), Rows(), RichView("history-detail"))

    def state_changed(self, changed: Changed) -> None:
        if changed.any_of("history", "code_version", "tab"):
            self.redraw()
        if changed.any_of("history"):
            self.query_one(Rows).go_to(0)

    def action_move(self, rows: int, pages: int = 0) -> None:
        self.query_one(Rows).move(rows, pages)

    def action_recall(self) -> None:
        if run := self._selected:
            run.recall()
            # The Program tab refuses to recall a run while the program is running.
            if run.launch or not self.state.program_running:
                self.state.update(last_run=run)

    def action_mark(self) -> None:
        self._marked = None if self._marked is self._selected else self._selected
        self.redraw()

    def action_compare(self) -> None:
        # Imported here, because it would delay the first frame.
        from cudascope.render.program.comparison import render_comparison

        run, cursor = self._selected, self.query_one(Rows).cursor
        other = self._marked if self._marked is not run else None
        other = other or (
            run and run_before(self.state.history[cursor + 1 :], run.name, run.launch)
        )
        if not (run and other):
            self.tell("Space marks a run. Then move to another, and press c to compare them.")
            return
        earlier, later = sorted((run, other), key=lambda each: each.ended)
        parts = [_described("before", earlier, later), _described("after", later, earlier), Text()]
        cold = [Text(_COLD, "yellow")] if earlier.is_cold or later.is_cold else []
        table = render_comparison(
            earlier.kernels, later.kernels, both_passed=earlier.ok and later.ok
        )
        self.app.push_screen(Viewer("Two runs", Group(*parts, table, *cold)))

    @property
    def most_lines(self) -> int:
        return len(self.state.history) + _OTHER_LINES

    @property
    def _selected(self) -> PastRun | None:
        runs = self.state.history
        return runs[self.query_one(Rows).cursor] if runs else None

    def on_rows_moved(self) -> None:
        if run := self._selected:
            detail = Text(" · ".join(filter(None, [run.name, run.detail, run.settings])))
            self.query_one("#history-detail", RichView).show(detail)

    def redraw(self) -> None:
        if self.state.tab != "history":
            return
        runs = self.state.history
        names = min(_WIDEST_NAME, max([3, *(len(run.name) for run in runs)]))
        outcomes = max([7, *(len(run.outcome) + 2 for run in runs)])

        def line(index: int) -> Text:
            run = runs[index]
            name = Text(run.name)
            name.truncate(names, overflow="ellipsis", pad=True)
            outcome = f"{'✓' if run.ok else '✗'} {run.outcome}".ljust(outcomes)
            is_old = self.state.is_old(run.code_version)
            return Text.assemble(
                ("▸" if run is self._marked else " ", "bold yellow"),
                (f"{run.ended:%H:%M:%S}  ", "dim"),
                name,
                (f"  {outcome}", "green" if run.ok else "red"),
                f" {run.took:>9} ",
                _kernel_time(run, run_before(runs[index + 1 :], run.name, run.launch)),
                ("old " if is_old else "    ", "yellow"),
                f" {run.settings}",
            )

        titles = (
            f" {'ended':<10}{'run':<{names}}  {'outcome':<{outcomes}} {'time':>9} {'kernels':>8}"
        )
        titles += "       code limits"
        heading = Text(titles, "bold", no_wrap=True) if runs else Text("Nothing has run yet.")
        self.query_one("#history-heading", RichView).show(heading)
        self.query_one(Rows).set_rows(len(runs), line)
        self.on_rows_moved()


def _kernel_time(run: PastRun, before: PastRun | None) -> Text:
    """Draws a run's total kernel time, with ▲ or ▼ for a change since the run `before`."""
    # Leave out the time of a launch with no warm-up, since it includes start-up costs.
    total = None if run.is_cold else total_ms(run.kernels)
    is_comparable = run.ok and total is not None and before is not None and not before.is_cold
    slowdown = total_slowdown(run.kernels, before.kernels) if before and is_comparable else None
    mark, style = speed_mark(slowdown)
    return Text.assemble(f"{'' if total is None else short_time(total):>8} ", (f"{mark:<6}", style))


def _described(label: str, run: PastRun, other: PastRun) -> Text:
    """Describes `run` in one line, leaving out the arguments that it shares with `other`."""
    own = [f"{k}={v}" for k, v in run.arguments.items() if other.arguments.get(k) != v]
    said = " · ".join([f"{run.ended:%H:%M:%S}  {run.name}", *own, run.outcome, run.settings])
    return Text.assemble((f"{label:<7}", "dim"), said, no_wrap=True, overflow="ellipsis")
