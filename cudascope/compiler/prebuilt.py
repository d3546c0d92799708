"""Takes one kernel's code out of a binary, ready to launch."""

from functools import lru_cache
from pathlib import Path

from msgspec.structs import replace

from cudascope.compiler.build import Build, compile_ptx, nearest_supported
from cudascope.compiler.flags import Flags
from cudascope.compiler.interface import Compiler
from cudascope.compiler.loadable import best_ptx, images_of, ptx_kernels
from cudascope.compiler.ptx.module import LAUNCH, device_calls
from cudascope.compiler.ptx.variants import only_kernel
from cudascope.model.hardware.compatibility import Fit, fit
from cudascope.model.hardware.gpu import Architecture
from cudascope.model.kernels.kernel import DeviceCall, Report, hiding_note
from cudascope.model.kernels.selection import matching_kernels, select_kernel
from cudascope.model.launches.launch import Source
from cudascope.model.problems import BadInputError
from cudascope.readers.binaries import Image, read_binary
from cudascope.readers.binaries.cubin import Cubin
from cudascope.system import watch


def prebuilt(
    source: Source, name: str | None, gpu: Architecture | None, compiler: Compiler
) -> tuple[Build, str]:
    """Takes a kernel's code out of a binary, and returns a Build and the kernel's symbol.

    Like the driver, this uses a cubin that runs on `gpu`, or else compiles the binary's PTX. The
    result is cached until the file changes.
    """
    return _prebuilt(source, name, gpu, compiler, watch.stamp(Path(source.path)))


@lru_cache(maxsize=8)
def _prebuilt(
    source: Source, name: str | None, gpu: Architecture | None, compiler: Compiler, _: watch.Stamp
) -> tuple[Build, str]:
    path = Path(source.path)
    symbol = name if name and name.startswith("_Z") else _symbol_named(path, name)
    own = _from_cubin(source, symbol, gpu, compiler)
    if own and (gpu is None or fit(own.arch, gpu) <= Fit.SAME_FAMILY) and own.cubin:
        return own, symbol
    if ptx := best_ptx(path, symbol, gpu):
        arch = nearest_supported(compiler, gpu.name if gpu else ptx.arch)
        return compile_embedded(ptx, symbol, source, arch, compiler), symbol
    if own is None:
        _symbol_named(path, symbol)  # raises a better error if the file is damaged
        raise BadInputError(f"{path} has no kernel {symbol}")
    if own.cubin is None:
        raise BadInputError(f"{path} is not linked yet. Launch the kernel from the linked program.")
    return own, symbol  # built for another GPU, which the verdict will report


def _from_cubin(
    source: Source, symbol: str, gpu: Architecture | None, compiler: Compiler
) -> Build | None:
    """Returns a Build from the kernel's cubin that best fits `gpu`, or None if it has no cubin."""
    path, found = Path(source.path), None
    for image in images_of(path, symbol, "cubin", gpu):
        cubin = Cubin(data := image.read(), image.arch)
        if kernels := tuple(k for k in cubin.kernels(source.path) if k.symbol == symbol):
            report, files = Report(kernels), frozenset([path])
            # An unlinked (-rdc) cubin can't be launched, so its Build has figures but no `cubin`.
            found = Build(source, cubin.arch, compiler, Flags(), report, None, None, files)
            if not cubin.relocatable:
                return replace(found, cubin=data)
    return found


def _symbol_named(path: Path, name: str | None) -> str:
    """Returns the symbol of the binary's kernel called `name`. PTX-only kernels are found too."""
    report = read_binary(path)
    kernels = report.kernels
    if hiding_note(report.diagnostics) and not (name and matching_kernels(kernels, name)):
        kernels += tuple(ptx_kernels(path))
    if report.diagnostics and not kernels:
        note = report.diagnostics[0]
        raise BadInputError(f"{note.message}. {note.explanation or ''}".strip())
    return select_kernel(kernels, name, str(path)).symbol or ""


def compile_embedded(
    image: Image, symbol: str, source: Source, arch: str, compiler: Compiler
) -> Build:
    """Compiles one kernel from a PTX image of the binary `source`, as the driver would."""
    ptx = image.read().decode("utf-8", "replace")
    # Pass -maxrregcount to nvcc and not through -Xptxas, so that another cap can replace it later.
    flags = Flags.of(
        word if "maxrregcount" in word else f"-Xptxas={word}" for word in image.options_for_code
    )
    flags = flags.setting("-rdc", "true") if LAUNCH.search(ptx) else only_kernel(flags, symbol)
    return compile_ptx(ptx, source, arch, compiler, flags)


@lru_cache(maxsize=8)
def possible_calls(built: Build) -> tuple[DeviceCall, ...]:
    """Returns the device-side calls (child launch, malloc, printf) that the cubin may make.

    The answer covers the whole cubin, so any one kernel may make fewer.
    """
    assert built.cubin is not None
    return device_calls(Cubin(built.cubin).symbol_names)
