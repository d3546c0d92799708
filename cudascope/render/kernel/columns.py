"""Defines and lays out the kernel table's columns, and draws the compiler's messages."""

from collections.abc import Callable, Iterable, Sequence

from msgspec import Struct
from msgspec.structs import replace
from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.text import Text

from cudascope.actions.kernel.verdict import Row
from cudascope.model.kernels.changes import spilled
from cudascope.model.kernels.kernel import Diagnostic, Kernel, Use
from cudascope.model.kernels.names import fit_name
from cudascope.model.sizes import format_size
from cudascope.render.kernel.launched import format_block, format_gpu_time, format_grid

UNKNOWN = "?"
_NARROWEST_NAME = 16
_LIMITERS = {"registers": "regs", "shared memory": "smem", "barriers": "bars", "blocks": "slots"}
_SEVERITY_STYLES = {"error": "bold red", "warning": "yellow", "info": "dim"}

Cell = tuple[str, str]  # its text and style


class Column(Struct, frozen=True):
    key: str
    title: str
    width: int
    cell: Callable[[Row], Cell]
    figure: str | None = None  # the Kernel field whose change is shown beside the cell


def _figure(value: int | None, width: int = 6, alarm: str = "") -> Cell:
    """Returns a cell for a number, shortened to fit `width`.

    A value above 0 is drawn in the style `alarm`. Zero and unknown values are dim.
    """
    if value is None:
        return UNKNOWN, "dim"
    fitting = (each for each in (f"{value:,}", str(value)) if len(each) <= width)
    text = next(fitting, None) or format_size(value).replace(" ", "")[:-2]
    return text, alarm if value else "dim"


def stack_is_open(kernel: Kernel) -> bool:
    """Whether the kernel's total stack size is unknown, as with recursion.

    A log doesn't say so directly. There it is inferred when the kernel has no cumulative stack size
    but a callee has a stack frame.
    """
    if kernel.unbounded_stack is not None:
        return kernel.unbounded_stack
    return kernel.cumulative_stack is None and any(each.stack_frame for each in kernel.callees)


def _stack(row: Row) -> Cell:
    """Returns the stack cell. "120×n" means 120 bytes per recursive call; "16+?" at least 16."""
    kernel = row.kernel
    if not stack_is_open(kernel):
        return _figure(kernel.cumulative_stack or kernel.stack_frame)
    if frames := [callee.stack_frame or 0 for callee in kernel.callees if callee.recursive]:
        return f"{_figure(max(frames), 4)[0]}×n", "yellow"
    return f"{_figure(kernel.stack_frame, 4)[0]}+?", "yellow"


def _spills(row: Row) -> Cell:
    return _figure((spilled(row.kernel) or (None,))[0], 5, alarm="yellow")


def _occupancy(row: Row) -> Cell:
    found = row.verdict.occupancy
    return (UNKNOWN, "dim") if found is None else (f"{found.fraction:.0%}", "")


def _limiter(row: Row) -> Cell:
    found = row.verdict.occupancy
    if found is None or not found.limiters or found.fraction == 1:
        return "", ""
    return _LIMITERS.get(found.limiters[0], found.limiters[0]), "dim"


def _largest_block(row: Row) -> Cell:
    most = row.verdict.max_threads
    text, style = _figure(most)
    return text, "bold red" if most is not None and most < row.shape.block_threads else style


def _use_column(key: str, title: str, width: int, text_of: Callable[[Use], str]) -> Column:
    """Makes a column about the kernel's launches in the user's program, filled by `text_of`."""

    def cell(row: Row) -> Cell:
        text = text_of(row.kernel.use) if row.kernel.use else ""
        fitted = text if len(text) <= width else f"{text[: width - 1]}…"
        return fitted, "dim" if text in ("0", UNKNOWN) else ""

    return Column(key, title, width, cell)


def _launches(use: Use) -> str:
    if not use.launches:
        return "refused" if use.refused else "old"
    return f"{use.launches:,}" if use.launches < 10**7 else f"{use.launches // 10**6:,} M"


def _dynamic_shared(use: Use) -> str:
    return _figure(use.shape.dynamic_shared if use.shape else None)[0]


def kernel_title(kernel: Kernel) -> str:
    return fit_name(kernel.symbol) + (f" ({kernel.arch})" if kernel.arch else "")


def verdict_mark(launchable: bool | None) -> Cell:
    return {True: ("✓", "green"), False: ("✗", "bold red"), None: (UNKNOWN, "dim")}[launchable]


COLUMNS = (
    Column("arch", "arch", 7, lambda row: (row.kernel.arch or UNKNOWN, "dim")),
    Column("registers", "regs", 4, lambda row: _figure(row.kernel.registers), "registers"),
    Column("stack", "stack", 6, _stack, "stack_frame"),
    Column("spills", "spill", 5, _spills, "spill_stores"),
    Column("shared", "shared", 6, lambda row: _figure(row.kernel.shared), "shared"),
    Column("constant", "cmem", 5, lambda row: _figure(row.kernel.constant, 5)),
    Column("barriers", "bar", 3, lambda row: _figure(row.kernel.barriers)),
    Column("max_threads", "max", 5, _largest_block),
    Column("occupancy", "occ", 4, _occupancy),
    Column("limiter", "limit", 5, _limiter),
)
_USE_COLUMNS = (
    _use_column("launches", "launches", 9, _launches),
    _use_column("time", "GPU time", 8, format_gpu_time),
    _use_column("grid", "grid", 11, format_grid),
    _use_column("block", "block", 8, format_block),
    _use_column("dynamic", "dynamic", 7, _dynamic_shared),
)
# These replace the short titles, in this order, as far as there is room.
_FULL_TITLES = {
    "max_threads": "max block",
    "limiter": "limited by",
    "barriers": "barriers",
    "registers": "registers",
    "occupancy": "occupancy",
    "constant": "constant",
    "spills": "spills",
}
_DROPPED_FIRST = ("constant", "barriers", "limiter", "shared", "stack", "spills")
_DROPPED_FIRST_OF_LAUNCHED = (
    *("constant", "barriers", "arch", "max_threads", "limiter", "grid", "stack"),
    *("dynamic", "shared", "spills", "block"),
)
_LESSER = ("constant", "barriers", "limiter")  # dropped before any name is shortened
_CHANGE_WIDTH = 5


class Layout:
    """Chooses the columns that fit a width, and draws the heading and the rows.

    `changed` names the figures that need room for a ▲▼ mark.
    """

    def __init__(
        self,
        width: int,
        *,
        show_arch: bool,
        changed: Iterable[str] = (),
        launched: bool = False,
        longest_name: int = _NARROWEST_NAME,
    ) -> None:
        self._changed = set(changed)
        self.columns = [column for column in COLUMNS if show_arch or column.key != "arch"]
        dropped: Sequence[str] = _DROPPED_FIRST
        narrowest = max(_NARROWEST_NAME, min(longest_name, width // 3))
        if launched:
            *before, dynamic = _USE_COLUMNS
            self.columns[:0] = before
            self.columns.insert([each.key for each in self.columns].index("shared") + 1, dynamic)
            dropped, narrowest = _DROPPED_FIRST_OF_LAUNCHED, width // 3  # libraries' names are long
        for key in dropped:
            wanted = max(narrowest, longest_name) if key in _LESSER else narrowest
            if width - self._figures_width < wanted:
                self.columns = [column for column in self.columns if column.key != key]
        self.name_width = max(4, width - self._figures_width)

    def make_room_for_titles(self, longest_name: int) -> None:
        """Drops the constant, barriers and limiter columns, in that order, to fit full titles.

        It stops once the full titles and the longest name fit. If they never would, it drops none.
        """
        for count in range(len(_LESSER) + 1):
            kept = [each for each in self.columns if each.key not in _LESSER[:count]]
            freed = sum(each.width + 1 for each in self.columns if each not in kept)
            extra = sum(len(_FULL_TITLES[c.key]) - c.width for c in kept if c.key in _FULL_TITLES)
            if self.name_width + freed - extra >= longest_name:
                self.columns, self.name_width = kept, self.name_width + freed
                return

    def spell_out_titles(self, longest_name: int) -> None:
        """Replaces short column titles with full titles, while the longest name still fits."""
        columns = {column.key: column for column in self.columns}
        for key, title in _FULL_TITLES.items():
            if column := columns.get(key):
                extra = len(title) - column.width
                if self.name_width - extra < longest_name:
                    break
                columns[key] = replace(column, title=title, width=len(title))
                self.name_width -= extra
        self.columns = list(columns.values())

    @property
    def _figures_width(self) -> int:
        changes = sum(_CHANGE_WIDTH for column in self.columns if column.figure in self._changed)
        return 2 + changes + sum(column.width + 1 for column in self.columns)

    def heading(self, sorted_by: str | None = None) -> Text:
        def title(key: str, text: str) -> Cell:
            return text, "bold underline" if key == sorted_by else "bold"

        titles = [title(column.key, column.title) for column in self.columns]
        return self._line((" ", ""), Text(*title("name", "kernel")), titles, {})

    def line(self, row: Row, label: str | None = None, *, failed: bool = False) -> Text:
        """Draws a row. `failed` marks a kernel that launched, and then faulted or hung."""
        suffix, style = _remark(row)
        suffix = suffix[: self.name_width // 2]
        name = Text(label or fit_name(row.kernel.symbol, self.name_width - len(suffix)))
        name.append(suffix, style)
        cells = [column.cell(row) for column in self.columns]
        mark = verdict_mark(False if failed else row.verdict.launchable)
        return self._line(mark, name, cells, row.growth)

    def _line(self, mark: Cell, name: Text, cells: list[Cell], growth: dict[str, int]) -> Text:
        name.truncate(self.name_width, overflow="ellipsis", pad=True)
        line = Text.assemble(mark, " ", name, no_wrap=True)
        for column, (text, style) in zip(self.columns, cells, strict=True):
            line.append(" " * (column.width + 1 - len(text)))
            line.append(text, style)
            if column.figure in self._changed:
                text, style = change_mark(growth.get(column.figure, 0))
                line.append(text.ljust(_CHANGE_WIDTH), style)
        return line


def _remark(row: Row) -> Cell:
    """Returns the note after a kernel's name: "stale", "new", "in FILE" or "".

    "in FILE" marks a kernel whose file is in the build's folder but may not be part of the build.
    """
    kernel = row.kernel
    if kernel.stale:
        return " stale", "yellow"
    if kernel.build.only_found and kernel.origin:
        return f" in {kernel.origin.rpartition('/')[2]}", "dim"
    return " new" if row.is_new else "", "cyan"


def change_mark(difference: int) -> Cell:
    if not difference:
        return "", ""
    size = abs(difference)
    amount = str(size) if size < 10_000 else f"{size // 1024}K"
    return (f"▲{amount}", "bold red") if difference > 0 else (f"▼{amount}", "bold green")


def render_diagnostics(
    diagnostics: Sequence[Diagnostic], most: int | None = None
) -> RenderableType:
    """Lists at most `most` compiler messages with their explanations, errors first."""
    order = list(_SEVERITY_STYLES)
    lines: list[RenderableType] = []
    for each in sorted(diagnostics, key=lambda each: order.index(each.severity))[:most]:
        lines.append(Text(each.message, _SEVERITY_STYLES[each.severity]))
        if each.explanation:
            lines.append(Padding(Text(each.explanation), (0, 0, 0, 2), expand=False))
    if most is not None and len(diagnostics) > most:
        lines.append(
            Text(f"and {len(diagnostics) - most:,} more; cudascope report lists them all", "dim")
        )
    return Group(*lines)
