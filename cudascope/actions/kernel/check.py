"""Holds the options of `check`, and judges a kernel that is described only by numbers.

Scripts call `check` in loops, so this module avoids the slow imports that `check_target.py` needs
to read files.
"""

from msgspec import Struct

from cudascope.actions.devices import target_gpu
from cudascope.actions.kernel.verdict import Row, assess, with_whole_clusters
from cudascope.actions.options import ProjectOptions, ShapeOptions
from cudascope.diagnosis.rules.judge import BAD_SHAPES
from cudascope.model.hardware.architectures import ARCHITECTURES
from cudascope.model.hardware.gpu import Gpu
from cudascope.model.hardware.versions import Version
from cudascope.model.kernels.kernel import Kernel, LaunchBounds
from cudascope.model.launches.conditions import Conditions
from cudascope.model.launches.shape import Shape
from cudascope.model.problems import BadInputError


class TypedFigures(Struct, frozen=True, kw_only=True):
    """A kernel described by numbers instead of a file."""

    registers: int | None = None
    shared: int | None = None
    launch_bounds: int | None = None
    stack_frame: int | None = None
    parameters: int | None = None

    def kernel(self) -> Kernel:
        # Users copy these figures from ptxas, which omits shared memory if there is none. So
        # --registers without --shared means 0 bytes.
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
        """Returns the shape to judge. The default grid is rounded up to whole clusters."""
        shape = self.shape.to_judge()
        return shape if self.shape.grid else with_whole_clusters(shape, kernel)

    def conditions(self) -> Conditions:
        return Conditions(
            stack_limit=self.project.limits.get("stack"),
            parameter_bytes=self.figures.parameters,
            non_portable_cluster=self.non_portable_cluster,
            driver=self.driver,
        )


def require_one_kernel(options: CheckOptions) -> None:
    """Raises unless the options describe the kernel in exactly one way.

    The two ways are a target file, and figures such as --registers or --block. A target may be
    combined with a shape, but not with the kernel's own figures.
    """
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


def check_figures(options: CheckOptions) -> Row:
    """Judges a kernel on one GPU. The kernel is described by options such as --registers."""
    require_one_kernel(options)
    return judge_figures(options, target_gpu(options.gpu, options.device))


def judge_figures(options: CheckOptions, gpu: Gpu | None) -> Row:
    """Judges a launch of a kernel that is described only by numbers, such as --registers 64.

    If `gpu` is None, the only possible verdict is that the shape is invalid on every GPU. For any
    other shape, it raises an error that asks for --gpu.
    """
    kernel, judged_on = options.figures.kernel(), gpu or Gpu("any GPU", ARCHITECTURES["sm_90"])
    row = assess(kernel, judged_on, options.shape_for(kernel), given=options.conditions())
    if gpu is None and BAD_SHAPES.isdisjoint(each.cause for each in row.verdict.findings):
        raise BadInputError("there is no GPU here; name one with --gpu, such as --gpu h100")
    return row
