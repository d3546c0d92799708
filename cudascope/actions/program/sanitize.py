"""Runs a whole program under compute-sanitizer."""

from collections.abc import Set
from pathlib import Path

from msgspec.structs import replace

from cudascope.actions.program.runner import Attached, Captured, command_of
from cudascope.actions.sanitizer import (
    Sanitizer,
    SanitizerFault,
    SanitizerReport,
    read_fault,
    report_of,
)
from cudascope.actions.workbench import Workbench
from cudascope.model.launches.limits import Limits
from cudascope.model.launches.origin import Tool
from cudascope.model.launches.program import Program
from cudascope.model.problems import UnavailableError
from cudascope.readers.sanitizer_log import read_sanitizer_log
from cudascope.system import waiter
from cudascope.system.foreground import Ending, note_ending, noting_endings

# The --print-limit. It is high because failed CUDA calls count, and NCCL makes hundreds per rank.
_MOST_PRINTED = 10_000


def sanitize(
    bench: Workbench,
    program: Program,
    streams: Attached | Captured,
    limits: Limits,
    check: Tool = "memcheck",
) -> SanitizerReport:
    """Runs the program with every kernel checked, and reports the first error.

    Raises UnavailableError if the sanitizer never starts the program.
    """
    tool, record = Sanitizer(bench, limits, check), Path(bench.scratch.name, "ending")
    command = waiter.waited_for(command_of(bench, program, probes=False)[0], record)
    options = ["--print-limit", str(_MOST_PRINTED), "--show-backtrace", "device"]
    with noting_endings() as tools_endings:  # keep the sanitizer's exit apart from the program's
        tools_code = tool.run(options, command, streams)
    log, code = read_sanitizer_log(tool.log), waiter.return_code_in(record)
    timed_out = tools_code is None
    if not (record.exists() or timed_out):
        said = f" {log.failure}." if tool.log else ""
        raise UnavailableError(
            f"compute-sanitizer did not start the program, and gave exit code {tools_code}.{said}"
        )
    if code is not None:
        note_ending(Ending(code, timed_out))
    elif tools_endings:  # the sanitizer ended before the program, so even 0 is a failure
        note_ending(Ending(tools_endings[0].return_code or 1, timed_out))
    failure = log.failure or ("It ended before the program did" if code is None else None)
    return replace(
        report_of(log, check),
        exit_code=None if timed_out or code is None else Ending(code).exit_code,
        failure=None if timed_out else failure,
        limits=tool.granted,
        limits_not_set=tool.limits_not_set,
    )


def first_fault(
    bench: Workbench, program: Program, limits: Limits, symbols: Set[str], streams: Captured
) -> SanitizerFault | None:
    """Reruns the program under compute-sanitizer, and returns the first fault.

    Only the kernels in `symbols` are checked. Returns None if there was no fault, or if a limit
    could not be set.
    """
    tool = Sanitizer(bench, limits)
    # Up to CUDA 12.2, the option is called --kernel-regex.
    only = "--kernel-name" if tool.takes("--kernel-name") else "--kernel-regex"
    options = [word for symbol in sorted(symbols) for word in (only, f"kne={symbol}")]
    tool.run_to_first_error(
        ["--demangle", "no", *options], command_of(bench, program, probes=False)[0], streams
    )
    return None if tool.limits_not_set else read_fault(tool.log, symbols)
