"""Draws the preview under the Kernels table, with the selected kernel's verdict and source."""

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Vertical

from cudascope.model.kernels.kernel import Kernel, Place
from cudascope.model.kernels.snapshot import Snapshot
from cudascope.render.kernel.detail import render_summary
from cudascope.tui.panes.kernel_table import KernelTable
from cudascope.tui.panes.pane import error_line
from cudascope.tui.state import State
from cudascope.tui.widgets.rich_view import RichView
from cudascope.tui.widgets.source_view import SourceView

_SUMMARY_LINES = 4
_CHART_LINES = 6  # how many more lines the chart takes than the sparkline
_FEWEST_SOURCE_LINES = 3
_ROOMY = 28  # a pane this high shows source even under a long table
_FAILURES = {
    "fault": "It faulted in your program's last run.",
    "stop": "It was still running when your program was stopped.",
}


class KernelPreview(Vertical):
    def __init__(self, state: State, table: KernelTable) -> None:
        super().__init__()
        self._state, self._table = state, table
        self._summary, self._source = RichView("kernel-summary"), SourceView()
        self._place: Place | None = None

    def compose(self) -> ComposeResult:
        yield from (self._summary, self._source)

    def redraw(self, lines: int, *, is_focused: bool) -> None:
        """Draws the selected kernel's summary and source code under the kernel table.

        `lines` is the height of the table and this preview together. The table's rows get their
        space first.
        """
        state, kernel = self._state, self._table.selected
        error = next(iter(compile_errors(state.report)), None)
        place = error or (kernel.build.defined_at if kernel else None)
        text, rows = self._summary_text(tall=False), len(self._table.selection.kernels) + 2
        needed = len(text.wrap(self.app.console, self.size.width or 80))
        # Under a long table, give the summary a fixed height. Otherwise the table would resize as
        # the cursor moves.
        summary = max(
            min(_SUMMARY_LINES, lines // 4) if is_focused else 1, min(needed, lines - rows)
        )
        if error:
            summary = 0
        elif rows + needed <= lines:
            summary = needed
        spare, is_roomy = lines - summary - rows, is_focused and lines >= _ROOMY
        source = max(spare, lines // 3 if is_roomy or error else 0) if place else 0
        if source < _FEWEST_SOURCE_LINES:
            source = 0
        if not (source or error) and spare >= _CHART_LINES:
            summary, text = summary + _CHART_LINES, self._summary_text(tall=True)
        self.styles.height, self._summary.styles.height = 1 + summary + source, summary
        if place != self._place:
            self._place, self.border_title = place, Text(f" {place.short} ") if place else None
        self._source.show_place(place if source else None, source, state.code_version)
        self._summary.show(text if summary else None)

    def _is_explained(self, kernel: Kernel) -> bool:
        """Whether a visible Launch or Program tab already explains why this kernel fails."""
        state, result = self._state, self._state.program_result
        if not state.all_panes_shown:
            return False
        if state.tab == "program" and result and result.culprit:
            has_just_run = kernel.use is not None and not kernel.use.is_old
            return has_just_run and result.culprit.kernel.symbol == kernel.symbol
        is_predicted = state.tab == "launch" and state.predicted_to_fail == kernel.symbol
        return is_predicted and not (kernel.use or self._table.assess(kernel).verdict.launchable)

    def _summary_text(self, *, tall: bool) -> Text:
        state, report, result = self._state, self._state.report, self._state.program_result
        if kernel := self._table.selected:
            is_explained = self._is_explained(kernel)
            summary = render_summary(
                self._table.assess(kernel), tall=tall, is_explained=is_explained
            )
            if result and not is_explained and (failure := result.failure_of(kernel)):
                return Text("\n").join([error_line(_FAILURES[failure]), summary])
            return summary
        if state.hides_examples and not self._table.listing.kernels:
            return Text("The kernels that your program launches appear here.", "dim")
        if self._table.options.query:
            return Text("No kernel matches. Esc clears the filter.", "dim")
        if report.activity or self._state.machine is None:
            return Text("Rows appear as they are compiled or read.", "dim")
        advice = (d for d in report.diagnostics if d.severity == "info" and d.explanation)
        if first := next(advice, None):
            return Text(f"{first.message}. {first.explanation}")
        return Text("No kernels yet. Save a __global__ function and it appears here.", "dim")


def compile_errors(report: Snapshot) -> dict[Place, str]:
    """Returns the source lines where a build failed, each mapped to its first error message.

    The result is empty if the build did not fail.
    """
    if not report.failed:
        return {}
    from cudascope.actions.report.error_places import error_places  # would delay the first frame

    return error_places(report)
