"""Findings for CUDA calls other than launches, such as a failed allocation or copy."""

from msgspec.structs import replace

from cudascope.diagnosis.errors.codes import cuda_error
from cudascope.diagnosis.errors.facts import Facts
from cudascope.diagnosis.errors.ranking import advised, known_cause, likely_causes
from cudascope.diagnosis.runs.audience import frameworks_of, readers_steps
from cudascope.diagnosis.runs.naming import describe_line
from cudascope.model.codes import ASSERTION, INVALID_VALUE, OUT_OF_MEMORY
from cudascope.model.finding import Finding, Fix
from cudascope.model.launches.limits import LIMITS, Limits, memory_cost
from cudascope.model.launches.run import FailedCall, ProcessRecord, Run
from cudascope.model.sizes import format_size

_TRANSFERS_LISTED = 3


def call_findings(process: ProcessRecord, run: Run, *, is_explained: bool) -> list[Finding]:
    """Returns findings for a process's failed CUDA calls, other than launches.

    Pass `is_explained` if another finding already says why the process failed. Then only failed
    copies and memsets are reported.
    """
    # If a call seems to have ended the process, report only that call.
    last = run.telling_failure(process)
    if last and not (last.is_transfer or is_explained):
        return _fatal_call_findings(last, process)
    alike: dict[object, list[FailedCall]] = {}
    for call in process.failed_transfers:
        alike.setdefault((call.call, call.code, call.asked_bytes), []).append(call)
    listed = list(alike.values())[:_TRANSFERS_LISTED]
    return [_transfer_finding(calls[0], len(calls), process) for calls in listed]


def _transfer_finding(call: FailedCall, times: int, process: ProcessRecord) -> Finding:
    what = "memset" if call.call.startswith("cuMemset") else "copy"
    size = f" of {format_size(call.asked_bytes)}" if call.asked_bytes else ""
    often = f", {times:,} times" if times > 1 else ""
    summary = f"A {what}{size} failed with {cuda_error(call.code).label}{often}."
    evidence = [f"Called at {describe_line(each)}" for each in call.origin.users_lines]
    rooms = {"destination": call.room_at_destination, "source": call.room_at_source}
    evidence += (
        f"Its {end} has only {format_size(room)}, from that address to the end of its allocation."
        for end, room in rooms.items()
        if 0 < room < call.asked_bytes
    )
    earlier = process.failed_calls[: process.failed_calls.index(call)]
    if allocations := _failed_allocations(earlier):
        evidence.append(f"An allocation of {format_size(allocations[-1].asked_bytes)} had failed.")
    if process.launches > call.launches_before:
        evidence.append("The program went on launching.")
    fix = Fix("See what causes that error.", f"cudascope explain {call.code}")
    if call.code == INVALID_VALUE:
        fix = Fix("Check its pointers, its direction and its size against what was allocated.")
    return Finding("arguments", "proved", summary, tuple(evidence), (fix,))


def _failed_allocations(calls: tuple[FailedCall, ...]) -> list[FailedCall]:
    return [each for each in calls if each.asked_bytes and not each.is_transfer]


def _fatal_call_findings(call: FailedCall, process: ProcessRecord) -> list[Finding]:
    if call.code == OUT_OF_MEMORY and call.asked_bytes:
        return [_allocation_finding(call, process)]
    if call.code == INVALID_VALUE and call.call.startswith("cuMem"):
        check = Fix("Check its pointers and its size against what was allocated.")
        summary = f"{_returned(call)}: it was given a bad pointer, size or flag."
        return [Finding("arguments", "proved", summary, (), (check,))]
    # With no context yet, the run's limits and buffers can't be to blame, so give only one cause.
    causes = likely_causes(_facts(call, process))[: 2 if process.gpu else 1]
    return [replace(each, evidence=(f"{_returned(call)}.", *each.evidence)) for each in causes]


def unchecked_allocation_findings(process: ProcessRecord) -> list[Finding]:
    """Returns a finding that blames the process's fault on its last failed allocation.

    Returns [] if nothing was launched after that allocation. It also returns [] if a later launch
    succeeded, since the program then probably handled the failure.
    """
    failed = _failed_allocations(process.failed_calls)
    if not failed or process.fault is None or process.fault.code == ASSERTION:
        return []
    launches_since = process.launches - failed[-1].launches_before
    if not 0 < launches_since <= sum(each.count for each in process.suspects):
        return []
    finding = _allocation_finding(failed[-1], process)
    summary = f"{finding.summary} A kernel may then have used the unset pointer."
    check = Fix("Check what every cudaMalloc returns.")
    return [replace(finding, summary=summary, fixes=(check, *finding.fixes))]


def _allocation_finding(call: FailedCall, process: ProcessRecord) -> Finding:
    asked, free = format_size(call.asked_bytes), format_size(call.free_bytes)
    evidence = [f"{_returned(call)}."]
    evidence += (f"Called at {describe_line(each)}" for each in call.origin.users_lines)
    key = "memory-full"
    if process.gpu and _exceeds_the_gpu(call, process):
        key = "huge-tensor"
        evidence.append(
            f"Freeing memory can't help: the GPU has {format_size(process.gpu.memory or 0)}."
        )
    stack = process.limits.granted.get("stack", 0)
    if process.gpu and stack > (LIMITS["stack"].usual_default or 0):
        reserved = format_size(memory_cost("stack", stack, process.gpu) or 0)
        evidence.append(f"The {format_size(stack)} stack reserves {reserved}.")
    summary = f"An allocation of {asked} failed, with {free} of GPU memory free."
    finding = replace(known_cause(key), summary=summary, evidence=tuple(evidence))
    facts = _facts(call, process)
    return replace(finding, fixes=readers_steps(advised(finding, key, facts), facts))


def _exceeds_the_gpu(call: FailedCall, process: ProcessRecord) -> bool:
    return bool(process.gpu and process.gpu.memory and call.asked_bytes > process.gpu.memory)


def _facts(call: FailedCall, process: ProcessRecord) -> Facts:
    used = frameworks_of(call.host, call.origin)
    return Facts(code=call.code, call=call.call, frameworks=used, gpu=process.gpu, is_live=True)


def survived_notes(process: ProcessRecord, run: Run) -> list[str]:
    """Returns a note about the last failed CUDA call, if that call didn't end the process.

    The list has one note or none. A failed copy or memset gets no note, because it is reported as a
    finding.
    """
    call = process.last_failure
    if call is None or call.is_transfer or run.telling_failure(process):
        return []
    if process.launches > call.launches_before:
        return [f"{_returned(call)}, and the program went on launching."] if run.exit_code else []
    return [f"{_returned(call)}, and no launch followed."] if call.call.startswith("cuMem") else []


def _returned(call: FailedCall) -> str:
    return f"{call.call} returned {cuda_error(call.code).label}"


def own_limit_notes(process: ProcessRecord, asked: Limits) -> list[str]:
    notes = []
    for key, own in process.limits.own.items():
        limit = LIMITS[key]
        if code := process.limits.refused_own.get(key):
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
