"""Findings from a single run of a user's program, with no reruns to confirm them."""

from msgspec.structs import replace

from cudascope.diagnosis.errors.causes import likely_causes
from cudascope.diagnosis.errors.codes import cuda_error
from cudascope.diagnosis.rules.judge import judge
from cudascope.diagnosis.rules.loading import own_cubin
from cudascope.diagnosis.runs import extern_shared, faults
from cudascope.model.codes import ASSERTION, NO_IMAGE
from cudascope.model.finding import Finding, Fix
from cudascope.model.kernels.names import fit_name
from cudascope.model.launches.job import Outcome
from cudascope.model.launches.limits import LimitReading, Limits
from cudascope.model.launches.program import ProcessRecord, SeenLaunch, SourceLine
from cudascope.model.launches.shape import describe_shape
from cudascope.model.sizes import format_size

_STUCK_SECONDS = 0.5


def name_of(seen: SeenLaunch) -> str:
    return fit_name(seen.kernel.symbol) if seen.kernel.symbol else "A kernel"


def describe_launch(seen: SeenLaunch) -> str:
    shape = f": {describe_shape(seen.shape)}" if any(seen.shape.block) else ""
    times = f" ({seen.count:,} times)" if seen.count > 1 else ""
    return f"{name_of(seen)}{shape}{times}"


def describe_line(line: SourceLine) -> str:
    return f"{line.file}:{line.line}" + (f": {line.text}" if line.text else "")


def refusal_findings(process: ProcessRecord) -> list[Finding]:
    """One finding for each kernel and cause, however many shapes it was tried with."""
    grouped: dict[tuple[str | None, str], tuple[Finding, list[SeenLaunch]]] = {}
    for seen in process.refusals:
        for finding in _why_refused(seen, process):
            _, launches = grouped.setdefault((seen.kernel.symbol, finding.cause), (finding, []))
            launches += [seen] * (seen not in launches[-1:])
    return [
        replace(finding, evidence=(*_refused_lines(launches), *finding.evidence))
        for finding, launches in grouped.values()
    ]


def _why_refused(seen: SeenLaunch, process: ProcessRecord) -> list[Finding]:
    gpu, conditions = process.gpu, seen.conditions
    if gpu and seen.code == NO_IMAGE:
        summary = f"The program has no code for this kernel that {gpu.arch.name} can run."
        return [Finding("architecture", "proved", summary, (), (own_cubin(gpu.arch),))]
    verdict = judge(seen.kernel, gpu, seen.shape, name_of(seen), conditions) if gpu else None
    if verdict and verdict.findings and any(seen.shape.block + seen.shape.grid):
        # Only the program's author can change its launch.
        return [
            replace(each, fixes=tuple(Fix(fix.summary, fix.code) for fix in each.fixes))
            for each in verdict.findings
        ]
    cleared = {"registers", "block-size", "grid-size"} if seen.kernel.registers else set()
    causes = [each for each in likely_causes(seen.code) if each.cause not in cleared]
    return causes[:2] or [Finding("launch", "proved", f"{name_of(seen)} was not launched.")]


def _refused_lines(launches: list[SeenLaunch]) -> list[str]:
    first, error = launches[0], cuda_error(launches[0].code)
    lines = [f"Refused with {error.label}: {describe_launch(first)}."]
    lines += (f"Launched at {describe_line(each)}" for each in first.call_sites)
    if first.kernel.registers is not None:
        static = format_size(first.kernel.shared or 0)
        lines.append(
            f"It has {first.kernel.registers} registers per thread "
            f"and {static} of static shared memory."
        )
    if others := launches[1:]:
        total = sum(each.count for each in others)
        lines.append(f"Refused launches with other grids or blocks: {total:,}.")
    return lines


def fault_lines(process: ProcessRecord) -> list[str]:
    """The first lines of a fault's evidence."""
    assert process.fault is not None
    label, call = cuda_error(process.fault.code).label, process.fault.call
    return [f"{label} was returned by {call}." if call else f"The program never saw the {label}."]


def fault_findings(process: ProcessRecord, tune: Fix, locate: Fix) -> list[Finding]:
    """For a fault that no counter explains. Only the code of its suspects gives causes."""
    assert process.fault is not None
    code, kernels = process.fault.code, [each.kernel for each in process.suspects]
    heap = _heap_findings(process, tune)
    if code == ASSERTION:
        return [*_as_bugs([faults.assertion_finding("")], process, locate), *heap]
    limits = []
    overflowed = f"A thread may have overflowed its {process.granted['stack']:,}-byte stack."
    is_measured = process.stack_is_measured
    if deep := next((k for k in kernels if k.unbounded_stack and not is_measured), None):
        uses = deep.why_stack_is_unbounded
        why = f"{fit_name(deep.symbol)} uses {uses}, so its stack can't be sized."
        limits.append(Finding("stack-overflow", "possible", overflowed, (why,), (tune,)))
    limits += heap
    all_read = kernels and all(k.behaviour for k in kernels) and not process.lost_track
    proved = bool(all_read) and not limits
    bugs = _as_bugs(faults.bug_findings(code, (), proved=proved), process, locate)
    unsized = [
        finding
        for each in process.suspects
        for finding in extern_shared.unsized_findings(name_of(each), each.kernel, each.shape)
    ]
    if not (all_read or limits or is_measured or kernels[1:]):
        why = "The kernel's code could not be read, so recursion is not ruled out."
        bugs.append(Finding("stack-overflow", "possible", overflowed, (why,), (tune,)))
    return [*unsized[:1], *limits, *bugs]


def _heap_findings(process: ProcessRecord, tune: Fix) -> list[Finding]:
    if process.counters is not None and "malloc" not in process.device_calls:
        return []  # the probes would have counted a NULL
    for kernel in (each.kernel for each in process.suspects):
        if kernel.behaviour and "malloc" in kernel.behaviour.device_calls:
            heap = format_size(process.granted["heap"])
            summary = f"The {heap} device heap may have run out, so the kernel got a NULL pointer."
            why = f"{fit_name(kernel.symbol)} calls malloc or new."
            return [Finding("heap", "possible", summary, (why,), (tune,))]
    return []


def _as_bugs(findings: list[Finding], process: ProcessRecord, locate: Fix) -> list[Finding]:
    steps = () if process.located else (locate,)
    findings = [
        replace(each, fixes=(*steps, *(f for f in each.fixes if "sanitizer" not in (f.code or ""))))
        for each in findings
    ]
    # Work that an earlier kernel lost can leave a pointer unset for this one.
    return findings if process.may_have_lost_work else list(map(faults.clearing_limits, findings))


def stopped_finding(process: ProcessRecord, locate: Fix) -> Finding:
    """For a process that was in a kernel when it was stopped."""
    longest = max(process.suspects, key=lambda each: each.seconds)
    finding = faults.timeout_finding(round(longest.seconds, 1), longest.shape)
    # A busy program is always in some kernel, and that says nothing against the kernel.
    if longest.seconds < _STUCK_SECONDS:
        summary = "The program was stopped while its kernels were still finishing, one by one."
        return Finding("timeout", "possible", summary, (), ())
    steps = () if process.located else (locate,)
    return replace(finding, fixes=(*steps, *finding.fixes[1:]))


def printf_finding(process: ProcessRecord, tune: Fix) -> Finding:
    fifo = format_size(process.granted["printf_fifo"])
    calls = (
        f"{process.most_printfs_between_syncs:,} printf calls came between two synchronisations."
    )
    summary = f"The {fifo} printf FIFO may have overflowed and lost output."
    return Finding("printf-fifo", "possible", summary, (calls,), (tune,))


def limit_findings(process: ProcessRecord, asked: Limits) -> list[Finding]:
    readings = {key: LimitReading(error=code) for key, code in process.refused_limits.items()}
    outcome = Outcome(limits=readings, free_memory=process.free_memory)
    return faults.refused_limit_findings(outcome, asked, process.gpu) if process.gpu else []
