"""Compiles a source file or PTX for one architecture, giving its kernels' figures and a cubin."""

import re
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from cudascope.compiler.flags import Flags
from cudascope.compiler.includes import included_files
from cudascope.compiler.interface import PTX_INPUT, Compiler, CompileResult
from cudascope.compiler.loadable import offered_by_source
from cudascope.compiler.nvcc import Nvcc, find_nvcc
from cudascope.compiler.ptx.module import Module
from cudascope.model.kernels.changes import spilled
from cudascope.model.kernels.kernel import Callee, Diagnostic, Kernel, Report
from cudascope.model.kernels.names import stable_symbol
from cudascope.model.kernels.selection import template_of
from cudascope.model.launches.launch import Source
from cudascope.model.problems import BadInputError, UnavailableError
from cudascope.readers.binaries import is_binary, read_cubin
from cudascope.readers.binaries.calls import is_cudas_own
from cudascope.readers.log import LogParser
from cudascope.system import watch

_NEEDS_RDC = re.compile(
    r"requires separate compilation mode|required runtime APIs are not declared"
    r'|Unresolved extern function|identifier "cudaStream(?:TailLaunch|FireAndForget)" is undefined'
    r"|only allowed on the compute_35 architecture"
)
_MISSING_HEADER = re.compile(r'(?:cannot|could not) open source file "([^"]+)"')
_HOST_CODE = re.compile(r"host (?:functions|variables) are not allowed in JIT mode")
_SECOND_INPUT = "A single input file is required"


class Build(Struct, frozen=True, eq=False):  # compared by identity, so its variants can be cached
    """The result of compiling one file for one architecture.

    `cubin` is None if the code did not compile or link. `module` is the parsed PTX, if there is
    any.
    """

    source: Source
    arch: str
    compiler: Compiler
    flags: Flags
    report: Report
    module: Module | None
    cubin: bytes | None
    sources: frozenset[Path]  # the file and its headers
    unlinked: bytes | None = None  # the cubin of code that compiled, but can't be linked alone

    @property
    def files(self) -> frozenset[Path]:
        """The files that this build depends on: the source, its headers, and nvcc itself."""
        return self.sources | ({self.compiler.path} if isinstance(self.compiler, Nvcc) else set())

    @property
    def failed(self) -> bool:
        return bool(self.report.errors)

    @property
    def from_cuda_source(self) -> bool:
        return not (self.from_ptx_file or is_binary(Path(self.source.path)))

    @property
    def from_ptx_file(self) -> bool:
        return self.source.path.endswith(".ptx")

    def kernel(self, symbol: str | None) -> Kernel | None:
        """Finds a kernel by its symbol.

        nvcc puts a hash in some symbols, such as those in an anonymous namespace. The hash is
        ignored, because it differs between builds of a file.
        """
        wanted = stable_symbol(symbol or "")
        return next(
            (each for each in self.report.kernels if stable_symbol(each.symbol or "") == wanted),
            None,
        )


def choose_compiler(source: Source, nvcc: str | None) -> Compiler:
    """Picks nvcc if one is found, or else NVRTC.

    cudascope's bundled examples always use NVRTC, unless `nvcc` is given.
    """
    path = None if source.bundled and nvcc is None else find_nvcc(nvcc or source.nvcc)
    return _compiler(path, watch.stamp(path) if path else None)


@cache
def _compiler(nvcc: Path | None, _: watch.Stamp) -> Compiler:
    """Returns a cached compiler: the nvcc at the given path, or NVRTC if the path is None.

    The second argument is the nvcc file's stamp. It is only a cache key, so that a new compiler is
    made when that file changes.
    """
    if nvcc is not None:
        return Nvcc(nvcc)
    from cudascope.compiler.nvrtc import Nvrtc  # imports NVIDIA's bindings, which is slow

    return Nvrtc()


def nearest_supported(compiler: Compiler, arch: str | None) -> str:
    """Returns `arch` if the compiler supports it, or else the nearest older supported target.

    If no older target is supported, returns the compiler's oldest.
    """
    wanted = int(re.sub(r"\D", "", arch or "0"))
    if arch and wanted in compiler.architectures:
        return arch
    older = [number for number in compiler.architectures if number < wanted]
    return f"sm_{older[-1] if older else compiler.architectures[0]}"


def build(source: Source, arch: str, compiler: Compiler) -> Build:
    """Compiles a .cu or .ptx file.

    Compile errors are not raised, but listed in the result's report.
    """
    path, given = Path(source.path), Flags.parse(source.flags)
    if source.instance is not None:
        template_of(source.instance)  # raises unless it looks like blur<5>
    text, flags = _read_source(path), given.for_one_cubin
    if path.suffix == ".ptx":
        built = compile_ptx(text, source, arch, compiler, flags, name_in_log=source.path)
    else:
        compile_cuda = partial(compiler.compile, path, arch, instance=source.instance)
        built = _compile(compile_cuda, source, arch, compiler, flags)
    binary = offered_by_source(path, text, given, arch)
    kernels = tuple(replace(kernel, binary=binary) for kernel in built.report.kernels)
    return replace(
        built,
        report=replace(built.report, kernels=kernels),
        sources=frozenset(included_files(path, built.flags)) | built.sources,
    )


def compile_ptx(
    ptx: str,
    source: Source,
    arch: str,
    compiler: Compiler,
    flags: Flags,
    *,
    name_in_log: str = PTX_INPUT,
) -> Build:
    """Compiles PTX text, which may come from a .ptx file, a binary or a rewritten module.

    `source` only says where the PTX came from. That file is not read.
    """

    def assemble(flags: Flags) -> CompileResult:
        result = compiler.assemble(ptx, arch, flags)
        return replace(result, log=result.log.replace(PTX_INPUT, name_in_log))

    return _compile(assemble, source, arch, compiler, flags)


def with_ptx(base: Build, ptx: str) -> Build:
    """Compiles `ptx` with the same architecture, compiler and flags as the build `base`."""
    built = compile_ptx(ptx, base.source, base.arch, base.compiler, base.flags)
    return replace(built, sources=base.sources)


def _read_source(path: Path) -> str:
    try:
        text = path.read_text("utf-8-sig", "replace")
    except OSError as error:
        raise BadInputError(f"can't read {path}: {error.strerror}") from None
    if path.suffix == ".ptx" and ".version" not in text:
        raise BadInputError(f"{path} is {'not PTX: it has no .version line' if text else 'empty'}")
    return text


def _compile(
    run: Callable[[Flags], CompileResult],
    source: Source,
    arch: str,
    compiler: Compiler,
    flags: Flags,
) -> Build:
    """Compiles by calling `run(flags)`, and turns the result into a Build.

    If the log shows that the code needs -rdc=true, it adds that flag and compiles again.
    """
    path, notes = Path(source.path), list[Diagnostic]()
    result = run(flags)
    if result.cubin is None and not flags.relocatable and _NEEDS_RDC.search(result.log):
        flags = flags.setting("-rdc", "true")
        result = run(flags)
        added = f"{path.name} needs -rdc=true, which was added"
        why = "It launches kernels from the device, or calls device code in another file."
        notes.append(Diagnostic("info", added, why, kind="rdc-added"))
    if result.cubin is None and _SECOND_INPUT in result.log:
        raise BadInputError(
            f"the flags name a file besides {path.name}. Build a program of several files "
            "yourself, and give cudascope the build command or the program."
        )
    if result.cubin is None and not isinstance(compiler, Nvcc):
        _refuse_host_code(path, result.log)

    module = Module(result.ptx) if result.ptx else None
    report = _report_of(result, module, arch, source.path)
    return Build(
        source,
        arch,
        compiler,
        flags,
        Report(report.kernels, (*report.diagnostics, *notes)),
        module,
        result.cubin,
        frozenset(each.absolute() for each in (path, *result.headers)),
        result.unlinked,
    )


def _report_of(result: CompileResult, module: Module | None, arch: str, origin: str) -> Report:
    """Parses the compiler's log into a report, and adds facts from the PTX and the cubin."""
    parser = LogParser.of(result.log, arch)
    report = parser.report()
    frames = {symbol: callee for (symbol, _), callee in parser.functions.items()}
    kernels = tuple(
        with_ptx_facts(replace(kernel, origin=origin), module, frames) for kernel in report.kernels
    )
    if result.cubin and kernels:
        built = {kernel.symbol: kernel for kernel in read_cubin(result.cubin)}
        kernels = tuple(_with_cubin_facts(each, built.get(each.symbol)) for each in kernels)
    errors = report.errors
    # Drop the notes that a spilling function's callers are unknown: the PTX shows the callers.
    diagnostics = tuple(each for each in report.diagnostics if each.kind != "untied-spills")
    if result.cubin is None and any(error.kind == "undefined-reference" for error in errors):
        # This is one file of a larger program: it compiles, but only its own build can link it.
        why = "This file can't be linked alone, so its figures leave out callees in other files."
        diagnostics = tuple(
            replace(each, severity="warning", explanation=why) if each in errors else each
            for each in diagnostics
        )
        if module:
            kernels = tuple(_with_missing_callees(each, module) for each in kernels)
    elif result.cubin is None and not errors:
        said = result.log.strip()[-2000:] or "The compiler failed and printed nothing."
        diagnostics += (Diagnostic("error", said),)
    return Report(kernels, diagnostics)


def _with_missing_callees(kernel: Kernel, module: Module) -> Kernel:
    """Returns `kernel` with the functions that it calls in other files added to its callees.

    Their figures, such as stack size, are left unknown.
    """
    if kernel.symbol is None or kernel.symbol not in module.functions:
        return kernel
    missing = tuple(
        Callee(symbol)
        for symbol in sorted(module.reach(kernel.symbol))
        if module.functions[symbol].body is None and not is_cudas_own(symbol, defined=False)
    )
    return replace(kernel, callees=kernel.callees + missing, awaits_link=bool(missing))


def _with_cubin_facts(kernel: Kernel, built: Kernel | None) -> Kernel:
    """Fills in a kernel's constant memory, callees and parameter size from its cubin.

    `built` is the same kernel, as read from the cubin.
    """
    if built is None:
        return kernel
    if kernel.constant is None:  # from sm_90 on, ptxas leaves it out of its report
        kernel = replace(kernel, constant=built.constant)
    # Prefer the cubin's list of callees, if it gives their spills. Under -rdc a kernel may call a
    # copy of a function, NAME$1, which is not in the PTX.
    exact = built.callees_apart and spilled(built) is not None
    callees = built.callees if exact else kernel.callees
    return replace(
        kernel,
        callees=callees,
        callees_apart=built.callees_apart,
        parameter_bytes=built.parameter_bytes,  # unlike the sum of the PTX's sizes, it has padding
    )


def with_ptx_facts(kernel: Kernel, module: Module | None, frames: dict[str, Callee]) -> Kernel:
    """Fills in what a kernel's PTX shows, such as its launch bounds, callees and recursion.

    `frames` has the stack frame and spills of each device function, by symbol.
    """
    if module is None or kernel.symbol is None or kernel.symbol not in module.functions:
        return kernel
    frames = frames | {callee.symbol: callee for callee in kernel.callees}
    callees = tuple(
        replace(frames[symbol], recursive=module.is_recursive(symbol))
        for symbol in sorted(module.reach(kernel.symbol) & frames.keys())
    )
    bounds, behaviour = module.bounds(kernel.symbol), module.behaviour(kernel.symbol)
    explicit = ".explicitcluster" in module.functions[kernel.symbol].directives
    return replace(
        kernel,
        bounds=bounds,
        explicit_cluster=explicit,
        behaviour=behaviour,
        callees=callees,
        parameter_bytes=sum(module.functions[kernel.symbol].parameter_sizes),
    )


def _refuse_host_code(path: Path, log: str) -> None:
    """Raises if NVRTC's log shows that the file has host code, which only nvcc can compile."""
    missing = _MISSING_HEADER.search(log)
    # A missing `#include "header"` is the user's own header, so it needs -I and not nvcc.
    if missing and not re.search(rf'#\s*include\s*"{re.escape(missing[1])}"', log):
        need = f"the host header <{missing[1]}>"
    elif _HOST_CODE.search(log):
        need = "a compiler for its host code"
    else:
        return
    raise UnavailableError(
        f"{path} needs {need}, and there is no nvcc here. "
        "Name one with --nvcc PATH, or run `module load cuda`."
    )
