"""Reports how much of each limit a run used, and what was lost if a limit ran out."""

from collections.abc import Collection, Sequence
from typing import Literal

from cudascope.actions.launch.diagnose import LaunchResult
from cudascope.actions.launch.execute import device_calls_of
from cudascope.diagnosis.runs.shortages import LIMIT_CAUSES
from cudascope.diagnosis.runs.trials import read_run, unobserved_limits
from cudascope.model.kernels.kernel import Kernel
from cudascope.model.launches.counters import Counters
from cudascope.model.launches.limit_use import LimitUse, LimitUses
from cudascope.model.launches.limits import LIMIT_OF_CALL, TUNABLE
from cudascope.model.launches.run import ProcessRecord, Run
from cudascope.model.launches.trial import Trial


def uses_of_program(run: Run) -> LimitUses:
    """Returns how much of each tunable limit a program used.

    With several processes, the highest use counts.
    """
    if run.why_unobserved or not run.on_gpu:
        return dict.fromkeys(TUNABLE)
    hidden = {key for process in run.on_gpu for key in unobserved_limits(process, run)}
    counted = [process.counters for process in run.on_gpu if process.counters]
    counters, trial = Counters.total(counted) if counted else Counters(), read_run(run)
    # The stacks of several launches start at different addresses, which inflates the depth.
    is_one_launch = all(process.launches <= 1 for process in run.on_gpu)
    stack = _stack([trial], is_exact=is_one_launch)
    if stack and not stack.ran_out and any(map(_has_unprobed_recursion, run.on_gpu)):
        stack = None
    elif stack is None and not (counters.launches or "pending" in hidden):  # no child grid ran
        launched = [each.kernel for process in run.on_gpu for each in process.kernels]
        stack = _compiled_stack(launched, trial)
    return {"stack": stack, **_counted_uses(trial, counters, hidden)}


def _compiled_stack(kernels: Sequence[Kernel], trial: Trial) -> LimitUse | None:
    """Returns the largest stack size that the compiler reported for any of `kernels`.

    Returns None if any kernel's stack size is unknown, as with recursion.
    """
    sized = [
        each for each in kernels if each.unbounded_stack is False and each.stack_frame is not None
    ]
    if not kernels or len(sized) < len(kernels):
        return None
    need = max(each.cumulative_stack or each.stack_frame or 0 for each in kernels)
    # The driver raises the stack limit by itself if the compiler could work out the stack's size.
    granted = max(need, trial.granted.get("stack", 0))
    return LimitUse(granted=granted, need=need, bound="exactly")


def _has_unprobed_recursion(process: ProcessRecord) -> bool:
    """Whether the probes measured some kernels' stacks, but missed a recursive kernel."""
    probed = {kernel.symbol for kernel in process.stack_probed}
    # Any kernel whose stack size the compiler can't determine counts as recursive.
    deep = {each.kernel.symbol for each in process.kernels if each.kernel.unbounded_stack}
    return bool(probed and deep - probed)


def uses_of_launch(result: LaunchResult) -> LimitUses:
    """Returns how much of each tunable limit a launch used. Empty if the kernel never started."""
    outcome, kernel = result.outcome, result.prediction.kernel
    if not (result.search and (outcome.completed or outcome.faulted or outcome.timed_out)):
        return {}
    first = result.search.trials[0]
    hidden = {key for key, cause in LIMIT_CAUSES.items() if cause in result.unchecked}
    if first.counters is None:
        hidden |= {LIMIT_OF_CALL[call] for call in device_calls_of(result.prediction)}
    elif not outcome.completed:
        # The launch didn't finish, so no rerun checked whether printf output was lost.
        hidden |= {"printf_fifo"} & set(first.unobserved)
    stack = _stack(result.search.trials, is_exact=True) or _compiled_stack([kernel], first)
    return {"stack": stack, **_counted_uses(first, first.counters or Counters(), hidden)}


def _stack(trials: Sequence[Trial], *, is_exact: bool) -> LimitUse | None:
    """Returns the deepest stack use that any trial measured, or None if there is no measurement.

    The depth is labelled "exactly" if `is_exact`, and otherwise "at most". But if the stack ran out
    and the deepest trial failed, the label is "over".
    """
    measured = [each for each in trials if "stack" in each.enough]
    if not measured:
        return None
    deepest = max(measured, key=lambda each: each.enough["stack"])
    granted, need = trials[0].granted["stack"], deepest.enough["stack"]
    ran_out = any("stack" in each.short for each in trials) or bool(trials[1:] and need > granted)
    if ran_out and deepest.code:  # the launch failed, so it may need more than was measured
        return LimitUse(granted=granted, ran_out=True, need=need, bound="over")
    bound: Literal["exactly", "at most"] = "exactly" if is_exact else "at most"
    return LimitUse(granted=granted, ran_out=ran_out, need=need, bound=bound)


def _counted_uses(trial: Trial, counters: Counters, hidden: Collection[str]) -> LimitUses:
    """Returns how much of the pending-launch, heap and printf limits a run used.

    `hidden` names the limits that the probes could not fully observe. Each of those maps to None
    (unknown), unless it was seen to run out.
    """
    arrived, printed = trial.lines or (0, 0)
    figures = {
        "pending": (trial.enough.get("pending"), counters.launches, counters.launches_over_limit),
        "heap": (trial.likely.get("heap"), counters.mallocs, counters.nulls),
        "printf_fifo": (None, counters.printfs, printed - arrived),
    }
    uses: LimitUses = {}
    for key, (need, calls, lost) in figures.items():
        granted, ran_out = trial.granted.get(key), key in trial.short
        if ran_out:
            uses[key] = LimitUse(granted=granted, ran_out=True, calls=calls, lost=lost)
        else:
            uses[key] = None if key in hidden else LimitUse(granted=granted, need=need, calls=calls)
    refused = counters.launches_refused - counters.launches_over_limit
    if refused and "pending" not in trial.short:
        uses["pending"] = LimitUse(
            granted=trial.granted.get("pending"), calls=counters.launches, refused=refused
        )
    return uses
