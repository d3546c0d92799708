"""Formats how a program used a kernel: its launch count, shapes and GPU time."""

from collections.abc import Iterator

from rich.text import Text

from cudascope.model.hardware.fill import Fill
from cudascope.model.kernels.kernel import Kernel, Use
from cudascope.model.kernels.names import fit_name
from cudascope.model.kernels.speed import slowdown_of, timed_before
from cudascope.model.launches.shape import describe_dim3, describe_shape
from cudascope.model.sizes import ceil_div
from cudascope.render.times import change_words, short_time
from cudascope.render.words import counted, percent

_SHORTEST_OPERATION = 6


def format_gpu_time(use: Use) -> str:
    """Formats the kernel's total GPU time, with a leading > if some launches were not timed."""
    if use.gpu_ms is None:
        return "?" if use.launches else ""
    return (">" if use.timed_launches < use.launches else "") + short_time(use.gpu_ms)


def format_launch_time(use: Use) -> str:
    if use.launch_ms is None:
        return "?" if use.launches else ""
    return short_time(use.launch_ms)


def fit_title(title: str, width: int) -> str:
    """Shortens a title such as "for_each at main.cu:48" to `width`, keeping its line number."""
    if len(title) <= width:
        return title
    operation, _, place = title.partition(" at ")
    ending = f"… at {place}"
    if width - len(ending) < min(len(operation), _SHORTEST_OPERATION):
        operation, ending = title, f"…:{place.rpartition(':')[2]}"
    return operation[: max(0, width - len(ending))] + ending


def fit_label(kernel: Kernel, width: int) -> str:
    """Returns the kernel's name for a table, shortened to `width`.

    Some library kernels get a clearer title instead, such as "for_each at main.cu:48".
    """
    return fit_title(kernel.title, width) if kernel.title else fit_name(kernel.symbol, width)


def speed_line(kernel: Kernel) -> Text | None:
    """Returns a line that compares a kernel's time per launch in this run and in an earlier run.

    Returns None if either time is unknown.
    """
    use = kernel.use
    if use is None or (earlier := timed_before(use)) is None:
        return None
    change = change_words(slowdown_of(kernel))
    then = format_launch_time(earlier)
    if earlier.launches != use.launches:
        then += f", in {counted(earlier.launches, 'launch', 'launches')}"
    return Text.assemble(f"{format_launch_time(use)} per launch, ", change, f" before ({then}).")


def fill_line(fill: Fill) -> Text:
    """Says how much of the GPU a grid fills, and how many of its blocks run at once."""
    said = f"The grid fills {percent(fill.fraction)} of the GPU: {counted(fill.blocks, 'block')}"
    if fill.leaves_sms_idle:
        return Text(f"{said} for {fill.sm_count} SMs.", "yellow")
    if fill.blocks <= fill.wave:
        return Text(f"{said}, of the {fill.wave:,} that fit at once.")
    return Text(f"{said}, in {ceil_div(fill.blocks, fill.wave):,} waves of up to {fill.wave:,}.")


def format_block(use: Use) -> str:
    """Formats the kernel's block size, with a + if it was also launched with other block sizes."""
    if use.shape is None:
        return "?"
    others = any(shape.block != use.shape.block for shape, _ in use.shapes)
    return describe_dim3(use.shape.block) + ("+" if others else "")


def format_grid(use: Use) -> str:
    """Formats the kernel's grid size, with a + if it was also launched with other grid sizes."""
    if use.shape is None:
        return "?"
    if not (use.code or any(use.shape.grid)):
        return "many"
    others = any(shape.grid != use.shape.grid for shape, _ in use.shapes)
    return describe_dim3(use.shape.grid) + ("+" if others else "")


def use_lines(use: Use) -> Iterator[Text]:
    if use.refused and use.shape:
        yield Text(f"{use.refused:,} refused, the first with {describe_shape(use.shape)}", "red")
    if use.launches:
        total = counted(use.launches, "launch", "launches")
        share = "" if use.share is None else f", {percent(use.share)} of all kernels' time"
        yield Text(f"{total}, GPU time {format_gpu_time(use)}{share}")
    for shape, launches in use.shapes:
        said = describe_shape(shape).replace("grid 0x0x0", "other grids")
        yield Text(f"{launches:>12,}  {said}")
    if rest := use.launches - sum(launches for _, launches in use.shapes):
        yield Text(f"{rest:>12,}  other shapes")
