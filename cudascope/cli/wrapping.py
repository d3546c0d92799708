"""Chooses the exit code of `cudascope run`, so that a job script can wrap a program in it."""

import traceback
from collections.abc import Callable

from cudascope.actions.program.runner import Attached
from cudascope.cli import output
from cudascope.model.launches.program import Program
from cudascope.model.problems import ProblemError, UnavailableError
from cudascope.system.foreground import Ending, noting_endings, run_in_foreground


def wrap(
    watch: Callable[[], int], program: Program, streams: Attached, *, keep: bool, as_json: bool
) -> int:
    """Calls `watch` to run and diagnose the program, and returns the exit code for `run`.

    That is normally the code that `watch` returns. The program's own code is used instead if `keep`
    (--keep-exit-code) is set, or if a signal killed the program before any --timeout. Death by
    signal n is returned as -n.
    """
    with noting_endings() as endings:
        try:
            verdict = watch()
        except Exception as error:
            if endings:
                happened = "it ran, but the report failed"
            elif keep and not program.source and isinstance(error, UnavailableError | OSError):
                # The hook can't be used, but with --keep-exit-code the program must still run. A
                # .cu file is the exception, since it would have to be built first.
                happened = "it ran unwatched, with its own limits"
                run_in_foreground(
                    program.command, {}, stdout_to_stderr=as_json, timeout=streams.timeout
                )
            else:
                raise
            if not _is_passed_on(endings[-1], keep):
                raise
            if not isinstance(error, ProblemError | OSError):
                traceback.print_exc()
            message = f"{happened}: {output.describe(error)}"
            return output.fail(message, endings[-1].return_code, as_json=as_json)
    return endings[-1].return_code if endings and _is_passed_on(endings[-1], keep) else verdict


def _is_passed_on(ending: Ending, keep: bool) -> bool:
    """Whether `run` should exit with the program's own exit code or signal."""
    return keep or (ending.return_code < 0 and not ending.timed_out)
