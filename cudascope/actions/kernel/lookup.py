"""Finds the kernel that a user names, among a report's kernels."""

from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from cudascope.actions.kernel.code import kernels_in_ptx
from cudascope.actions.launch.code import find_code
from cudascope.actions.launch.lookup import launch_among
from cudascope.actions.report.targets import Targets
from cudascope.actions.workbench import Workbench
from cudascope.model.hardware.compatibility import kernels_for
from cudascope.model.hardware.gpu import Gpu
from cudascope.model.kernels.kernel import Kernel
from cudascope.model.kernels.selection import matching_kernels, select_kernel
from cudascope.model.kernels.snapshot import Snapshot
from cudascope.model.launches.launch import Source
from cudascope.model.problems import ProblemError
from cudascope.readers.binaries import is_binary


class Located(Struct, frozen=True):
    kernel: Kernel
    beside: tuple[Kernel, ...]  # all of the report's kernels, for every architecture
    sources: list[Source]  # the files to recompile it from


def locate(
    bench: Workbench, report: Snapshot, targets: Targets, name: str | None, gpu: Gpu | None
) -> Located:
    """Finds the named kernel, even if it exists only as PTX or as an uninstantiated template."""
    sources, more = targets.sources(), list[Kernel]()
    if not (matching_kernels(report.kernels, name) if name else report.kernels):
        if name and "<" in name and sources and not report.failed:
            built, instance = find_code(bench, launch_among(sources, name), gpu)
            return Located(instance, (instance,), [built.source])
        binaries = filter(is_binary, map(Path, targets.paths))
        more = [each for path in binaries for each in kernels_in_ptx(bench, path, name, gpu)]
    report = replace(report, kernels=(*report.kernels, *more))
    return Located(_find_kernel(report, targets, name, gpu), report.kernels, sources)


def _find_kernel(report: Snapshot, targets: Targets, name: str | None, gpu: Gpu | None) -> Kernel:
    """Returns the named kernel. Of its builds, picks the one whose architecture best fits `gpu`."""
    where = ", ".join(targets.paths) or "the report"
    if report.failed:
        errors = "\n".join(each.message for each in report.diagnostics if each.severity == "error")
        raise ProblemError(f"{where} did not compile:\n{errors}")
    kernel = select_kernel(report.kernels, name, where)
    return kernels_for(builds_of(kernel, report.kernels), gpu.arch)[0] if gpu else kernel


def builds_of(kernel: Kernel, kernels: Sequence[Kernel]) -> list[Kernel]:
    """Picks from `kernels` the copies of one kernel, one for each architecture."""
    namesakes = [each for each in kernels if each.symbol == kernel.symbol]
    by_arch = {kernel.arch: kernel}
    # If several files define the kernel, prefer its own file.
    for each in sorted(namesakes, key=lambda each: each.origin != kernel.origin):
        by_arch.setdefault(each.arch, each)
    return list(by_arch.values())
