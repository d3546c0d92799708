"""Defines `Snapshot`: the kernels, messages and progress of a compile or build at one moment."""

from pathlib import Path

from msgspec import Struct

from cudascope.model.kernels.kernel import Diagnostic, Kernel


class BuildFiles(Struct, frozen=True):
    """The folder that a build ran in, and the files that it is known to have made there."""

    folder: Path
    made: frozenset[str]  # by any run of the same command


class Snapshot(Struct, frozen=True, kw_only=True):
    kernels: tuple[Kernel, ...] = ()
    diagnostics: tuple[Diagnostic, ...] = ()
    tools: tuple[str, ...] = ()  # the compilers that made the figures
    failed: bool = False  # a compile or build that cudascope ran has failed
    activity: str | None = None  # None once there is nothing more to wait for
    progress: float | None = None  # from 0 to 1, where the end is known
    output: str = ""  # the end of what a build printed
    continues: bool = False  # it adds to the last snapshot, and is not a new build
    rebuild_follows: bool = False  # a file was saved during this build, so its output is outdated
    may_be_partial: bool = False  # some kernels may be missing only because they weren't compiled
    build: BuildFiles | None = None  # set once the user's own build has ended


def merge(snapshots: list[Snapshot]) -> Snapshot:
    if len(snapshots) == 1:
        return snapshots[0]
    busy = next((each for each in snapshots if each.activity), Snapshot())
    return Snapshot(
        kernels=tuple(kernel for each in snapshots for kernel in each.kernels),
        diagnostics=tuple(dict.fromkeys(d for each in snapshots for d in each.diagnostics)),
        tools=tuple(dict.fromkeys(tool for each in snapshots for tool in each.tools)),
        failed=any(each.failed for each in snapshots),
        may_be_partial=any(each.may_be_partial for each in snapshots),
        build=next((each.build for each in snapshots if each.build), None),
        rebuild_follows=any(each.rebuild_follows for each in snapshots),
        activity=busy.activity,
        progress=busy.progress,
        output="".join(each.output for each in snapshots),
    )
