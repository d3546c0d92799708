"""Finds how large one of a kernel's arguments can be before the launch fails.

It searches at the current limits first. If a limit may have caused the failure, it raises that
limit as far as it can and searches again.
"""

from collections.abc import Callable
from functools import partial
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from cudascope.actions.launch.arguments import bind
from cudascope.actions.launch.execute import device_calls_of
from cudascope.actions.launch.predict import Prediction
from cudascope.actions.launch.subject import KernelSubject, nesting_facts
from cudascope.actions.limits import apply_limits
from cudascope.actions.tune import Tuning
from cudascope.actions.workbench import Workbench
from cudascope.diagnosis.errors.codes import cuda_error
from cudascope.model.launches.arguments import TYPES, Scalar
from cudascope.model.launches.limits import LIMITS, Limits
from cudascope.model.launches.trial import Boundary, Trial
from cudascope.model.problems import BadInputError, ProblemError
from cudascope.tuning.boundary import find_boundary
from cudascope.tuning.budget import Budget, Effort
from cudascope.tuning.trials import Trials

_MORE_THAN_ANY_DRIVER_GRANTS = {"pending": 2**24, "heap": 2**40}

OnTrial = Callable[[int, Trial], object]


class Largest(Struct, frozen=True):
    argument: str
    today: Boundary
    at_most: Boundary | None = None  # None if no limit caused the failure, or none can be raised
    raised: Limits = {}  # the limits used for `at_most`, as the driver granted them
    capped_by: Literal["driver", "memory"] | None = None
    notes: tuple[str, ...] = ()

    @property
    def ok(self) -> bool:
        return (self.at_most or self.today).passes is not None


def whole_number_arguments(prediction: Prediction) -> dict[str, int]:
    return {
        each.name: each.value
        for each in prediction.arguments
        if isinstance(each, Scalar) and each.type in TYPES and each.type[0] in "iu"
        if isinstance(each.value, int)
    }


def find_largest(
    bench: Workbench,
    ready: Prediction,
    argument: str,
    how: Tuning,
    on_trial: OnTrial,
) -> Largest:
    """Finds the largest value of the integer `argument` for which the launch succeeds.

    If a limit such as the stack size may have stopped it, searches again with that limit as high as
    the driver and the memory budget allow.
    """
    name = replace(ready.launch, arguments=ready.binding.specs).argument_named(argument)
    if name not in (given := whole_number_arguments(ready)):
        choices = f"; these are: {', '.join(given)}" if given else ""
        raise BadInputError(f"--largest needs a whole-number argument, and {name} is not{choices}")
    asked = ready.launch.limits
    start = apply_limits(bench, ready.gpu, asked)
    if start.code:
        raise ProblemError(f"Setting the limits failed with {cuda_error(start.code).label}.")
    effort = Effort(max_trials=how.max_trials, memory=how.memory)
    budget = Budget(ready.gpu, effort.memory_from(start.free_memory), start.granted)

    def attempt(limits: Limits, value: int) -> Trial:
        trial = _trial(bench, ready, name, value, limits, budget)
        on_trial(value, trial)
        return trial

    today = find_boundary(partial(attempt, asked), given[name], effort.max_trials)
    result = Largest(name, today, notes=tuple(_notes(ready, start.granted)))
    if not (suspects := today.suspects):
        return result
    wanted = {
        key: LIMITS[key].usual_maximum or _MORE_THAN_ANY_DRIVER_GRANTS[key] for key in suspects
    }
    most = budget.fit({}, wanted)
    granted = apply_limits(bench, ready.gpu, asked | most).granted
    raised = {key: granted[key] for key in most if granted.get(key, 0) > start.granted[key]}
    by_driver = all(n == wanted[key] or granted.get(key, n) < n for key, n in most.items())
    result = replace(result, raised=raised, capped_by="driver" if by_driver else "memory")
    if raised:
        roomy = partial(attempt, asked | raised)
        at_most = find_boundary(roomy, given[name], effort.max_trials, (today, raised))
        result = replace(result, at_most=at_most)
    if bench.holds_gpu:
        apply_limits(bench, ready.gpu, asked)  # gives the memory back
    return result


def _trial(
    bench: Workbench,
    ready: Prediction,
    name: str,
    value: int,
    limits: Limits,
    budget: Budget,
) -> Trial:
    # Bind again, since buffer lengths and expected contents may depend on this argument.
    launch = ready.launch.with_argument(name, str(value))
    try:
        binding = bind(launch, ready.binding.parameters)
        arguments = binding.arguments(launch)
    except BadInputError as error:
        return Trial(asked=limits, granted={}, passed=False, summary=str(error))
    changed = replace(ready, launch=launch, binding=binding, arguments=arguments)
    return Trials(KernelSubject(bench, changed, only_trials=True).rerun, budget)(limits)


def _notes(ready: Prediction, granted: Limits) -> list[str]:
    notes = nesting_facts(ready, granted)
    if ready.build.module is None and device_calls_of(ready):
        notes.append("A binary has no probes, so work that was lost without an error went unseen.")
    return notes
