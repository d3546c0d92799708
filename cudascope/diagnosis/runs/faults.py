"""Findings for launches that went wrong with no limit to blame."""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from cudascope.diagnosis.errors.causes import likely_causes
from cudascope.diagnosis.runs.shortages import LIMIT_CAUSES
from cudascope.model.codes import ASSERTION, OUT_OF_MEMORY, UNSUPPORTED_LIMIT
from cudascope.model.finding import Change, Finding, Fix
from cudascope.model.hardware.gpu import Gpu
from cudascope.model.kernels.kernel import Kernel
from cudascope.model.launches.arguments import Argument, Buffer
from cudascope.model.launches.job import BufferView, Outcome
from cudascope.model.launches.limits import LIMITS, Limits, memory_cost, why_lacking
from cudascope.model.launches.shape import Shape
from cudascope.model.launches.trial import Search
from cudascope.model.sizes import format_size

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


def fault_findings(
    outcome: Outcome, search: Search, kernel: Kernel, shape: Shape, arguments: Sequence[Argument]
) -> list[Finding]:
    if outcome.code == ASSERTION:
        return [clearing_limits(assertion_finding(outcome.output.text))]
    short = _short_buffers(shape, arguments)
    if search.status != "not-a-limit":
        return [
            replace(each, evidence=(*each.evidence, *short)) if each.cause == _BAD_ADDRESS else each
            for each in likely_causes(outcome.code)
        ]
    # Limits don't affect buffers, so a pass at any other limit shows they are long enough.
    if not short or outcome.code not in _BAD_ACCESSES or any(t.passed for t in search.trials):
        evidence = tuple(_why_not_a_limit(search, kernel))
        return list(map(clearing_limits, bug_findings(outcome.code, evidence, proved=True)))
    summary = f"{_BAD_ACCESSES[outcome.code]} The kernel or its arguments may be wrong."
    longer = Fix("Give each buffer the length that the kernel expects, as TYPE[LENGTH]:FILL.")
    evidence = (*short, *_why_not_a_limit(search, kernel))
    return [Finding(_BAD_ADDRESS, "possible", summary, evidence, (longer, _SANITIZER))]


def bug_findings(code: int, evidence: tuple[str, ...], *, proved: bool) -> list[Finding]:
    """The causes of a fault that are not limits. `proved` rules out this kernel's own limits."""
    if code in _BAD_ACCESSES and proved:
        return [Finding(_BAD_ADDRESS, "proved", _BAD_ACCESSES[code], evidence, (_SANITIZER,))]
    if code in _BAD_ACCESSES:
        summary = "It may be an index out of range, or a bad pointer."
        return [Finding(_BAD_ADDRESS, "possible", summary, evidence, (_SANITIZER,))]
    others = [each for each in likely_causes(code) if each.cause not in LIMIT_CAUSES.values()]
    return [
        Finding(each.cause, "possible", each.summary, (*each.evidence, *evidence), each.fixes)
        for each in others
    ]


def clearing_limits(finding: Finding) -> Finding:
    if finding.confidence != "proved":
        return finding
    return replace(finding, summary=f"{finding.summary} No limit is to blame.")


def assertion_finding(output: str) -> Finding:
    failed = [line for line in output.splitlines() if "Assertion `" in line]
    # The line opens with the source's whole path, of which the name is enough.
    evidence = tuple(re.sub(r"^[^:]*/", "", line) for line in failed[:1])
    fix = Fix("Fix the input or the code. Building with -DNDEBUG only hides the failure.")
    return Finding("assertion", "proved", "An assert in device code failed.", evidence, (fix,))


def _why_not_a_limit(search: Search, kernel: Kernel) -> list[str]:
    """The evidence that rules out the stack and the heap."""
    if kernel.behaviour is None:
        return [f"It also fails with a stack of {search.trials[-1].granted['stack']:,} bytes."]
    said = []
    if not kernel.behaviour.stack_hazards:
        said.append("It has no recursion, indirect call or alloca, so its stack can't overflow.")
    elif passing := [trial for trial in search.trials if trial.passed]:
        used = passing[0].enough.get("stack", 0)
        said.append(
            f"It passes with more stack but needs only {used:,} bytes, "
            "which suggests a write past the end of a local array."
        )
    else:
        said.append(f"It also fails with a stack of {search.trials[-1].granted['stack']:,} bytes.")
    if "malloc" in kernel.behaviour.device_calls and search.trials[-1].counters:
        said.append("No allocation returned NULL.")
    return said


def _short_buffers(shape: Shape, arguments: Sequence[Argument]) -> list[str]:
    """A buffer is trusted only if it has expected contents and an element for each thread."""
    threads = shape.blocks * shape.block_threads
    given = [each for each in arguments if isinstance(each, Buffer)]
    buffers = [each for each in given if each.expect is None or each.length < threads]
    if not buffers:
        return []
    sizes = ", ".join(f"{buffer.name} has {buffer.length:,}" for buffer in buffers)
    return [f"A buffer given here may be too short: {sizes} elements, for {threads:,} threads."]


def timeout_finding(seconds: float, shape: Shape) -> Finding:
    return Finding(
        "timeout",
        "proved",
        f"The kernel was still running after {seconds:g} s, and was stopped.",
        ("It is either slow, or stuck in a loop or a wait.",),
        (
            Fix("If it is only slow, allow it more time.", f"--timeout {seconds * 10:g}"),
            Fix(
                "Look for a loop whose condition never changes"
                + (", or a wait on a block that hasn't started." if shape.blocks > 1 else ".")
            ),
        ),
    )


def wrong_results_finding(buffers: Sequence[BufferView]) -> Finding:
    return Finding(
        "wrong-result",
        "proved",
        "The kernel ran with no error, but its results are not the expected ones.",
        tuple(f"{each.name}{each.first_wrong}." for each in buffers if each.wrong),
        (Fix("Check that the grid covers the data, and that the arguments suit the kernel."),),
    )


def refused_limit_findings(outcome: Outcome, asked: Limits, gpu: Gpu) -> list[Finding]:
    findings = []
    for key, value in asked.items():
        if key not in outcome.limits or not (code := outcome.limits[key].error):
            continue
        limit, reading, cause = LIMITS[key], outcome.limits[key], "limit"
        if code == UNSUPPORTED_LIMIT:
            why = why_lacking(key, gpu) or "This device does not have that limit."
        elif code == OUT_OF_MEMORY:
            cause = "stack-memory" if key == "stack" else "out-of-memory"
            cost, free = memory_cost(key, value, gpu) or 0, outcome.free_memory or 0
            why = f"It would take {format_size(cost)}, and {format_size(free)} is free."
        else:
            why = "It is outside the range that the driver allows."
        summary = f"The driver refused a {limit.title} of {limit.format(value)}. {why}"
        fixes = []
        if reading.default is not None:
            back = f"Go back to the default, {limit.format(reading.default)}."
            fixes.append(Fix(back, change=Change(limits={key: reading.default})))
        findings.append(Finding(cause, "proved", summary, (), tuple(fixes)))
    return findings
