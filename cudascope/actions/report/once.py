"""Makes a report once, without watching for changes: a whole table, or one kernel in detail."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from cudascope.actions.kernel.verdict import Row, TableAssessor, report_row
from cudascope.actions.options import ShapeOptions
from cudascope.actions.report.baselines import check_can_save, load_baseline, save_baseline
from cudascope.actions.report.listing import TableOptions
from cudascope.actions.report.reading import named_gpu, read_report_and_gpu
from cudascope.actions.report.review import Review, review
from cudascope.actions.report.targets import Targets
from cudascope.actions.workbench import Workbench
from cudascope.model.hardware.gpu import Gpu
from cudascope.model.kernels.changes import Baseline
from cudascope.model.kernels.snapshot import Snapshot
from cudascope.model.problems import BadInputError, ProblemError
from cudascope.readers.binaries.captures import is_capture

if TYPE_CHECKING:  # they load the compilers, which a table of a binary or a log doesn't need
    from cudascope.actions.kernel.sass import Sass
    from cudascope.actions.kernel.spills import SpillSite
    from cudascope.actions.kernel.what_if import WhatIf
    from cudascope.actions.launch.contents import Contents


class ReportOptions(Struct, frozen=True, kw_only=True):
    shape: ShapeOptions = ShapeOptions()
    gpu: str | None = None
    device: int | None = None
    baseline: str | None = None
    # For the table:
    filter: str | None = None
    sort: str | None = None
    group: bool = False
    save_baseline: str | None = None
    fail_on: tuple[str, ...] = ()
    partial: bool = False
    # For one kernel:
    kernel: str | None = None
    what_if: bool = False
    spills: bool = False
    sass: bool = False

    @property
    def is_about_one_kernel(self) -> bool:
        return self.kernel is not None or self.what_if or self.spills or self.sass


class TableReport(Struct, frozen=True):
    review: Review
    exit_code: int
    problem: str | None  # why the gate could not judge, or the baseline was not saved


class KernelReport(Struct, frozen=True):
    row: Row
    snapshot: Snapshot
    what_if: "WhatIf | None"
    spills: "list[SpillSite] | None"
    sass: "Sass | None"


class TableRequest:
    """Makes the table for `report`, and handles --baseline, --fail-on and --save-baseline.

    The constructor checks the options, so call it before starting a long build or run.
    """

    def __init__(self, options: ReportOptions, *, has_block: bool) -> None:
        self._options = options
        self._baseline = None if options.baseline is None else load_baseline(options.baseline)
        self._rules = []
        if options.fail_on:
            from cudascope.actions.report.gate import parse_rules  # a plain report needs no gate

            self._rules = parse_rules(
                options.fail_on, has_baseline=bool(self._baseline), has_block=has_block
            )
        if options.save_baseline is not None:
            check_can_save(options.save_baseline)

    def table(
        self, report: Snapshot, gpu: Gpu | None = None, *, named: bool = False
    ) -> TableReport:
        """Judges a report's kernels, applies the --fail-on rules, and saves a baseline if asked.

        Pass `named=True` if the user chose `gpu`, to judge every kernel on it. Otherwise a kernel
        that was not compiled for `gpu` is judged on its own architecture.
        """
        options, baseline = self._options, self._baseline and self._baseline.facing(report.kernels)
        view = TableOptions(options.filter or "", options.sort, group=options.group)
        assessor = TableAssessor(gpu, options.shape.to_judge(), baseline, named=named)
        result = review(report, assessor, view, self._rules, partial=options.partial)
        return TableReport(
            result, *_conclude(result, options.save_baseline, baseline, partial=options.partial)
        )


def report_table(bench: Workbench, targets: Targets, options: ReportOptions) -> TableReport:
    """Reads the targets once, and makes the table that `cudascope report` prints."""
    named = named_gpu(options.gpu, options.device)
    request = TableRequest(options, has_block=bool(options.shape.block))
    return request.table(*read_report_and_gpu(bench, targets, named), named=bool(named))


def captures_among(paths: Sequence[str]) -> "list[Contents]":
    """Returns a summary of the contents of each capture file among `paths`."""
    if not (found := [each for each in paths if is_capture(Path(each))]):
        return []
    from cudascope.actions.launch.contents import contents_of  # most targets are not captures

    return list(map(contents_of, found))


def _conclude(
    result: Review, save_to: str | None, earlier: Baseline | None, *, partial: bool
) -> tuple[int, str | None]:
    """Saves the baseline to `save_to`, if given. Returns (exit code, error message or None).

    The baseline is saved only if every --fail-on rule passed.
    """
    gate, unsaved = result.gate, [] if save_to is None else [f"{save_to} was not saved"]
    if gate and gate.unjudged:
        return BadInputError.exit_code, "; ".join(gate.unjudged + unsaved)
    if gate and not gate.passed:
        return 1, f"the gate failed, so {unsaved[0]}" if unsaved else None
    if save_to is not None:
        try:
            save_baseline(save_to, result.report, partial=partial, compared=earlier)
        except ProblemError as problem:
            return problem.exit_code, str(problem)
    return int(result.report.failed), None


def report_kernel(bench: Workbench, targets: Targets, options: ReportOptions) -> KernelReport:
    """Reads the targets once, and returns a detailed report on the kernel that the options name."""
    # The imports in this function load the compilers, which a table does not need.
    from cudascope.actions.kernel.lookup import locate

    named, shape = named_gpu(options.gpu, options.device), options.shape.to_judge()
    baseline = None if options.baseline is None else load_baseline(options.baseline)
    report, gpu = read_report_and_gpu(bench, targets, named)
    found = locate(bench, report, targets, options.kernel, gpu)
    kernel = found.kernel
    gpu = TableAssessor(gpu, shape, named=bool(named)).gpu_of(kernel)
    variants = sites = sass = None
    if options.what_if:
        from cudascope.actions.kernel.what_if import what_if

        variants = what_if(bench, kernel, found.sources, gpu, shape)
    if options.spills:
        from cudascope.actions.kernel.spills import spill_sites

        sites = spill_sites(bench, kernel, found.sources)
    if options.sass:
        from cudascope.actions.kernel.sass import kernel_sass
        from cudascope.actions.kernel.seen_builds import SeenBuilds

        sass = kernel_sass(bench, kernel, found.sources, SeenBuilds())
    row = report_row(kernel, gpu, shape, baseline and baseline.facing(report.kernels))
    return KernelReport(row, report, variants, sites, sass)
