"""Findings for a kernel whose `extern __shared__` array got too little dynamic shared memory."""

from msgspec.structs import replace

from cudascope.diagnosis.rules.shared_memory import opt_in_line
from cudascope.model.finding import Change, Finding, Fix
from cudascope.model.hardware.gpu import Architecture
from cudascope.model.kernels.kernel import Kernel
from cudascope.model.launches.shape import Shape
from cudascope.model.sizes import format_size

_CAUSE = "shared-memory"
_SIZE_IT = Fix(
    "Pass the array's size in bytes, not elements, as the third launch parameter.",
    "<<<grid, block, elements * sizeof(element)>>>",
)


def roomier_shapes(kernel: Kernel, shape: Shape, arch: Architecture) -> list[Shape]:
    """Returns copies of `shape` with more dynamic shared memory, for retrying after a fault.

    The copies raise a block's shared memory to the GPU's default maximum and to its opt-in maximum.
    The list is empty unless the kernel is known to use `extern __shared__`.
    """
    if not (kernel.behaviour and kernel.behaviour.extern_shared):
        return []
    shapes = (
        replace(shape, dynamic_shared=most - (kernel.shared or 0), opt_in=opt_in)
        for most, opt_in in {arch.shared_opt_in: True, arch.shared_per_block: False}.items()
    )
    roomier = (each for each in shapes if each.dynamic_shared > shape.dynamic_shared)
    return sorted(roomier, key=lambda each: each.dynamic_shared)


def overrun_finding(name: str, faulting: Shape, passing: Shape) -> Finding:
    given, enough = format_size(faulting.dynamic_shared), format_size(passing.dynamic_shared)
    size = passing.dynamic_shared
    advice, code = f"Give it {enough}", f"{name}<<<grid, block, {size}>>>(...);"
    if passing.opt_in:
        advice += ", and opt in"
        code = f"{opt_in_line(name, size)} {code}"
    return Finding(
        _CAUSE,
        "proved",
        f"{name} overruns its extern __shared__ array; the launch gave it {given}.",
        (f"It passes with {enough}. Check the source for how much it really needs.",),
        (Fix(f"{advice}.", code, Change(shape=passing)), _SIZE_IT),
    )


def unsized_findings(name: str, kernel: Kernel, shape: Shape) -> list[Finding]:
    if shape.dynamic_shared or not (kernel.behaviour and kernel.behaviour.extern_shared):
        return []
    summary = f"{name} has an extern __shared__ array, and the launch gave it 0 B."
    evidence = ("A small overrun of shared memory goes unnoticed, but a large one faults.",)
    return [Finding(_CAUSE, "possible", summary, evidence, (_SIZE_IT,))]
