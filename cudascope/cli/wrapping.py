"""Chooses the exit code of `run`, so that `cudascope run` can replace a program in a job script."""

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
    """Calls `watch`, which runs and diagnoses the program, and returns the exit code for `run`.

    That is normally the code that `watch` returns. If signal n killed the program, other than
    through --timeout, the result is -n.

    With `keep` (--keep-exit-code), the result is always the program's own exit code. In that mode,
    if cudascope can't watch the program, it runs the program without the hook.
    """
    with noting_endings() as endings:
        try:
            verdict = watch()
        except Exception as error:
            if endings:
                happened = "it ran, but the report failed"
            elif keep and not program.source and isinstance(error, UnavailableError | OSError):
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
    """Whether `run` should exit with the program's own exit code or signal.

    That is so with --keep-exit-code, and after any signal that --timeout did not send.
    """
    return keep or (ending.return_code < 0 and not ending.timed_out)
