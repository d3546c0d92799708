"""Finds the limits that a kernel or a whole program needs in order to pass."""

import re
from collections.abc import Callable
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from cudascope.actions.investigate import Investigation, Subject, investigate
from cudascope.actions.program.subject import DEFAULT_PROGRAM_TIMEOUT
from cudascope.diagnosis.runs.judge import UNFINISHED
from cudascope.gpu.hook.swaps import why_unprobed
from cudascope.model.finding import Finding
from cudascope.model.hardware.gpu import Gpu
from cudascope.model.launches.limits import Limits
from cudascope.model.launches.program import Program
from cudascope.model.launches.run import Run
from cudascope.model.launches.trial import Search, Trial
from cudascope.model.problems import BadInputError
from cudascope.system import processes
from cudascope.system.scratch import scratch_folder
from cudascope.tuning.budget import Effort
from cudascope.tuning.trials import Check

CONFIRMATIONS = 3
DEFAULT_MAX_TRIALS = 40
_SAY_WHAT_IS_GOOD = "Say what a good run looks like with --expect REGEX or --check COMMAND."
# A shell's exit codes for "not executable" and "not found".
_SHELL_COULD_NOT_START = (126, 127)


class Tuning(Struct, frozen=True, kw_only=True):
    """The options of `tune`. `timeout`, `expect`, `check` and `stdin` apply only to programs."""

    max_trials: int = DEFAULT_MAX_TRIALS
    memory: int | None = None
    timeout: float = DEFAULT_PROGRAM_TIMEOUT
    expect: str | None = None
    check: str | None = None
    stdin: Path | None = None  # the file that each trial gets as standard input


class TuneResult(Struct, frozen=True):
    search: Search
    findings: tuple[Finding, ...]
    gpu: Gpu | None
    asked: Limits
    unchecked: tuple[str, ...] = ()
    program: Program | None = None
    own_limits: Limits = {}  # the tuned limits that the program also sets itself

    @property
    def ok(self) -> bool:
        return self.search.status in ("already-passes", "tuned")

    @property
    def limits_to_keep(self) -> Limits:
        """Returns the starting limits plus the tuned values, or {} if tuning failed."""
        return self.asked | self.search.limits if self.ok else {}


OnTrial = Callable[[Trial], object]


def tune(subject: Subject, how: Tuning, on_trial: OnTrial) -> TuneResult:
    effort = Effort(
        max_trials=how.max_trials, confirmations=CONFIRMATIONS, memory=how.memory, on_trial=on_trial
    )
    done = investigate(subject, effort, _check(how))
    first, judgement = done.first, done.judgement
    own = {
        key: value
        for each in first.processes
        for key, value in each.limits.own.items()
        if key in done.search.limits | first.asked and key not in each.limits.refused_own
    }
    return TuneResult(
        replace(done.search, reason=_reason(done, subject.program)),
        judgement.findings,
        next((each.gpu for each in first.on_gpu), None),
        first.asked,
        judgement.unchecked,
        subject.program,
        own,
    )


def _reason(done: Investigation, program: Program | None) -> str | None:
    """Returns a note to show with the result of `tune`, such as why the search gave up, or None."""
    found, said = done.search, []
    if found.trials[-1].passed and any(each.unobserved.ending for each in done.last.processes):
        said.append(UNFINISHED)
    if found.reason:
        said.append(found.reason)
    elif found.unchecked:
        blind = [each for each in done.last.on_gpu if each.unobserved.can_lose_work]
        said += map(why_unprobed, blind[:1])
        said += [_SAY_WHAT_IS_GOOD] if program else []
    return " ".join(said) or None


def _check(how: Tuning) -> Check | None:
    """Builds a function that tests a run against --expect and --check.

    The function returns an error message, or None for a pass. If neither option was given, `_check`
    itself returns None.
    """
    if how.expect is None and how.check is None:
        return None
    try:
        expected = re.compile(how.expect or "", re.M)
    except (re.error, OverflowError) as error:
        raise BadInputError(f"--expect {how.expect}: {error}") from None

    def check(run: Run) -> str | None:
        if not expected.search(run.output.text):
            return "the expected output is missing"
        if how.check is None:
            return None
        with scratch_folder() as scratch:
            (output := scratch / "output.txt").write_text(run.output.text, "utf-8")
            checked = processes.run(
                ["/bin/sh", "-c", how.check],
                environment={"CUDASCOPE_OUTPUT": str(output)},
                timeout=how.timeout,
            )
        if checked.exit_code in _SHELL_COULD_NOT_START:
            raise BadInputError(f"--check did not run: {checked.output[-500:].strip()}")
        return None if checked.exit_code == 0 else "the check failed"

    return check
