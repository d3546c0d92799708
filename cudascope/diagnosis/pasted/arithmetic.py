"""Works out an error's cause by arithmetic on a log's figures, such as registers and block size."""

import re
from collections.abc import Iterator

from msgspec.structs import replace

from cudascope.diagnosis.errors.ranking import CAUSE_KEYS, known_cause
from cudascope.diagnosis.pasted.context import Context
from cudascope.diagnosis.pasted.limit_reports import ROOMIEST
from cudascope.diagnosis.pasted.symptom import FAULTS
from cudascope.diagnosis.rules.judge import judge
from cudascope.model.finding import Finding, Step
from cudascope.model.hardware.catalogue import gpu_of_arch
from cudascope.model.hardware.compatibility import Fit, fit, kernels_for
from cudascope.model.hardware.gpu import Gpu
from cudascope.model.hardware.occupancy import max_threads, register_cap
from cudascope.model.kernels.kernel import Kernel
from cudascope.model.kernels.names import bare_name, fit_name
from cudascope.model.launches.limits import memory_cost
from cudascope.model.launches.shape import Shape
from cudascope.model.sizes import KIB, format_size

_SHAPE_CAUSES = {"block-size", "grid-size", "launch-bounds", "shared-memory"}
_CAUSES_OF = {1: _SHAPE_CAUSES, 9: _SHAPE_CAUSES, 701: {"registers"}, 912: {"cluster-size"}}
_MOST_SUSPECTS = 3
_LARGE_FRAME = 4 * KIB
_ANY_GPU = Gpu("any GPU", ROOMIEST)


def _suspects(context: Context) -> list[Kernel]:
    """Returns the kernels that are named near the error, or else all the kernels in the text.

    If the text has none, returns one unnamed kernel as a stand-in.
    """
    kernels = (
        kernels_for(context.kernels, context.facts.gpu.arch)
        if context.facts.gpu
        else list(context.kernels)
    )
    said = [line for line in context.vicinity.splitlines() if not re.search("ptxas|nvlink", line)]
    words = set(re.findall(r"\w+", " ".join(said)))
    named = [
        each
        for each in kernels
        if each.symbol in words
        or (
            any(word in (each.symbol or "") for word in words if len(word) > 2)
            and bare_name(each.symbol) in words
        )
    ]
    return named or kernels or [Kernel(None, registers=context.launch.registers)]


def _gpu_for(context: Context, kernel: Kernel) -> Gpu:
    return context.facts.gpu or gpu_of_arch(kernel.arch) or _ANY_GPU


def findings_from_figures(context: Context) -> list[Finding]:
    """Works out causes from the numbers in the pasted text, such as registers and block size.

    The findings' fixes are marked as needing the kernel's CUDA C++ source.
    """
    by_code = {
        2: _large_frames,
        **dict.fromkeys(_CAUSES_OF, _refusals),
        **dict.fromkeys((98, 209, 500), _missing_code),
        **dict.fromkeys(FAULTS, _unsized_stacks),
    }
    work_out = by_code.get(context.facts.code or 0)
    return [
        replace(each, fixes=tuple(Step(f.summary, f.code, who="author") for f in each.fixes))
        for each in (work_out(context) if work_out else ())
    ]


def key_of(finding: Finding, context: Context) -> str:
    """Returns a finding's key in causes.toml. `finding` must come from `findings_from_figures`."""
    most = (context.facts.gpu or _ANY_GPU).arch.shared_opt_in
    can_opt_in = finding.cause == "shared-memory" and 0 < (context.launch.shared or 0) <= most
    return "no-opt-in" if can_opt_in else CAUSE_KEYS[finding.cause]


def cleared_causes(context: Context) -> list[str]:
    """Returns the causes that the launch shape in a pasted log rules out, as keys of causes.toml.

    For example, a valid block size rules out "bad-block".
    """
    launch = context.launch
    shape = Shape(grid=launch.grid or (1, 1, 1), block=launch.block or (1, 1, 1))
    broken = {each.cause for each in judge(Kernel(None), _ANY_GPU, shape, "").findings}
    known = {"block-size": launch.block, "grid-size": launch.grid} if launch.certain else {}
    return [CAUSE_KEYS[cause] for cause, size in known.items() if size and cause not in broken]


def registers_cleared(context: Context) -> str | None:
    """Returns a remark that registers did not cause error 701, if the log's figures show that.

    Registers are the usual cause of 701, "too many resources requested". Returns None for any other
    error, or if registers can't be ruled out.
    """
    suspects = _suspects(context)
    is_known = context.kernels and all(each.registers is not None for each in suspects)
    if context.facts.code != 701 or not is_known or findings_from_figures(context):
        return None
    if all(_launches_another(context, each) for each in suspects):
        return None
    worst = max(suspects, key=lambda each: each.registers or 0)
    block = "this block" if "bad-block" in cleared_causes(context) else "any valid block"
    return (
        f"{worst.registers} registers allow {block} on {_gpu_words(_gpu_for(context, worst))}, so "
        "either another build ran or the cause is not registers."
    )


def _name(kernel: Kernel) -> str:
    return fit_name(kernel.symbol) if kernel.symbol else "The kernel"


def _gpu_words(gpu: Gpu) -> str:
    return "most GPUs" if gpu is _ANY_GPU else gpu.arch.name


def _refusals(context: Context) -> Iterator[Finding]:
    """Yields up to three findings about launch rules that the kernels in a pasted log would break.

    The kernels with the most registers are tried first.
    """
    if context.facts.hold("1 call !launch !wait !set-attribute"):
        return
    launch, suspects = context.launch, _suspects(context)
    # Ignore a block size that may belong to another launch.
    if context.facts.code == 701 and not launch.certain:
        context = replace(context, launch=replace(launch, block=None))
        launch = context.launch
    shape = Shape(
        grid=launch.grid or launch.cluster or (1, 1, 1),
        block=launch.block or (ROOMIEST.threads_per_block, 1, 1),
        dynamic_shared=launch.shared or 0,
        opt_in=True,
        cluster=launch.cluster,
    )
    one_kernel = len({(each.symbol, each.registers, each.shared) for each in suspects}) == 1
    heaviest = sorted(suspects, key=lambda each: (-(each.registers or 0), -(each.shared or 0)))
    summaries: set[str] = set()
    for kernel in heaviest[: 10 * _MOST_SUSPECTS]:
        for finding in _breaches(context, kernel, shape):
            if finding.summary in summaries or len(summaries) == _MOST_SUSPECTS:
                continue
            summaries.add(finding.summary)
            any_kernel = finding.cause in ("block-size", "grid-size", "cluster-size")
            is_hearsay = finding.cause == "registers" and not context.kernels
            is_culprit = one_kernel and not _launches_another(context, kernel)
            sure = launch.certain and (is_culprit or any_kernel) and not is_hearsay
            yield finding if sure else replace(finding, confidence="possible")


def _launches_another(context: Context, kernel: Kernel) -> bool:
    """Whether the lines near the error contain `<<<...>>>` launches, but none of this kernel."""
    if not (kernel.symbol and re.search(r"[\w>] ?<<<", context.vicinity)):
        return False
    own = rf"\b{re.escape(bare_name(kernel.symbol))} ?(?:<[^;\n]{{0,300}}> ?)?<<<"
    return not re.search(own, context.vicinity)


def _broken_rules(context: Context, kernel: Kernel, shape: Shape) -> list[Finding]:
    """Applies the launch rules, and returns the findings that fit the pasted log's error code."""
    gpu, grid_is_known = _gpu_for(context, kernel), context.launch.grid is not None
    verdict = judge(kernel, gpu, shape, _name(kernel), grid_is_known=grid_is_known)
    return [each for each in verdict.findings if each.cause in _CAUSES_OF[context.facts.code or 0]]


def _breaches(context: Context, kernel: Kernel, shape: Shape) -> Iterator[Finding]:
    """Yields a finding for each launch rule that the kernel breaks when launched with `shape`.

    A finding's evidence names any guess that was needed, such as which GPU ran the kernel.
    """
    gpu, findings = _gpu_for(context, kernel), _broken_rules(context, kernel, shape)
    # Try again as if the kernel had not opted in to more shared memory. Skip that if the failed
    # call is cudaFuncSetAttribute, which is the opt-in itself.
    if not findings and not context.facts.hold("set-attribute"):
        unknown = "The text doesn't say whether the kernel opted in."
        findings = [
            replace(each, confidence="possible", evidence=(*each.evidence, unknown))
            for each in _broken_rules(context, kernel, replace(shape, opt_in=False))
        ]
    for finding in findings:
        if gpu is _ANY_GPU and finding.cause in ("registers", "shared-memory"):
            assumed = (
                f"The text names no known GPU, so this assumes {gpu.arch.name}, the most generous."
            )
            finding = replace(finding, evidence=(*finding.evidence, assumed))
        if finding.cause == "registers" and context.launch.block is None:
            finding = _for_any_block(finding, kernel, gpu)
        yield finding


def _for_any_block(finding: Finding, kernel: Kernel, gpu: Gpu) -> Finding:
    """Rewords a too-many-registers finding to suit a launch whose block size is unknown.

    The new finding gives the largest block that would fit, and is marked as only possible.
    """
    arch, used = gpu.arch, kernel.registers or 0
    full = arch.threads_per_block
    on = "" if gpu is _ANY_GPU else f" on {kernel.arch or arch.name}"
    summary = (
        f"{_name(kernel)} uses {used} registers per thread{on}: "
        f"at most {max_threads(arch, used):,} threads; "
        f"for {full:,}, cap at {register_cap(arch, full)} registers."
    )
    unknown = "The text doesn't give the launch's block size; --block does."
    evidence = (unknown, *finding.evidence)
    return replace(finding, confidence="possible", summary=summary, evidence=evidence)


def _missing_code(context: Context) -> Iterator[Finding]:
    """Yields a finding if the GPU can't run a cubin for any architecture in the build log.

    PTX that the binary may also hold is not considered.
    """
    targets = sorted({each.arch for each in context.kernels if each.arch})
    gpu = context.facts.gpu
    if gpu and targets and all(fit(each, gpu.arch) > Fit.SAME_FAMILY for each in targets):
        cause, built = known_cause("no-code"), ", ".join(targets)
        yield replace(
            cause,
            confidence="proved" if context.facts.code == 209 else "possible",
            summary=f"The binary has no code for this GPU: it is {gpu.arch.name}, "
            f"and the build is for {built}.",
        )


def _unsized_stacks(context: Context) -> Iterator[Finding]:
    """Yields a possible stack overflow if a suspect kernel's stack size is undetermined.

    The compiler can't determine the stack size of a recursive kernel, for example.
    """
    cause = known_cause("stack-overflow")
    for kernel in [each for each in _suspects(context) if each.stack_undetermined][:1]:
        frames = [
            f"{fit_name(callee.symbol)} takes {callee.stack_frame:,} bytes per call, "
            f"and the default stack is {KIB:,}."
            for callee in kernel.callees
            if callee.stack_frame
        ]
        summary = f"{_name(kernel)} may have overflowed its stack, which the compiler can't size."
        yield replace(cause, summary=summary, evidence=(*frames[:_MOST_SUSPECTS], *cause.evidence))


def _large_frames(context: Context) -> Iterator[Finding]:
    """Yields a finding if a suspect kernel's large stack could explain an out-of-memory error."""
    frame, kernel = max(
        ((each.cumulative_stack or each.stack_frame or 0, each) for each in _suspects(context)),
        key=lambda pair: pair[0],
    )
    if frame < _LARGE_FRAME or context.facts.hold("pinning"):
        return
    gpu = _gpu_for(context, kernel)
    threads, cost = gpu.arch.threads_per_sm, memory_cost("stack", frame, gpu)
    reserve = (
        f"{format_size(frame * threads)} on each SM"
        if cost is None
        else f"{format_size(cost)} on the {gpu.sm_count} SMs of the {gpu.name}"
    )
    yield replace(
        known_cause("stack-reserve"),
        summary=f"{_name(kernel)} has a stack of {frame:,} bytes, which reserves {reserve}.",
        evidence=(
            f"The driver makes room for {threads:,} threads per SM, however few are launched.",
        ),
    )
