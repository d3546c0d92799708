"""Finds which CUDA limits must be raised for a run to pass, and by how much.

The search raises the limits in big steps until a trial passes. It then lowers each limit to what
the code needs, adds a margin, and reruns to confirm the result. It learns what the code needs from
the probes' counts, or else by bisecting.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import NoReturn, ParamSpec, TypeVar

from msgspec.structs import replace

from cudascope.model.codes import OUT_OF_MEMORY
from cudascope.model.launches.limits import LIMITS, Limits
from cudascope.model.launches.trial import CLIMB, MARGIN, Search, Status, Trial
from cudascope.model.sizes import KIB, MIB, round_up
from cudascope.tuning.budget import Budget, Effort

P = ParamSpec("P")
T = TypeVar("T")
RunTrial = Callable[[Limits], Trial]

# Bisecting stops when the passing value is within this factor of the failing one. With MARGIN and
# rounding, that keeps the answer within 1.5x of the need.
_CLOSE_ENOUGH = 1.15
_MOST_BLIND_STEPS = 3
_ROUNDING = {"stack": KIB, "pending": 64, "heap": MIB, "printf_fifo": MIB}
# The smallest stack that passes is below the sum of the frames that ptxas reports. So if no probe
# measured the stack, the advice is at least this much above the value that passed.
_UNMEASURED_STACK_SLACK = KIB


class SearchStoppedError(Exception):
    def __init__(self, status: Status, stuck: str | None = None, reason: str | None = None) -> None:
        self.status, self.stuck, self.reason = status, stuck, reason

    def result(self, trials: Sequence[Trial]) -> Search:
        return Search(self.status, {}, tuple(trials), self.stuck, self.reason)


def at_most(runs: int, run: Callable[P, T]) -> Callable[P, T]:
    """Wraps `run` so that it raises SearchStoppedError if called more than `runs` times."""
    calls = itertools.count(1)

    def counted(*arguments: P.args, **named: P.kwargs) -> T:
        if next(calls) > runs:
            raise SearchStoppedError("inconclusive", reason="It ran out of trials.")
        return run(*arguments, **named)

    return counted


def search(run: RunTrial, first: Trial, budget: Budget, effort: Effort) -> Search:
    effort.on_trial(first)
    if first.passed:
        return Search("already-passes", {}, (first,))
    searcher = _Searcher(run, first, budget, effort)
    try:
        answer = searcher.solve()
        margin = min(MARGIN, *(value / searcher.needs[key] for key, value in answer.items()))
        return Search("tuned", answer, tuple(searcher.trials), margin=margin)
    except SearchStoppedError as stop:
        return stop.result(searcher.trials)


class _Searcher:
    def __init__(self, run: RunTrial, first: Trial, budget: Budget, effort: Effort) -> None:
        self._run = run
        self._first = first
        self._budget = budget
        self._confirmations = effort.confirmations
        self._on_trial = effort.on_trial
        self._too_low: Limits = {}  # the highest value of each limit that is known to fail
        self.trials = [first]
        self.needs: Limits = {}

    def solve(self) -> Limits:
        trial = self._first
        while True:
            raised, passing = self._climb(trial)
            answer = self._lower_to_needs(raised, passing)
            lowered = any(answer.get(key, 0) < value for key, value in raised.items())
            passed = self._passes_with(answer) if self._confirmations else 0
            wanted = (self._confirmations or lowered) - passed
            repeats = (self._try(answer) for _ in range(wanted))
            failure = next((each for each in repeats if not each.passed), None)
            if failure is None:
                # If it passes with no limit changed, no limit caused the failure.
                return answer or self._stop("inconclusive")
            if not answer:
                self._stop("not-a-limit")
            self._too_low |= answer
            trial = failure

    def _try(self, raised: Limits) -> Trial:
        trial = self._run(self._first.asked | raised)
        if trial.probes_some_stacks and any("stack" in each.unobserved for each in self.trials):
            # An earlier trial may have overflowed the stack in a kernel with no probe. So ignore
            # the depth that was measured in the other kernels.
            trial = replace(trial, enough={k: n for k, n in trial.enough.items() if k != "stack"})
        self.trials.append(trial)
        self._on_trial(trial)
        return trial

    def _passes_with(self, raised: Limits) -> int:
        asked = self._first.asked | raised
        return sum(trial.passed and trial.asked == asked for trial in self.trials)

    def _climb(self, trial: Trial) -> tuple[Limits, Trial]:
        """Raises limits until a trial passes. Returns the raised limits and that trial."""
        raised = {key: n for key, n in trial.asked.items() if n != self._first.asked.get(key)}
        blind_steps = 0
        while not trial.passed:
            blind_steps += not trial.short
            if trial.code == OUT_OF_MEMORY:
                self._stop("out-of-memory")
            if not trial.conclusive:
                self._stop("inconclusive")
            self._too_low |= {key: trial.granted[key] for key in trial.short}
            wanted = trial.short or {key: _one_step_up(key, trial) for key in trial.unobserved}
            higher = {
                key: value
                for key, value in self._budget.fit(raised, wanted).items()
                if value > trial.granted[key] >= trial.asked.get(key, 0)
            }
            if stuck := [key for key in trial.short if key not in higher]:
                at_maximum = _at_driver_maximum(stuck[0], trial)
                self._stop("beyond-driver-maximum" if at_maximum else "out-of-memory", stuck[0])
            if not higher or blind_steps > _MOST_BLIND_STEPS:
                self._stop("out-of-memory" if self._lacked_memory(trial) else "not-a-limit")
            raised |= higher
            trial = self._try(raised)
        return {key: trial.granted[key] for key in raised}, trial

    def _lacked_memory(self, trial: Trial) -> bool:
        """Whether a lack of GPU memory kept a suspected limit too low to rule it out."""
        # A limit counts as tested at CLIMB times its first value, or at the driver's maximum.
        return any(
            trial.granted[key] < self._first.granted[key] * CLIMB
            and not _at_driver_maximum(key, trial)
            for key in trial.unobserved
        )

    def _lower_to_needs(self, raised: Limits, passing: Trial) -> Limits:
        """Lowers each limit in `raised` to what the code needs plus a margin, and returns them.

        `passing` is the trial that passed with the limits in `raised`. A limit is left out of the
        result if it did not need raising.
        """
        passes = dict(raised)
        answer: Limits = {}
        # Lower the limits that cost the most memory first, so that later trials take less.
        for key in sorted(raised, key=list(LIMITS).index):
            start, measured = self._first.granted[key], passing.enough.get(key)
            if key not in self._too_low:
                others = {each: value for each, value in passes.items() if each != key}
                if measured is not None:
                    blameless = measured <= start
                else:
                    blameless = bool(others) and self._try(others).passed
                if blameless:
                    passes = others
                    continue
            if key == "stack" and measured is not None:
                need = measured
            else:
                need = min(passes[key], measured or passes[key])
                if self._confirmations:
                    low = self._too_low.get(key, start) or 1
                    guesses = self._guesses(key, low, need, is_measured=need == measured)
                    need = self._bisect(key, low, need, passes, guesses)
                if key == "stack":
                    need = max(need, math.ceil((need + _UNMEASURED_STACK_SLACK) / MARGIN))
            self.needs[key] = max(1, need)
            safe = round_up(math.ceil(need * MARGIN), _ROUNDING[key])
            passes[key] = answer[key] = self._budget.fit(passes, {key: safe})[key]
        return answer

    def _guesses(self, key: str, low: int, high: int, *, is_measured: bool) -> list[int]:
        """Returns up to two likely values of a limit, to try before bisecting.

        Set `is_measured` if `high` came from the probes' counts, and so is probably close.
        """
        # Start from the probes' latest estimate of what the code needs.
        likely = next((each.likely[key] for each in self.trials[::-1] if key in each.likely), 0)
        if not low < likely < high:
            return [math.ceil(high / _CLOSE_ENOUGH)] if is_measured else []
        if key == "heap":  # the allocator needs a little more than the bytes in use
            return [math.floor(likely * _CLOSE_ENOUGH), likely]
        return [likely, math.ceil(likely / _CLOSE_ENOUGH)]

    def _bisect(self, key: str, low: int, high: int, others: Limits, guesses: list[int]) -> int:
        """Bisects a limit between a failing `low` and a passing `high`. Returns a passing value.

        The `guesses` are tried first. The remaining limits stay at their values in `others`.
        """
        while high > low * _CLOSE_ENOUGH:
            middle = next((each for each in guesses if low < each < high), math.isqrt(low * high))
            if not low < middle < high:
                break
            if self._try(others | {key: middle}).passed:
                high = middle
            else:
                low = middle
        return high

    def _stop(self, status: Status, stuck: str | None = None) -> NoReturn:
        raise SearchStoppedError(status, stuck)


def _one_step_up(key: str, trial: Trial) -> int:
    """Returns the next value to try for a limit: its value in `trial`, multiplied by CLIMB."""
    return (trial.granted[key] or LIMITS[key].step) * CLIMB  # 0 would never grow


def _at_driver_maximum(key: str, trial: Trial) -> bool:
    granted = trial.granted[key]
    return granted < trial.asked.get(key, 0) or granted >= (LIMITS[key].usual_maximum or math.inf)
