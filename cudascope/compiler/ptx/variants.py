"""Makes variants of a build: with line information, with one kernel only, or with probes."""

import re
from functools import lru_cache

from msgspec.structs import replace

from cudascope.compiler.build import Build, build, with_ptx
from cudascope.compiler.flags import Flag, Flags
from cudascope.compiler.ptx.module import Module
from cudascope.compiler.ptx.probes import instrument
from cudascope.model.hardware.gpu import Architecture
from cudascope.model.hardware.occupancy import largest_block, register_cap
from cudascope.model.kernels.names import stable_symbol


@lru_cache(maxsize=8)
def with_line_information(base: Build) -> Build:
    if base.flags.values("-G", "-lineinfo"):
        return base
    source = replace(base.source, flags=str(base.flags.setting("-lineinfo")))
    return build(source, base.arch, base.compiler)


def only_kernel(flags: Flags, symbol: str) -> Flags:
    """Adds the flag that makes ptxas compile only the kernel `symbol`, where that is safe."""
    # A symbol may contain a hash from nvcc, which could differ in the next compile.
    if flags.relocatable or stable_symbol(symbol) != symbol or not re.fullmatch(r"\w+", symbol):
        return flags
    entry = Flag("-Xptxas", f"--entry={symbol}")
    return flags if entry in flags.given else Flags((*flags.given, entry))


@lru_cache(maxsize=32)
def with_probes(base: Build, arch: Architecture) -> Build:
    """Compiles the build's PTX with the probes added.

    Registers are capped where needed, so that the probes never reduce a kernel's largest block
    size.
    """
    assert base.module is not None
    probed = with_ptx(base, instrument(base.module))
    before = {kernel.symbol: largest_block(kernel, arch) or 0 for kernel in base.report.kernels}
    caps = {
        kernel.symbol: f".maxnreg {register_cap(arch, before[kernel.symbol])}"
        for kernel in probed.report.kernels
        if kernel.symbol and (largest_block(kernel, arch) or 0) < before.get(kernel.symbol, 0)
    }
    if not caps:
        return probed
    return with_ptx(base, instrument(Module(base.module.with_directives(caps))))
