"""Says whether one launch would be accepted, on one GPU or on several.

Scripts check typed figures in loops, so the code that reads a target is imported only for one.
"""

from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from cudascope.actions.devices import target_gpu
from cudascope.actions.kernel.verdict import Row, assess, with_whole_clusters
from cudascope.actions.options import ProjectOptions, ShapeOptions
from cudascope.diagnosis.rules.judge import BAD_SHAPES
from cudascope.model.hardware.architectures import ARCHITECTURES
from cudascope.model.hardware.compatibility import compiles_again
from cudascope.model.hardware.gpu import Gpu
from cudascope.model.hardware.versions import Version
from cudascope.model.kernels.kernel import Kernel, LaunchBounds
from cudascope.model.launches.conditions import Conditions
from cudascope.model.launches.shape import Shape
from cudascope.model.problems import BadInputError

if TYPE_CHECKING:
    from cudascope.actions.report.targets import Targets
    from cudascope.actions.settings import Notify


class TypedFigures(Struct, frozen=True, kw_only=True):
    """A kernel described by numbers instead of a file."""

    registers: int | None = None
    shared: int | None = None
    launch_bounds: int | None = None
    stack_frame: int | None = None
    parameters: int | None = None

    def kernel(self) -> Kernel:
        # Figures are copied from ptxas, which leaves out shared memory when there is none.
        shared = self.shared if self.registers is None else self.shared or 0
        bounds = LaunchBounds(self.launch_bounds) if self.launch_bounds else None
        return Kernel(
            None,
            registers=self.registers,
            shared=shared,
            stack_frame=self.stack_frame,
            bounds=bounds,
        )


class CheckOptions(Struct, frozen=True, kw_only=True):
    target: str | None = None
    kernel: str | None = None
    figures: TypedFigures = TypedFigures()
    shape: ShapeOptions = ShapeOptions()
    project: ProjectOptions = ProjectOptions()
    non_portable_cluster: bool = False
    driver: Version | None = None
    gpu: str | None = None
    device: int | None = None
    on: tuple[str, ...] = ()  # the GPUs to compare
    nvcc: str | None = None

    def shape_for(self, kernel: Kernel) -> Shape:
        shape = self.shape.to_judge()
        return shape if self.shape.grid else with_whole_clusters(shape, kernel)

    def conditions(self) -> Conditions:
        return Conditions(
            stack_limit=self.project.limits.get("stack"),
            parameter_bytes=self.figures.parameters,
            non_portable_cluster=self.non_portable_cluster,
            driver=self.driver,
        )


def check(options: CheckOptions, notify: "Notify") -> Row:
    _require_one_kernel(options)
    gpu = target_gpu(options.gpu, options.device)
    if options.target is None:
        return _check_figures(options, gpu)
    from cudascope.actions.kernel.lookup import locate
    from cudascope.actions.report.reading import read_report
    from cudascope.actions.workbench import Workbench

    bench, (targets, options) = Workbench(options.nvcc), _resolve(options.target, options, notify)
    report = read_report(bench, targets, gpu.target if gpu else None)
    kernel = locate(bench, report, targets, options.kernel, gpu).kernel
    if gpu and compiles_again(kernel, kernel.binary, gpu.arch, options.driver):
        from cudascope.actions.kernel.code import as_the_driver_compiles_it

        kernel = as_the_driver_compiles_it(bench, kernel, gpu, options.driver)
    return assess(kernel, gpu, options.shape_for(kernel), given=options.conditions())


def check_on_several(options: CheckOptions, notify: "Notify") -> list[Row]:
    from cudascope.actions.kernel.lookup import locate
    from cudascope.actions.kernel.other_gpus import chosen_gpus, main_gpus, on_other_gpus
    from cudascope.actions.report.reading import read_report
    from cudascope.actions.workbench import Workbench

    _require_one_kernel(options)
    if options.gpu is not None or options.device is not None:
        raise BadInputError("--on names the GPUs, so leave out --gpu and --device")
    gpus = chosen_gpus(options.on)
    if options.target is None:
        return [_check_figures(options, gpu) for gpu in gpus or main_gpus()]
    bench, (targets, options) = Workbench(options.nvcc), _resolve(options.target, options, notify)
    # Some code doesn't compile for every GPU, and the newest is the likeliest to accept it.
    newest = max(gpus or main_gpus(), key=lambda gpu: gpu.arch.number)
    report = read_report(bench, targets, newest.target)
    found = locate(bench, report, targets, options.kernel, None)
    shape, given = options.shape_for(found.kernel), options.conditions()
    return on_other_gpus(bench, found.kernel, found.beside, found.sources, shape, gpus, given=given)


def _require_one_kernel(options: CheckOptions) -> None:
    has_figures = options.figures != TypedFigures()
    if options.target is None:
        described = has_figures or options.shape != ShapeOptions() or options.project.limits
        if described and options.kernel is None:
            return
    elif not has_figures:
        return
    raise BadInputError(
        "give either TARGET --kernel NAME, or figures such as --registers N and --block N"
    )


def _resolve(
    target: str, options: CheckOptions, notify: "Notify"
) -> tuple["Targets", CheckOptions]:
    from cudascope.actions.report.targets import resolve_targets

    targets, project = resolve_targets((target,), (), options.project, notify, ["stack"])
    return targets, replace(options, project=project)


def _check_figures(options: CheckOptions, gpu: Gpu | None) -> Row:
    """An oversized block or grid needs no GPU named, since those limits are the same on all."""
    kernel, judged_on = options.figures.kernel(), gpu or Gpu("any GPU", ARCHITECTURES["sm_90"])
    row = assess(kernel, judged_on, options.shape_for(kernel), given=options.conditions())
    if gpu is None and BAD_SHAPES.isdisjoint(each.cause for each in row.verdict.findings):
        raise BadInputError("there is no GPU here; name one with --gpu, such as --gpu h100")
    return row
