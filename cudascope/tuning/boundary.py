"""Finds the largest value that a kernel's argument can have before the launch fails.

The search works upwards from small values, since every fault restarts the GPU worker. It
extrapolates from the probes' measurements to predict where a limit will run out.
"""

import math
from collections.abc import Callable

from cudascope.model.launches.limits import Limits
from cudascope.model.launches.trial import Boundary, Trial

_CONFIRMATIONS = 2
# Use of a limit counts as linear if its slope grows by at most this factor.
_LINEAR_TOLERANCE = 1.05


def find_boundary(
    run: Callable[[int], Trial],
    given: int,
    max_trials: int,
    earlier: tuple[Boundary, Limits] | None = None,
) -> Boundary:
    """Finds how large a kernel's argument can be before the launch fails.

    `run(n)` launches the kernel with the value n. `given` is the user's own value.

    To resume after raising some limits, pass `earlier` as (previous result, raised limits).
    """
    found = Boundary({})
    raised: Limits = {}
    if earlier:
        previous, raised = earlier
        # Assume that the values that passed before still pass with the higher limits.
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

    For example, a kernel can launch more child grids than the pending limit allows, and still pass
    if the early ones finish in time.
    """
    granted = trial.granted | raised
    # Suspect luck if the probes measured nothing, or counted more than a limit allows.
    return not trial.enough or any(need > granted[key] for key, need in trial.enough.items())


def _next_value(found: Boundary, low: int, raised: Limits) -> int:
    """Picks the next argument value to try. `low` is the largest value that has passed."""
    # Prediction usually beats doubling and bisecting. In a simulation with boundaries from 10 to
    # 10,000, doubling and bisecting took about 18 trials, of which 5 failed. Prediction took 5
    # trials if use grew linearly and 14 if quadratically, with only one failure. It saved nothing
    # when use grew in steps.
    guess, high = _guess_boundary(found, low, raised), found.fails
    if high is None:
        return guess or low * (2 if low < 8 else 4)
    if guess and guess < high:
        return guess
    if guess and guess <= high + 1 and high + 1 not in found.trials:
        return high - 1  # the guess was only just too high
    # Bisect. After a CUDA error, go only a quarter of the way, as each fault restarts the worker.
    return low + max(1, (high - low) // (4 if found.trials[high].code else 2))


def _guess_boundary(found: Boundary, low: int, raised: Limits) -> int | None:
    """Predicts the largest argument value at which no limit runs out.

    Returns None if the measurements show no trend yet.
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

    `needs` holds sorted (argument value, amount used) pairs, such as [(1, 64), (2, 128)]. Returns
    None if the last two show no growth.
    """
    if len(needs) < 2:
        return None
    (previous_value, previous_need), (value, need) = needs[-2:]
    if not 0 < previous_need < need:
        return None
    if need > limit:
        # The trial passed although its total use was over the limit, as when child grids end early
        # and free their slots. So double the distance from the first value that went over.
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
