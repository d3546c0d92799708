"""Rules on a block's static and dynamic shared memory."""

from msgspec.structs import replace

from cudascope.diagnosis.rules.case import Breach, Case, Results, Unchecked, breach
from cudascope.model.codes import INVALID_VALUE
from cudascope.model.finding import Change, Fix
from cudascope.model.sizes import exact_size


def shared_memory(case: Case) -> Results:
    """Checks that static plus dynamic shared memory fits the limit, with or without opt-in."""
    arch, dynamic = case.gpu.arch, case.shape.dynamic_shared
    static = case.kernel.shared or 0
    allowed = arch.shared_opt_in if case.shape.opt_in else arch.shared_per_block
    may_grow = case.kernel.shared is None or case.kernel.awaits_link
    if static > _static_limit(case):
        yield _static_too_large(case, static)
    elif static + dynamic > arch.shared_opt_in:
        yield _over_the_maximum(case, static)
    elif (limit := case.conditions.dynamic_shared_limit) is not None and dynamic > limit:
        yield _over_its_own_limit(case, limit)
    elif dynamic and static + dynamic > allowed:
        yield _needs_opt_in(case, static)
    elif may_grow and dynamic and _static_limit(case) + dynamic > allowed:
        yield Unchecked("shared-memory")


def _static_limit(case: Case) -> int:
    """The most static shared memory allowed: 48 KiB, or more for targets such as sm_90a."""
    specific = (case.kernel.arch or case.gpu.target).endswith("a")
    return case.gpu.arch.shared_opt_in if specific else case.gpu.arch.shared_per_block


def _static_too_large(case: Case, static: int) -> Breach:
    arch, total = case.gpu.arch, static + case.shape.dynamic_shared
    if total <= arch.shared_opt_in:
        fix = Fix(
            "Declare the arrays extern __shared__, pass their size at launch, and opt in.",
            opt_in_line(case.code_name, total),
        )
    else:
        fix = Fix(f"Use smaller tiles: the limit with opt-in is {exact_size(arch.shared_opt_in)}.")
    return _breach(
        f"{case.name} declares {exact_size(static)} of static shared memory; "
        f"the limit is {exact_size(_static_limit(case))}.",
        ["Opting in raises the limit for dynamic shared memory only."],
        fix,
    )


def _over_the_maximum(case: Case, static: int) -> Breach:
    arch, dynamic = case.gpu.arch, case.shape.dynamic_shared
    room = arch.shared_opt_in - static
    evidence = [_sum(case, static, arch.shared_opt_in)]
    if arch.shared_reserved:
        evidence.append(
            f"An SM has {exact_size(arch.shared_per_sm)}, "
            f"and the driver reserves {exact_size(arch.shared_reserved)} of it per block."
        )
    has_opt_in = arch.shared_opt_in > arch.shared_per_block
    # The fix has no `change` to apply: given less shared memory than it indexes, the kernel would
    # launch and then fault.
    return _breach(
        f"{case.name} needs {exact_size(static + dynamic)} of shared memory; a block on "
        f"{arch.name} gets at most {exact_size(arch.shared_opt_in)}"
        f"{', even with opt-in' if has_opt_in else ''}.",
        evidence,
        Fix(
            f"Use smaller tiles or fewer stages: at most {exact_size(room)} of dynamic memory.",
            opt_in_line(case.code_name, room) if has_opt_in and not case.shape.opt_in else None,
        ),
    )


def _over_its_own_limit(case: Case, limit: int) -> Breach:
    dynamic = case.shape.dynamic_shared
    return _breach(
        f"{case.name} asks for {exact_size(dynamic)} of dynamic shared memory; "
        f"cudaFuncSetAttribute has set its limit to {exact_size(limit)}.",
        [f"A block on {case.gpu.arch.name} can get {exact_size(case.gpu.arch.shared_opt_in)}."],
        Fix(
            "Raise that limit to the largest size that any of the kernel's launches uses.",
            opt_in_line(case.code_name, dynamic),
        ),
    )


def _needs_opt_in(case: Case, static: int) -> Breach:
    arch, dynamic = case.gpu.arch, case.shape.dynamic_shared
    if dynamic > arch.shared_per_block:
        need = f"{case.name} asks for {exact_size(dynamic)} of dynamic shared memory"
    else:
        need = (
            f"{case.name} needs {exact_size(static)} of static plus "
            f"{exact_size(dynamic)} of dynamic shared memory"
        )
    return _breach(
        f"{need}; without opt-in a block gets {exact_size(arch.shared_per_block)}.",
        [
            _sum(case, static, arch.shared_per_block),
            f"With opt-in a block on {arch.name} gets {exact_size(arch.shared_opt_in)}.",
        ],
        Fix(
            "Opt in before the launch.",
            opt_in_line(case.code_name, dynamic),
            Change(shape=replace(case.shape, opt_in=True)),
        ),
    )


def _sum(case: Case, static: int, limit: int) -> str:
    dynamic = case.shape.dynamic_shared
    if case.kernel.shared is None:
        return f"The {dynamic:,} dynamic bytes alone are over the limit of {limit:,}."
    total = f"{static:,} static + {dynamic:,} dynamic = {static + dynamic:,} bytes"
    return f"{total}, over the limit of {limit:,}."


def opt_in_line(name: str, size: int) -> str:
    attribute = "cudaFuncAttributeMaxDynamicSharedMemorySize"
    return f"cudaFuncSetAttribute({name}, {attribute}, {size});"


def _breach(summary: str, evidence: list[str], fix: Fix) -> Breach:
    return breach(INVALID_VALUE, "shared-memory", summary, evidence, [fix])
