"""Predict whether the driver accepts a launch, and say why not."""

from msgspec import Struct
from msgspec.structs import replace

from cudascope.diagnosis.rules.block import block_size, launch_bounds, registers
from cudascope.diagnosis.rules.case import Breach, Case, Rule, Unchecked
from cudascope.diagnosis.rules.cluster import cluster_size
from cudascope.diagnosis.rules.grid import cooperative_grid, grid_size
from cudascope.diagnosis.rules.loading import device_code, parameter_size, toolkit_version
from cudascope.diagnosis.rules.shared_memory import shared_memory
from cudascope.diagnosis.rules.stack import stack_frame, stack_limit, stack_memory
from cudascope.model.codes import COOPERATIVE_TOO_LARGE, ERROR_NAMES, INVALID_CONFIGURATION
from cudascope.model.finding import CudaError, Finding
from cudascope.model.hardware.catalogue import variants_of
from cudascope.model.hardware.gpu import Gpu
from cudascope.model.hardware.occupancy import Limiter, Occupancy, largest_block
from cudascope.model.kernels.kernel import Kernel
from cudascope.model.launches.conditions import USUAL, Conditions
from cudascope.model.launches.shape import Shape

# In the driver's order: the first rule broken gives the code. Starting CUDA, setting a limit and
# loading the kernel all come before the launch.
_BEFORE_LAUNCH: tuple[Rule, ...] = (toolkit_version, stack_limit, device_code, parameter_size)
_AT_LAUNCH: tuple[Rule, ...] = (
    block_size,
    grid_size,
    launch_bounds,
    cluster_size,
    shared_memory,
    registers,
    cooperative_grid,
    stack_frame,
)
_RULES = (*_BEFORE_LAUNCH, *_AT_LAUNCH)
# An opt-in that is too large fails at cudaFuncSetAttribute, before the launch.
_RULES_WITH_OPT_IN = tuple(dict.fromkeys((*_BEFORE_LAUNCH, shared_memory, *_AT_LAUNCH)))

# A build log doesn't show launch bounds, and a card's name doesn't give its driver. These checks
# are listed as unchecked, but assumed to pass. Otherwise such launches would never get a verdict.
ASSUMED_FINE = {"launch-bounds", "driver-version"}
# Shapes that no kernel can launch with. Before CUDA 13 they gave cudaErrorInvalidConfiguration.
BAD_SHAPES = {"block-size", "grid-size"}


class Verdict(Struct, frozen=True):
    """What the driver would do with a launch, worked out without launching."""

    launchable: bool | None  # None if no rule is broken, but some rule lacks a figure that it needs
    code: int | None  # the error that the driver would give first
    max_threads: int | None
    occupancy: Occupancy | None
    findings: tuple[Finding, ...] = ()
    unchecked: tuple[str, ...] = ()  # the causes that could not be judged
    stack_memory: int | None = None  # the GPU memory that the threads' stacks reserve
    # Set only if older runtimes give a different code, and the runtime's version is unknown.
    code_before_cuda_13: int | None = None


def judge(
    kernel: Kernel,
    gpu: Gpu,
    shape: Shape,
    name: str,
    conditions: Conditions = USUAL,
    *,
    grid_is_known: bool = True,
) -> Verdict:
    """Applies every launch rule, and returns what the driver would do and why.

    `name` is what the findings call the kernel.
    """
    case = Case(kernel, gpu, shape, name, conditions, grid_is_known)
    rules = _RULES_WITH_OPT_IN if shape.opt_in else _RULES
    results = [result for rule in rules for result in rule(case)]
    breaches = [result for result in results if isinstance(result, Breach)]
    findings = tuple(breach.finding for breach in breaches)
    unchecked = tuple(dict.fromkeys(each.cause for each in results if isinstance(each, Unchecked)))
    undecided = not breaches and not ASSUMED_FINE.issuperset(unchecked)
    code, code_before_cuda_13 = _codes(breaches, case) if breaches else (None, None)
    if undecided and (variants := variants_of(gpu)):
        verdicts = [
            judge(kernel, each, shape, name, conditions, grid_is_known=grid_is_known)
            for each in variants
        ]
        if len({(each.launchable, each.code) for each in verdicts}) == 1:
            return replace(verdicts[-1], stack_memory=stack_memory(case))
    # The link may add registers, but it keeps to the kernel's launch bounds.
    link_decides = kernel.awaits_link and case.bounds.max_threads is None
    return Verdict(
        launchable=None if undecided else not breaches,
        code=code,
        max_threads=None if link_decides else largest_block(kernel, gpu.arch),
        occupancy=_occupancy(case, {finding.cause for finding in findings}),
        findings=findings,
        unchecked=unchecked,
        stack_memory=stack_memory(case),
        code_before_cuda_13=code_before_cuda_13,
    )


def rules_ignore_shared(kernel: Kernel, gpu: Gpu, shape: Shape) -> bool:
    """Whether the kernel's shared memory is too small to affect any launch rule.

    If so, a caller can reuse one verdict for kernels that differ only in shared memory.
    """
    return (
        kernel.shared is not None
        and kernel.shared + shape.dynamic_shared <= gpu.arch.shared_per_block
        and not shape.cooperative
    )


def error_of(code: int | None) -> CudaError | None:
    """Returns the `CudaError` for a `Verdict`'s code, or None if there is no error.

    The error is never sticky, since a refused launch never starts.
    """
    return CudaError(code, ERROR_NAMES[code], False) if code else None


def _codes(breaches: list[Breach], case: Case) -> tuple[int | None, int | None]:
    """Returns a refused launch's error code, and the code that an older runtime might give instead.

    A bad block or grid gives cudaErrorInvalidValue in CUDA 13, but cudaErrorInvalidConfiguration in
    older versions. If the runtime's version is unknown, both are returned. In every other case the
    second code is None.
    """
    # A breach with no code is a compile error, so it comes before any error from the driver.
    first = min(breaches, key=lambda each: each.code is not None)
    cause, shape = first.finding.cause, case.shape
    # In these cases no block fits on an SM, so a cooperative launch fails as too large instead.
    no_room = cause == "registers" or (cause == "shared-memory" and not shape.opt_in)
    if shape.cooperative and no_room:
        return COOPERATIVE_TOO_LARGE, None
    binary = case.conditions.binary
    if cause not in BAD_SHAPES or (binary and not binary.uses_runtime):
        return first.code, None
    runtime = (binary and binary.cuda) or case.conditions.driver
    if runtime is None:
        return first.code, INVALID_CONFIGURATION
    return first.code if runtime >= (13, 0) else INVALID_CONFIGURATION, None


def _occupancy(case: Case, causes: set[str]) -> Occupancy | None:
    """Returns the launch's occupancy, which is zero if the driver would refuse the block.

    `causes` names the launch rules that were broken. If the block is allowed but the kernel is not
    linked yet, the occupancy is unknown and the result is None.
    """
    limiter_of: dict[str, Limiter] = {"registers": "registers", "shared-memory": "shared memory"}
    limiters = tuple(limiter for cause, limiter in limiter_of.items() if cause in causes)
    if limiters or causes & {"block-size", "launch-bounds"}:
        return Occupancy(0, 0.0, limiters)
    return None if case.kernel.awaits_link else case.occupancy
