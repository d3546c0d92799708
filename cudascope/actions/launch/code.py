"""Finds or compiles the code that a launch runs."""

from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from msgspec.structs import replace

from cudascope.actions.workbench import Workbench
from cudascope.compiler.bounds import with_launch_bounds
from cudascope.compiler.build import Build, choose_compiler, nearest_supported, with_ptx
from cudascope.compiler.disassembly import behaviour_of
from cudascope.compiler.flags import Flags
from cudascope.compiler.instances import qualified
from cudascope.compiler.prebuilt import prebuilt
from cudascope.model.hardware.catalogue import find_gpu
from cudascope.model.hardware.compatibility import Fit, fit, kernels_for
from cudascope.model.hardware.gpu import Gpu
from cudascope.model.kernels.kernel import Kernel
from cudascope.model.kernels.names import stable_symbol
from cudascope.model.kernels.selection import matching_kernels, select_kernel, template_of
from cudascope.model.launches.launch import Launch, Source
from cudascope.model.problems import BadInputError, ProblemError, UnavailableError
from cudascope.readers.binaries import is_binary
from cudascope.system.scratch import scratch_folder

_TEMPLATE_HINT = "A template needs its arguments, as in --kernel 'blur<float,5>'."


def only_figures(name: str) -> BadInputError:
    """Returns the error to raise for a kernel read from a log, which has no code to run."""
    return BadInputError(
        f"there are only figures for {name}, and no code. "
        "Give its .cu or .ptx file, or the binary that holds it."
    )


def build_for(bench: Workbench, source: Source, gpu: Gpu) -> Build:
    """Compiles the source into the code that would run on `gpu`. Raises if it doesn't compile."""
    return require_built(_attempt(bench, source, gpu))


def require_built(built: Build) -> Build:
    if built.failed:
        raise ProblemError(f"{built.source.path} did not compile:\n{_errors(built)}")
    return built


def find_code(bench: Workbench, launch: Launch, gpu: Gpu | None) -> tuple[Build, Kernel]:
    """Returns the build and the kernel that a launch runs, compiling the source if need be."""
    source, name = launch.source, launch.kernel
    if not source.path:
        raise only_figures(launch.name)
    if is_binary(Path(source.path)):
        if source.flags:
            raise BadInputError(f"{source.path} is compiled already, so flags can't change it")
        compiler = choose_compiler(source, bench.nvcc)
        built, name = prebuilt(source, name, gpu.arch if gpu else None, compiler)
        require_built(built)
    else:
        # With no GPU, use the architecture in the flags or the PTX, or else the compiler's oldest.
        gpu = gpu or find_gpu(bench.architectures(source, None)[0])
        built = build_for(bench, source, gpu)
        kernels = built.report.kernels
        if built.from_cuda_source and not (matching_kernels(kernels, name) if name else kernels):
            if name and "<" in name:
                return _instantiate(bench, built, name.strip(), gpu)
            try:
                select_kernel(kernels, name, source.path)
            except BadInputError as error:
                raise BadInputError(f"{error}. {_TEMPLATE_HINT}") from None
    return built, select_kernel(built.report.kernels, name, source.path)


def with_behaviour(built: Build, kernel: Kernel) -> Kernel:
    """Disassembles a kernel that has no PTX, to learn whether it recurses, calls malloc and so on.

    Returns a copy of the kernel with `behaviour` set, or the original if disassembly fails.
    """
    if kernel.behaviour or built.cubin is None:
        return kernel
    with scratch_folder() as scratch, suppress(BadInputError, UnavailableError):
        (cubin := scratch / "kernel.cubin").write_bytes(built.cubin)
        return replace(kernel, behaviour=behaviour_of(cubin, kernel))
    return kernel


def with_bounds(built: Build, kernel: Kernel, threads: int | None) -> tuple[Build, Kernel]:
    """Recompiles the kernel with `__launch_bounds__(threads)`. Returns the new build and kernel.

    Nothing is recompiled if `threads` is None. Raises if the compile fails.
    """
    if threads is None or kernel.symbol is None:
        return built, kernel
    if built.module is None:
        raise BadInputError(f"{built.source.path} is compiled already, so bounds can't change it")
    bounded = with_launch_bounds(built, kernel.symbol, threads, None, to_launch=True)
    require_built(bounded.build)
    assert bounded.kernel is not None
    return bounded.build, bounded.kernel


def _attempt(bench: Workbench, source: Source, gpu: Gpu) -> Build:
    """Compiles the source into the code that the driver would load on `gpu`.

    A compile error gives a failed build instead of an exception.
    """
    # If the flags name several architectures, pick among them as the driver would.
    targets = [Kernel(None, arch) for arch in bench.architectures(source, gpu.target)]
    built = bench.build(source, kernels_for(targets, gpu.arch)[0].arch or gpu.target)
    needs_ptx = fit(built.arch, gpu.arch) is Fit.THROUGH_PTX
    if needs_ptx and not (built.failed or Flags.parse(source.flags).embed_only_cubins):
        return _from_its_ptx(built, nearest_supported(built.compiler, gpu.arch.name))
    return built


@lru_cache(maxsize=8)
def _from_its_ptx(built: Build, arch: str) -> Build:
    """Compiles a build's PTX for a newer architecture, as the driver would when loading it.

    A build with no PTX is returned unchanged.
    """
    return with_ptx(replace(built, arch=arch), built.module.text) if built.module else built


def _errors(built: Build) -> str:
    return "\n".join(error.message for error in built.report.errors)


def _instantiate(bench: Workbench, base: Build, name: str, gpu: Gpu) -> tuple[Build, Kernel]:
    """Compiles the file again with the template instance `name`, and finds that kernel."""
    path, instance = base.source.path, qualified(name, base)
    built = _attempt(bench, replace(base.source, instance=instance), gpu)
    if built.failed:
        raise BadInputError(f"{path} can't instantiate {name}:\n{_errors(built)}")
    # The kernel's name may differ from `name`, through typedefs, default arguments or arithmetic.
    # So if no name matches, take the kernel that this compile added.
    old = {stable_symbol(kernel.symbol or "") for kernel in base.report.kernels}
    family = matching_kernels(built.report.kernels, template_of(instance))
    new = [kernel for kernel in family if stable_symbol(kernel.symbol or "") not in old]
    if not family:
        raise BadInputError(f"{name} is not a __global__ function")
    return built, select_kernel(matching_kernels(family, instance) or new or family, None, path)
