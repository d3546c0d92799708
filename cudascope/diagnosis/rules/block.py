"""Rules on the threads of a block: the GPU's limits, the kernel's bounds and its registers."""

from collections.abc import Iterator
from math import prod

from msgspec.structs import replace

from cudascope.diagnosis.rules.case import REQUIRED_BLOCK, Case, Results, Unchecked, breach
from cudascope.diagnosis.rules.geometry import (
    axes_over,
    describe,
    over_axis_limit,
    reshape_fix,
    shrink,
    with_block,
)
from cudascope.model.codes import INVALID_VALUE, OUT_OF_RESOURCES
from cudascope.model.finding import Change, Fix
from cudascope.model.hardware.gpu import WARP_SIZE, Architecture
from cudascope.model.hardware.occupancy import (
    REGISTER_UNIT,
    charged_warps,
    max_threads,
    register_cap,
    registers_per_warp,
)
from cudascope.model.launches.shape import Dim3
from cudascope.model.sizes import ceil_div

ANY_BLOCK_SIZE = "but only if the kernel works with any block size"
# The `Unchecked` cause for a launch with REQUIRED_BLOCK, (1, 1, 1), on a driver that may be too old
# to support it.
BLOCK_OF_ONE = "required-block"
_BLOCK_OF_ONE_FROM_CUDA = (12, 9)  # the first release whose cuda.h declares that feature


def block_size(case: Case) -> Results:
    """Checks that the block has threads, and fits the GPU's limits per axis and in total."""
    arch, block, threads = case.gpu.arch, case.shape.block, case.shape.block_threads
    too_long = axes_over(block, arch.max_block)
    if threads == 0:
        summary = f"The block is {describe(block)}, so it has no threads."
    elif threads > arch.threads_per_block:
        summary = over_block_limit(arch.threads_per_block, _asked(case.shape.block))
    elif too_long:
        summary = over_axis_limit("block", *too_long[0])
    else:
        return
    evidence = (
        f"On {arch.name} a block can be up to {describe(arch.max_block)} in x, y and z, "
        f"with 1 to {arch.threads_per_block:,} threads in all."
    )
    fixes = _fitting_block(case) if threads else [Fix("Make each dimension at least 1.")]
    yield breach(INVALID_VALUE, "block-size", summary, [evidence], fixes)


def launch_bounds(case: Case) -> Results:
    """Checks the block against the kernel's launch bounds, which set a maximum or an exact size."""
    bounds, threads = case.kernel.bounds, case.shape.block_threads
    if bounds is None:
        yield Unchecked("launch-bounds")
    elif case.block != case.shape.block:
        if (driver := case.conditions.driver) is None:
            yield Unchecked("driver-version")
        elif driver < _BLOCK_OF_ONE_FROM_CUDA:
            yield Unchecked(BLOCK_OF_ONE)
    elif bounds.required_block and bounds.required_block != case.shape.block:
        tile = "It is a Tile kernel, so the compiler chose its threads."
        reqntid = "Its PTX has .reqntid, which fixes each dimension of the block."
        yield breach(
            INVALID_VALUE,
            "launch-bounds",
            f"{case.name} was compiled for blocks of exactly {describe(bounds.required_block)}; "
            f"you asked for {describe(case.shape.block)}.",
            [tile if case.kernel.is_tile else reqntid],
            _fitting_block(case),
        )
    elif bounds.max_threads is not None and threads > bounds.max_threads:
        yield breach(
            INVALID_VALUE,
            "launch-bounds",
            f"{case.name} has __launch_bounds__({bounds.max_threads}), so a block holds at most "
            f"{bounds.max_threads:,} threads; you asked for {_asked(case.shape.block)}.",
            ["The compiler relied on that bound, so the driver enforces it on every GPU."],
            [*_fitting_block(case), *_bound_to_block(case)],
        )


def registers(case: Case) -> Results:
    """Checks that the registers of all the block's threads fit the GPU's limit per block."""
    arch, used = case.gpu.arch, case.kernel.registers
    # Cap the threads at the GPU's limit. Exceeding that is the `block_size` rule's to report.
    threads = min(case.shape.block_threads, arch.threads_per_block)
    if used is None or case.is_compiled_again or threads <= max_threads(arch, used):
        # Linking or JIT-compiling may change the registers, but never beyond the launch bounds.
        may_change = case.figures_may_change and case.bounds.max_threads is None
        if (used is None or may_change) and max_threads(arch, arch.registers_per_thread) < threads:
            yield Unchecked("registers")
        return
    if used > arch.registers_per_thread:
        summary = (
            f"{case.name} uses {used} registers per thread; "
            f"the limit is {arch.registers_per_thread}."
        )
        evidence = ["ptxas spills instead of going over this limit, so check the figure."]
    else:
        summary, evidence = register_shortage(case.name, arch, used, case.shape.block)
    # A smaller block comes last: a tiled kernel would launch with it but give wrong results.
    fixes = [*_bound_to_block(case), *_cap_registers(case), *_fitting_block(case)]
    yield breach(OUT_OF_RESOURCES, "registers", summary, evidence, fixes)


def over_block_limit(most: int, asked: str) -> str:
    return f"A block holds at most {most:,} threads; you asked for {asked}."


def register_shortage(
    name: str, arch: Architecture, used: int, block: Dim3
) -> tuple[str, list[str]]:
    """Explains why a block needs too many registers. Returns a summary and lines of evidence."""
    summary = (
        f"{name} uses {used} registers per thread, so a block holds at most "
        f"{max_threads(arch, used):,} threads; you asked for {_asked(block)}."
    )
    return summary, list(_register_arithmetic(arch, used, prod(block)))


def _register_arithmetic(arch: Architecture, used: int, threads: int) -> Iterator[str]:
    exact, per_warp = used * WARP_SIZE, registers_per_warp(used)
    warps, charged = ceil_div(threads, WARP_SIZE), charged_warps(threads)
    in_units = in_fours = ""
    if per_warp != exact:
        in_units = f", rounded up to {per_warp:,} (a multiple of {REGISTER_UNIT})"
    if charged != warps:
        in_fours = f", counted as {charged:,} (a multiple of 4)"
    yield f"A warp takes {used} × {WARP_SIZE} = {exact:,} registers{in_units}."
    yield f"{threads:,} threads are {warps:,} warps{in_fours}."
    yield (
        f"{charged:,} × {per_warp:,} = {charged * per_warp:,} registers; "
        f"the limit is {arch.registers_per_block:,} per block."
    )


def _asked(block: Dim3) -> str:
    threads = prod(block)
    return f"{threads:,}" if block[0] == threads else f"{describe(block)} = {threads:,}"


def _fitting_block(case: Case) -> Iterator[Fix]:
    """Yields a fix that resizes the block so that the kernel can launch, if there is such a fix."""
    arch, required = case.gpu.arch, case.bounds.required_block
    most = max_threads(arch, case.kernel.registers or 0, case.bounds.max_threads)
    if case.kernel.is_tile:  # a Tile kernel's grid counts tiles, so don't resize the grid
        if case.shape.block != REQUIRED_BLOCK:
            yield reshape_fix(case, "Use a block of 1", replace(case.shape, block=REQUIRED_BLOCK))
    elif required is not None:
        if required != case.block:
            yield reshape_fix(case, f"Use {describe(required)} threads", with_block(case, required))
    elif most > 0:
        block = shrink(case.shape.block, arch.max_block, most)
        too_many = case.shape.block_threads > most
        advice = (
            f"Use {most:,} threads or fewer" if too_many else "Use a block that fits on every axis"
        )
        yield reshape_fix(case, f"{advice}, {ANY_BLOCK_SIZE}", with_block(case, block))


def _bound_to_block(case: Case) -> Iterator[Fix]:
    """Yields a fix that adds __launch_bounds__ for the launch's block size, if that can work."""
    threads = case.shape.block_threads
    cap = register_cap(case.gpu.arch, threads)
    if cap and case.bounds.required_block is None:
        yield Fix(
            f"Compile {case.inner_name} for {threads:,} threads. "
            f"That caps it at {cap} registers per thread.",
            f"__launch_bounds__({threads})",
            Change(launch_bounds=threads),
        )


def _cap_registers(case: Case) -> Iterator[Fix]:
    cap = register_cap(case.gpu.arch, case.shape.block_threads)
    # ptxas ignores the cap for a kernel that has bounds of its own.
    if cap and case.bounds.max_threads is None and case.bounds.required_block is None:
        yield Fix(
            f"Cap every kernel in the file at {cap} registers per thread.",
            f"-maxrregcount={cap}",
            Change(register_cap=cap),
        )
