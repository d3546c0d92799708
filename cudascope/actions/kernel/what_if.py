"""Recompiles a kernel with various launch bounds, to show how its registers and spills change."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from cudascope.actions.kernel.code import rebuild, source_of
from cudascope.actions.kernel.verdict import Row, assess, gpu_for, shape_for, with_whole_clusters
from cudascope.actions.workbench import Workbench
from cudascope.compiler.bounds import with_launch_bounds
from cudascope.model.hardware.gpu import Gpu
from cudascope.model.hardware.register_caps import Bounds, bounds_to_try
from cudascope.model.kernels.kernel import Kernel
from cudascope.model.launches.launch import Source
from cudascope.model.launches.shape import Shape
from cudascope.model.problems import BadInputError
from cudascope.system.parallel import Progress, in_parallel


class BoundedKernel(Struct, frozen=True):
    bounds: Bounds
    line: str  # to copy into the source
    row: Row | None  # None where it does not compile
    problem: str | None = None
    from_ptx: bool = False  # measured by editing the PTX; the source may spill a bit more or less


class WhatIf(Struct, frozen=True):
    current: Row
    variants: list[BoundedKernel]
    compiler: str


def what_if(
    bench: Workbench,
    kernel: Kernel,
    sources: Sequence[Source],
    gpu: Gpu | None,
    shape: Shape,
    progress: Progress | None = None,
) -> WhatIf:
    """Compiles the kernel with each launch bound worth trying.

    Returns each version's figures and occupancy for a launch of `shape`, along with the original's.
    """
    base, rebuilt = rebuild(bench, kernel, sources)
    gpu = gpu_for(rebuilt, gpu)
    if gpu is None:
        raise BadInputError(f"{base.arch} is not in the catalogue; name a GPU with --gpu")
    shape = with_whole_clusters(shape_for(rebuilt, gpu, shape), rebuilt)
    if rebuilt.bounds and rebuilt.bounds.required_block:
        shape = replace(shape, block=rebuilt.bounds.required_block)
    current = rebuilt if source_of(kernel, sources) else kernel
    symbol = rebuilt.symbol or ""

    def try_bounds(bounds: Bounds) -> BoundedKernel:
        bounded = with_launch_bounds(base, symbol, bounds.threads, bounds.blocks, to_launch=False)
        if bounded.kernel is None:
            errors = bounded.build.report.errors
            problem = errors[0].message if errors else "the kernel was not compiled"
            return BoundedKernel(bounds, bounded.line, None, problem)
        row = assess(replace(bounded.kernel, binary=current.binary), gpu, shape)
        return BoundedKernel(bounds, bounded.line, row, from_ptx=bounded.approximate)

    variants = in_parallel(try_bounds, bounds_to_try(current, gpu.arch, shape), progress)
    return WhatIf(assess(current, gpu, shape), variants, base.compiler.title)
