"""Findings from a program's other CUDA calls: allocations, copies, loads and its own limits."""

from msgspec.structs import replace

from cudascope.diagnosis.errors.causes import known_cause, likely_causes
from cudascope.diagnosis.errors.codes import cuda_error
from cudascope.model.codes import ASSERTION, INVALID_VALUE, OUT_OF_MEMORY
from cudascope.model.finding import Finding, Fix
from cudascope.model.launches.limits import LIMITS, Limits, memory_cost
from cudascope.model.launches.program import FailedCall, ProcessRecord
from cudascope.model.sizes import format_size


def failed_call_findings(call: FailedCall, process: ProcessRecord) -> list[Finding]:
    if call.code == OUT_OF_MEMORY and call.asked_bytes:
        return [_allocation_finding(call, process)]
    if call.code == INVALID_VALUE and call.call.startswith("cuMem"):
        check = Fix("Check its pointers and its size against what was allocated.")
        summary = f"{_returned(call)}: it was given a bad pointer, size or flag."
        return [Finding("arguments", "proved", summary, (), (check,))]
    on_host = call.code == OUT_OF_MEMORY and "Host" in call.call
    causes = [known_cause("pinned-memory")] if on_host else likely_causes(call.code)[:2]
    return [replace(each, evidence=(f"{_returned(call)}.", *each.evidence)) for each in causes]


def unchecked_allocation_findings(process: ProcessRecord) -> list[Finding]:
    """For a fault, where no launch has been seen to succeed since an allocation failed."""
    failed = [each for each in process.failed_calls if each.asked_bytes]
    if not failed or process.fault is None or process.fault.code == ASSERTION:
        return []
    if process.launches - failed[-1].launches_before > sum(s.count for s in process.suspects):
        return []
    finding = _allocation_finding(failed[-1], process)
    summary = f"{finding.summary} A kernel may then have used the unset pointer."
    check = Fix("Check what every cudaMalloc returns.")
    return [replace(finding, summary=summary, fixes=(check, *finding.fixes))]


def _allocation_finding(call: FailedCall, process: ProcessRecord) -> Finding:
    asked, free = format_size(call.asked_bytes), format_size(call.free_bytes)
    evidence = [f"{_returned(call)}."]
    stack = process.granted.get("stack", 0)
    if process.gpu and stack > (LIMITS["stack"].usual_default or 0):
        reserved = format_size(memory_cost("stack", stack, process.gpu) or 0)
        evidence.append(f"The {format_size(stack)} stack reserves {reserved}.")
    summary = f"An allocation of {asked} failed, with {free} of GPU memory free."
    return replace(known_cause("memory-full"), summary=summary, evidence=tuple(evidence))


def survived_notes(process: ProcessRecord, exit_code: int | None) -> list[str]:
    """For a failed call that did not stop the program."""
    if call := process.last_failure:
        if process.launches > call.launches_before:
            return [f"{_returned(call)}, and the program went on launching."] * bool(exit_code)
        if call.call.startswith("cuMem"):
            return [f"{_returned(call)}, and no launch followed."]
    return []


def _returned(call: FailedCall) -> str:
    return f"{call.call} returned {cuda_error(call.code).label}"


def own_limit_notes(process: ProcessRecord, asked: Limits) -> list[str]:
    notes = []
    for key, own in process.own_limits.items():
        limit = LIMITS[key]
        if code := process.refused_own_limits.get(key):
            note = f"The program asked for a {limit.title} of {limit.format(own)}, and got"
            note += f" {cuda_error(code).label}."
            if limit.locks and code == INVALID_VALUE:
                note += " That limit must be set before the first launch that uses it."
        else:
            note = f"The program set its {limit.title} to {limit.format(own)}"
            note += (
                f"; {limit.flag} {limit.format(asked[key])} overrode it." if key in asked else "."
            )
        notes.append(note)
    return notes
