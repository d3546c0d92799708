"""Computes a kernel's largest possible block, and how many blocks an SM holds at once."""

from functools import lru_cache
from math import prod
from typing import Literal

from msgspec import Struct

from cudascope.model.hardware.gpu import WARP_SIZE, Architecture
from cudascope.model.kernels.kernel import Kernel, LaunchBounds
from cudascope.model.launches.shape import USUAL_BLOCK, Dim3
from cudascope.model.sizes import ceil_div, round_up

Limiter = Literal["registers", "shared memory", "warps", "blocks", "barriers"]

REGISTER_UNIT = 256  # a warp gets its registers in multiples of this
WARP_GROUP = 4  # a block takes registers for a multiple of this many warps


class Occupancy(Struct, frozen=True):
    blocks_per_sm: int
    fraction: float  # the resident warps, as a share of the most that an SM can hold
    limiters: tuple[Limiter, ...]  # every resource that has no room for one more block


def registers_per_warp(registers: int) -> int:
    return round_up(registers * WARP_SIZE, REGISTER_UNIT)


def charged_warps(threads: int) -> int:
    """Returns a block's warp count, rounded up to a multiple of 4.

    The GPU reserves registers for that many warps, even if the block has fewer.
    """
    return round_up(ceil_div(threads, WARP_SIZE), WARP_GROUP)


def max_threads(arch: Architecture, registers: int, bound: int | None = None) -> int:
    """Returns the largest block that launches with this many registers per thread.

    That is the driver's `maxThreadsPerBlock`. `bound` is the kernel's `__launch_bounds__`.
    """
    if registers > arch.registers_per_thread:
        return 0
    most = arch.threads_per_block
    if registers > 0:
        warps = arch.registers_per_block // registers_per_warp(registers)
        most = min(most, warps // WARP_GROUP * WARP_GROUP * WARP_SIZE)
    return most if bound is None else min(most, bound)


def register_cap(arch: Architecture, threads: int) -> int:
    """Returns the most registers per thread that allow a block of this size, or 0 if none do."""
    if not 0 < threads <= arch.threads_per_block:
        return 0
    units = arch.registers_per_block // charged_warps(threads) // REGISTER_UNIT
    return min(arch.registers_per_thread, units * REGISTER_UNIT // WARP_SIZE)


def thread_bound(bounds: LaunchBounds | None) -> int | None:
    """Returns the most threads per block that the launch bounds allow, or None for no bound."""
    if bounds is None:
        return None
    return prod(bounds.required_block) if bounds.required_block else bounds.max_threads


def largest_block(kernel: Kernel, arch: Architecture) -> int | None:
    if kernel.registers is None:
        return None
    return max_threads(arch, kernel.registers, thread_bound(kernel.bounds))


def own_block(kernel: Kernel, arch: Architecture | None) -> Dim3:
    """Picks a default block for a kernel.

    If the kernel requires a block size, that is used. Otherwise the block has 256 threads, or fewer
    if the kernel's registers or launch bounds don't allow that many.
    """
    if kernel.bounds and kernel.bounds.required_block:
        return kernel.bounds.required_block
    by_registers = largest_block(kernel, arch) if arch else None
    limits = USUAL_BLOCK[0], thread_bound(kernel.bounds), by_registers
    return min(filter(None, limits)), 1, 1


@lru_cache(maxsize=1 << 16)
def occupancy(
    arch: Architecture, threads: int, registers: int, shared: int, barriers: int | None = None
) -> Occupancy:
    """Computes how many blocks fit on one SM, and which resources limit that number.

    The number is 0 if the block can't launch. `shared` is the block's static plus dynamic shared
    memory, in bytes. The kernel is assumed to have opted in to more than 48 KiB.
    """
    if threads <= 0:
        return Occupancy(0, 0.0, ())
    warps = ceil_div(threads, WARP_SIZE)
    warp_slots = arch.threads_per_sm // WARP_SIZE
    room: dict[Limiter, int | None] = {
        "registers": _blocks_by_registers(arch, threads, registers),
        "shared memory": _blocks_by_shared_memory(arch, shared),
        "warps": warp_slots // warps if threads <= arch.threads_per_block else 0,
        "blocks": arch.blocks_per_sm,
        "barriers": _blocks_by_barriers(arch, barriers),
    }
    blocks = min(count for count in room.values() if count is not None)
    limiters = tuple(limiter for limiter, count in room.items() if count == blocks)
    return Occupancy(blocks, blocks * warps / warp_slots, limiters)


def _blocks_by_registers(arch: Architecture, threads: int, registers: int) -> int | None:
    if registers <= 0:
        return None
    per_warp = registers_per_warp(registers)
    if (
        registers > arch.registers_per_thread
        or per_warp * charged_warps(threads) > arch.registers_per_block
    ):
        return 0
    # sm_60's register file has two partitions, not four. But sm_60 refuses the same blocks as
    # sm_61, so the check above assumes four.
    partitions = 2 if arch.number == 60 else WARP_GROUP
    warps = arch.registers_per_sm // partitions // per_warp * partitions
    return warps // ceil_div(threads, WARP_SIZE)


def _blocks_by_shared_memory(arch: Architecture, shared: int) -> int | None:
    if shared > arch.shared_opt_in:
        return 0
    allocated = round_up(shared + arch.shared_reserved, 128 if arch.major >= 8 else 256)
    return arch.shared_per_sm // allocated if allocated else None


def _blocks_by_barriers(arch: Architecture, barriers: int | None) -> int | None:
    """Returns how many blocks fit on an SM, going by their use of barriers.

    Returns None if barriers are no limit, which is always so before sm_90.
    """
    if not barriers or arch.major < 9:
        return None
    per_block_slot = 2 if arch.number in (90, 100) else 1
    return arch.blocks_per_sm * per_block_slot // barriers
