"""The Kernels pane: a table of each kernel's registers, stack and spills, kept up to date."""

from collections.abc import Sequence
from typing import ClassVar, TypeVar, Unpack

from msgspec.structs import replace
from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.message import Message

from cudascope.actions.kernel.verdict import Row
from cudascope.actions.launch.lookup import check_flags, launch_of_row, rows_of
from cudascope.actions.report.listing import LAUNCHED_SORT_KEYS, SORT_KEYS
from cudascope.actions.workbench import Workbench
from cudascope.model.hardware.occupancy import own_block
from cudascope.model.kernels.changes import spilled
from cudascope.model.kernels.kernel import Place
from cudascope.model.kernels.names import template_name
from cudascope.model.launches.launch import Launch
from cudascope.model.launches.shape import describe_dim3, parse_dim3, with_given_block
from cudascope.render.kernel.columns import render_diagnostics
from cudascope.render.kernel.detail import render_detail
from cudascope.render.words import counted
from cudascope.tui.dialogs.prompt import Prompt
from cudascope.tui.dialogs.viewer import LiveViewer, Viewer
from cudascope.tui.keys import moves
from cudascope.tui.panes.kernel_preview import KernelPreview
from cudascope.tui.panes.kernel_table import KernelTable, OptionChanges
from cudascope.tui.panes.pane import FilterablePane, error_line
from cudascope.tui.report_updates import Update
from cudascope.tui.state import State
from cudascope.tui.state_changes import Changed
from cudascope.tui.widgets.rich_view import RichView

T = TypeVar("T")

_ERRORS_SHOWN = 2
_ERROR_LINES = 6  # as in the stylesheet
_MESSAGES_SHOWN = 500
_SUBTITLE_MARGIN = 3
_PREVIEW_LINES, _FOCUSED_PREVIEW_LINES = 8, 18


class KernelsPane(FilterablePane):
    LABEL = "Kernels"
    ABOUT = (
        "Registers (regs), and bytes of stack and spill stores, per thread. Bytes of shared "
        "and constant (cmem) memory. Barriers (bar), the largest block that launches (max), "
        "occupancy (occ) and what limits it. ✓ would launch, ✗ would fail, ? unknown, ▲▼ changed. "
        "A stack of 120×n takes 120 bytes per recursive call. A kernel that your program "
        "launched is checked at the block that it used, and gets ✗ if it faulted or hung. "
        "Its time per launch is compared with the run before: ▲ slower, ▼ faster. The fills "
        "column is how much of the whole GPU its grid occupies."
    )
    FIRST_HINTS = ("editor", "detail", "what if", "filter", "SASS", "sort", "block")
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("i,space", "detail", "detail", tooltip="detail: callees, ptxas output and charts"),
        Binding("slash", "filter", "filter", tooltip="filter by name"),
        Binding("s", "sort", "sort", tooltip="sort by the next column"),
        Binding(
            "w", "app.what_if", "what if", tooltip="what if: compare register caps and block sizes"
        ),
        Binding("p", "tool('find_spills')", "spills", tooltip="show the source lines that spill"),
        Binding(
            "v", "tool('compare_gpus')", "other GPUs", tooltip="check this launch on other GPUs"
        ),
        Binding("n", "name_kernel", "instantiate a template, or name a kernel", show=False),
        Binding("S", "reverse", "reverse the order", show=False),
        Binding("G", "group", "group", tooltip="group a template's instantiations, or ungroup"),
        Binding("right,l", "expand(True)", "open a group", show=False),
        Binding("left,h", "expand(False)", "close a group", show=False),
        Binding("a", "architecture", "arch", tooltip="show the next architecture"),
        Binding("c", "flags", "flags", tooltip="edit the compiler flags"),
        Binding("m", "messages", "messages", tooltip="show the compiler's messages"),
        Binding("o", "output", "show the build's output", show=False),
        Binding("B", "save_baseline", "save these figures as a baseline", show=False),
        Binding("escape", "clear_filter", "clear the filter", show=False),
        *moves("move", "move"),
    ]

    class Loaded(Message):
        """Posted when the table has new rows, so that the layout can adjust the pane's height."""

    def __init__(self, state: State, bench: Workbench) -> None:
        super().__init__(state, bench)
        self.table = KernelTable(state)
        self._errors, self._preview = RichView("kernel-errors"), KernelPreview(state, self.table)
        self._error_text = Text()
        self._culprit: str | None = None  # the symbol to select once its row is there
        # the last selected row's launch, without the user's edits
        self._row_launch: Launch | None = None

    def compose(self) -> ComposeResult:
        yield from (self._errors, self.table, self._preview)

    def draw_first(self) -> None:
        self._draw()

    def on_resize(self) -> None:
        self._draw_subtitle()
        self._draw_summary()

    def redraw(self) -> None:
        self._draw_summary()

    def lines_wanted(self, *, is_focused: bool) -> int:
        """Returns the height, in lines, needed to show every row and the preview under them."""
        errors = _ERROR_LINES if self.state.report.failed else 0
        preview = _FOCUSED_PREVIEW_LINES if is_focused else _PREVIEW_LINES
        return errors + 1 + len(self.table.listing.kernels) + preview

    @property
    def first_hints(self) -> Sequence[str]:
        """Returns the labels to show first in the hint bar, chosen to suit the selected kernel."""
        kernel, state = self.table.selected, self.state
        if kernel is None:
            return self.FIRST_HINTS
        has_run = bool(kernel.use and state.local_gpu and not state.program_running)
        useful = {
            "capture": has_run and not state.capture_for(kernel),
            "profile": has_run or bool(state.local_gpu and state.capture_for(kernel)),
            "spills": any(spilled(kernel) or ()),
        }
        editor, *others = self.FIRST_HINTS
        return [editor, *(name for name, is_useful in useful.items() if is_useful), *others]

    def report_updated(self, update: Update) -> None:
        """Loads new rows into the table, and keeps the Launch tab on the selected kernel."""
        self.table.load(update)
        self.post_message(self.Loaded())
        self.refresh_bindings()
        self._select_culprit()
        if update.same_build:
            self._draw()
            return
        self._follow_launch()
        if not update.snapshot.activity:
            self._keep_choice_on_cursor()

    def state_changed(self, changed: Changed) -> None:
        if changed.any_of("program_result"):
            seen = self.state.program_result and self.state.program_result.culprit
            self._culprit = seen.kernel.symbol if seen else None
            if not changed.any_of("launched"):
                self.table.draw()
                self._draw_summary()
                self._select_culprit()
        if changed.any_of("gpu"):
            self.table.show_targets_architecture()
        elif changed.any_of("shape") and self.table.options.sort == "occupancy":
            self.table.change_options()
        if changed.any_of("chosen"):
            self._follow_launch()
        elif changed.any_of("gpu", "shape"):
            self.table.draw()
            self._draw()
        elif changed.any_of("launches", "code_version", "program"):
            self._draw()
        elif changed.any_of("tab", "predicted_to_fail", "all_panes_shown"):
            self._draw_summary()

    def filter_changed(self) -> None:
        self._change_options(query=self.filter_text)

    def on_rows_moved(self) -> None:
        self._draw_summary()
        self._choose_row()
        self.refresh_bindings()

    def on_key(self, event: events.Key) -> None:
        """Handles Enter, which normally opens the selected kernel in the Launch tab and runs it."""
        if event.key != "enter" or self.app.focused is not self:
            return
        if (kernel := self.table.selected) and self.state.capture_for(kernel):
            # Enter then bubbles up to the app, which replays the capture.
            self._pick_row()
        elif kernel and kernel.only_launched:
            self.state.update(tab="program")  # only the program can launch it
        elif kernel and kernel.use and kernel.use.shape:
            # Open it with the grid and block that the program used, but don't run it.
            event.stop()
            self._pick_row()
            used = kernel.use.shape
            # A grid of zeros means that the real grid was not recorded.
            grid = used.grid if any(used.grid) else self.state.shape.grid
            self.state.update(shape=replace(used, grid=grid))
            self.app.call_later(self.app.run_action, "go('launch')")
        elif kernel:
            self._pick_row()  # Enter then bubbles up to the app, which launches the kernel
        elif self.filter_text:
            event.stop()

    @property
    def places_to_edit(self) -> dict[Place, str]:
        kernel = self.table.selected
        return {kernel.build.defined_at: "the kernel"} if kernel and kernel.build.defined_at else {}

    def action_name_kernel(self) -> None:
        from cudascope.tui.panes import kernel_tools  # would delay the first frame

        kernel_tools.name_kernel(self, self.table.selected)

    def action_block(self) -> None:
        def accept(text: str) -> None:
            block = None if text.strip() in ("", "auto") else parse_dim3(text)
            self.state.update(shape=with_given_block(self.state.shape, block))
            if block is None:
                self._keep_choice_on_cursor()

        now = describe_dim3(self.state.shape.block)
        hint = "such as 256 or 16x16; auto picks a size for each kernel"
        self.app.push_screen(Prompt("Block size", now, accept, hint))

    def action_move(self, rows: int, pages: int = 0) -> None:
        self.table.rows.move(rows, pages)

    def action_sort(self) -> None:
        keys = [None, *(LAUNCHED_SORT_KEYS if self.table.launched_count else ()), *SORT_KEYS]
        self._change_options(sort=_after(self.table.options.sort, keys), reverse=False)

    def action_reverse(self) -> None:
        self._change_options(reverse=not self.table.options.reverse)

    def action_group(self) -> None:
        self._change_options(group=not self.table.options.group, expanded=frozenset())

    def action_expand(self, opened: bool) -> None:
        if (kernel := self.table.selected) and self.table.options.group:
            name, expanded = {template_name(kernel.symbol)}, self.table.options.expanded
            self._change_options(expanded=expanded | name if opened else expanded - name)

    def action_architecture(self) -> None:
        built = self.table.listing.architectures
        if len(built) > 1:
            self._change_options(arch=_after(self.table.options.arch, [None, *built]))
        else:
            self.tell("Only one architecture was built. Press g to check it on another GPU.")

    def action_detail(self) -> None:
        if kernel := self.table.selected:
            detail = render_detail(self.table.assess(kernel), self.state.report.diagnostics)
            self.app.push_screen(Viewer("Kernel", detail))

    def action_tool(self, name: str) -> None:
        """Calls the named function from the `kernel_tools` module on the selected row."""
        from cudascope.tui.panes import kernel_tools  # would delay the first frame

        if self.table.selected:
            getattr(kernel_tools, name)(self, self.selected_row)
        else:
            self.tell("Pane 2 has no kernel to pick yet.")

    @property
    def selected_row(self) -> Row:
        """Returns the selected kernel and its verdict, without any data from the program's run."""
        kernel = self.table.selected
        assert kernel is not None
        return replace(self.table.assess(kernel), kernel=replace(kernel, use=None))

    def action_save_baseline(self) -> None:
        from cudascope.tui.panes import kernel_tools  # would delay the first frame

        kernel_tools.save_baseline(self)

    def action_messages(self) -> None:
        if diagnostics := self.state.report.diagnostics:
            self.app.push_screen(
                Viewer("Messages", render_diagnostics(diagnostics, _MESSAGES_SHOWN))
            )
        else:
            self.tell("There are no compiler messages.")

    def action_output(self) -> None:
        if not (self.state.report.output or self.state.report.activity):
            self.tell("No build has printed anything. To run one: cudascope -- make")
            return
        viewer = LiveViewer("Build output", self.state, lambda: Text(self.state.report.output))
        self.app.push_screen(viewer)

    def action_flags(self) -> None:
        sources, launch = self.state.sources, self.state.launch
        if not sources:
            self.tell("These kernels were compiled by your own build. Change the flags there.")
            return
        example = launch if launch and sources[0].bundled else None

        def accept(text: str) -> None:
            flags = check_flags(text)
            if example:
                self.state.set_launch(replace(example, source=replace(example.source, flags=flags)))
            else:
                self.state.set_flags(flags)

        now = example.source if example else sources[0]
        hint = "as for nvcc: -I include -DN=4 -std=c++20 -G -rdc=true -maxrregcount=64"
        self.app.push_screen(Prompt("Compiler flags", now.flags, accept, hint))

    def _change_options(self, **changes: Unpack[OptionChanges]) -> None:
        self.table.change_options(**changes)
        self._draw()
        self._keep_choice_on_cursor()

    def _keep_choice_on_cursor(self) -> None:
        """Updates the Launch tab to the kernel that is selected in the table.

        It does nothing if the tab has a launch that came from elsewhere, such as an example.
        """
        if self.state.chosen in (None, self._row_launch and self._row_launch.name):
            self._choose_row()

    def _pick_row(self) -> None:
        """Puts the selected kernel in the Launch tab, and shows that tab."""
        self._choose_row()
        kernel = self.table.selected
        if (
            kernel
            and self.state.chosen
            and (not kernel.only_launched or self.state.capture_for(kernel))
        ):
            self.state.choose(self.state.chosen)

    def _choose_row(self) -> None:
        """Puts the selected kernel in the Launch tab.

        A bundled example's kernel gets the example's saved launch. A captured kernel gets its
        captured launch.
        """
        state, kernel = self.state, self.table.selected
        captured = state.capture_for(kernel) if kernel else None
        if kernel is None or (kernel.only_launched and not captured):
            return
        examples = {source.path for source in state.sources if source.bundled}
        for name, saved in state.launches.items() if kernel.origin in examples else ():
            if saved.source.bundled and saved.source.path == kernel.origin:
                state.choose(name)
                return
        left = self._row_launch
        self._row_launch = captured or launch_of_row(kernel, state.report.kernels, state.sources)
        state.choose_row(
            self._row_launch, left, own_block(kernel, state.gpu.arch if state.gpu else None)
        )

    def _follow_launch(self) -> None:
        """Moves the cursor to the kernel that is open in the Launch tab.

        It does so only for an example, a capture or a saved launch.
        """
        launch = self.state.launch
        if launch and launch.source.bundled and launch.source in self.state.sources:
            self.table.draw(self.table.find(lambda kernel: kernel.origin == launch.source.path))
        elif launch and (here := self.state.captures.get(launch.name)):
            if not ((selected := self.table.selected) and here.is_of(selected.symbol)):
                self.table.draw(self.table.find(lambda kernel: here.is_of(kernel.symbol)))
        elif launch and launch.name in self.state.saved_names:
            named = rows_of(launch, self.table.selection.kernels)
            self.table.draw(self.table.find(named.__contains__))
        self._draw()

    def _select_culprit(self) -> None:
        """Moves the cursor to the kernel that failed in the program's last run."""
        symbol, self._culprit = self._culprit, None
        row = symbol and self.table.find(lambda each: bool(each.use) and each.symbol == symbol)
        if isinstance(row, int):
            self.table.draw(row)
            self._draw_summary()
            if self.state.has_own_code:
                self._keep_choice_on_cursor()

    def _draw(self) -> None:
        self._draw_errors()
        self._draw_subtitle()
        self._draw_summary()

    def _draw_errors(self) -> None:
        """Shows the first build errors above the table. With no errors, it may show a warning."""
        report = self.state.report
        errors = [each for each in report.diagnostics if each.severity == "error"]
        lines = [error_line(each.message) for each in errors[:_ERRORS_SHOWN]]
        if report.failed and report.kernels:
            lines.append(
                Text(
                    "The rows are from the last good build. E opens the error; m lists all.", "dim"
                )
            )
        elif not errors:
            unread = (d for d in report.diagnostics if d.hides_kernels and d.severity == "warning")
            if first := next(unread, None):
                lines.append(Text(f"{first.message}. {first.explanation or ''}", "yellow"))
        launch = self.state.launch
        if launch and launch.launch_bounds and not lines:
            bounds = f"__launch_bounds__({launch.launch_bounds})"
            lines.append(Text(f"These figures don't include the {bounds} set in Launch.", "dim"))
        self._error_text = Text("\n").join(lines)
        self._errors.show(self._error_text or None)

    def _draw_subtitle(self) -> None:
        table, options = self.table, self.table.options
        notes = 0 if self.state.hides_examples else len(self.state.report.diagnostics)
        shown, total = len(table.selection.kernels), len(table.listing.kernels)
        built = table.listing.architectures
        block = "auto" if self.state.block_is_open else describe_dim3(self.state.shape.block)
        facts = [
            f"{shown:,} of {total:,}" if shown != total else counted(total, "kernel"),
            f"{table.launched_count:,} launched" if 0 < table.launched_count < total else "",
            f"a: {options.arch or 'every arch'}" if len(built) > 1 else "".join(built),
            "" if table.launched_count == total else f"block {block}",
            f"m: {counted(notes, 'message')}" if notes else "",
        ]
        said = " · ".join(filter(None, facts))
        order = f" · sorted by {options.sort.replace('_', ' ')}" if options.sort else ""
        has_room = len(said + order) <= self.size.width - _SUBTITLE_MARGIN
        self.border_subtitle = Text(said + order if has_room else said)

    def _draw_summary(self) -> None:
        lines = self.content_size.height - len(self.query("Input"))
        if self._error_text and (width := self.content_size.width):
            lines -= min(_ERROR_LINES, len(self._error_text.wrap(self.app.console, width)))
        self._preview.redraw(
            lines, is_focused=self.has_focus_within or not self.state.all_panes_shown
        )


def _after(current: T, choices: Sequence[T]) -> T:
    """Returns the choice that follows `current`, wrapping round at the end."""
    return choices[(choices.index(current) + 1) % len(choices)]
