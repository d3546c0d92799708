"""Reruns a failed program to find the launch that failed, and the faulting line in its kernel."""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from msgspec.structs import replace

from cudascope.actions.devices import local_gpu, survey_machine
from cudascope.actions.launch.captured import launch_of_capture
from cudascope.actions.launch.predict import predict
from cudascope.actions.launch.sanitize import run_sanitized
from cudascope.actions.program.capture import culprit_launch, take_capture
from cudascope.actions.program.run import RunResult, examine, next_steps
from cudascope.actions.program.runner import Captured, Watching, run_once
from cudascope.actions.program.sanitize import first_fault
from cudascope.actions.sanitizer import find_sanitizer
from cudascope.actions.workbench import Workbench
from cudascope.model.codes import ASSERTION
from cudascope.model.hardware.gpu import Gpu
from cudascope.model.launches.capture import Capture
from cudascope.model.launches.origin import SourceLine
from cudascope.model.launches.run import ProcessRecord, Run, SeenLaunch
from cudascope.model.problems import ProblemError, stop_if_cancelled
from cudascope.readers.call_sites import origin_of
from cudascope.system.scratch import scratch_folder

NOT_REPEATED = "The rerun for --locate did not fail in the same way, so the failure comes and goes."
_EXTRA_SECONDS = 1.0  # the rerun is slower, and must still reach the hang


def can_locate(result: RunResult) -> bool:
    return result.run.leader is not None and result.run.leader.can_be_located


def without_advice_to_locate(result: RunResult) -> RunResult:
    """Returns `result` without the fix that suggests `--locate`. Use it if --locate was given."""
    advice = next_steps(result.program, result.run).locate
    findings = tuple(
        replace(each, fixes=tuple(fix for fix in each.fixes if fix != advice))
        for each in result.findings
    )
    return replace(result, findings=findings)


def locate(bench: Workbench, first: RunResult, streams: Captured) -> RunResult:
    """Reruns a failed program to find the launch that failed, and the faulting line in its kernel.

    Returns an updated copy of `first`. Launch numbers, stacks and arguments are still those of the
    first run.
    """
    leader = first.run.leader
    if leader is None or not leader.can_be_located:
        return first
    if leader.stopped:
        streams = replace(streams, timeout=first.run.seconds * 1.5 + _EXTRA_SECONDS)
    found = _by_replay(bench, first, leader, streams) or _by_sanitizer(
        bench, first, leader, streams
    )
    has_passed = False
    # The sanitizer names the kernel but not the launch, so several suspects may remain.
    if len(found) != 1:
        suspects = found or list(leader.suspects)
        again = _rerun_one_at_a_time(bench, first, suspects, streams)
        has_passed = not found and again.exit_code == 0 and not again.error_code
        found = _that_failed_again(suspects, leader, again) or found
    if found:
        unobserved = replace(leader.unobserved, work=False)
        located = replace(leader, suspects=tuple(found), located=True, unobserved=unobserved)
    elif has_passed and leader.fault and leader.has_several_streams:
        located = replace(leader, located=True, passed_one_at_a_time=True)
    else:
        located = replace(leader, remarks=(*leader.remarks, NOT_REPEATED))
    processes = tuple(located if each is leader else each for each in first.run.processes)
    examined = examine(first.program, replace(first.run, processes=processes))
    return replace(examined, taken=first.taken)


def _by_replay(
    bench: Workbench, first: RunResult, leader: ProcessRecord, streams: Captured
) -> list[SeenLaunch]:
    """Captures the suspect launch in a rerun, and replays the capture under compute-sanitizer.

    Returns a one-item list: the suspect with its faulting line and bad access. Returns [] if there
    are several suspects, if the launch can't be captured whole, or if the replay finds nothing.
    """
    seen = leader.sole_suspect
    if not (seen and _is_a_bad_access(leader) and find_sanitizer(bench)):
        return []
    with scratch_folder() as scratch, ThreadPoolExecutor(1) as background:
        if (wanted := culprit_launch(leader, scratch / "culprit")) is None:
            return []
        background.submit(survey_machine)  # starts CUDA during the rerun, and caches the GPUs
        try:
            capture = take_capture(bench, first.program, first.run.asked, streams, wanted)
            # Replay only a launch that failed and was captured whole. Missing memory could cause a
            # different fault.
            if not capture.code or capture.left_out:
                return []
            ready = predict(bench, launch_of_capture(str(wanted.path)), _gpu_like(capture))
            report = run_sanitized(
                bench, ready, "memcheck", may_move=False, arguments=seen.arguments or ()
            )
        except ProblemError:
            stop_if_cancelled()
            return []
    source = SourceLine(report.file, report.line or 0, report.source) if report.file else None
    return [replace(seen, source=source, access=report.access)] if source or report.access else []


def _gpu_like(capture: Capture) -> Gpu:
    same_model = [each for each in survey_machine().gpus if each.name == capture.gpu]
    return same_model[0] if same_model else local_gpu(None)


def _is_a_bad_access(process: ProcessRecord) -> bool:
    return process.fault is not None and process.fault.code != ASSERTION


def _by_sanitizer(
    bench: Workbench, first: RunResult, leader: ProcessRecord, streams: Captured
) -> list[SeenLaunch]:
    """Reruns the program under compute-sanitizer, and returns the suspects in the faulting kernel.

    Each suspect comes with the faulting line and the bad access. Returns [] for a hang, an assert,
    or code with no line information.
    """
    has_lines = any(each.has_lines for each in leader.suspects)
    if not (_is_a_bad_access(leader) and has_lines and find_sanitizer(bench)):
        return []
    symbols = {kernel.symbol or "" for kernel in leader.suspect_kernels}
    fault = first_fault(bench, first.program, first.run.asked, symbols, streams)
    return [
        replace(_looked_up(each), source=fault.source, access=fault.access)
        for each in leader.suspects
        if fault and each.kernel.symbol == fault.symbol
    ]


def _rerun_one_at_a_time(
    bench: Workbench, first: RunResult, suspects: list[SeenLaunch], streams: Captured
) -> Run:
    """Reruns the program with a wait after each launch of a suspect kernel.

    A failure can then be traced to a single launch.
    """
    symbols = {each.kernel.symbol for each in suspects if not each.transfer}
    with tempfile.NamedTemporaryFile("w", dir=bench.scratch.name) as listing:
        listing.writelines(f"{symbol}\n" for symbol in symbols)
        listing.flush()
        watching = Watching(locate=Path(listing.name))
        return run_once(bench, first.program, first.run.asked, streams, watching)


def _that_failed_again(
    suspects: list[SeenLaunch], leader: ProcessRecord, again: Run
) -> list[SeenLaunch]:
    """Returns those of the first run's suspects that the rerun confirms by failing at them too.

    Launches are matched by kernel and call site. Returns [] if the rerun passed or failed
    elsewhere.
    """
    # Only a long-running kernel counts as hung, since a healthy one may be running at the timeout.
    shortest_hang = min(max(each.seconds for each in suspects) / 2, 1)
    same_rank = [each for each in again.processes if each.rank == leader.rank and each.suspects]
    for process in (*same_rank, *filter(None, [again.leader])):
        stuck = [each for each in process.suspects if process.fault or each.seconds > shortest_hang]
        alike = [_launches_like(each, suspects) for each in stuck]
        if (
            stuck
            and all(alike)
            and bool(process.fault) == bool(leader.fault)
            and not process.unobserved.work
        ):
            confirmed = {
                suspects.index(was): replace(
                    _looked_up(was),
                    kernel=now.kernel,
                    source=now.source or was.source,
                    assertion=now.assertion,
                )
                for now, matches in zip(stuck, alike, strict=True)
                for was in matches
            }
            return list(confirmed.values())
    return []


def _launches_like(now: SeenLaunch, suspects: list[SeenLaunch]) -> list[SeenLaunch]:
    """Returns the suspects that match a given launch (`now`) in kernel and call site.

    If some of them match its shape too, only those are returned.
    """
    same = [
        each
        for each in suspects
        if each.kernel.symbol == now.kernel.symbol and _place(each) == _place(now)
    ]
    return [each for each in same if each.shape == now.shape] or same


def _place(seen: SeenLaunch) -> list[tuple[str, int]]:
    """Returns a launch's call site as (file, line) pairs, for matching launches between runs.

    It uses source lines, since a generated library's path can change from run to run.
    """
    origin = _looked_up(seen).origin
    lines = filter(None, [*origin.users_lines, origin.library_line, origin.backward_line])
    return [(each.file, each.line) for each in lines]


def _looked_up(seen: SeenLaunch) -> SeenLaunch:
    """Returns the launch with the source lines of its host call stack filled in.

    They may be missing, because the program's first run skips the lookup if there are many
    suspects.
    """
    return (
        seen
        if seen.origin.frames
        else replace(seen, origin=origin_of(seen.host, seen.kernel.symbol))
    )
