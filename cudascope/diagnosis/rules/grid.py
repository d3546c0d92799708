"""Rules on a grid's size: the GPU's limits, and how many blocks can be resident at once."""

from math import prod

from msgspec.structs import replace

from cudascope.diagnosis.rules.case import Breach, Case, Results, Unchecked, breach
from cudascope.diagnosis.rules.geometry import axes_over, declare, describe, over_axis_limit
from cudascope.model.codes import COOPERATIVE_TOO_LARGE, INVALID_VALUE, NOT_SUPPORTED
from cudascope.model.finding import Change, Fix
from cudascope.model.hardware.occupancy import Occupancy

_CLUSTERED_BLOCKS_PER_SM = 8  # the most that has been seen to launch


def grid_size(case: Case) -> Results:
    """Checks that the grid has blocks, and fits the GPU's limit on each axis."""
    arch, grid = case.gpu.arch, case.shape.grid
    limits = f"On {arch.name} a grid can be up to {describe(arch.max_grid)} in x, y and z."
    if case.shape.blocks == 0:
        yield breach(
            INVALID_VALUE,
            "grid-size",
            f"The grid is {describe(grid)}, so it has no blocks.",
            [limits, "A block count of n / threads is 0 whenever n is less than threads."],
            [
                Fix(
                    "Round the block count up, and skip the launch when there is no work.",
                    f"if (n > 0) {case.code_name}<<<(n + threads - 1) / threads, threads>>>(...);",
                )
            ],
        )
    elif too_long := axes_over(grid, arch.max_grid):
        summary = " ".join(over_axis_limit("grid", *each) for each in too_long)
        yield breach(INVALID_VALUE, "grid-size", summary, [limits], [_shorter_grid(case)])


def _shorter_grid(case: Case) -> Fix:
    max_grid, (x, y, z) = case.gpu.arch.max_grid, case.shape.grid
    axis, moved = ("y", (y, 1, z)) if y > max_grid[1] else ("z", (z, y, 1))
    if x != 1 or case.cluster or axes_over(moved, max_grid):
        return Fix("Launch fewer blocks, and cover the rest of the work with a grid-stride loop.")
    return Fix(
        f"Move that dimension to x. The kernel must then use blockIdx.x, not blockIdx.{axis}.",
        declare(grid=moved),
        Change(shape=replace(case.shape, grid=moved)),
    )


def cooperative_grid(case: Case) -> Results:
    """Checks that all the blocks of a cooperative launch fit on the GPU at once."""
    if not case.shape.cooperative:
        return
    resident, sm_count = case.occupancy, case.gpu.sm_count
    if not case.gpu.arch.cooperative_launch:
        yield breach(
            NOT_SUPPORTED,
            "cooperative-grid",
            f"{case.gpu.name} does not support cooperative launches.",
            ["It needs sm_60 or later, and a driver mode that supports it."],
            [Fix("Split the kernel in two at each grid.sync(), and launch the parts in turn.")],
        )
    elif resident is None or resident.blocks_per_sm == 0 or case.figures_may_change:
        yield Unchecked("cooperative-grid")
    elif sm_count is not None and case.shape.blocks > resident.blocks_per_sm * sm_count:
        yield _too_many_to_be_resident(case, resident, sm_count)
    elif case.shape.blocks > _surely_resident(case, resident):
        yield Unchecked("cooperative-grid")


def _surely_resident(case: Case, resident: Occupancy) -> int:
    """Returns a lower bound on the number of blocks that the GPU can run at once."""
    sm_count = case.gpu.sm_count
    if not case.cluster:
        return resident.blocks_per_sm * (sm_count or 1)
    # Clusters of 2 can use every SM. Larger ones must fit within a group of SMs (a GPC), whose
    # size the driver doesn't report, so count on only three quarters of the SMs.
    usable = (sm_count or 0) * (4 if prod(case.cluster) <= 2 else 3) // 4
    return min(resident.blocks_per_sm, _CLUSTERED_BLOCKS_PER_SM) * usable


def _too_many_to_be_resident(case: Case, resident: Occupancy, sm_count: int) -> Breach:
    shape, most = case.shape, resident.blocks_per_sm * sm_count
    loop = f"{case.name} then needs a grid-stride loop to cover all the work."
    if case.cluster:
        fix = Fix(f"Launch no more clusters than cudaOccupancyMaxActiveClusters gives. {loop}")
    else:
        z = min(shape.grid[2], most)
        y = min(shape.grid[1], most // z)
        grid = (min(shape.grid[0], most // (y * z)), y, z)
        fix = Fix(
            f"Use a grid of {describe(grid)}. {loop}",
            declare(grid=grid),
            Change(shape=replace(shape, grid=grid)),
        )
    return breach(
        COOPERATIVE_TOO_LARGE,
        "cooperative-grid",
        f"All blocks of a cooperative launch must be on the GPU at once, and {most:,} blocks of "
        f"{case.inner_name} fit; you asked for {shape.blocks:,}.",
        [
            f"An SM holds {resident.blocks_per_sm} of these {prod(case.block):,}-thread blocks, "
            f"limited by {' and '.join(resident.limiters)}.",
            f"{case.gpu.name} has {sm_count} SMs: "
            f"{sm_count} × {resident.blocks_per_sm} = {most:,}.",
        ],
        [fix],
    )
