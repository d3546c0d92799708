"""Judges one kernel for one launch shape, for reports, `check` and launch predictions."""

from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from cudascope.actions.devices import survey_machine
from cudascope.diagnosis.rules.case import Case
from cudascope.diagnosis.rules.geometry import whole_clusters
from cudascope.diagnosis.rules.judge import Verdict, judge, rules_ignore_shared
from cudascope.diagnosis.rules.loading import PORTABLE_BYTES
from cudascope.diagnosis.rules.stack import frame_of
from cudascope.model.hardware.catalogue import gpu_of_arch
from cudascope.model.hardware.compatibility import compiled_for, stands_in
from cudascope.model.hardware.fill import Fill, grid_fill
from cudascope.model.hardware.gpu import Gpu
from cudascope.model.hardware.occupancy import own_block
from cudascope.model.kernels.kernel import Kernel, Use
from cudascope.model.launches.conditions import USUAL, Conditions
from cudascope.model.launches.shape import OpenShape, Shape, with_given_block

# `names` and `changes` load the demangler, which would slow `check` on typed figures.
if TYPE_CHECKING:
    from cudascope.model.kernels.changes import Baseline

_Judged = tuple[Gpu | None, Verdict, Shape]
_UNJUDGED = Verdict(None, None, None, None, unchecked=("architecture",))
# These checks stay open after the driver accepts a launch, since a larger block may fail them.
_OPEN_FOR_LARGER_BLOCKS = ("registers", "launch-bounds")


class Row(Struct, frozen=True, gc=False):
    """A kernel with its verdict for one GPU and shape, and its changes since a baseline."""

    kernel: Kernel
    gpu: Gpu | None
    shape: Shape
    verdict: Verdict
    growth: dict[str, int]
    is_new: bool = False
    old: Kernel | None = None  # the same kernel in the baseline
    conditions: Conditions = USUAL

    @property
    def launched_fill(self) -> Fill | None:
        """Returns how much of the GPU this kernel filled when the program launched it, if known."""
        use = self.kernel.use
        return fill_of(self.verdict, use.shape, self.gpu) if use and use.shape else None


def fill_of(verdict: Verdict, shape: Shape, gpu: Gpu | None) -> Fill | None:
    """Returns how much of the GPU is filled by a launch's grid.

    Returns None if that is unknown, or if `verdict` says that the launch would be refused.
    """
    return grid_fill(shape, gpu, verdict.occupancy) if verdict.launchable else None


def gpu_for(kernel: Kernel, gpu: Gpu | None) -> Gpu | None:
    """Returns `gpu` if given, or else a GPU of the kernel's architecture, if that is known."""
    return gpu or gpu_of_arch(kernel.arch)


def shape_for(kernel: Kernel, gpu: Gpu | None, shape: Shape) -> Shape:
    """Returns the launch shape, choosing a block size for the kernel if the user gave none."""
    if not isinstance(shape, OpenShape):
        return shape
    return with_given_block(shape, own_block(kernel, gpu.arch if gpu else None))


def _conditions_for(kernel: Kernel, gpu: Gpu | None, given: Conditions) -> Conditions:
    """Fills in the facts that the launch rules need: binary, parameter size and driver version.

    If `given` has no driver version and the GPU is in this machine, the installed driver's is used.
    """
    is_local = gpu is not None and gpu.ordinal is not None
    return replace(
        given,
        binary=kernel.binary,
        parameter_bytes=kernel.parameter_bytes or given.parameter_bytes,
        driver=given.driver or (survey_machine().cuda_driver if is_local else None),
    )


def _name(kernel: Kernel) -> str:
    if not kernel.symbol:
        return "The kernel"
    from cudascope.model.kernels.names import fit_name  # loads the demangler

    return fit_name(kernel.symbol)


def assess(
    kernel: Kernel,
    gpu: Gpu | None,
    shape: Shape,
    earlier: "Baseline | None" = None,
    given: Conditions = USUAL,
) -> Row:
    """Returns a `Row` with the launch rules' verdict on a kernel.

    If `earlier` is a baseline, the row also shows the changes since then. The parameter `given`
    holds the conditions that the user stated, such as the driver's version.
    """
    gpu = gpu_for(kernel, gpu)
    shape, conditions = shape_for(kernel, gpu, shape), _conditions_for(kernel, gpu, given)
    verdict = judge(kernel, gpu, shape, _name(kernel), conditions) if gpu else _UNJUDGED
    row = Row(kernel, gpu, shape, verdict, {}, conditions=conditions)
    return _compared(row, earlier) if earlier else row


def with_whole_clusters(shape: Shape, kernel: Kernel) -> Shape:
    """Rounds the grid up to whole clusters. Use it when the user gave no grid."""
    cluster = (kernel.bounds and kernel.bounds.cluster) or shape.cluster
    return (
        replace(shape, grid=whole_clusters(shape.grid, cluster))
        if cluster and all(cluster)
        else shape
    )


def report_row(kernel: Kernel, gpu: Gpu | None, shape: Shape, earlier: "Baseline | None") -> Row:
    """Judges a kernel for a row of a report.

    If the user's program launched the kernel, that launch's shape is used instead of `shape`.
    """
    if kernel.use and kernel.use.shape:
        return _launched_row(kernel, kernel.use, kernel.use.shape, gpu, earlier)
    # The real grid and cluster size are unknown, so adjust them to meet the kernel's requirements.
    if kernel.explicit_cluster and not (shape.cluster or (kernel.bounds and kernel.bounds.cluster)):
        shape = replace(shape, cluster=(1, 1, 1))
    return assess(kernel, gpu, with_whole_clusters(shape, kernel), earlier)


def _launched_row(
    kernel: Kernel, use: Use, shape: Shape, gpu: Gpu | None, earlier: "Baseline | None"
) -> Row:
    """Judges a launch that the user's program made.

    If the driver was seen to accept or refuse the launch, that overrides the launch rules.
    """
    if not (use.refused or any(shape.grid)):
        shape = with_whole_clusters(replace(shape, grid=(1, 1, 1)), kernel)
    is_elsewhere = gpu is not None and gpu.ordinal is None
    # Look up the driver's version through `gpu`. `use.gpu` has no ordinal, so it wouldn't count as
    # one of this machine's GPUs.
    conditions = _conditions_for(kernel, gpu, use.conditions)
    row = assess(kernel, gpu if is_elsewhere else use.gpu, shape, earlier, conditions)
    # The driver's answer doesn't apply to another GPU that the user named, or after a rebuild.
    if is_elsewhere or use.code is None:
        return row
    if use.code == 0:
        return replace(row, verdict=_accepted(row.verdict, shape))
    refused = replace(row.verdict, launchable=False, code=use.code, code_before_cuda_13=None)
    return replace(row, verdict=refused)


def _accepted(predicted: Verdict, shape: Shape) -> Verdict:
    """Returns a passing verdict for a launch that the driver accepted."""
    # Drop any predicted figure which implies that the launch should have failed.
    most, occupancy = predicted.max_threads, predicted.occupancy
    return Verdict(
        launchable=True,
        code=None,
        max_threads=most if most and most >= shape.block_threads else None,
        occupancy=occupancy if occupancy and occupancy.blocks_per_sm else None,
        unchecked=tuple(each for each in predicted.unchecked if each in _OPEN_FOR_LARGER_BLOCKS),
        stack_memory=predicted.stack_memory,
    )


class TableAssessor:
    """Judges a table's many kernels quickly. Kernels with equal figures share one verdict.

    The verdicts have no findings, since a finding's text names one particular kernel.

    Pass `named=True` if the user chose `gpu`, to judge every kernel on it. Otherwise a kernel that
    was not compiled for `gpu` is judged on a GPU of the kernel's own architecture.
    """

    def __init__(
        self,
        gpu: Gpu | None,
        shape: Shape,
        earlier: "Baseline | None" = None,
        *,
        named: bool = True,
    ) -> None:
        self.gpu, self.shape, self.earlier, self.named = gpu, shape, earlier, named
        self._judged: dict[object, _Judged] = {}
        self._accepted: dict[object, _Judged] = {}  # by every figure but shared memory

    def row(self, kernel: Kernel) -> Row:
        gpu, verdict, shape = self.judged(kernel)
        row = Row(kernel, gpu, shape, verdict, {})
        return _compared(row, self.earlier) if self.earlier else row

    def judged(self, kernel: Kernel) -> _Judged:
        """Returns the GPU, verdict and shape for a kernel, from the cache if possible."""
        if kernel.use:
            return self._judge(kernel, self.gpu)
        figures = (
            kernel.shared,
            kernel.arch,
            kernel.registers,
            kernel.awaits_link,
            kernel.barriers,
            kernel.bounds,
            kernel.explicit_cluster,
            kernel.binary,
            (kernel.parameter_bytes or 0) > PORTABLE_BYTES and kernel.parameter_bytes,
            frame_of(kernel),
            self.gpu is not None and stands_in(kernel, self.gpu.arch),
        )
        if (known := self._judged.get(figures)) is None:
            known = self._judged[figures] = self._judge_new(kernel, figures[1:])
        return known

    def _judge_new(self, kernel: Kernel, other_figures: object) -> _Judged:
        """Judges a kernel, reusing a passing verdict if only its shared memory is different.

        `other_figures` is the key for that reuse: the kernel's figures without shared memory.
        """
        gpu = self.gpu_of(kernel)
        if not (gpu and rules_ignore_shared(kernel, gpu, self.shape)):
            return self._judge(kernel, gpu)
        # Many kernels differ only in shared memory. Reuse a passing verdict, with a new occupancy.
        if alike := self._accepted.get(other_figures):
            _, verdict, shape = alike
            return gpu, replace(verdict, occupancy=Case(kernel, gpu, shape, "").occupancy), shape
        _, verdict, _ = judged = self._judge(kernel, gpu)
        if verdict.launchable:
            self._accepted[other_figures] = judged
        return judged

    def _judge(self, kernel: Kernel, gpu: Gpu | None) -> _Judged:
        row = report_row(replace(kernel, symbol=None), gpu, self.shape, None)
        return row.gpu, replace(row.verdict, findings=()), row.shape

    def gpu_of(self, kernel: Kernel) -> Gpu | None:
        if self.gpu and (self.named or compiled_for(kernel.arch, self.gpu.arch)):
            return self.gpu
        return gpu_of_arch(kernel.arch)


def _compared(row: Row, earlier: "Baseline") -> Row:
    """Returns a copy of `row` that shows how the kernel has changed since the baseline."""
    from cudascope.model.kernels.changes import growth  # loads the demangler

    old = earlier.counterpart(row.kernel)
    return replace(row, growth=growth(old, row.kernel) if old else {}, is_new=old is None, old=old)
