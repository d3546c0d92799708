"""Finds the names, types and sizes of a kernel's parameters."""

from contextlib import suppress
from functools import lru_cache

from msgspec.structs import replace

from cudascope.compiler.build import Build, build, choose_compiler
from cudascope.compiler.flags import Flags
from cudascope.model.kernels.parameters import Parameter, from_symbol
from cudascope.model.problems import ProblemError
from cudascope.readers.binaries import parameter_sizes


@lru_cache(maxsize=64)
def parameters_of(built: Build, symbol: str) -> tuple[Parameter, ...]:
    """Describes a kernel's parameters, from debug information or else from its mangled name.

    If neither describes the parameters, only their sizes are filled in.
    """
    sizes = sizes_of(built, symbol)
    if sizes and (cubin := _with_debug_information(built)):
        # It imports pyelftools, which is slow.
        from cudascope.readers.binaries.dwarf import read_parameters

        if described := read_parameters(cubin, symbol, sizes):
            return tuple(described)
    return from_symbol(symbol, sizes)


def sizes_of(built: Build, symbol: str) -> tuple[int, ...]:
    if built.module is not None:
        return built.module.functions[symbol].parameter_sizes
    assert built.cubin is not None
    return parameter_sizes(built.cubin, symbol)


def has_debug_information(cubin: bytes) -> bool:
    return b".debug_info\0" in cubin


@lru_cache(maxsize=8)
def _with_debug_information(built: Build) -> bytes | None:
    """Returns a cubin with debug information, recompiling with -G if need be. None on failure."""
    if built.cubin and has_debug_information(built.cubin):
        return built.cubin
    source = replace(built.source, flags=str(built.flags)) if built.from_cuda_source else None
    if source := source or built.source.compiled_from:
        # Unoptimised code may not fit the user's register cap.
        flags = Flags.parse(source.flags).without("-maxrregcount", "-Xptxas", "-lineinfo")
        compiler = built.compiler if built.from_cuda_source else choose_compiler(source, None)
        with suppress(ProblemError):
            debug = build(replace(source, flags=str(flags.setting("-G"))), built.arch, compiler)
            return debug.cubin or debug.unlinked
    return None
