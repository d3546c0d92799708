"""Chooses and compiles the block sizes and launch bounds that a sweep tries."""

import math

from msgspec import Struct
from msgspec.structs import replace

from cudascope.actions.kernel.verdict import assess
from cudascope.actions.launch.code import find_code
from cudascope.actions.launch.predict import Prediction
from cudascope.actions.workbench import Workbench
from cudascope.compiler.bounds import with_launch_bounds
from cudascope.diagnosis.rules.geometry import declare
from cudascope.model.hardware.gpu import WARP_SIZE
from cudascope.model.hardware.occupancy import largest_block
from cudascope.model.hardware.register_caps import bounds_to_try
from cudascope.model.launches.shape import Dim3, Shape
from cudascope.system.parallel import Progress, in_parallel

_BLOCK_THREADS = (32, 64, 128, 256, 512, 1024)
# How many launch bounds to try. Each one costs a compile, and leaves fewer registers than the last.
_BOUNDS_FOR_OWN_BLOCK, _BOUNDS_FOR_OTHERS = 4, 2

_Bounds = tuple[int, int | None]  # threads per block, and blocks per SM


class Variant(Struct, frozen=True):
    shape: Shape
    bounds: str | None  # the source line that sets the launch bounds; None if unchanged
    reshaped: bool  # its block is not the user's
    prediction: Prediction | None  # None where it does not compile

    @property
    def launches(self) -> bool:
        return self.prediction is not None and self.prediction.verdict.launchable is not False

    @property
    def lines(self) -> list[str]:
        """Returns the lines of CUDA that the user would paste in to adopt this variant.

        They set the launch bounds and the shape, where those differ from the user's own.
        """
        shape = declare(grid=self.shape.grid, block=self.shape.block) if self.reshaped else None
        return list(filter(None, [self.bounds, shape]))


def variants_of(bench: Workbench, own: Prediction, progress: Progress | None) -> list[Variant]:
    """Compiles and returns the variants that a sweep tries, starting with the user's own launch.

    Variants that the driver would refuse are left out, but the user's own is always kept.
    """
    base, kernel = find_code(bench, own.launch, own.gpu)

    def compiled(plan: tuple[Shape, _Bounds | None]) -> Variant:
        shape, bounds = plan
        built, figures, line = own.build, own.kernel, None
        reshaped = shape != own.launch.shape
        if bounds:
            bounded = with_launch_bounds(base, kernel.symbol or "", *bounds, to_launch=True)
            if bounded.kernel is None:
                return Variant(shape, bounded.line, reshaped, None)
            built, figures, line = bounded.build, bounded.kernel, bounded.line
        figures = replace(figures, binary=own.kernel.binary)
        # Keep the argument values, even those computed from the shape, such as a length of
        # `threads`.
        prediction = replace(
            own,
            launch=replace(own.launch, shape=shape),
            build=built,
            kernel=figures,
            verdict=assess(figures, own.gpu, shape).verdict,
        )
        return Variant(shape, line, reshaped, prediction)

    shapes = [own.launch.shape, *_other_shapes(own.launch.shape)]
    plans = [(shape, bounds) for shape in shapes for bounds in [None, *_bounds_for(own, shape)]]
    others = in_parallel(compiled, plans[1:], progress)
    mine = Variant(own.launch.shape, None, False, own)
    return [mine, *(each for each in others if each.launches or each.prediction is None)]


def _bounds_for(own: Prediction, shape: Shape) -> list[_Bounds]:
    """Picks the few launch bounds to try at this shape's block size."""
    kernel, arch, threads = own.kernel, own.gpu.arch, shape.block_threads
    if own.build.module is None or not 0 < threads <= arch.threads_per_block:
        return []
    steps = [each.blocks for each in bounds_to_try(kernel, arch, shape) if each.threads == threads]
    blocks: list[int | None] = [*steps]
    if threads > (largest_block(kernel, arch) or 0):
        blocks = [None, *(each for each in steps if each > 1)]
    most = _BOUNDS_FOR_OWN_BLOCK if shape == own.launch.shape else _BOUNDS_FOR_OTHERS
    return [(threads, each) for each in blocks[:most]]


def _other_shapes(own: Shape) -> list[Shape]:
    """Lists other ways to split the same threads into blocks.

    For example, 4 blocks of 256 can become 8 blocks of 128. Each axis keeps its total, so no
    variant runs past the end of a buffer.
    """
    totals = [blocks * threads for blocks, threads in zip(own.grid, own.block, strict=True)]
    shapes = []
    for block in sorted(_blocks_like(own.block) - {own.block}, key=lambda b: (-math.prod(b), b)):
        if all(total and total % side == 0 for total, side in zip(totals, block, strict=True)):
            x, y, z = (total // side for total, side in zip(totals, block, strict=True))
            shapes.append(replace(own, grid=(x, y, z), block=block))
    return shapes


def _blocks_like(own: Dim3) -> set[Dim3]:
    """Returns the block sizes to try: common ones, with as many dimensions as `own`."""
    x, y, z = own
    if y == z == 1:
        scaled = (x // 4, x // 2, x * 2, x * 4)
        return {(n, 1, 1) for n in (*_BLOCK_THREADS, *scaled) if n >= WARP_SIZE}
    rows = {(x, n // (x * z), z) for n in _BLOCK_THREADS if x * z and n >= x * z}
    squares = {(side, side, z) for side in (8, 16, 32)}
    return rows | squares
