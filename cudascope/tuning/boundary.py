"""Finds the largest value of a kernel's argument at which the launch passes.

The search works upwards from small values, since every fault means restarting the GPU worker. At
each value, the probes measure how much of each limit the kernel used. From those measurements, the
search predicts the value at which a limit will run out.

A simulation with answers from 10 to 10,000 compared this with doubling and then bisecting. Doubling
and bisecting took about 18 trials, of which 5 failed. Predicting took 5 trials when the kernel's
use grew linearly, and 14 when it grew quadratically, with only one failure. It saved nothing when
the use grew in steps.
"""

import math
from collections.abc import Callable

from cudascope.model.launches.limits import Limits
from cudascope.model.launches.trial import Boundary, Trial

_CONFIRMATIONS = 2
_LINEAR_TOLERANCE = 1.05  # a need counts as linear if its slope grows by at most this factor


def find_boundary(
    run: Callable[[int], Trial],
    given: int,
    max_trials: int,
    earlier: tuple[Boundary, Limits] | None = None,
) -> Boundary:
    """Finds the largest value of a kernel argument at which the launch passes.

    `run(n)` launches the kernel with the value n, and is called at most `max_trials` times. The
    search starts at 1. If 1 fails, it starts from the user's own value, `given`.

    To continue a search after raising some limits, pass the previous result and the raised limits
    as the pair `earlier`. The values that passed before are assumed to pass still.
    """
    found = Boundary({})
    raised: Limits = {}
    if earlier:
        previous, raised = earlier
        found.trials.update({n: each for n, each in previous.trials.items() if each.passed})
    confirmed: list[int] = []
    for _ in range(max_trials):
        low = found.passes
        if low is None:
            # A kernel may have a minimum value, so if 1 fails, try the user's own.
            value = next((n for n in (1, given) if n > 0 and n not in found.trials), None)
        elif not found.exact:
            value = _next_value(found, low, raised)
        elif _may_be_luck(found.trials[low], raised) and confirmed.count(low) < _CONFIRMATIONS:
            value = low
            confirmed.append(low)
        else:
            value = None
        if value is None:
            break
        found.trials[value] = run(value)
    return found


def _may_be_luck(trial: Trial, raised: Limits) -> bool:
    """Whether a trial may have passed only through lucky timing, and so should be repeated.

    For example, a kernel can launch more child grids than the pending limit allows, if the early
    ones happen to finish in time. So this is true if the probes counted more than a limit allows.
    It is also true if they measured nothing.
    """
    granted = trial.granted | raised
    return not trial.enough or any(need > granted[key] for key, need in trial.enough.items())


def _next_value(found: Boundary, low: int, raised: Limits) -> int:
    """Picks the next argument value to try, between `low` and the lowest failing value.

    `low` is the largest value that has passed.
    """
    guess, high = _guess_boundary(found, low, raised), found.fails
    if high is None:
        return guess or low * (2 if low < 8 else 4)
    if guess and guess < high:
        return guess
    if guess and guess <= high + 1 and high + 1 not in found.trials:
        return high - 1  # the guess was only just too high
    # Bisect. If the failure was a CUDA error, stay low, since another could cost a worker.
    return low + max(1, (high - low) // (4 if found.trials[high].code else 2))


def _guess_boundary(found: Boundary, low: int, raised: Limits) -> int | None:
    """Guesses the argument's largest passing value, or returns None if there is no trend yet.

    For each limit whose use was measured, it extrapolates the argument value at which that limit
    would run out. It returns the smallest of those values.
    """
    passed = {value: each for value, each in sorted(found.trials.items()) if each.passed}
    granted = passed[low].granted | raised
    guesses = []
    for key in passed[low].enough:
        needs = [(value, each.enough[key]) for value, each in passed.items() if key in each.enough]
        guesses.append(_extrapolate(needs, granted[key]))
    return min(filter(None, guesses), default=None)


def _extrapolate(needs: list[tuple[int, int]], limit: int) -> int | None:
    """Guesses the largest argument value at which the kernel stays within `limit`.

    `needs` holds measurements, sorted by argument value. For a stack limit, [(1, 64), (2, 128)]
    means that the kernel used 64 bytes at the value 1, and 128 bytes at 2. The guess is always
    above the last value measured. Returns None if the last two measurements show no growth.
    """
    if len(needs) < 2:
        return None
    (previous_value, previous_need), (value, need) = needs[-2:]
    if not 0 < previous_need < need:
        return None
    if need > limit:
        # It passed with a total over the limit, as when child grids end early and free their
        # slots. Double the distance from the first value that did so.
        first_over = next(n for n, each in needs if each > limit)
        return value + max(1, value - first_over)
    last_step = value - previous_value
    slope = (need - previous_need) / last_step
    if len(needs) > 2:
        first_value, first_need = needs[0]
        earlier_slope = (previous_need - first_need) / (previous_value - first_value)
        if slope <= _LINEAR_TOLERANCE * earlier_slope:
            return value + max(1, math.floor((limit - need) / slope))
    # Assume exponential growth, which errs on the low side, and at most double the value.
    step = math.log(limit / need) / math.log(need / previous_need) * last_step
    return value + max(1, min(value, math.floor(step)))
