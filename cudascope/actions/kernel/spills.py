"""Finds the source lines where a kernel spills."""

from collections import Counter
from collections.abc import Sequence
from functools import cache

from msgspec import Struct

from cudascope.actions.kernel.code import (
    embedded_cubin,
    rebuild,
    require_kernel,
    source_of,
)
from cudascope.actions.workbench import Workbench
from cudascope.compiler.disassembly import kernel_functions
from cudascope.compiler.ptx.variants import with_line_information
from cudascope.model.kernels.kernel import Kernel
from cudascope.model.kernels.names import fit_name
from cudascope.model.launches.launch import Source
from cudascope.model.problems import BadInputError
from cudascope.readers.call_sites import is_newer, source_lines

_LONGEST_LINE = 300


class SpillSite(Struct, frozen=True):
    file: str | None
    line: int | None
    stores: int  # instructions, not bytes or executions
    loads: int
    text: str | None  # the source line; None if the file is missing, or newer than the binary
    is_spill: bool | None  # False for a local array or a frame; None where the tools can't tell


def spill_sites(bench: Workbench, kernel: Kernel, sources: Sequence[Source]) -> list[SpillSite]:
    """Lists the source lines that use local memory, with their counts of loads and stores.

    Lines that spill come before the rest. Each group is sorted by its accesses, most first.
    """
    rebuilt = _rebuilt_with_lines(bench, kernel, sources)
    cubin, kernel = rebuilt or (embedded_cubin(kernel), kernel)
    # A source that is newer than this binary is not quoted, since its lines may have moved.
    binary = None if rebuilt or kernel.stale is False else kernel.origin
    functions = kernel_functions(cubin, kernel)
    accesses = [each for function in functions for each in function.instructions if each.local]
    if accesses and not any(access.source for access in accesses):
        raise BadInputError(
            f"{fit_name(kernel.symbol)} has {len(accesses):,} loads and stores of local memory, "
            f"but {kernel.origin} has no line information. Build with -lineinfo, or give the "
            ".cu file."
        )
    counts: dict[tuple[str | None, int | None, bool | None], Counter[bool]] = {}
    for each in accesses:
        file, line = (each.source.file, each.source.line) if each.source else (None, None)
        is_spill = None if each.local == "either" else each.local == "spill"
        counts.setdefault((file, line, is_spill), Counter())[each.opcode == "STL"] += 1

    lines_of = cache(source_lines)
    sites = []
    for (file, line, is_spill), count in counts.items():
        lines = lines_of(file) if file and not (binary and is_newer(file, binary)) else []
        text = lines[line - 1].strip()[:_LONGEST_LINE] if line and line <= len(lines) else None
        sites.append(SpillSite(file, line, count[True], count[False], text, is_spill))
    return sorted(sites, key=lambda site: (not site.is_spill, -site.stores - site.loads))


def _rebuilt_with_lines(
    bench: Workbench, kernel: Kernel, sources: Sequence[Source]
) -> tuple[bytes, Kernel] | None:
    """Recompiles a kernel with line information. Returns the cubin, and the kernel's figures in it.

    Returns None if the binary's own cubin must be used, because the source is not available or
    can't be linked without the build's other files.
    """
    if (source := source_of(kernel, sources)) is None:
        return None
    built = with_line_information(rebuild(bench, kernel, sources)[0])
    if built.cubin is None and source.path != kernel.origin:
        return None
    kernel = require_kernel(built, kernel)
    if built.cubin is None:
        raise BadInputError(
            f"{kernel.origin} calls into other files, so it can't be linked alone. "
            "Build the program with -lineinfo, and give that."
        )
    return built.cubin, kernel
