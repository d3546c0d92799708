"""Findings for limits that ran out. They rest on a run's counters, and on any reruns."""

from collections.abc import Callable

from msgspec import Struct

from cudascope.diagnosis.errors.codes import cuda_error
from cudascope.diagnosis.runs.background import Background
from cudascope.diagnosis.runs.trials import USUAL_FIFO_BYTES_PER_CALL, read_run
from cudascope.model.codes import PENDING_EXCEEDED, error_label
from cudascope.model.finding import Change, Confidence, Finding, Fix
from cudascope.model.hardware.gpu import Gpu
from cudascope.model.kernels.kernel import Kernel
from cudascope.model.kernels.names import short_name
from cudascope.model.launches.limits import LIMITS, describe_limits, memory_cost
from cudascope.model.launches.run import ProcessRecord, Run
from cudascope.model.launches.trial import MARGIN, Search, Trial
from cudascope.model.sizes import format_size

LIMIT_CAUSES = {
    "stack": "stack-overflow",
    "pending": "pending-launches",
    "heap": "heap",
    "printf_fifo": "printf-fifo",
}
RESTRUCTURING = {
    "stack": "Check that the recursion ends. If it does, turn it into a loop that keeps its "
    "own stack in global memory.",
    "pending": "Launch fewer, larger child grids: one per block or per level, not one per "
    "thread. Or keep a work queue and loop from the host.",
    "heap": "Allocate one pool from the host and hand out pieces of it, or free sooner.",
    "printf_fifo": "Print from fewer threads, or write records to a buffer for the host to print.",
}
_ERROR_CHECKS = {
    "pending": Fix(
        "Check every child launch, so that none is dropped silently.",
        "if (cudaGetLastError() != cudaSuccess) __trap();",
    ),
    "heap": Fix("Check every malloc and new for NULL, and free what you allocate."),
}


class _Shortage(Struct, frozen=True):
    trial: Trial  # the first in which the limit ran out
    trials: tuple[Trial, ...]
    kernel: Kernel | None  # one whose stack the compiler can't size
    failed_unprobed: bool


class _Description(Struct, frozen=True):
    summary: str
    evidence: list[str]
    confidence: Confidence = "proved"


def shortage_findings(run: Run, background: Background, search: Search | None) -> list[Finding]:
    """Returns a finding for each limit that ran out, such as the stack or the heap.

    `search` holds the reruns with other limits. If it is None, only this run's counters are used.
    """
    if (gpu := next((each.gpu for each in run.on_gpu), None)) is None:
        return []
    trials, cured = (search.trials, search.limits) if search else ((read_run(run),), {})
    faulted = any(each.fault for each in run.processes)
    findings = []
    for key, cause in LIMIT_CAUSES.items():
        showing = [trial for trial in trials if key in trial.short]
        if not showing and key not in cured:
            continue
        trial = showing[0] if showing else trials[0]
        if key == "stack" and trial.code and not faulted:
            continue  # only the probed build overflowed, since the probes use stack too
        said = _DESCRIBERS[key](_Shortage(trial, trials, _stack_suspect(run), faulted))
        evidence = [*said.evidence, *(_search_evidence(key, search) if search else [])]
        if key == "pending":
            evidence += background.nesting
        fixes = filter(
            None, [background.tune or _limit_fix(key, search, gpu), _ERROR_CHECKS.get(key)]
        )
        findings.append(
            Finding(cause, said.confidence, said.summary, tuple(evidence), tuple(fixes))
        )
    return findings


def printf_burst_findings(process: ProcessRecord, background: Background) -> list[Finding]:
    """Warns that the printf FIFO may have overflowed, judging by the number of printf calls.

    Call this only if there was no search for limits. A search detects lost output directly, by
    rerunning with a larger FIFO.
    """
    burst, fifo = process.most_printfs_between_syncs, process.limits.granted.get("printf_fifo", 0)
    if not (process.counters and burst * USUAL_FIFO_BYTES_PER_CALL > fifo):
        return []
    summary = f"The {format_size(fifo)} printf FIFO may have overflowed and lost output."
    calls = f"{burst:,} printf calls came between two synchronisations."
    fix = background.tune or Fix(RESTRUCTURING["printf_fifo"])
    return [Finding(LIMIT_CAUSES["printf_fifo"], "possible", summary, (calls,), (fix,))]


def _stack_suspect(run: Run) -> Kernel | None:
    running = [kernel for process in run.processes for kernel in process.suspect_kernels]
    return next((kernel for kernel in running or run.deep_kernels if kernel.unbounded_stack), None)


def _search_evidence(key: str, search: Search) -> list[str]:
    limit = LIMITS[key]
    if key in search.limits:
        passes = [each.granted[key] for each in search.trials if each.passed]
        short = max((each.granted[key] for each in search.trials if key in each.short), default=0)
        least = min((value for value in passes if value > short), default=max(passes))
        margin = f"The advice includes a margin of {search.margin - 1:.0%}."
        said = [f"It passed with {limit.brief(least)}. {margin}"]
        if min(passes) <= short:
            said.append(
                f"The need varies between runs: it also passed with {limit.brief(min(passes))}, "
                f"but failed with {limit.brief(short)}."
            )
        return said
    last = search.trials[-1]
    reached = limit.format(last.granted[key]) if key in last.granted else "the last trial"
    if search.stuck == key and search.status == "beyond-driver-maximum":
        return [f"It still runs out at {reached}, the most that the driver grants."]
    if search.stuck == key:
        return [f"It still runs out at {reached}; there is no GPU memory to try more."]
    return [f"No value fixed it. The last trial, with {reached}: {last.summary}."]


def _limit_fix(key: str, search: Search | None, gpu: Gpu) -> Fix:
    if search is None or key not in search.limits:
        return Fix(RESTRUCTURING[key])
    limit, value = LIMITS[key], search.limits[key]
    summary = f"Set the {limit.title} to {limit.format(value)}"
    if cost := memory_cost(key, value, gpu) if key in ("stack", "pending") else None:
        summary += f" (reserves {format_size(cost)})"
    if others := {each: n for each, n in search.limits.items() if each != key}:
        summary += f", with {describe_limits(others)}"
    when = ", before the first launch." if limit.locks else "."
    return Fix(summary + when, limit.call(value), Change(limits=search.limits))


def _stack(shortage: _Shortage) -> _Description:
    trials, kernel = shortage.trials, shortage.kernel
    limit = trials[0].granted["stack"]
    measured = [each for each in trials if "stack" in each.enough]
    if not (kernel and measured):
        summary = f"It fails with a stack of {limit:,} bytes and passes with more."
        if kernel and kernel.unbounded_stack:
            return _Description(f"Stack overflow. {summary}", [_why_unbounded(kernel)])
        doubt = "More stack can also hide a write past the end of a local array."
        return _Description(f"Probably a stack overflow. {summary}", [doubt], "possible")
    deepest = max(measured, key=lambda trial: trial.enough["stack"])
    at_least = "" if deepest.code == 0 else "over "
    use = f"a thread needs {at_least}{deepest.enough['stack']:,} bytes; the limit is {limit:,}."
    evidence = [_why_unbounded(kernel)]
    if shortage.failed_unprobed:
        return _Description(f"Stack overflow: {use}", evidence)
    evidence.append("This was measured with cudascope's probes, which use a little stack too.")
    return _Description(f"It passed, but overran its stack: {use}", evidence, "possible")


def _why_unbounded(kernel: Kernel) -> str:
    recursive = [callee for callee in kernel.callees if callee.recursive]
    if not recursive:
        what = kernel.why_stack_is_unbounded
        return f"The code uses {what}, so the compiler can't size its stack."
    heaviest = max(recursive, key=lambda callee: callee.stack_frame or 0)
    name = short_name(heaviest.symbol)
    return f"{name} is recursive; ptxas gives it a frame of {heaviest.stack_frame or 0:,} bytes."


def _pending(shortage: _Shortage) -> _Description:
    counters, limit = shortage.trial.counters, shortage.trial.granted["pending"]
    if counters is None or not counters.launches_over_limit:
        summary = f"Child launches are dropped: the pending launch limit of {limit:,} is too low."
        return _Description(summary, [])
    evidence = [f"Only {limit:,} launches can be pending at once. The host saw no error."]
    if counters.launches - counters.launches_refused > limit * MARGIN:
        evidence = [
            f"Only {limit:,} launches can be pending at once; a slot frees as its grid ends."
        ]
    if shortage.trial.code:
        error = cuda_error(shortage.trial.code).label
        evidence.append(f"The run ended early with {error}, so the count may be low.")
    return _Description(
        f"{counters.launches_over_limit:,} of {counters.launches:,} child launches "
        f"{'was' if counters.launches_over_limit == 1 else 'were'} dropped "
        f"with {error_label(PENDING_EXCEEDED)}.",
        evidence,
    )


def _heap(shortage: _Shortage) -> _Description:
    counters, limit = shortage.trial.counters, format_size(shortage.trial.granted["heap"])
    if counters is None or not counters.nulls:
        return _Description(f"The device heap runs out: it needs more than {limit}.", [])
    evidence = [f"The allocations asked for {format_size(counters.malloc_bytes)} in all."]
    if shortage.trial.code:
        error = cuda_error(shortage.trial.code).label
        evidence = [f"The kernel then failed with {error}, as it would by using a NULL pointer."]
    return _Description(
        f"The {limit} device heap ran out: {counters.nulls:,} of "
        f"{counters.mallocs:,} allocations returned NULL.",
        evidence,
    )


def _printf(shortage: _Shortage) -> _Description:
    limit = format_size(shortage.trial.granted["printf_fifo"])
    if shortage.trial.lines is None or len(set(shortage.trial.lines)) == 1:
        return _Description(f"Output is lost: it overflows the {limit} printf FIFO.", [])
    arrived, whole = shortage.trial.lines
    return _Description(
        f"{whole - arrived:,} of {whole:,} lines were lost: the {limit} printf FIFO overflowed.",
        [f"{arrived:,} arrived; a rerun with a larger FIFO gave all of them."],
    )


_DESCRIBERS: dict[str, Callable[[_Shortage], _Description]] = {
    "stack": _stack,
    "pending": _pending,
    "heap": _heap,
    "printf_fifo": _printf,
}
