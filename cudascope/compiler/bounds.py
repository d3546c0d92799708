"""Recompiles a kernel with different `__launch_bounds__`, to compare its figures or to run it."""

from functools import lru_cache

from msgspec import Struct
from msgspec.structs import replace

from cudascope.compiler.build import Build, build, with_ptx
from cudascope.compiler.flags import Flag, Flags
from cudascope.compiler.ptx.module import Module
from cudascope.compiler.ptx.variants import only_kernel
from cudascope.model.hardware.occupancy import thread_bound
from cudascope.model.kernels.kernel import Kernel
from cudascope.system.scratch import scratch_folder

# Included before the source, this replaces every kernel's own bounds with the given ones.
_BOUNDING_HEADER = """
#undef __launch_bounds__
#undef __maxnreg__
#undef __global__
#define __launch_bounds__(...)
#define __maxnreg__(...)
#define __global__ __attribute__((global)) __attribute__((launch_bounds({bounds})))
"""


class BoundedBuild(Struct, frozen=True):
    build: Build
    kernel: Kernel | None  # None if it did not compile
    line: str  # what to copy into the user's file to get these bounds
    approximate: bool  # `line` is CUDA C++ but the PTX was edited, so the spills may differ


def with_launch_bounds(
    base: Build, symbol: str, threads: int, blocks: int | None, *, to_launch: bool
) -> BoundedBuild:
    """Recompiles one kernel of a build as if it had `__launch_bounds__(threads, blocks)`.

    Set `to_launch` if the result will be run. The bounds are then kept off any child kernels.
    """
    assert base.module is not None
    # __launch_bounds__ can't be combined with a required block size.
    needs_directives = base.from_ptx_file or base.module.bounds(symbol).required_block is not None
    if needs_directives:
        line = _directives(base.module, symbol, threads, blocks)
    else:
        line = f"__launch_bounds__({_arguments(threads, blocks)})"

    # Bounds in the source apply to every kernel, including the child kernels that -rdc allows.
    would_bound_children = to_launch and base.flags.relocatable
    # Prefer recompiling the source to editing the PTX, since bounds affect the front end too.
    if base.from_cuda_source and not needs_directives and not would_bound_children:
        built = _with_bounds_in_source(base, symbol, threads, blocks)
        kernel = built.kernel(symbol)
        # The bounds may have made another of the file's kernels fail to compile.
        if not built.failed and kernel and thread_bound(kernel.bounds) == threads:
            return BoundedBuild(built, kernel, line, approximate=False)
    built = with_bounds_in_ptx(base, symbol, threads, blocks)
    kernel = None if built.failed else built.kernel(symbol)
    return BoundedBuild(built, kernel, line, approximate=not needs_directives)


@lru_cache(maxsize=32)
def with_bounds_in_ptx(base: Build, symbol: str, threads: int, blocks: int | None) -> Build:
    """Recompiles the build's PTX, with launch-bounds directives added to one kernel."""
    assert base.module is not None
    ptx = base.module.with_directives({symbol: _directives(base.module, symbol, threads, blocks)})
    return with_ptx(replace(base, flags=only_kernel(base.flags, symbol)), ptx)


@lru_cache(maxsize=32)
def _with_bounds_in_source(base: Build, symbol: str, threads: int, blocks: int | None) -> Build:
    """Recompiles the source with these launch bounds applied to every kernel.

    To save time, the compiler may skip all the kernels except `symbol`.
    """
    with scratch_folder() as scratch:
        header = scratch / "bounds.h"
        header.write_text(_BOUNDING_HEADER.format(bounds=_arguments(threads, blocks)))
        flags = Flags((Flag("-include", str(header)), *only_kernel(base.flags, symbol).given))
        return build(replace(base.source, flags=str(flags)), base.arch, base.compiler)


def _arguments(threads: int, blocks: int | None) -> str:
    return f"{threads}, {blocks}" if blocks else str(threads)


def _directives(module: Module, symbol: str, threads: int, blocks: int | None) -> str:
    directives = []
    if not module.bounds(symbol).required_block:  # ptxas refuses .maxntid beside .reqntid
        directives.append(f".maxntid {threads}, 1, 1")
    if blocks:
        directives.append(f".minnctapersm {blocks}")
    return " ".join(directives)
