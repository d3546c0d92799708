"""Computes occupancy as the block size, the register count or the shared memory varies."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable

from msgspec import Struct

from cudascope.model.hardware.gpu import WARP_SIZE, Architecture
from cudascope.model.hardware.occupancy import largest_block, occupancy, thread_bound
from cudascope.model.kernels.kernel import Kernel
from cudascope.model.launches.shape import Shape
from cudascope.model.sizes import KIB, ceil_div

_REGISTER_STEP = 8  # a warp's registers come in units of 8 per thread
_SHARED_POINTS = 64


class Cliff(Struct, frozen=True):
    """The nearest register count or shared memory size at which occupancy changes."""

    x: int
    distance: int  # `x` minus the current launch's value
    fraction: float


class Curve(Struct, frozen=True):
    """A plot of occupancy against block size, register count or shared memory.

    Starting from the current launch, `gain` is the nearest point with a higher occupancy, and
    `loss` is the nearest with a lower one.
    """

    xs: list[int]
    fractions: list[float]
    here: int | None  # the index in `xs` of the current launch
    gain: Cliff | None = None
    loss: Cliff | None = None

    @property
    def nearest_cliff(self) -> int | None:
        """Returns the index in `xs` of the nearest point where occupancy changes, or None."""
        cliffs = [cliff for cliff in (self.gain, self.loss) if cliff]
        if not cliffs or self.here is None:
            return None
        cliff = min(cliffs, key=lambda each: abs(each.distance))
        index = bisect_left(self.xs, cliff.x)
        # Keep at least one step away from the current launch, so that a chart can mark both points.
        index = min(index, self.here - 1) if cliff.distance < 0 else max(index, self.here + 1)
        return index if 0 <= index < len(self.xs) else None


def by_block_size(kernel: Kernel, arch: Architecture, shape: Shape) -> Curve | None:
    most = largest_block(kernel, arch)
    if kernel.registers is None or kernel.shared is None or most is None:
        return None
    shared = kernel.shared + shape.dynamic_shared
    xs = list(range(WARP_SIZE, arch.threads_per_block + 1, WARP_SIZE))
    here = _place(xs, shape.block_threads)
    # Use the real size for the current block. A block of 130 is drawn at 160, but the launch bounds
    # may allow 130 and not 160.
    blocks = [shape.block_threads if index == here else x for index, x in enumerate(xs)]
    fractions = [
        occupancy(arch, x, kernel.registers, shared, kernel.barriers).fraction if x <= most else 0
        for x in blocks
    ]
    return Curve(xs, fractions, here)


def by_registers(kernel: Kernel, arch: Architecture, shape: Shape) -> Curve | None:
    if kernel.registers is None or kernel.shared is None or _over_bounds(kernel, shape):
        return None
    shared, most = kernel.shared + shape.dynamic_shared, arch.registers_per_thread
    return _falling_curve(
        lambda x: occupancy(arch, shape.block_threads, x, shared, kernel.barriers).fraction,
        [*range(_REGISTER_STEP, most, _REGISTER_STEP), most],
        kernel.registers,
    )


def by_shared_memory(kernel: Kernel, arch: Architecture, shape: Shape) -> Curve | None:
    """Plots occupancy against a block's total shared memory, up to the GPU's opt-in maximum."""
    if kernel.registers is None or kernel.shared is None or _over_bounds(kernel, shape):
        return None
    registers, most = kernel.registers, arch.shared_opt_in
    step = ceil_div(most, (_SHARED_POINTS - 1) * KIB) * KIB
    return _falling_curve(
        lambda x: occupancy(arch, shape.block_threads, registers, x, kernel.barriers).fraction,
        [*range(0, most, step), most],
        kernel.shared + shape.dynamic_shared,
    )


def _over_bounds(kernel: Kernel, shape: Shape) -> bool:
    """Whether the block has more threads than the kernel's launch bounds allow."""
    bound = thread_bound(kernel.bounds)
    return bound is not None and shape.block_threads > bound


def _falling_curve(fraction_at: Callable[[int], float], xs: list[int], used: int) -> Curve:
    """Plots occupancy against a kernel's use of a resource, such as registers.

    `fraction_at(x)` gives the occupancy at amount x, and must never rise as x grows. `xs` are the
    amounts to plot, and `used` is the kernel's current amount.
    """
    now, every = fraction_at(used), range(xs[-1] + 1)

    def cliff(x: int) -> Cliff | None:
        return Cliff(x, x - used, fraction_at(x)) if x in every else None

    # Search every x, not only the plotted ones, to find exactly where occupancy changes.
    first_equal = bisect_left(every, -now, key=lambda x: -fraction_at(x))
    first_lower = bisect_right(every, -now, key=lambda x: -fraction_at(x))
    here = _place(xs, used)
    fractions = [now if index == here else fraction_at(x) for index, x in enumerate(xs)]
    return Curve(xs, fractions, here, cliff(first_equal - 1), cliff(first_lower))


def _place(xs: list[int], value: int) -> int | None:
    """Returns the index of the first of the sorted `xs` that is at least `value`, or None."""
    index = bisect_left(xs, value)
    return index if index < len(xs) else None
