"""Reruns a kernel or program to search for limits, and judges whether each run passed."""

from collections.abc import Callable

from msgspec.structs import replace

from cudascope.diagnosis.runs.trials import USUAL_FIFO_BYTES_PER_CALL, most_fifo_needed, read_run
from cudascope.model.codes import OUT_OF_MEMORY
from cudascope.model.launches.limits import TUNABLE, Limits, describe_limits
from cudascope.model.launches.run import Run
from cudascope.model.launches.trial import CLIMB, Search, Status, Trial
from cudascope.tuning.budget import Budget, Effort
from cudascope.tuning.search import SearchStoppedError, at_most, search

Rerun = Callable[[Limits], Run]
Check = Callable[[Run], str | None]  # what is wrong with a run's results, if anything

_LARGEST_FIFO_FACTOR = CLIMB * CLIMB
# Output may shrink by this much with nothing lost, since times and addresses vary in length.
_STRAY_CHARACTERS, _STRAY_SHARE = 256, 0.02
_SILENT_LIMITS = {"pending", "heap"}  # these can run out with no sign in the output
_REFUSED = "The driver refuses a call whatever the limits. Fix that, and then tune again."


def find_limits(first: Run, rerun: Rerun, effort: Effort, check: Check | None = None) -> Search:
    """Searches for CUDA limits with which a kernel or program passes. `first` is its first run.

    `check(run)` returns an error message if the run's results are wrong, or else None. Without
    `check`, the output is only checked for lost printf text.
    """
    if (gpu := next((each.gpu for each in first.on_gpu), None)) is None:
        effort.on_trial(trial := read_run(first))
        status: Status = "out-of-memory" if trial.code == OUT_OF_MEMORY else "inconclusive"
        return Search(status, {}, (trial,))
    free = min(each.limits.free_memory or 0 for each in first.on_gpu)
    # Split the memory between the processes, since they may all be on one GPU.
    budget = Budget(gpu, effort.memory_from(free) // len(first.on_gpu), first.granted)
    trials = Trials(at_most(effort.max_trials - 1, rerun), budget, check)
    try:
        found = search(trials, trials.read(first), budget, effort)
    except SearchStoppedError as stop:
        return stop.result([replace(read_run(first), passed=False, summary="not judged")])
    if found.status == "not-a-limit" and any(each.was_refused for each in first.processes):
        return replace(found, reason=_REFUSED)
    return _inconclusive_unless_proved(found, is_checked=check is not None)


class Trials:
    def __init__(self, rerun: Rerun, budget: Budget, check: Check | None = None) -> None:
        self._rerun, self._budget, self._check = rerun, budget, check
        self._roomy: Run | None = None  # a reference run with a much larger printf FIFO
        # Which measures of output ("lines", "characters") vary little enough between runs to show a
        # loss.
        self._reliable_units: set[str] | None = None

    def __call__(self, limits: Limits) -> Trial:
        return self.read(self._rerun(limits))

    def read(self, run: Run) -> Trial:
        trial = read_run(run)
        if trial.passed and self._check and (complaint := self._check(run)):
            trial = replace(trial, passed=False, summary=complaint)
        if not trial.passed:
            return replace(trial, unobserved=_worth_raising(trial, run))
        if "printf_fifo" in trial.unobserved and not self._check:
            return self._with_lost_output(run, trial)
        return trial

    def _with_lost_output(self, run: Run, trial: Trial) -> Trial:
        """Checks a passing trial for lost printf output. If any was lost, returns it as failed.

        The probes can't see lost text. So this compares the output with a rerun that has a much
        larger printf FIFO.
        """
        fifo = trial.granted["printf_fifo"]
        if self._roomy is None:
            wanted = {"printf_fifo": self._roomy_fifo(run)}
            self._roomy = self._rerun(run.asked | self._budget.fit(trial.granted, wanted))
        roomy, roomy_trial = self._roomy, read_run(self._roomy)
        if not roomy_trial.passed:
            return trial
        if not _printed_less(run, roomy):
            # Equal output rules out the FIFO only if we saw all of it. Some may have gone to a
            # file.
            is_whole = "printf_fifo" not in roomy_trial.unobserved
            is_whole &= roomy.output.size >= (_printf_calls(roomy) or 0)
            # The FIFO is also ruled out if output was lost in an earlier trial, and this trial
            # prints it all with a smaller FIFO than the reference's.
            has_returned = self._reliable_units and fifo < roomy.granted["printf_fifo"]
            return _without(trial, "printf_fifo") if is_whole or has_returned else trial
        # Repeat both runs once before blaming the FIFO. Output may vary from run to run, or be
        # shorter in a first run.
        if self._reliable_units is None:
            again = self._rerun(roomy.asked)
            steady = (
                _printed_less(run, roomy)
                - _printed_less(again, roomy)
                - _printed_less(roomy, again)
            )
            self._reliable_units = steady and steady & _printed_less(self._rerun(run.asked), roomy)
        if not (lost := _printed_less(run, roomy) & self._reliable_units):
            return trial
        got, whole = run.output, roomy.output
        if "lines" in lost:
            arrived = f"{got.lines:,} of {whole.lines:,} lines"
        else:
            arrived = f"{got.size:,} of {whole.size:,} characters"
        burst = max(each.most_printfs_between_syncs for each in run.on_gpu)
        usual = burst * USUAL_FIFO_BYTES_PER_CALL if _printf_calls(run) else CLIMB * fifo
        return replace(
            trial,
            passed=False,
            summary=f"{arrived} arrived",
            short={"printf_fifo": max(2 * fifo, min(CLIMB * fifo, usual))},
            lines=(got.lines, whole.lines) if "lines" in lost else None,
        )

    def _roomy_fifo(self, run: Run) -> int:
        fifo = run.granted["printf_fifo"]
        generous = max(fifo, self._budget.start["printf_fifo"] * _LARGEST_FIFO_FACTOR)
        if any("printf" in each.unobserved.calls for each in run.on_gpu):
            return generous
        return min(generous, max(CLIMB * fifo, *map(most_fifo_needed, run.on_gpu)))


def _worth_raising(trial: Trial, run: Run) -> tuple[str, ...]:
    """Returns the limits to try raising after a failed trial, in case they ran out undetected."""
    keys = set(trial.unobserved)
    if trial.short:
        return trial.unobserved
    if run.wrong_results or trial.code not in (0, OUT_OF_MEMORY):
        keys.discard("printf_fifo")  # a larger FIFO can't cure wrong results or a CUDA error
    elif not (trial.code or run.kernels):
        # Unknown code may overflow its stack a little, and spoil results with no fault.
        keys.add("stack")
    return tuple(key for key in TUNABLE if key in keys)


def _without(trial: Trial, key: str) -> Trial:
    return replace(trial, unobserved=tuple(each for each in trial.unobserved if each != key))


def _printf_calls(run: Run) -> int | None:
    """Returns the number of printf calls, or None unless the probes counted them all."""
    if any(each.counters is None or "printf" in each.unobserved.calls for each in run.on_gpu):
        return None
    return sum(each.counters.printfs for each in run.on_gpu if each.counters)


def _printed_less(run: Run, other: Run) -> set[str]:
    """Returns the units, "lines" or "characters", of which `run` printed fewer than `other`.

    A drop doesn't count if fewer printf calls explain it.
    """
    calls, other_calls = _printf_calls(run), _printf_calls(other)
    # A run that made fewer printf calls is expected to print less, in proportion.
    share = min(1, calls / other_calls) if calls is not None and other_calls else 1
    stray = max(_STRAY_CHARACTERS, _STRAY_SHARE * other.output.size)
    is_fewer = {
        "lines": run.output.lines < int(other.output.lines * share),
        "characters": run.output.size + stray < other.output.size * share,
    }
    return {unit for unit, fewer in is_fewer.items() if fewer}


def _inconclusive_unless_proved(found: Search, *, is_checked: bool) -> Search:
    """Returns the search's result, changed to "inconclusive" if the evidence is too weak.

    Set `is_checked` if --expect or --check verified the output.
    """
    last = found.trials[-1]
    # No raised limit cured the failure, but an unobserved limit may need to be higher still.
    if found.status == "not-a-limit" and last.unobserved:
        highest = describe_limits({key: last.granted[key] for key in last.unobserved})
        how = "" if last.code else " with no CUDA error"
        reason = (
            f"It fails{how} even with {highest}. Either no limit is to blame, or it needs more "
            "still; tune its .cu file to find out which."
        )
        return replace(found, status="inconclusive", reason=reason)
    if found.status not in ("already-passes", "tuned"):
        return found
    for key in found.limits:
        # If the lower values only timed out, the recommended value may not be needed.
        if not _was_seen_to_fail(key, found):
            value = describe_limits({key: found.limits[key]})
            reason = f"With less than {value} it only timed out, which proves no loss."
            return Search("inconclusive", {}, found.trials, key, reason, unchecked=(key,))
    if "stack" in found.limits:  # raising it cured the failure, so it is not unchecked
        last = _without(last, "stack")
    unchecked = () if is_checked else last.unobserved
    # A passing first run proves little if dropped child grids or failed mallocs went uncounted.
    is_blind = found.status == "already-passes" and not _SILENT_LIMITS.isdisjoint(unchecked)
    return replace(found, status="inconclusive" if is_blind else found.status, unchecked=unchecked)


def _was_seen_to_fail(key: str, found: Search) -> bool:
    """Returns whether some trial failed because this limit was too low. Timeouts don't count."""
    passing = [trial.granted for trial in found.trials if trial.passed]
    for trial in found.trials:
        if trial.conclusive and not trial.passed and trial.granted[key] < found.limits[key]:
            others = found.limits.keys() - {key}
            rest_sufficed = any(
                all(trial.granted[k] >= each[k] for k in others) for each in passing
            )
            if key in trial.short or rest_sufficed:
                return True
    return False
