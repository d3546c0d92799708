"""Chooses `__launch_bounds__` values to try, each for a different occupancy or block size."""

from msgspec import Struct

from cudascope.model.hardware.gpu import WARP_SIZE, Architecture
from cudascope.model.hardware.occupancy import largest_block, max_threads, occupancy
from cudascope.model.kernels.changes import spilled
from cudascope.model.kernels.kernel import Kernel
from cudascope.model.launches.shape import Shape


class Bounds(Struct, frozen=True):
    threads: int
    blocks: int
    cap: int  # the most registers per thread that these bounds allow


def bounds_to_try(kernel: Kernel, arch: Architecture, shape: Shape) -> list[Bounds]:
    """Returns the launch bounds that are worth compiling the kernel with.

    Bounds for the current block size come first, in order of rising occupancy. Bounds for larger
    blocks follow.
    """
    used, most = kernel.registers or arch.registers_per_thread, largest_block(kernel, arch) or 0
    # A cap that doesn't lower the register count is worth trying only if the kernel may spill, or
    # can't launch with this block.
    any_cap = spilled(kernel) != (0, 0) or most < shape.block_threads
    chosen = [each for each in _by_occupancy(kernel, arch, shape) if any_cap or each.cap < used]
    if not (kernel.bounds and kernel.bounds.required_block):
        chosen += [e for e in _by_block(arch) if e.threads > max(most, shape.block_threads)]
    # If the kernel doesn't spill, all caps that don't lower its register count give the same code.
    # So keep only one of them for the current block size, and one for the larger blocks.
    loose = [each for each in chosen if each.cap >= used and spilled(kernel) == (0, 0)]
    last = {each.threads == shape.block_threads: each for each in loose}.values()
    return [each for each in chosen if each not in loose or each in last]


def _by_occupancy(kernel: Kernel, arch: Architecture, shape: Shape) -> list[Bounds]:
    """Returns a launch bound for each possible number of resident blocks per SM.

    For a block of 256 threads, these may be `__launch_bounds__(256, 1)`, `(256, 2)` and so on.
    """
    threads, shared = shape.block_threads, (kernel.shared or 0) + shape.dynamic_shared
    caps = {
        occupancy(arch, threads, registers, shared, kernel.barriers).blocks_per_sm: registers
        for registers in range(1, arch.registers_per_thread + 1)
    }
    return [Bounds(threads, blocks, caps[blocks]) for blocks in sorted(caps) if blocks]


def _by_block(arch: Architecture) -> list[Bounds]:
    """Returns launch bounds for a series of block sizes, the smallest first.

    Each `Bounds` includes its register cap, such as 128 per thread for a block of 512.
    """
    caps = {max_threads(arch, used): used for used in range(1, arch.registers_per_thread + 1)}
    return [Bounds(threads, 1, caps[threads]) for threads in sorted(caps) if threads >= WARP_SIZE]
