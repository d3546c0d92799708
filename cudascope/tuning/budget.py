"""Caps the trials, GPU memory and time that a search for limits may use."""

from collections.abc import Callable

from msgspec import Struct

from cudascope.model.hardware.gpu import Gpu
from cudascope.model.launches.limits import LIMITS, Limits, memory_cost
from cudascope.model.launches.trial import Trial

_SLOWDOWN_ALLOWED, _SECONDS_ALLOWED = 10, 3


class Effort(Struct, frozen=True, kw_only=True):
    max_trials: int
    # How many times the answer must pass. With 0, the search also skips bisecting.
    confirmations: int = 0
    memory: int | None = None  # GPU memory that trials may take; by default half of what is free
    on_trial: Callable[[Trial], object] = lambda _: None

    def memory_from(self, free: int | None) -> int:
        return (free or 0) // 2 if self.memory is None else self.memory


TO_DIAGNOSE = Effort(max_trials=16)


class Budget(Struct, frozen=True):
    gpu: Gpu
    memory: int  # what the raised limits may take together, on top of the starting ones
    start: Limits

    def fit(self, held: Limits, wanted: Limits) -> Limits:
        """Returns the `wanted` limits, lowered to fit the driver's maximums and the memory budget.

        `held` contains the limits already raised. The memory they take counts against the budget.
        """
        now = self.start | held
        left = self.memory - sum(self._cost(key, self.start[key], n) for key, n in now.items())
        fitted: Limits = {}
        # Split the memory evenly. The cheapest limit goes first, so the rest get what it leaves.
        for key in sorted(wanted, key=lambda key: self._cost(key, now[key], wanted[key])):
            value = min(wanted[key], LIMITS[key].usual_maximum or wanted[key])
            share = max(0, left) // (len(wanted) - len(fitted))
            if self._cost(key, now[key], value) > share:
                value = now[key] + share // self._cost(key, 0, 1)
                value = max(now[key], value - value % LIMITS[key].step)
            fitted[key] = value
            left -= self._cost(key, now[key], value)
        return fitted

    def _cost(self, key: str, low: int, high: int) -> int:
        return memory_cost(key, max(0, high - low), self.gpu) or 0


class Patience:
    """Picks each trial's timeout, so that little time is spent on a trial that will fail.

    A trial whose heap is too small can take very long, since device malloc slows down as the heap
    fills. If an earlier run passed with limits at least as high, the trial gets about ten times
    that run's duration.
    """

    def __init__(self) -> None:
        self._clean: list[tuple[Limits, float]] = []

    def note_clean_run(self, granted: Limits, seconds: float) -> None:
        self._clean.append((granted, seconds))

    def seconds(self, asked: Limits, timeout: float) -> float:
        roomier = (
            _SLOWDOWN_ALLOWED * seconds + _SECONDS_ALLOWED
            for granted, seconds in self._clean
            if all(value <= granted.get(key, 0) for key, value in asked.items())
        )
        return min([timeout, *roomier])
