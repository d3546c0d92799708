"""Launches a kernel, and reruns it with probes and other limits to explain a failure."""

from collections.abc import Callable

from msgspec import Struct
from msgspec.structs import replace

from cudascope.actions.investigate import investigate
from cudascope.actions.launch.captured import capture_of
from cudascope.actions.launch.execute import Launcher, other_processes
from cudascope.actions.launch.predict import Prediction
from cudascope.actions.launch.replay import Replay, repeats_for, replay_of
from cudascope.actions.launch.subject import KernelSubject
from cudascope.actions.workbench import Workbench
from cudascope.compiler.ptx.probes import can_measure_stack
from cudascope.diagnosis.errors.codes import ErrorEntry, error_entry
from cudascope.diagnosis.runs.shortages import LIMIT_CAUSES
from cudascope.model.finding import Finding
from cudascope.model.launches.agreement import Check, worst_of
from cudascope.model.launches.counters import NO_STACK_PROBE, Counters
from cudascope.model.launches.job import Difference, Outcome, Stage, Timing
from cudascope.model.launches.trial import Search
from cudascope.tuning.budget import TO_DIAGNOSE


class LaunchResult(Struct, frozen=True):
    prediction: Prediction
    outcome: Outcome  # of the build without probes, with the user's limits
    search: Search | None = None
    findings: tuple[Finding, ...] = ()
    unchecked: tuple[str, ...] = ()
    activity: str | None = None  # what is still being tried; None once the result is final
    other_processes: int | None = None  # on the GPU when the launch ended
    repeated: Outcome | None = None  # of the warm launches, if timing was asked for
    # For a capture, `replay` is the unedited replay, and `check` compares this launch's output with
    # the program's.
    replay: Replay | None = None
    check: Check | None = None  # None if there is nothing to compare with
    difference: Difference | None = None  # the one that decided `check`

    @property
    def is_as_captured(self) -> bool:
        """Whether this launch was a successful replay of an unedited capture.

        Unedited means with the captured code, shape and arguments.
        """
        launch, capture = self.prediction.launch, capture_of(self.prediction.launch)
        is_own_code = launch.source.path == launch.capture and not launch.launch_bounds
        return bool(capture and is_own_code and launch.shape == capture.shape and self.check)

    @property
    def timing(self) -> Timing | None:
        return self.repeated.timing if self.repeated else None

    @property
    def kernel_ms(self) -> float | None:
        """Returns the median time of the --repeat launches, or else the single launch's time."""
        if self.repeated:
            return self.timing.median_ms if self.timing else None
        return self.outcome.kernel_ms

    @property
    def counters(self) -> Counters | None:
        """Returns what the probes counted, such as dropped child launches, with no limit raised."""
        return self.search.trials[0].counters if self.search else None

    @property
    def why_unchecked(self) -> str | None:
        if (module := self.prediction.build.module) is None:
            return "The probes need its .cu or .ptx file."
        if LIMIT_CAUSES["stack"] in self.unchecked and not can_measure_stack(module):
            return NO_STACK_PROBE
        return None

    @property
    def ok(self) -> bool:
        if self.check == "wrong" or (self.replay and not self.replay.faithful):
            return False
        proved = any(finding.confidence == "proved" for finding in self.findings)
        return self.outcome.completed and not proved and not (self.repeated and not self.timing)

    @property
    def error(self) -> ErrorEntry | None:
        code = self.outcome.code
        if not code and (counters := self.counters) and counters.launches_refused:
            code = counters.refusal_code
        return error_entry(code) if code else None

    @property
    def stage(self) -> Stage | None:
        return self.outcome.stage or ("device" if self.error else None)


Progress = Callable[[LaunchResult], None]


def launch(
    bench: Workbench, prediction: Prediction, progress: Progress = lambda _: None
) -> LaunchResult:
    """Launches the kernel and diagnoses the result, which may take some reruns.

    Before each rerun, `progress` is called with the result so far.
    """
    replay = replay_of(bench, prediction)
    if replay and not replay.faithful:
        return LaunchResult(prediction, Outcome(), replay=replay)
    subject = KernelSubject(
        bench, prediction, lambda activity: progress(replace(result, activity=activity))
    )
    outcome = subject.launch_as_built()
    others = other_processes(bench, prediction.gpu) if outcome.completed else None
    result = LaunchResult(prediction, outcome, other_processes=others, replay=replay)
    done = investigate(subject, TO_DIAGNOSE)
    findings, unchecked = done.judgement.findings, done.judgement.unchecked
    result = replace(result, search=done.search, findings=findings, unchecked=unchecked)
    return _compared(bench, result, replay) if replay and result.ok else result


def _compared(bench: Workbench, result: LaunchResult, replay: Replay) -> LaunchResult:
    """Times the replay of a capture, and compares its output with the program's output."""
    launcher = Launcher(bench, result.prediction)
    warm = timed(bench, result, repeats_for(result.outcome))
    # A kernel that leaks heap memory may fail when repeated. Don't count that as a failure.
    if warm.timing or not launcher.allocates:
        result = warm
    captured = launcher.call(False).captured
    if not (captured and captured.is_comparable):
        return result
    # Also count differences between the timed launches, since a race may not show in the first.
    differences = (*result.outcome.differences, *(result.timing.drift if result.timing else ()))
    noise = replay.timing.drift if replay.timing else ()
    has_output = any(block.after for block in captured.capture.blocks)
    check, difference = worst_of(differences, noise, has_output=has_output)
    return replace(result, check=check, difference=difference)


def timed(bench: Workbench, result: LaunchResult, count: int) -> LaunchResult:
    """Adds the timing of `count` warm launches to `result`, unless its launch failed."""
    if not (result.ok or result.check):
        return result
    repeated = Launcher(bench, result.prediction).repeat(count)
    counts = result.other_processes, other_processes(bench, result.prediction.gpu)
    others = max((each for each in counts if each is not None), default=None)
    return replace(result, repeated=repeated, other_processes=others)
