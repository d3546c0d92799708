"""Runs a user's program under the hook, building it first if it is a .cu file."""

from functools import lru_cache
from pathlib import Path
from tempfile import mkdtemp
from typing import TYPE_CHECKING

from msgspec.structs import replace

from cudascope.actions.devices import local_gpu
from cudascope.actions.launch.code import build_for
from cudascope.actions.workbench import Workbench
from cudascope.compiler import whole_program
from cudascope.compiler.build import Build
from cudascope.gpu.hook.records import Watching
from cudascope.gpu.hook.running import Attached, Captured, run_with_hook
from cudascope.model.hardware.gpu import Architecture
from cudascope.model.launches.limits import Limits
from cudascope.model.launches.program import Program
from cudascope.model.launches.run import Run

if TYPE_CHECKING:
    from cudascope.gpu.hook.capturing import Capturing

__all__ = ["Attached", "Captured", "Watching", "command_of", "run_once"]


def run_once(
    bench: Workbench,
    program: Program,
    limits: Limits,
    streams: Attached | Captured,
    watching: Watching = Watching(),  # noqa: B008
    capturing: "Capturing | None" = None,
) -> Run:
    command, built = command_of(bench, program, probes=True)
    bench.release_gpu()
    return run_with_hook(command, limits, streams, replace(watching, built=built), capturing)


def command_of(
    bench: Workbench, program: Program, *, probes: bool
) -> tuple[list[str], Build | None]:
    """Returns the command that starts a program, and its build if the program is a .cu file.

    A .cu file is compiled first. With `probes`, the command runs a version that has probes, but the
    returned build has none.
    """
    if program.source is None:
        return list(program.command), None
    gpu = local_gpu(None)
    base = build_for(bench, program.source, gpu)
    executable, plain = _built(base, bench.scratch.name, gpu.arch if probes else None)
    return [str(executable), *program.command], plain


@lru_cache(maxsize=8)
def _built(base: Build, scratch: str, probes_for: Architecture | None) -> tuple[Path, Build]:
    return whole_program.build_program(base, Path(mkdtemp(dir=scratch)), probes_for)
