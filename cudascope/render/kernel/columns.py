"""Defines the kernel table's columns, and draws the compiler's messages."""

import re
from collections.abc import Callable, Sequence

from msgspec import Struct
from msgspec.structs import replace
from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.text import Text

from cudascope.actions.kernel.verdict import Row
from cudascope.model.kernels.changes import spilled
from cudascope.model.kernels.kernel import Diagnostic, Kernel, Use
from cudascope.model.kernels.names import fit_name
from cudascope.model.kernels.speed import slowdown_of
from cudascope.model.sizes import format_size
from cudascope.render.charts import bar
from cudascope.render.kernel.launched import (
    format_block,
    format_gpu_time,
    format_grid,
    format_launch_time,
)
from cudascope.render.times import speed_mark
from cudascope.render.words import percent

UNKNOWN = "?"
TIME = "time"  # the `Column.figure` of the column for time per launch
_SHARE_BAR = 7
_LIMITERS = {"registers": "regs", "shared memory": "smem", "barriers": "bars", "blocks": "slots"}
_SEVERITY_STYLES = {"error": "bold red", "warning": "yellow", "info": "dim"}

Cell = tuple[str, str]  # its text and style


class Column(Struct, frozen=True):
    key: str
    title: str
    width: int
    cell: Callable[[Row], Cell]
    figure: str | None = None  # TIME, or the Kernel field whose change is shown beside the cell


def _figure(value: int | None, width: int = 6, alarm: str = "") -> Cell:
    """Returns a cell for a number. One wider than `width` is abbreviated, as in 12.5K.

    `alarm` is the style for a value above 0. Zero and unknown values are dim.
    """
    if value is None:
        return UNKNOWN, "dim"
    fitting = (each for each in (f"{value:,}", str(value)) if len(each) <= width)
    text = next(fitting, None) or format_size(value).replace(" ", "")[:-2]
    if len(text) > width:
        text = re.sub(r"\.\d+", "", text)
    return text, alarm if value else "dim"


def stack_is_open(kernel: Kernel) -> bool:
    """Whether the kernel's total stack size is unknown, as with recursion."""
    if kernel.unbounded_stack is not None:
        return kernel.unbounded_stack
    # A build log doesn't say so directly. The sign is that ptxas printed no cumulative stack size,
    # although a callee has a stack frame.
    return kernel.cumulative_stack is None and any(each.stack_frame for each in kernel.callees)


def _stack(row: Row) -> Cell:
    """Returns the table cell for a kernel's stack size.

    "120×n" means 120 bytes per recursive call, and "16+?" means at least 16 bytes.
    """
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
    """Makes a table column for one launch statistic, such as each kernel's launch count.

    `text_of` returns the text for one kernel's cell.
    """

    def cell(row: Row) -> Cell:
        if (use := row.kernel.use) is None:
            return "", ""
        text = text_of(use)
        fitted = text if len(text) <= width else f"{text[: width - 1]}…"
        return fitted, "dim" if use.is_old or text in ("0", UNKNOWN) else ""

    return Column(key, title, width, cell)


def _launches(use: Use) -> str:
    if not use.launches:
        return "refused" if use.refused else ""
    return f"{use.launches:,}" if use.launches < 10**6 else f"{use.launches / 10**6:,.1f} M"


def _share(row: Row) -> Cell:
    use = row.kernel.use
    if use is None or use.share is None:
        return UNKNOWN if use and use.launches else "", "dim"
    about = "~" if use.timed_launches < use.launches else ""
    return about + percent(use.share), "dim" if use.is_old else ""


def _share_bar(row: Row) -> Cell:
    use = row.kernel.use
    if use is None or use.share is None:
        return "", ""
    return bar(use.share, _SHARE_BAR).plain.replace("·", " "), "dim" if use.is_old else "cyan"


def _fill(row: Row) -> Cell:
    if (fill := row.launched_fill) is None:
        return UNKNOWN if row.kernel.use and row.kernel.use.launches else "", "dim"
    return percent(fill.fraction), "yellow" if fill.leaves_sms_idle else ""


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
USE_COLUMNS = (
    _use_column("launches", "launches", 8, _launches),
    replace(_use_column("per_launch", "per launch", 11, format_launch_time), figure=TIME),
    Column("time", "share", 5, _share),
    Column("share_bar", "", _SHARE_BAR, _share_bar),
    _use_column("total", "GPU time", 8, format_gpu_time),
    _use_column("grid", "grid", 11, format_grid),
    _use_column("block", "block", 8, format_block),
)
DYNAMIC_SHARED = _use_column("dynamic", "dynamic", 7, _dynamic_shared)
FILL = Column("fill", "fills", 5, _fill)


def change_cell(row: Row, figure: str) -> Cell:
    """Returns the ▲ or ▼ mark that shows how the row's `figure`, such as its time, changed.

    A time that was measured on older code is marked "old" instead.
    """
    if figure != TIME:
        return change_mark(row.growth.get(figure, 0))
    if row.kernel.use and row.kernel.use.is_old:
        return "old", "yellow"
    return speed_mark(slowdown_of(row.kernel))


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
