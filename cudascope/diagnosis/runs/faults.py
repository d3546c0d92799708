"""Findings for a fault or a hang that the probes' counters don't explain."""

import re

from msgspec.structs import replace

from cudascope.diagnosis.errors.knowledge import ranking
from cudascope.diagnosis.errors.ranking import likely_causes, usual_causes
from cudascope.diagnosis.runs import extern_shared
from cudascope.diagnosis.runs.accesses import describe_access
from cudascope.diagnosis.runs.audience import facts_of, readers_steps
from cudascope.diagnosis.runs.background import Background
from cudascope.diagnosis.runs.naming import name_of
from cudascope.diagnosis.runs.pointers import doubtful_pointers, fix_for
from cudascope.diagnosis.runs.shortages import LIMIT_CAUSES, RESTRUCTURING
from cudascope.diagnosis.runs.trials import unobserved_limits
from cudascope.model.codes import ASSERTION
from cudascope.model.finding import Finding, Fix
from cudascope.model.hardware.occupancy import occupancy
from cudascope.model.kernels.kernel import Kernel
from cudascope.model.kernels.names import fit_name
from cudascope.model.launches.run import ProcessRecord, Run, SeenLaunch
from cudascope.model.launches.shape import Shape
from cudascope.model.launches.trial import Search
from cudascope.model.sizes import format_size

_STUCK_SECONDS = 0.5
_BAD_ADDRESS = "bad-address"
_BAD_ACCESSES = {
    700: "The kernel used an address that is not mapped.",
    716: "The kernel used an address that is not aligned for its type.",
    717: "The kernel used an address in a space that the instruction can't reach.",
}
_SANITIZER = Fix(
    "Build your program with -lineinfo, and let compute-sanitizer name the line.",
    "compute-sanitizer ./app",
)
_RACE = Finding(
    "stream-race",
    "possible",
    "It passed when the host waited for each suspect, which points to a race between streams.",
    ("Another stream may have written or reused its memory while the kernel still needed it.",),
    (Fix("Make that stream wait for this one, with an event. In PyTorch, use record_stream too."),),
)


def fault_findings(
    process: ProcessRecord, run: Run, background: Background, search: Search | None
) -> list[Finding]:
    """Returns the possible causes of a kernel's fault, the likeliest first.

    `search` holds any reruns with larger limits, which may rule out the stack and the heap.
    """
    assert process.fault is not None
    culprit, kernels = process.sole_suspect, process.suspect_kernels
    if culprit and background.roomier:
        return [extern_shared.overrun_finding(name_of(culprit), culprit.shape, background.roomier)]
    freed = _freed_memory_findings(process)
    if freed and not kernels:
        return freed
    # If a launch was refused, the search for limits stopped at once, and so ruled nothing out.
    was_searched = not any(each.was_refused for each in run.processes)
    is_settled = was_searched and search is not None and search.status == "not-a-limit"
    # The probes' measurements and the suspects' machine code can also rule out a limit.
    still_open = set() if is_settled else unobserved_limits(process, run)
    stack = [_stack_finding(process, background, search)] if "stack" in still_open else []
    heap = _heap_findings(process, background, search) if "heap" in still_open else []
    all_read = all(kernel.behaviour for kernel in kernels) and not process.unobserved.work
    is_a_bug = not (stack or heap or freed) and (is_settled or (bool(kernels) and all_read))
    bugs = [
        _with_pointers(_with_next_step(_with_refusal(each, process), process, background), process)
        for each in _bug_findings(process, run, background, search, proved=is_a_bug)
    ]
    # A refused launch, dropped child launch or failed malloc can leave this kernel a bad pointer.
    if is_settled or not (stack or process.refusals or process.may_have_lost_work):
        bugs = list(map(_with_limits_ruled_out, bugs))
    if process.passed_one_at_a_time and process.has_several_streams:
        bugs.insert(0, _RACE)
    if process.fault.code == ASSERTION:
        return [*bugs, *heap]
    unsized = [
        finding
        for each in process.suspects
        for finding in extern_shared.unsized_findings(name_of(each), each.kernel, each.shape)
    ]
    if any(kernel.unbounded_stack for kernel in kernels):
        return [*unsized[:1], *freed, *stack, *heap, *bugs]
    # With several suspects, leave the stack out: finding the guilty kernel comes first.
    return [*unsized[:1], *freed, *heap, *bugs, *([] if kernels[1:] else stack)]


def _bug_findings(
    process: ProcessRecord, run: Run, background: Background, search: Search | None, *, proved: bool
) -> list[Finding]:
    """Returns findings for bugs that could explain a fault, such as a bad index or a failed assert.

    Pass `proved=True` if a stack overflow and a full heap have both been ruled out, which leaves
    only a bug.
    """
    assert process.fault is not None
    code = process.fault.code
    if code == ASSERTION:
        return [_assertion_finding(process, process.error_output or run.output.text)]
    evidence = tuple(_why_not_a_limit(process, search)) if proved else ()
    if code not in _BAD_ACCESSES:
        others = [
            each
            for each in usual_causes(code, is_live=True)
            if each.cause not in LIMIT_CAUSES.values()
        ]
        return [replace(each, evidence=(*each.evidence, *evidence)) for each in others]
    # Buffers are the same in every rerun, so if any rerun passed, they are long enough.
    if background.doubts and not (search and any(trial.passed for trial in search.trials)):
        summary = f"{_BAD_ACCESSES[code]} The kernel or its arguments may be wrong."
        longer = Fix("Give each buffer the length that the kernel expects, as TYPE[LENGTH]:FILL.")
        evidence = (*background.doubts, *evidence)
        return [Finding(_BAD_ADDRESS, "possible", summary, evidence, (longer, _SANITIZER))]
    if proved:
        return [Finding(_BAD_ADDRESS, "proved", _BAD_ACCESSES[code], evidence, (_SANITIZER,))]
    summary = "It may be an index out of range, or a bad pointer."
    return [Finding(_BAD_ADDRESS, "possible", summary, (), (_SANITIZER,))]


def _assertion_finding(process: ProcessRecord, output: str) -> Finding:
    """Reports a failed device assert, quoting its message.

    cudascope knows some asserts in frameworks' kernels, such as PyTorch's index checks. For those,
    the finding also gives the likeliest cause and its fixes.
    """
    printed = (line for line in output.splitlines() if "Assertion `" in line)
    seen = process.sole_suspect or SeenLaunch(Kernel(None), Shape())
    seen = replace(seen, assertion=seen.assertion or next(printed, None))
    # The message starts with the source file's full path. Keep only the file's name.
    evidence = [re.sub(r"^[^:]*/", "", seen.assertion)] if seen.assertion else []
    facts = facts_of(seen, process, ASSERTION)
    fixes: tuple[Fix, ...] = (Fix("Check the launch's inputs against the assert's condition."),)
    if not facts.hold("author") and facts.hold("|".join(ranking().asserts)):
        likeliest = likely_causes(facts)[0]
        evidence.append(f"Likeliest: {likeliest.summary} {likeliest.evidence[0]}")
        fixes = readers_steps(likeliest, facts)
    return Finding(
        "assertion", "proved", "An assert in device code failed.", tuple(evidence), fixes
    )


def _why_not_a_limit(process: ProcessRecord, search: Search | None) -> list[str]:
    """Returns sentences of evidence that the fault was not a stack overflow or a full heap."""
    kernels, trials = process.suspect_kernels, search.trials if search else ()
    if not kernels:
        return []
    counters = trials[-1].counters if trials else process.counters
    if all(kernel.unbounded_stack is False for kernel in kernels):
        has, whose = ("The kernels have", "their") if kernels[1:] else ("The kernel has", "its")
        said = [f"{has} no recursion, indirect call or alloca, so {whose} stack can't overflow."]
    elif passing := [trial for trial in trials if trial.passed and "stack" in trial.enough]:
        said = [
            f"It passes with more stack but needs only {passing[0].enough['stack']:,} bytes, "
            "which suggests a write past the end of a local array."
        ]
    else:
        stack = (trials[-1].granted if trials else process.limits.granted)["stack"]
        used = (counters and counters.stack_used) or 0
        said = [f"Its calls took {used:,} bytes of a {stack:,}-byte stack."]
    if counters and any(map(_allocates, kernels)):
        said.append("No allocation returned NULL.")
    return said


def _allocates(kernel: Kernel) -> bool:
    return kernel.behaviour is not None and "malloc" in kernel.behaviour.device_calls


def _stack_finding(
    process: ProcessRecord, background: Background, search: Search | None
) -> Finding:
    stack = process.limits.granted["stack"]
    why = "The kernel's code could not be read, so recursion is not ruled out."
    if deep := next((each for each in process.suspect_kernels if each.unbounded_stack), None):
        name = fit_name(deep.symbol)
        if deep.behaviour and "launch" in deep.behaviour.device_calls:
            name += ", or a grid that it launches,"
        why = f"{name} uses {deep.why_stack_is_unbounded}, so its stack can't be sized."
    evidence = [why]
    if search and not (last := search.trials[-1]).passed and last.granted.get("stack", 0) > stack:
        evidence.append(f"It also fails with a stack of {last.granted['stack']:,} bytes.")
    summary = f"A thread may have overflowed its {stack:,}-byte stack."
    fix = background.tune or Fix(RESTRUCTURING["stack"])
    return Finding(LIMIT_CAUSES["stack"], "possible", summary, tuple(evidence), (fix,))


def _heap_findings(
    process: ProcessRecord, background: Background, search: Search | None
) -> list[Finding]:
    if (kernel := next(filter(_allocates, process.suspect_kernels), None)) is None:
        return []
    heap = process.limits.granted["heap"]
    summary = (
        f"The {format_size(heap)} device heap may have run out, so the kernel got a NULL pointer."
    )
    evidence = [f"{fit_name(kernel.symbol)} calls malloc or new."]
    if search and not (last := search.trials[-1]).passed and last.granted.get("heap", 0) > heap:
        evidence.append(f"It also fails with a heap of {format_size(last.granted['heap'])}.")
    fix = background.tune or Fix(RESTRUCTURING["heap"])
    return [Finding(LIMIT_CAUSES["heap"], "possible", summary, tuple(evidence), (fix,))]


def _freed_memory_findings(process: ProcessRecord) -> list[Finding]:
    """Reports a suspect copy or memset whose memory may have been freed before it ran."""
    for seen in process.suspects:
        if seen.transfer and seen.transfer.after_a_free:
            summary = f"{name_of(seen)} may have run after its memory was freed."
            why = "Its addresses were good when it was queued, and the program then freed memory."
            wait = Fix("Free the memory on the same stream, or wait for that stream first.")
            return [Finding(_BAD_ADDRESS, "possible", summary, (why,), (wait,))]
    return []


def _with_refusal(finding: Finding, process: ProcessRecord) -> Finding:
    """Adds a note about a refused launch, if there was one, since it may have led to the fault."""
    if not process.refusals:
        return finding
    name = name_of(process.refusals[0])
    note = f"A launch of {name} was refused, so its output is missing. Fix that first."
    return replace(finding, evidence=(note, *finding.evidence))


def _with_pointers(finding: Finding, process: ProcessRecord) -> Finding:
    """Adds the invalid pointer arguments and the faulting access to a bad-address finding.

    If the access went through one of those pointers, returns a new, proved finding instead. Other
    findings are returned unchanged, as is any finding when there is no single suspect.
    """
    seen = process.sole_suspect
    if seen is None or finding.cause != _BAD_ADDRESS:
        return finding
    # Check pointers only if the user wrote the kernel. A framework passes NULL for optional
    # arguments, and its users can't change its pointers anyway.
    is_own = facts_of(seen, process, 0).hold("author|writer")
    evidence, fixes = doubtful_pointers((seen.arguments or ()) if is_own else ())
    if seen.access:
        access = f"In the rerun, {describe_access(seen.access, seen.source)}."
        if used := [each for each in seen.arguments or () if each.name == seen.access.pointer]:
            summary = f"The kernel used an invalid pointer, {used[0].name}."
            return Finding(_BAD_ADDRESS, "proved", summary, (access,), (fix_for(used[0]),))
        # If the sanitizer identified the buffer, don't list the other pointers.
        evidence, fixes = ([access], []) if seen.access.where else ([*evidence, access], fixes)
    return replace(finding, evidence=(*evidence, *finding.evidence), fixes=(*fixes, *finding.fixes))


def _with_next_step(finding: Finding, process: ProcessRecord, background: Background) -> Finding:
    """Adds advice to use `--locate` to a finding, and drops any advice to run compute-sanitizer.

    `--locate` is not advised if it could tell nothing new. If the caller doesn't offer `--locate`,
    the finding is returned unchanged.
    """
    if background.locate is None:
        return finding
    others = tuple(fix for fix in finding.fixes if "sanitizer" not in (fix.code or ""))
    is_done = process.located or (process.has_faulting_line and not process.can_be_located)
    return replace(finding, fixes=others if is_done else (*others, background.locate))


def _with_limits_ruled_out(finding: Finding) -> Finding:
    if finding.confidence != "proved" or finding.cause != _BAD_ADDRESS:
        return finding
    return replace(finding, summary=f"{finding.summary} No limit is to blame.")


def stopped_finding(process: ProcessRecord, background: Background) -> Finding:
    """Returns the timeout finding for a process that was stopped while a kernel was running."""
    longest = max(process.suspects, key=lambda each: each.seconds)
    # A busy program is always in some kernel, so one that has just started proves no hang.
    if longest.seconds < _STUCK_SECONDS and process.launches > 1:
        summary = "The program was stopped while its kernels were still finishing, one by one."
        return Finding("timeout", "possible", summary)
    look = "Look for a loop whose condition never changes"
    look += ", or a wait on a block that hasn't started." if longest.shape.blocks > 1 else "."
    can_settle = not (process.located or process.sole_suspect)
    steps = background.more_time, background.locate if can_settle else None, Fix(look)
    seconds = round(longest.seconds, 1) or longest.seconds
    return Finding(
        "timeout",
        "proved",
        f"The kernel was still running after {seconds:g} s, and was stopped.",
        ("It is either slow, or stuck in a loop or a wait.", *_oversized_grid(longest, process)),
        tuple(filter(None, steps)),
    )


def _oversized_grid(seen: SeenLaunch, process: ProcessRecord) -> list[str]:
    """Returns a line of evidence if the grid has more blocks than the GPU can hold at once."""
    gpu, kernel, shape = seen.gpu or process.gpu, seen.kernel, seen.shape
    if not (gpu and gpu.sm_count and kernel.registers is not None):
        return []
    shared = (kernel.shared or 0) + shape.dynamic_shared
    fit = (
        gpu.sm_count
        * occupancy(gpu.arch, shape.block_threads, kernel.registers, shared).blocks_per_sm
    )
    if not 0 < fit < shape.blocks:
        return []
    return [
        f"The GPU holds {fit:,} of its {shape.blocks:,} blocks at once, so a block that waits for "
        "all the others never ends."
    ]
