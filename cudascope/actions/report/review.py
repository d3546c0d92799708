"""Works out what a report prints: its rows, the changes, and whether the gate passed."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from cudascope.actions.kernel.verdict import Row, TableAssessor
from cudascope.actions.report.listing import KernelListing, TableOptions
from cudascope.model.hardware.compatibility import how_it_runs, kernels_for
from cudascope.model.hardware.gpu import Gpu
from cudascope.model.kernels.kernel import Diagnostic, Kernel
from cudascope.model.kernels.snapshot import Snapshot
from cudascope.model.launches.shape import Shape

if TYPE_CHECKING:  # not importing these speeds up a plain report
    from cudascope.actions.report.comparison import Changes
    from cudascope.actions.report.gate import FailOn, Gate


class Review(Struct, frozen=True):
    report: Snapshot
    shape: Shape
    named_gpu: Gpu | None
    rows: list[Row]
    labels: dict[int, str]  # by row index, for the rows that represent a group
    changes: "Changes | None"
    gate: "Gate | None"


def review(
    report: Snapshot,
    assessor: TableAssessor,
    view: TableOptions,
    rules: Sequence["FailOn"] = (),
    *,
    partial: bool = False,
) -> Review:
    """Judges a report's kernels, compares them with the baseline, and applies the --fail-on rules.

    Kernels hidden by the filter in `view` are skipped. Kernels collapsed into a group are still
    checked. If `partial` is true, a baseline kernel that is missing from the report doesn't count
    as removed.
    """
    gpu, shape = assessor.gpu if assessor.named else None, assessor.shape
    kernels = kernels_for(report.kernels, gpu.arch) if gpu else report.kernels
    if gpu:
        report = replace(report, diagnostics=report.diagnostics + _caveats(report, kernels, gpu))
    listing = KernelListing(kernels)
    every_row = list(
        map(assessor.row, listing.select(replace(view, group=False), gpu, shape).kernels)
    )
    rows, labels = every_row, {}
    if view.group:
        groups = listing.select(view, gpu, shape)
        rows, labels = list(map(assessor.row, groups.kernels)), groups.labels

    changes = gate = None
    if assessor.earlier and not report.failed:
        from cudascope.actions.report.comparison import compare  # only with a baseline

        gone = [] if partial else assessor.earlier.gone(report.kernels)
        if gpu and gone:
            olds = [old for found in assessor.earlier.by_identity.values() for old in found]
            archs = {kernel.arch for kernel in (*kernels, *kernels_for(olds, gpu.arch))}
            gone = [old for old in gone if old.arch in archs]
        matching = KernelListing(gone).select(TableOptions(view.query), gpu, shape).kernels
        changes = compare(every_row, matching, assessor, may_be_partial=report.may_be_partial)
    if rules and not report.failed:
        from cudascope.actions.report.gate import apply_gate  # only with --fail-on

        missing = changes.gone if changes else ()
        gate = apply_gate(rules, every_row, missing, report, assessor, only_present=partial)
    return Review(report, shape, gpu, rows, labels, changes, gate)


def _caveats(report: Snapshot, kernels: Sequence[Kernel], gpu: Gpu) -> tuple[Diagnostic, ...]:
    """Returns a note for each architecture in `kernels` that is not the GPU's own."""
    said = {each.message for each in report.diagnostics}

    def how_that_runs(arch: str) -> str | None:
        how = how_it_runs(arch, gpu.arch)
        binaries = (each.binary for each in kernels if each.arch == arch and each.binary)
        if how and any(code.kind == "unknown" for each in binaries for code in each.code):
            return f"The file also has code that can't be read, which may run on {gpu.arch.name}."
        return how

    notes = (
        Diagnostic("info", f"the figures were compiled for {arch}, not {gpu.arch.name}", how)
        for arch in sorted({kernel.arch for kernel in kernels if kernel.arch})
        if (how := how_that_runs(arch))
    )
    return tuple(note for note in notes if note.message not in said)
