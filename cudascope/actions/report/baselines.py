"""Saves a report as a baseline, and loads one to compare with."""

from collections.abc import Sequence
from pathlib import Path

from cudascope.model.kernels.changes import Baseline, identity
from cudascope.model.kernels.kernel import Kernel, hiding_note
from cudascope.model.kernels.names import fit_name
from cudascope.model.kernels.snapshot import BuildFiles, Snapshot
from cudascope.model.paths import short_path
from cudascope.model.problems import BadInputError, ProblemError
from cudascope.readers.folders.binary_set import BinarySet

_MOST_NAMED = 10


def load_baseline(path: str | Path) -> Baseline:
    from cudascope.project.baselines import read_baseline  # a plain report starts sooner without it

    return Baseline(read_baseline(Path(path)))


def check_can_save(path: str | Path) -> None:
    from cudascope.project.baselines import check_destination  # as in load_baseline

    check_destination(Path(path))


def save_baseline(
    path: str | Path, snapshot: Snapshot, *, partial: bool = False, compared: Baseline | None = None
) -> None:
    """Writes the snapshot's kernels to a baseline file.

    Raises if the kernels may be wrong or incomplete, as after a failed build.

    Pass `partial=True` after an incremental build. Kernels that the snapshot lacks are then copied
    from `compared`, which is the --baseline file, or else from the file being replaced.
    """
    from cudascope.project.baselines import check_destination, write_baseline  # as in load_baseline

    if snapshot.failed or any(each.severity == "error" for each in snapshot.diagnostics):
        raise ProblemError(f"the build has errors, so {path} was not saved")
    if snapshot.activity:
        raise ProblemError(f"the kernels are still being read, so {path} was not saved")
    if not snapshot.kernels:
        raise BadInputError(f"there are no kernels, so {path} was not saved")
    if stale := describe_stale(snapshot.kernels):
        raise BadInputError(f"{stale}, so {path} was not saved")
    if hiding := hiding_note(snapshot.diagnostics):
        raise BadInputError(f"kernels may be missing, so {path} was not saved: {hiding.message}")
    kernels, replaced = list(snapshot.kernels), Baseline(check_destination(Path(path)))
    if partial:
        for earlier in filter(None, (compared, replaced)):
            kernels += earlier.facing(kernels).gone(kernels)
    elif why := why_not_deleted(replaced.facing(kernels).gone(kernels), snapshot, str(path)):
        raise BadInputError(f"{path} was not saved: {why}")
    write_baseline(Path(path), kernels)


def why_not_deleted(missing: Sequence[Kernel], snapshot: Snapshot, baseline: str) -> str | None:
    """Returns a warning if kernels that are absent from a report may still exist in the project.

    `missing` lists those kernels, and `baseline` is the baseline file's name, for the warning.
    Returns None if the kernels seem to have been deleted.
    """
    if missing and snapshot.may_be_partial:
        return _describe_missing(missing, baseline)
    if missing and snapshot.build and (found := _in_unknown_binary(missing, snapshot.build)):
        return (
            f"{short_path(found.origin or '')} still has {fit_name(found.symbol)}, so the build "
            "may have skipped the step that makes it. Build from clean. If you deleted that "
            f"kernel, delete that file too, or remove the kernel's line from {baseline}"
        )
    return None


def _in_unknown_binary(missing: Sequence[Kernel], build: BuildFiles) -> Kernel | None:
    """Returns one of the `missing` kernels if a binary in the build folder still has it, or None.

    Binaries that the build is known to have made don't count.
    """
    wanted = set(map(identity, missing))
    kernels = BinarySet([build.folder]).refresh().kernels
    return next((k for k in kernels if identity(k) in wanted and k.origin not in build.made), None)


def _describe_missing(missing: Sequence[Kernel], baseline: str) -> str:
    """Returns an error message that lists kernels which are in the baseline but not in the log."""
    names = ", ".join(
        fit_name(each.symbol) + (f" ({each.arch})" if each.arch else "")
        for each in missing[:_MOST_NAMED]
    )
    more = f" and {len(missing) - _MOST_NAMED:,} more" if missing[_MOST_NAMED:] else ""
    count = "1 kernel" if len(missing) == 1 else f"{len(missing):,} kernels"
    # A log can't show whether a kernel was deleted or just not rebuilt, so advise on both.
    return (
        f"the log lacks {count} of {baseline}: {names}{more}. If the build was incremental, give "
        "report --partial. If it was cut short, build again. To drop a kernel that you deleted, "
        f"remove its line from {baseline}, or delete that file and save it from a clean build"
    )


def describe_stale(kernels: Sequence[Kernel]) -> str | None:
    """Returns a warning if any kernel's source or headers have changed since it was compiled."""
    stale = [kernel.build.changed_input for kernel in kernels if kernel.build.changed_input]
    if not stale:
        return None
    count = f"{len(stale):,} of {len(kernels):,} kernels"
    return f"the figures of {count} are from before {stale[0]} changed"
