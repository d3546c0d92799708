"""Runs a user's program under the hook, building it first where it is a .cu file."""

import re
from collections import defaultdict
from functools import lru_cache
from pathlib import Path
from tempfile import mkdtemp
from typing import TYPE_CHECKING

from msgspec.structs import replace

from cudascope.actions.devices import local_gpu
from cudascope.actions.workbench import Workbench
from cudascope.compiler.loaded_kernels import LoadedKernels
from cudascope.gpu.hook.running import Attached, Captured, Watching, hooked_run
from cudascope.model.hardware.gpu import Architecture
from cudascope.model.kernels.kernel import Kernel
from cudascope.model.launches.limits import Limits
from cudascope.model.launches.program import (
    LaunchedKernel,
    ProcessRecord,
    Program,
    ProgramRun,
    SeenLaunch,
    SourceLine,
)
from cudascope.readers.call_sites import call_sites, with_text

if TYPE_CHECKING:
    from cudascope.compiler.build import Build

__all__ = ["Attached", "Captured", "Watching", "command_of", "run_once"]

_MOST_DISASSEMBLED = 16
_MOST_CALL_SITES = 16
_FAILED_ASSERT = re.compile(r"^(.+?):(\d+): .*\bblock: \[.*Assertion `", re.M)


def run_once(
    bench: Workbench,
    program: Program,
    limits: Limits,
    streams: Attached | Captured,
    watching: Watching = Watching(),  # noqa: B008
) -> ProgramRun:
    command, built = command_of(bench, program, probes=True)
    kernels = built.report.kernels if built else ()
    bench.release_gpu()
    probed = program.source is not None
    loaded: dict[int, LoadedKernels] = defaultdict(LoadedKernels)
    if isinstance(streams, Captured) and (show := streams.on_progress) and watching.kernels:

        def on_progress(processes: list[ProcessRecord]) -> None:
            for process in processes:
                _add_figures(process, loaded[process.pid], kernels)
            show(processes)

        streams = replace(streams, on_progress=on_progress)

    def read_ahead(processes: list[ProcessRecord]) -> None:
        """A framework takes a second to exit, which is enough to disassemble its suspects."""
        for process in processes:
            if process.fault:
                _with_behaviours(process, loaded[process.pid], kernels)

    with hooked_run(
        command, limits, streams, probed=probed, watching=watching, on_fault=read_ahead
    ) as (run, _):
        for process in run.processes:
            if watching.kernels:
                _add_figures(process, loaded[process.pid], kernels)
            if process.fault or process.stopped:
                _describe_suspects(process, loaded[process.pid], kernels, run.output)
            process.refusals[:_MOST_CALL_SITES] = map(
                _with_call_sites, process.refusals[:_MOST_CALL_SITES]
            )
            process.prints_strings |= bool(built and built.module and built.module.prints_strings)
            process.lacks_stack_probe = built is not None and _lacks_stack_probe(built)
    return replace(run, kernels=kernels)


def command_of(
    bench: Workbench, program: Program, *, probes: bool
) -> tuple[list[str], "Build | None"]:
    """What to execute, and its device code where cudascope built it."""
    if program.source is None:
        return list(program.command), None
    from cudascope.actions.launch.code import build_for

    gpu = local_gpu(None)
    base = build_for(bench, program.source, gpu)
    executable, plain = _built(base, bench.scratch.name, gpu.arch if probes else None)
    return [str(executable), *program.command], plain


@lru_cache(maxsize=8)
def _built(base: "Build", scratch: str, probes_for: Architecture | None) -> tuple[Path, "Build"]:
    from cudascope.compiler.whole_program import build_program

    return build_program(base, Path(mkdtemp(dir=scratch)), probes_for)


def _lacks_stack_probe(built: "Build") -> bool:
    from cudascope.compiler.ptx.probes import can_measure_stack

    needed = any(kernel.unbounded_stack for kernel in built.report.kernels)
    return needed and built.module is not None and not can_measure_stack(built.module)


def _add_figures(process: ProcessRecord, loaded: LoadedKernels, built: tuple[Kernel, ...]) -> None:
    """The `built` kernels come first, since their loaded code has the probes in it."""
    plain = {kernel.symbol: kernel for kernel in built}
    loaded.add(process.cubins)

    def completed(each: LaunchedKernel) -> LaunchedKernel:
        kernel = plain.get(each.kernel.symbol) or loaded.figures_of(each.kernel, each.cubins_loaded)
        return replace(each, kernel=kernel)

    def with_spills(seen: SeenLaunch) -> SeenLaunch:
        """The rest stays as the driver gave it, since that is what it refused."""
        read = plain.get(seen.kernel.symbol) or loaded.figures_of(seen.kernel, seen.cubins_loaded)
        names = ("arch", "spill_stores", "spill_loads", "callees", "barriers", "constant")
        return replace(seen, kernel=replace(seen.kernel, **{n: getattr(read, n) for n in names}))

    process.kernels = list(map(completed, process.kernels))
    process.refusals = list(map(with_spills, process.refusals))


def _with_behaviours(
    process: ProcessRecord, loaded: LoadedKernels, built: tuple[Kernel, ...]
) -> list[SeenLaunch]:
    """The suspects, each with what its code can do if that may explain a fault."""
    from cudascope.system.parallel import in_parallel

    plain = {kernel.symbol: kernel for kernel in built}
    loaded.add(process.cubins)
    suspects = [
        replace(seen, kernel=plain.get(seen.kernel.symbol, seen.kernel))
        for seen in process.suspects
    ]

    def described(seen: SeenLaunch) -> SeenLaunch:
        if seen.kernel.behaviour:
            return seen
        executable = Path(process.executable)
        return replace(seen, kernel=loaded.described(seen.kernel, seen.cubins_loaded, executable))

    is_wanted = process.fault and len(suspects) <= _MOST_DISASSEMBLED
    return in_parallel(described, suspects) if is_wanted else suspects


def _describe_suspects(
    process: ProcessRecord, loaded: LoadedKernels, built: tuple[Kernel, ...], output: str
) -> None:
    is_few = len(process.suspects) <= _MOST_DISASSEMBLED
    failed = _FAILED_ASSERT.search(output) if process.fault else None
    source = with_text(SourceLine(failed[1], int(failed[2]))) if failed else None

    def located(seen: SeenLaunch) -> SeenLaunch:
        # Under the sanitizer, a .cu file is built with line information.
        has_lines = bool(built) or loaded.has_lines(seen.kernel, seen.cubins_loaded)
        seen = replace(seen, has_lines=has_lines, source=source)
        return _with_call_sites(seen) if is_few else seen

    process.suspects = list(map(located, _with_behaviours(process, loaded, built)))


def _with_call_sites(seen: SeenLaunch) -> SeenLaunch:
    sites = call_sites(seen.stack, seen.kernel.symbol) if seen.stack else ()
    return replace(seen, call_sites=sites)
