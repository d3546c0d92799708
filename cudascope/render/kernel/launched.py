"""Formats a program's use of a kernel: its launch count, shapes and GPU time."""

from collections.abc import Iterator

from rich.text import Text

from cudascope.model.kernels.kernel import Use
from cudascope.model.launches.shape import describe_shape, format_dim3
from cudascope.render.words import counted


def format_gpu_time(use: Use) -> str:
    """Formats the kernel's total GPU time, with a leading > if some launches were not timed."""
    if use.gpu_ms is None:
        return "?" if use.launches else ""
    ms = use.gpu_ms
    amount, unit = (ms * 1000, "us") if ms < 1 else (ms, "ms") if ms < 1000 else (ms / 1000, "s")
    digits = f"{amount:.1f}" if amount < 99.95 else f"{amount:,.0f}"
    over = ">" if use.timed_launches < use.launches else ""
    return f"{over}{digits} {unit}"


def format_block(use: Use) -> str:
    """Formats the kernel's block size, with a + if it was also launched with other block sizes."""
    if use.shape is None:
        return "?"
    others = any(shape.block != use.shape.block for shape, _ in use.shapes)
    return format_dim3(use.shape.block) + ("+" if others else "")


def format_grid(use: Use) -> str:
    """Formats the kernel's grid size, with a + if it was also launched with other grid sizes."""
    if use.shape is None:
        return "?"
    if not (use.code or any(use.shape.grid)):
        return "many"
    others = any(shape.grid != use.shape.grid for shape, _ in use.shapes)
    return format_dim3(use.shape.grid) + ("+" if others else "")


def use_lines(use: Use) -> Iterator[Text]:
    if use.refused and use.shape:
        yield Text(f"{use.refused:,} refused, the first with {describe_shape(use.shape)}", "red")
    if use.launches:
        total = counted(use.launches, "launch", "launches")
        yield Text(f"{total}, GPU time {format_gpu_time(use)}")
    for shape, launches in use.shapes:
        said = describe_shape(shape).replace("grid 0,0,0", "other grids")
        yield Text(f"{launches:>12,}  {said}")
    if rest := use.launches - sum(launches for _, launches in use.shapes):
        yield Text(f"{rest:>12,}  other shapes")
