"""Tests whether replaying a capture gives the same result as the program's original launch."""

from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from cudascope.actions.launch.captured import capture_of, launch_of_capture
from cudascope.actions.launch.execute import Launcher
from cudascope.actions.launch.predict import Prediction, predict
from cudascope.actions.workbench import Workbench
from cudascope.diagnosis.errors.codes import cuda_error
from cudascope.model.hardware.compatibility import Fit, fit
from cudascope.model.hardware.gpu import Gpu
from cudascope.model.launches.agreement import is_within_variation
from cudascope.model.launches.capture import Capture
from cudascope.model.launches.job import Outcome, Timing
from cudascope.model.problems import BadInputError, ProblemError, UnavailableError
from cudascope.readers.binaries.captures import check_contents

_LEAST_REPEAT, _MOST_REPEAT = 3, 30
_TIMING_MS = 50  # short, since every save waits for it


class Replay(Struct, frozen=True):
    """The result of replaying a capture unedited: its time, and whether its output was right."""

    faithful: bool
    reason: str | None = None  # why it is not faithful
    timing: Timing | None = None
    spill_stores: int | None = None


def replay_of(bench: Workbench, ready: Prediction) -> Replay | None:
    """Replays the launch's capture unedited, to check that the replay gives the program's result.

    The answer is cached for each capture and GPU. Returns None if the launch has no capture.
    """
    capture, path = capture_of(ready.launch), ready.launch.capture
    if capture is None or path is None:
        return None
    if (key := (capture, ready.gpu.ordinal)) not in bench.replays:
        require_runnable(path, capture, ready.gpu)
        own = launch_of_capture(path)
        own = replace(own, timeout=own.timeout if capture.code is None else ready.launch.timeout)
        bench.replays[key] = _replay(bench, predict(bench, own, ready.gpu), capture)
    return bench.replays[key]


def require_faithful(bench: Workbench, ready: Prediction) -> None:
    """Replays the launch's capture unedited, and raises if the result is not the program's."""
    if (replay := replay_of(bench, ready)) and not replay.faithful:
        raise ProblemError(f"This launch can't be replayed. {replay.reason}")


def require_runnable(path: str, capture: Capture, gpu: Gpu) -> None:
    """Raises if the capture is damaged, or its code is for another architecture."""
    if fit(capture.arch, gpu.arch) > Fit.SAME_FAMILY:
        raise BadInputError(
            f"{path} was captured on {capture.gpu}, and its {capture.arch} code can't run on "
            f"{gpu.name} ({gpu.arch.name}). Capture the launch again on this GPU."
        )
    check_contents(Path(path))


def repeats_for(outcome: Outcome) -> int:
    """Returns how many warm launches to time. A slower kernel gets fewer launches."""
    affordable = int(_TIMING_MS / max(outcome.kernel_ms or 0, 1e-3))
    return max(_LEAST_REPEAT, min(_MOST_REPEAT, affordable))


def _replay(bench: Workbench, own: Prediction, capture: Capture) -> Replay:
    launcher = Launcher(bench, own)
    outcome = launcher(own.launch.limits, capture.lost_work, compare=True)
    if outcome.stage in ("context", "limit", "allocate"):
        raise UnavailableError(
            f"Setting up the replay failed with {cuda_error(outcome.code).label}."
        )
    lost_work = bool(outcome.counters and outcome.counters.ran_out)
    theirs = _ending(capture.code, capture.lost_work)
    ours = _ending(None if outcome.timed_out else outcome.code, lost_work)
    if ours != theirs:
        return _unfaithful(f"In the program it {theirs}, but its replay {ours}.", capture)
    if capture.code != 0 and capture.left_out and outcome.stage != "launch":
        return _unfaithful(f"Its replay {ours} too, but perhaps for lack of memory.", capture)
    if not capture.has_result:
        return Replay(True)
    timing = launcher.repeat(repeats_for(outcome)).timing
    for each in outcome.differences:
        if not is_within_variation(each, timing.drift if timing else ()):
            said = f"Its output is not the program's: {each.buffer}{each.example}."
            return _unfaithful(said, capture)
    return Replay(True, None, timing, own.kernel.spill_stores)


def _ending(code: int | None, lost_work: bool) -> str:
    if code is None:
        return "did not end"
    if code:
        return f"failed with {cuda_error(code).label}"
    return "lost work" if lost_work else "passed"


def _unfaithful(evidence: str, capture: Capture) -> Replay:
    unknown = "Why is unknown. It may depend on other work that runs beside it, or on the clock."
    return Replay(False, " ".join([evidence, *(capture.left_out or [unknown])]))
