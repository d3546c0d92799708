"""Gets a kernel's code from its source file or its binary, and recompiles that code."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from cudascope.actions.kernel.versions import version_of_binary, version_of_build
from cudascope.actions.launch.code import only_figures, require_built
from cudascope.actions.workbench import Workbench
from cudascope.compiler.build import Build, choose_compiler, nearest_supported, with_ptx_facts
from cudascope.compiler.loadable import best_ptx, offered_by_binary, ptx_kernels
from cudascope.compiler.prebuilt import compile_embedded
from cudascope.model.hardware.architectures import architecture_of
from cudascope.model.hardware.compatibility import compiles_again, kernels_for
from cudascope.model.hardware.gpu import Gpu, plain_arch
from cudascope.model.hardware.versions import Version
from cudascope.model.kernels.kernel import Kernel
from cudascope.model.kernels.names import fit_name
from cudascope.model.kernels.selection import matching_kernels
from cudascope.model.launches.launch import Source
from cudascope.model.problems import BadInputError, ProblemError
from cudascope.readers.binaries import Image, images, is_binary, read_cubin


class MachineCode(Struct, frozen=True):
    cubin: bytes
    kernel: Kernel  # as it is in that cubin
    version: str  # differs between any two builds of its file
    binary: str | None = None  # the file that held the cubin
    # If cudascope had to compile the cubin, what it compiled: "its source" or "the binary's PTX".
    compiled_from: str | None = None


def source_of(kernel: Kernel, sources: Sequence[Source]) -> Source | None:
    """Returns the kernel's source file and compiler flags, or None if the source is unknown.

    `sources` lists the files that the user opened.
    """
    # An opened file wins over the build's record, since the user may have edited its flags.
    return next((source for source in sources if source.path == kernel.origin), kernel.build.source)


def rebuild(bench: Workbench, kernel: Kernel, sources: Sequence[Source]) -> tuple[Build, Kernel]:
    """Recompiles a kernel, and returns the new build and the new kernel.

    If the source file is unknown, the PTX in the kernel's binary is compiled instead.
    """
    if source := source_of(kernel, sources):
        built = bench.build(source, kernel.arch or bench.architectures(source, None)[0])
    else:
        built = _compile_for(bench, kernel, _embedded_ptx(kernel), kernel.arch)
    return built, require_kernel(built, kernel)


def require_kernel(built: Build, kernel: Kernel) -> Kernel:
    """Returns the build's version of `kernel`. Raises if the build failed or lacks that kernel."""
    found = require_built(built).kernel(kernel.symbol)
    if found is None:
        raise BadInputError(f"{kernel.origin} no longer has {fit_name(kernel.symbol)}")
    return found


def machine_code(bench: Workbench, kernel: Kernel, sources: Sequence[Source]) -> MachineCode:
    """Returns the cubin that the kernel's figures came from.

    If no cubin exists, as when a binary has only PTX, the kernel is compiled now.
    """
    source = source_of(kernel, sources)
    if source and kernel.origin in (source.path, None):
        arch = kernel.arch or bench.architectures(source, None)[0]
        built, stamps = bench.build_and_stamps(source, arch)
        version, what = version_of_build(built, stamps), None if kernel.origin else "its source"
    else:
        binary = _binary_of(kernel)
        version, what = version_of_binary(str(binary)), "the binary's PTX"
        if cubin := cubin_among(images(binary), kernel):
            return MachineCode(cubin, kernel, version, binary=str(binary))
        if _has_a_cubin(kernel):
            raise _gone(kernel)
        built = _compile_for(bench, kernel, _embedded_ptx(kernel), kernel.arch)
    found = replace(require_kernel(built, kernel), build=kernel.build)
    if (cubin := built.cubin or built.unlinked) is None:
        raise BadInputError(
            f"{built.source.path} calls into other files, so it can't be linked alone. "
            "Give the program that it is linked into."
        )
    return MachineCode(cubin, found, version, compiled_from=what)


def _has_a_cubin(kernel: Kernel) -> bool:
    """Whether the kernel was read from a cubin. It is False if the binary had only PTX."""
    offered = kernel.binary.code if kernel.binary else ()
    arch = plain_arch(kernel.arch or "")
    return not offered or any(c.kind == "cubin" and plain_arch(c.arch) == arch for c in offered)


def embedded_cubin(kernel: Kernel) -> bytes:
    """Returns the bytes of the kernel's cubin, from its binary. Raises if there is none."""
    if cubin := cubin_among(images(_binary_of(kernel)), kernel):
        return cubin
    raise _gone(kernel)


def cubin_among(candidates: Iterable[Image], kernel: Kernel) -> bytes | None:
    """Returns the bytes of the cubin that holds the kernel, or None."""
    # The name is not enough: a program may hold both a linked and an unlinked copy of the kernel.
    wanted = kernel.symbol, kernel.registers, kernel.stack_frame, kernel.cumulative_stack
    for image in candidates:
        if image.kind != "cubin" or plain_arch(image.arch) != plain_arch(kernel.arch or ""):
            continue
        if (kernel.symbol or "").encode() in (data := image.read()) and any(
            (each.symbol, each.registers, each.stack_frame, each.cumulative_stack) == wanted
            for each in read_cubin(data)
        ):
            return data
    return None


def _gone(kernel: Kernel) -> BadInputError:
    name = fit_name(kernel.symbol)
    return BadInputError(f"{kernel.origin} no longer has {name} for {kernel.arch}")


def _binary_of(kernel: Kernel) -> Path:
    """Returns the path of the kernel's binary.

    Raises if that file is gone, or if the kernel was read from a log.
    """
    if kernel.origin and not Path(kernel.origin).exists():
        raise BadInputError(f"{kernel.origin}: no such file")
    if not (kernel.symbol and kernel.origin and is_binary(Path(kernel.origin))):
        raise only_figures(fit_name(kernel.symbol))
    return Path(kernel.origin)


def _embedded_ptx(kernel: Kernel) -> Image:
    if found := best_ptx(_binary_of(kernel), kernel.symbol or "", architecture_of(kernel.arch)):
        return found
    raise BadInputError(
        f"{kernel.origin} holds no PTX for {fit_name(kernel.symbol)}, so it can't be compiled "
        "again. Give its .cu file, or build with -gencode arch=compute_XX,code=compute_XX as well."
    )


def _compile_for(bench: Workbench, kernel: Kernel, ptx: Image, arch: str | None) -> Build:
    """Compiles a binary's PTX for `arch`, or for the nearest architecture that is supported."""
    binary = Source(kernel.origin or "")
    compiler = choose_compiler(binary, bench.nvcc)
    arch = nearest_supported(compiler, arch)
    return compile_embedded(ptx, kernel.symbol or "", binary, arch, compiler)


def as_the_driver_compiles_it(
    bench: Workbench, kernel: Kernel, gpu: Gpu, driver: Version | None
) -> Kernel:
    """Returns the kernel with the figures it would have after the driver JIT-compiles its PTX.

    The kernel is unchanged if `gpu` would load a cubin, or if the PTX can't be compiled alone.
    """
    if not (kernel.symbol and compiles_again(kernel, kernel.binary, gpu.arch, driver)):
        return kernel
    with suppress(ProblemError):  # with no PTX to compile, its registers stay unchecked
        if ptx := best_ptx(_binary_of(kernel), kernel.symbol, gpu.arch):
            found = require_kernel(_compile_for(bench, kernel, ptx, gpu.arch.name), kernel)
            # Before linking, the figures leave out callees in other files.
            if not found.awaits_link:
                return replace(found, origin=kernel.origin, binary=kernel.binary)
    return kernel


def kernels_in_ptx(bench: Workbench, path: Path, name: str | None, gpu: Gpu | None) -> list[Kernel]:
    """Lists the kernels in a binary's PTX.

    If there is only one kernel, or `name` picks one, just that kernel is compiled and returned.
    Otherwise nothing is compiled, so the kernels have no figures.
    """
    kernels = [with_ptx_facts(each, module, {}) for each, module in ptx_kernels(path).items()]
    wanted = matching_kernels(kernels, name) if name else kernels
    if len({kernel.symbol for kernel in wanted}) != 1:
        return kernels
    chosen = kernels_for(wanted, gpu.arch)[0] if gpu else wanted[0]
    compiled = _with_figures(bench, chosen, path, gpu)
    return [replace(compiled, binary=offered_by_binary(path, chosen.symbol or ""))]


def _with_figures(bench: Workbench, kernel: Kernel, path: Path, gpu: Gpu | None) -> Kernel:
    """Compiles a kernel that exists only as PTX, and returns it with its figures.

    Returns the kernel unchanged if the PTX doesn't compile, or needs other files to link.
    """
    symbol, own = kernel.symbol or "", kernel.arch or ""
    if (ptx := best_ptx(path, symbol, architecture_of(own))) is None:
        return kernel
    arch = gpu.arch.name if gpu and not own.endswith("a") else own
    binary = Source(str(path))
    built = compile_embedded(ptx, symbol, binary, arch, choose_compiler(binary, bench.nvcc))
    found = built.kernel(symbol)
    return found if found and not found.awaits_link else kernel
