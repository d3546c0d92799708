"""Helpers that the rules use to find a launch shape that fits, and to format shapes as text."""

from math import prod

from msgspec.structs import replace

from cudascope.diagnosis.rules.case import Case
from cudascope.model.finding import Change, Fix
from cudascope.model.launches.shape import Dim3, Shape
from cudascope.model.sizes import ceil_div, round_up


def describe(dim: Dim3) -> str:
    return "×".join(f"{extent:,}" for extent in _significant(dim))


def declare(**dims: Dim3) -> str:
    """The C++ line for these dimensions, such as `dim3 grid(8), block(32, 16);`."""
    declarators = (
        f"{name}({', '.join(map(str, _significant(dim)))})" for name, dim in dims.items()
    )
    return f"dim3 {', '.join(declarators)};"


def axes_over(dim: Dim3, limits: Dim3) -> list[tuple[str, int, int]]:
    """Returns (axis name, extent, limit) for each axis of `dim` that is over its limit."""
    axes = zip("xyz", dim, limits, strict=True)
    return [(axis, extent, limit) for axis, extent, limit in axes if extent > limit]


def over_axis_limit(what: str, axis: str, extent: int, limit: int) -> str:
    return f"A {what}'s {axis} dimension can be at most {limit:,}; you asked for {extent:,}."


def whole_clusters(grid: Dim3, cluster: Dim3) -> Dim3:
    x, y, z = (round_up(blocks, step or 1) for blocks, step in zip(grid, cluster, strict=True))
    return x, y, z


def shrink(dim: Dim3, limits: Dim3, most: int) -> Dim3:
    """Shrinks a block or cluster so that each axis fits `limits`, and x*y*z is at most `most`."""
    x, y, z = map(min, dim, limits)
    # Halve y and z first, because coalescing depends on x.
    while x * y * z > most and y * z > 1:
        y, z = (y, ceil_div(z, 2)) if z >= y else (ceil_div(y, 2), z)
    if x > most:
        # Tiled kernels and reductions usually expect a power of two.
        x = 1 << (most.bit_length() - 1)
    return x, y, z


def with_block(case: Case, block: Dim3) -> Shape:
    """Returns the launch's shape with a new block, and a grid resized to cover the same threads."""
    old = case.shape
    x, y, z = (ceil_div(old.grid[axis] * old.block[axis], block[axis]) for axis in range(3))
    return replace(old, block=block, grid=whole_clusters((x, y, z), case.cluster or (1, 1, 1)))


def reshape_fix(case: Case, summary: str, shape: Shape) -> Fix:
    """Returns a fix that changes the launch to `shape`, with `summary` as its text.

    If the grid is unknown, empty or too large, the fix has only the text, and can't be applied
    automatically.
    """
    if (
        not case.grid_is_known
        or prod(shape.grid) == 0
        or axes_over(shape.grid, case.gpu.arch.max_grid)
    ):
        return Fix(f"{summary}.")
    return Fix(
        f"{summary}: block {describe(shape.block)}, grid {describe(shape.grid)}.",
        declare(grid=shape.grid, block=shape.block),
        Change(shape=shape),
    )


def _significant(dim: Dim3) -> tuple[int, ...]:
    return dim[: 3 if dim[2] != 1 else 2 if dim[1] != 1 else 1]
