"""Runs a kernel or program and diagnoses the run. After a failure, it tries other limits."""

from typing import Protocol

from msgspec import Struct

from cudascope.diagnosis.runs.background import Background
from cudascope.diagnosis.runs.judge import Judgement, judge_run
from cudascope.model.launches.limits import Limits
from cudascope.model.launches.program import Program
from cudascope.model.launches.run import Run
from cudascope.model.launches.trial import Search
from cudascope.tuning.budget import Effort
from cudascope.tuning.trials import Check, find_limits


class Subject(Protocol):
    """A kernel or a program that can be rerun with any limits."""

    @property
    def program(self) -> Program | None:
        """Returns the program, or None for a single kernel."""

    def first_run(self) -> Run:
        """Runs the kernel or program with the user's own limits."""

    def rerun(self, limits: Limits) -> Run: ...

    def conclude(self, first: Run, found: Search, trials_left: int) -> Background:
        """Ends the search for limits, and returns any extra facts that the diagnosis can use.

        To gather those facts, it may rerun the kernel or program up to `trials_left` times.
        """


class Investigation(Struct, frozen=True):
    first: Run
    last: Run
    search: Search
    judgement: Judgement


def investigate(subject: Subject, effort: Effort, check: Check | None = None) -> Investigation:
    first = last = subject.first_run()

    def rerun(limits: Limits) -> Run:
        nonlocal last
        last = subject.rerun(limits)
        return last

    found = find_limits(first, rerun, effort, check)
    background = subject.conclude(first, found, effort.max_trials - len(found.trials))
    return Investigation(first, last, found, judge_run(first, background, found))
