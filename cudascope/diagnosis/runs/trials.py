"""Summarises a run as a `Trial`, which says whether it passed and which limits ran out."""

import math
from collections.abc import Sequence

from cudascope.diagnosis.errors.codes import cuda_error
from cudascope.model.codes import ASSERTION
from cudascope.model.kernels.kernel import Kernel
from cudascope.model.launches.counters import Counters
from cudascope.model.launches.limits import LIMIT_OF_CALL, TUNABLE, Limits
from cudascope.model.launches.run import ProcessRecord, Run
from cudascope.model.launches.trial import CLIMB, MARGIN, Trial

USUAL_FIFO_BYTES_PER_CALL = 272
_MOST_FIFO_BYTES_PER_CALL = 512  # a header and 32 arguments; strings come on top
_LONGEST_STRINGS = 8 << 10  # bytes assumed per printf call, since the probes don't measure strings


def read_run(run: Run) -> Trial:
    """Summarises a run as a `Trial`: whether it passed, and which limits ran out.

    It doesn't check whether device printf output was lost.
    """
    short: Limits = {}
    enough: Limits = {}
    likely: Limits = {}
    hidden: set[str] = set()
    for process in run.on_gpu:
        hidden |= unobserved_limits(process, run)
        if process.counters:
            unbounded = run.deep_kernels
            short = _larger(short, _next_limits(process, process.counters, unbounded))
            enough = _larger(enough, _measured_needs(process.counters, unbounded))
            likely = _larger(likely, _likely_needs(process, process.counters))
    counted = [each.counters for each in run.on_gpu if each.counters]
    problems = _problems(run, counted, short)
    was_cut_off = run.exit_code is None and not short
    lacks_a_limit = any(each.limits.refused for each in run.processes)
    is_hopeless = any(each.was_refused for each in run.processes)
    return Trial(
        asked=run.asked,
        granted=run.granted,
        passed=not problems,
        summary=", ".join(problems) or "passed",
        code=run.error_code,
        conclusive=bool(run.on_gpu) and not (run.why_unobserved or was_cut_off or lacks_a_limit),
        short=short,
        unobserved=() if is_hopeless else tuple(key for key in TUNABLE if key in hidden),
        # Leave out limits that were not fully observed: their measured need may be too low.
        enough={key: n for key, n in enough.items() if key not in hidden},
        likely={key: n for key, n in likely.items() if key not in hidden},
        probes_some_stacks=any(each.stack_probed for each in run.on_gpu),
        counters=max(counted, key=lambda c: c.launches_refused + c.nulls, default=None),
    )


def unobserved_limits(process: ProcessRecord, run: Run) -> set[str]:
    """Returns the limits, such as "heap", that may have run out without cudascope seeing it."""
    hidden = {LIMIT_OF_CALL[call] for call in process.unobserved.calls}
    if most_fifo_needed(process) > process.limits.granted.get("printf_fifo", 0):
        hidden.add("printf_fifo")
    if process.fault:
        is_stack_open = _may_have_overflowed(process)
    else:  # a small overflow does not fault
        is_stack_open = any(kernel.unbounded_stack is not False for kernel in run.kernels)
    if is_stack_open and process.unobserved.stack_depth:
        hidden.add("stack")
    return hidden


def most_fifo_needed(process: ProcessRecord) -> int:
    """Returns a printf FIFO size that should hold the process's largest burst of printf calls.

    A burst is all the calls between two synchronisations. Strings are not measured, so a generous
    length is assumed for them.
    """
    strings = _LONGEST_STRINGS if process.prints_strings else 0
    return process.most_printfs_between_syncs * (_MOST_FIFO_BYTES_PER_CALL + strings)


def _may_have_overflowed(process: ProcessRecord) -> bool:
    """Returns whether a stack overflow could have caused the process's fault."""
    if process.fault is None:
        return False
    if process.unobserved.work or not process.suspects:
        return True
    return any(kernel.unbounded_stack is not False for kernel in process.suspect_kernels)


def _problems(run: Run, counted: Sequence[Counters], short: Limits) -> list[str]:
    problems = []
    if run.exit_code is None and (not short or any(each.stopped for each in run.processes)):
        problems.append("timed out")
    if run.error_code:
        problems.append(cuda_error(run.error_code).label)
    for each in counted:
        if each.launches_refused:
            problems.append(f"{each.launches_refused:,} of {each.launches:,} child grids dropped")
        if each.nulls:
            problems.append(f"{each.nulls:,} of {each.mallocs:,} allocations got NULL")
    if "stack" in short:
        problems.append("stack overrun")
    if run.exit_code:
        problems.append(f"exit code {run.exit_code}")
    if run.why_unobserved:
        problems.append("not observed")
    return list(dict.fromkeys(problems)) or list(run.wrong_results[:1])


def _next_limits(process: ProcessRecord, counters: Counters, unbounded: Sequence[Kernel]) -> Limits:
    """Returns the next value to try for each limit that ran out."""
    granted, short = process.limits.granted, {}
    if counters.launches_over_limit:
        # With one launch from the host, use the count of child launches. It may be far too low,
        # since dropped grids launch no children. With several, the count is far too high, since
        # each host launch reuses the same pending slots.
        is_one_launch = process.launches == 1
        need = counters.launches if is_one_launch else _likely_needs(process, counters)["pending"]
        guess = min(CLIMB * granted["pending"], math.ceil(need * MARGIN))
        short["pending"] = max(2 * granted["pending"], guess)
    if counters.nulls:
        # Try twice the bytes requested, since the allocator wastes up to half. Cap that, since
        # `malloc_bytes` ignores frees. After a fault the count is incomplete, so try the cap.
        most = CLIMB * granted["heap"]
        guess = most if process.fault else min(2 * counters.malloc_bytes, most)
        short["heap"] = max(2 * granted["heap"], guess)
    if (used := _measured_needs(counters, unbounded).get("stack")) is None:
        return short
    stack = max(granted["stack"], process.limits.grown_stack)
    if process.fault and process.fault.code != ASSERTION and _may_have_overflowed(process):
        # The fault may come inside the next frame, before the probe records that depth.
        frames = (callee.stack_frame or 0 for kernel in unbounded for callee in kernel.callees)
        if used + max(frames, default=0) > stack:
            short["stack"] = max(2 * used, stack * CLIMB)
    # Trust the depth only for one launch: the stacks of several start at different addresses.
    elif process.launches == 1 and used > stack:
        short["stack"] = 2 * used
    return short


def _measured_needs(counters: Counters, unbounded: Sequence[Kernel]) -> Limits:
    """Returns a pending launch limit and a stack size that are large enough for this run.

    The values come from the probes' counters, and may be more than the code needs.
    """
    enough = {"pending": counters.launches} if counters.launches else {}
    if counters.stack_top:
        own_frame = max((kernel.stack_frame or 0 for kernel in unbounded), default=0)
        enough["stack"] = (counters.stack_used or 0) + own_frame
    return enough


def _likely_needs(process: ProcessRecord, counters: Counters) -> Limits:
    """Estimates the pending launch limit and heap size that the process needs, from its counters.

    The estimates may be too high or too low. The search for limits uses them as first guesses.
    """
    likely = {}
    if counters.launches_over_limit:
        # Estimate the need as limit * launches attempted / launches accepted.
        limit, accepted = (
            process.limits.granted["pending"],
            counters.launches - counters.launches_refused,
        )
        likely["pending"] = min(
            counters.launches, math.ceil(limit * counters.launches / max(1, accepted))
        )
    if peak := counters.heap_peak:
        likely["heap"] = peak
    return likely


def _larger(one: Limits, other: Limits) -> Limits:
    return one | {key: max(value, one.get(key, 0)) for key, value in other.items()}
