"""Times a kernel with other block sizes and launch bounds, and checks each one's output."""

from collections.abc import Callable
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from cudascope.actions.launch.diagnose import LaunchResult, launch
from cudascope.actions.launch.execute import Launcher, other_processes
from cudascope.actions.launch.predict import Prediction
from cudascope.actions.launch.variants import Variant, variants_of
from cudascope.actions.workbench import Workbench
from cudascope.model.launches.agreement import CHECK_ORDER, Check, worst_of
from cudascope.model.launches.arguments import Spec
from cudascope.model.launches.job import Difference, Outcome, Reference, Timing
from cudascope.system.scratch import scratch_folder

_USUAL_REPEAT, _LEAST_REPEAT = 30, 3
_MS_PER_VARIANT = 300
_SLOWDOWN_ALLOWED, _SECONDS_ALLOWED = 100, 2

Progress = Callable[[str, int, int], None]  # what it is doing, how many are done, of how many


class Measured(Struct, frozen=True):
    """One variant's timing, and whether its output matches that of the reference launch."""

    variant: Variant
    check: Check
    outcome: Outcome | None = None
    difference: Difference | None = None  # the difference in output that decided `check`

    @property
    def timing(self) -> Timing | None:
        return self.outcome.timing if self.outcome else None

    @property
    def agrees(self) -> bool:
        return self.check in ("reference", "same", "rounding")


class Sweep(Struct, frozen=True):
    own: Prediction
    first: LaunchResult  # the reference's launch; if it failed, nothing else was tried
    rows: tuple[Measured, ...] = ()  # variants with correct output come first, fastest first
    other_processes: int | None = None

    @property
    def reference(self) -> Measured | None:
        return next((each for each in self.rows if each.check == "reference"), None)

    @property
    def ok(self) -> bool:
        return self.reference is not None

    @property
    def assumed_numbers(self) -> tuple[str, ...]:
        return self.own.binding.assumed_numbers

    @property
    def best(self) -> Measured | None:
        """Returns the variant to recommend: the fastest one with correct output.

        If its lead is within the timing noise, the reference launch is returned instead. Returns
        None if nothing was timed, or if the user left out a scalar argument.
        """
        # A scalar's default value may make the kernel behave differently from the real value.
        if (reference := self.reference) is None or self.assumed_numbers:
            return None
        fastest = self.rows[0]
        assert fastest.timing and reference.timing
        # A variant must beat the reference launch by more than the timing noise.
        return fastest if fastest.timing.high_ms < reference.timing.low_ms else reference


def sweep(
    bench: Workbench,
    own: Prediction,
    repeat: int | None = None,
    progress: Progress = lambda *_: None,
) -> Sweep:
    """Times a kernel at other block sizes and launch bounds, and checks each variant's output.

    The output is compared with that of the first variant that can launch, usually the user's own.
    """
    own = _with_telling_inputs(own)
    variants = variants_of(bench, own, partial(progress, "compiling"))
    ready = [(each, each.prediction) for each in variants if each.prediction and each.launches]
    first = launch(bench, ready[0][1] if ready else own)
    if not (ready and first.ok):
        return Sweep(own, first)

    launch_ms = max(first.outcome.kernel_ms or 0, 1e-3)
    repeat = repeat or max(_LEAST_REPEAT, min(_USUAL_REPEAT, int(_MS_PER_VARIANT / launch_ms)))
    # Another block size can deadlock the kernel, so use a short timeout to keep the sweep moving.
    timeout = min(own.launch.timeout, _SECONDS_ALLOWED + _SLOWDOWN_ALLOWED * launch_ms / 1000)
    counts = [first.other_processes]
    with scratch_folder() as folder:
        reference = Launcher(bench, ready[0][1]).repeat(repeat, Reference(str(folder), True))
        if reference.timing is None:
            return Sweep(own, replace(first, repeated=reference))
        rows = [Measured(ready[0][0], "reference", reference)]
        for variant, prediction in ready[1:]:
            progress("timing", len(rows), len(ready))
            hurried = replace(prediction, launch=replace(prediction.launch, timeout=timeout))
            outcome = Launcher(bench, hurried).repeat(repeat, Reference(str(folder), False))
            rows.append(_checked(variant, outcome, reference.timing))
            counts += [other_processes(bench, own.gpu)] if outcome.completed else []
    if own.binding.assumed_numbers:
        rows = [_without_a_pass(row) for row in rows]
    rows += [Measured(each, "refused") for each in variants if not each.launches]
    others = max((each for each in counts if each is not None), default=None)
    return Sweep(own, first, tuple(sorted(rows, key=_rank)), others)


def _with_telling_inputs(own: Prediction) -> Prediction:
    """Replaces zeros with random values in each buffer that the user didn't specify.

    With zeros, most kernels give the same output at any block size, which would hide a wrong
    result.
    """
    specs = dict(own.binding.specs)
    for seed, name in enumerate(own.binding.assumed):
        if (spec := Spec.parse(specs[name])).value == "zeros":
            specs[name] = str(replace(spec, value=f"random:{seed}"))
    binding = replace(own.binding, specs=specs)
    return replace(own, binding=binding, arguments=binding.arguments(own.launch))


def _without_a_pass(row: Measured) -> Measured:
    """Returns a sweep's row, with a matching output's check downgraded to "unknown".

    Use this when the user left out a scalar argument. With a default such as a width of 1, even a
    wrong block size can give the right output.
    """
    return replace(row, check="unknown") if row.check in ("same", "rounding") else row


def _rank(row: Measured) -> tuple[int, float]:
    return 0 if row.agrees else CHECK_ORDER.index(
        row.check
    ), row.timing.median_ms if row.timing else 0


def _checked(variant: Variant, outcome: Outcome, reference: Timing) -> Measured:
    """Returns a variant's row in the sweep, with its output checked against the reference."""
    if outcome.timing is None:
        return Measured(variant, "failed", outcome)
    # Also count differences between the timed launches, since a race may not show in the first.
    differences = (*outcome.differences, *outcome.timing.drift)
    wrote = any(each.name in reference.restored for each in outcome.buffers)
    check, difference = worst_of(differences, reference.drift, has_output=wrote)
    return Measured(variant, check, outcome, difference)
