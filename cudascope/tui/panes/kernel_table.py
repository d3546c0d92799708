"""The kernel table. It filters and sorts the rows, and tracks the selected one."""

from collections.abc import Callable, Set
from typing import TypedDict, Unpack

from msgspec.structs import replace
from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Vertical

from cudascope.actions.kernel.verdict import Row, report_row
from cudascope.actions.launch.lookup import MOST_ROWS_TO_NAME
from cudascope.actions.program.kernels import growth_since_last_run
from cudascope.actions.report import listing
from cudascope.actions.report.listing import LAUNCHED_SORT_KEYS, KernelListing, Selection
from cudascope.model.hardware.compatibility import kernels_for
from cudascope.model.hardware.gpu import Gpu
from cudascope.model.kernels.changes import Baseline
from cudascope.model.kernels.kernel import Kernel
from cudascope.model.kernels.lookalikes import fit_names
from cudascope.model.kernels.names import short_name
from cudascope.model.kernels.speed import slowdown_of
from cudascope.render.kernel.columns import TIME
from cudascope.render.kernel.layout import Layout, remark
from cudascope.tui.report_updates import Update
from cudascope.tui.state import State
from cudascope.tui.widgets.rich_view import RichView
from cudascope.tui.widgets.rows import Rows

_ROOMY_NAME = 40


class OptionChanges(TypedDict, total=False):
    """New values for some fields of `TableOptions`."""

    query: str
    sort: str | None
    reverse: bool
    arch: str | None
    group: bool
    expanded: frozenset[str]


class KernelTable(Vertical):
    def __init__(self, state: State) -> None:
        super().__init__()
        self._state = state
        self.listing = KernelListing()
        self.options = listing.TableOptions()
        self.selection = Selection()
        self.rows = Rows()
        self._heading = RichView()
        self._baseline: Baseline | None = None
        self._changed: Set[str] = set()
        self.launched_count = 0

    def compose(self) -> ComposeResult:
        yield from (self._heading, self.rows)

    def on_rows_resized(self) -> None:
        self.draw()

    @property
    def selected(self) -> Kernel | None:
        kernels, cursor = self.selection.kernels, self.rows.cursor
        return kernels[cursor] if cursor < len(kernels) else None

    @property
    def gpu(self) -> Gpu | None:
        """Returns the GPU that the table's verdicts are for, or None.

        It is the selected GPU if the build has one architecture, or if the table is filtered to an
        architecture that this GPU would load. Otherwise it is None, and each row is judged on its
        own architecture.
        """
        gpu, shown = self._state.gpu, self.options.arch
        if gpu is None or len(self.listing.architectures) <= 1:
            return gpu
        return gpu if shown in self._for_target else None

    @property
    def _for_target(self) -> list[str | None]:
        """Returns the architectures, among those built, whose code the selected GPU would load."""
        if (gpu := self._state.gpu) is None:
            return []
        built = [Kernel(None, arch) for arch in self.listing.architectures]
        return [each.arch for each in kernels_for(built, gpu.arch)]

    def assess(self, kernel: Kernel) -> Row:
        if (grown := growth_since_last_run(kernel)) is not None:
            return replace(report_row(kernel, self.gpu, self._state.shape, None), growth=grown)
        return report_row(kernel, self.gpu, self._state.shape, self._baseline)

    def load(self, update: Update) -> None:
        """Shows the rows in `update`.

        Once the user's program has launched a kernel, the table is sorted by GPU time, unless the
        user has chosen another order.
        """
        launched = (
            [each for each in update.listing.kernels if each.use] if self._state.launched else []
        )
        self._baseline, self._changed = update.baseline, update.changed | _changed_in(launched)
        before, self.listing = self.listing, update.listing
        had_launched, self.launched_count = self.launched_count, len(launched)
        sort = self.options.sort
        if launched and not had_launched:
            sort = sort or "time"
        elif not launched and sort in LAUNCHED_SORT_KEYS:
            sort = None
        # While a running program reorders the rows, a cursor on the top row stays at the top.
        at_top = update.same_build and self.rows.cursor == 0
        if at_top or sort != self.options.sort:
            self.change_options(sort=sort)
        else:
            self.change_options()
        if self.listing.architectures != before.architectures:
            self.show_targets_architecture()

    def show_targets_architecture(self) -> None:
        """Filters the table to the architecture that the selected GPU would load.

        It clears the filter instead if the GPU would load none or several, or if only one
        architecture was built.
        """
        built, own = self.listing.architectures, self._for_target
        self.change_options(arch=own[0] if len(own) == 1 and len(built) > 1 else None)

    def change_options(self, **changes: Unpack[OptionChanges]) -> None:
        """Applies `changes` to the table's options, then filters and sorts the rows again.

        The cursor goes to the top after a new sort order or a new filter. After any other change,
        including clearing the filter, it stays on its kernel.
        """
        before, cursor = self.selected, self.rows.cursor
        self.options = replace(self.options, **changes)
        self.selection = self.listing.select(self.options, self.gpu, self._state.shape)
        if changes.keys() & {"sort", "reverse", "query"} and (
            self.options.query or "query" not in changes
        ):
            self.draw(0)
        elif before is None or (self.selected or Kernel("")).symbol == before.symbol:
            self.draw(cursor)
        else:
            self.draw(self._successor(before))

    def _successor(self, before: Kernel) -> int | None:
        """Finds the kernel `before` in the rebuilt table.

        Returns its row index, or None if it is gone.
        """
        same = self.find(lambda kernel: kernel.symbol == before.symbol)
        if same is not None or len(self.selection.kernels) > MOST_ROWS_TO_NAME:
            return same
        # Editing a kernel's parameters changes its symbol, so try its file and short name.
        name = short_name(before.symbol)
        return self.find(lambda k: k.origin == before.origin and short_name(k.symbol) == name)

    def find(self, wanted: Callable[[Kernel], bool]) -> int | None:
        """Returns the index of a row that `wanted` accepts, or None. Prefers the selected row."""
        if self.selected and wanted(self.selected):
            return self.rows.cursor
        return next((at for at, each in enumerate(self.selection.kernels) if wanted(each)), None)

    def draw(self, cursor: int | None = None) -> None:
        """Fits the columns and names to the width, and redraws. `cursor` is a row to move to."""
        kernels, labels = self.selection.kernels, self.selection.labels
        mixed = self.options.arch is None and len(self.listing.architectures) > 1
        mixed = mixed or bool(self.listing.built_elsewhere(self.options.arch, self.gpu))
        width, launched = self.rows.line_width - 1, bool(self.launched_count)
        named = kernels[:MOST_ROWS_TO_NAME]
        whole = (len(each.title or short_name(each.symbol)) for each in named)
        layout = Layout(
            width,
            show_arch=mixed,
            changed=self._changed,
            launched=launched,
            longest_name=max(whole, default=0),
        )
        names: dict[str | None, str] = {}
        if len(kernels) <= MOST_ROWS_TO_NAME:
            baseline = self._baseline
            any_new = any(not baseline.counterpart(each) for each in kernels) if baseline else False
            remarks = (remark(k, is_new=any_new)[0] for k in kernels if not k.build.only_found)
            remark_width = min(layout.name_width // 2, max(map(len, remarks), default=0))
            untitled = (each.symbol for each in kernels if not each.title)
            names = fit_names(untitled, layout.name_width - remark_width)
            titles = (each.title or "" for each in kernels)
            longest = max(map(len, [*names.values(), *titles, *labels.values()]), default=0)
            longest += remark_width
            names_a_file = any(each.build.only_found for each in kernels)  # as "name in file.o"
            longest = max(longest, _ROOMY_NAME) if names_a_file else longest
            layout.make_room_for_titles(longest)
            layout.spell_out_titles(longest)
            # On a wide screen the figures stay near their names.
            layout.name_width = min(layout.name_width, max(_ROOMY_NAME, longest))
        else:
            layout.spell_out_titles(_ROOMY_NAME)

        def line(row: int) -> Text:
            kernel = kernels[row]
            label = labels.get(row) or (None if kernel.title else names.get(kernel.symbol))
            result = self._state.program_result
            failed = bool(result and result.failure_of(kernel))
            return layout.line(self.assess(kernel), label, failed=failed)

        self._heading.show(layout.heading(self.options.sort))
        self.rows.set_rows(len(kernels), line, cursor)


def _changed_in(launched: list[Kernel]) -> set[str]:
    """Returns the figures, such as "registers", that changed in any kernel since the last run.

    Their columns need room for a ▲ or ▼ mark.
    """
    changed = {figure for each in launched for figure in growth_since_last_run(each) or ()}
    # A time measured on older code needs room too, for the mark "old".
    if any(slowdown_of(each) or (each.use and each.use.is_old) for each in launched):
        changed.add(TIME)
    return changed
