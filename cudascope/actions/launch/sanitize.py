"""Runs one kernel's launch under compute-sanitizer."""

from msgspec.structs import replace

from cudascope.actions.launch.execute import Launcher
from cudascope.actions.launch.predict import Prediction
from cudascope.actions.launch.replay import require_faithful
from cudascope.actions.sanitizer import Sanitizer, SanitizerReport, report_of
from cudascope.actions.workbench import Workbench
from cudascope.diagnosis.errors.codes import cuda_error
from cudascope.diagnosis.runs.accesses import placed_in
from cudascope.gpu.client import run_once_under
from cudascope.gpu.hook.running import Captured
from cudascope.model.launches.job import Job
from cudascope.model.launches.origin import PassedArgument, Tool
from cudascope.model.problems import BadInputError
from cudascope.readers.sanitizer_log import read_sanitizer_log

_SLOWDOWN = 20
_BY_PAGES = "Its buffers can't be moved apart, so only accesses outside their pages were checked."


def sanitize_launch(bench: Workbench, ready: Prediction, tool: Tool) -> SanitizerReport:
    """Checks a launch with one of the sanitizer's tools, and reports the first error."""
    if tool == "initcheck":
        raise BadInputError("a launch fills all of its buffers, so initcheck needs the program")
    require_faithful(bench, ready)
    return run_sanitized(bench, ready, tool, may_move=True)


def run_sanitized(
    bench: Workbench,
    ready: Prediction,
    tool: Tool,
    *,
    may_move: bool,
    arguments: tuple[PassedArgument, ...] = (),
) -> SanitizerReport:
    """Launches the kernel once under compute-sanitizer, and reports the first error.

    With `may_move`, a capture's buffers may be moved to new allocations, so that small overruns are
    caught. The kernel's `arguments` are used to name the buffer nearest to a bad access.

    Unlike `sanitize_launch`, this doesn't first check that a capture replays correctly.
    """
    assert ready.gpu.ordinal is not None
    sanitizer, call = Sanitizer(bench, {}, tool), Launcher(bench, ready).call(False)
    if call.captured and may_move and call.captured.capture.can_move:
        call = replace(call, captured=replace(call.captured, move=True))
    streams = Captured(ready.launch.timeout * _SLOWDOWN)
    addresses, outcome = run_once_under(
        lambda command: sanitizer.run_to_first_error([], command, streams),
        Job(ready.gpu.ordinal, ready.launch.limits, call),
    )
    log = read_sanitizer_log(sanitizer.log)
    report = report_of(log, tool)
    if report.access and call.captured:
        access = placed_in(report.access, call.captured.capture, addresses, arguments)
        return replace(report, access=access)
    if report.error:
        return report
    failure = log.failure if outcome else log.failure or "It was stopped before the launch ended"
    if outcome and outcome.code:
        failure = f"The launch failed with {cuda_error(outcome.code).label}"
    is_coarse = tool == "memcheck" and call.captured and not call.captured.move
    return replace(report, exit_code=0, failure=failure, caveat=_BY_PAGES if is_coarse else None)
