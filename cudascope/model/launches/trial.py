"""Records of trials. A trial is a rerun with other limits or arguments."""

from typing import Literal

from msgspec import Struct

from cudascope.model.launches.counters import Counters
from cudascope.model.launches.limits import Limits

CLIMB = 16  # the factor by which a limit is raised when the need is unknown
LOST_CAUSE_SECONDS = 1.5  # after this long, stop a trial if the heap or pending limit has run out
MARGIN = 1.25  # the advised value is the measured need times this

Status = Literal[
    "already-passes",
    "tuned",
    "not-a-limit",
    "out-of-memory",
    "beyond-driver-maximum",
    "inconclusive",
]


class Trial(Struct, frozen=True, kw_only=True):
    asked: Limits
    granted: Limits
    passed: bool
    summary: str
    code: int = 0
    conclusive: bool = True  # False where it timed out or never started
    short: Limits = {}  # the limits that ran out, each with a value worth trying next
    unobserved: tuple[str, ...] = ()  # the limits that could have run out unseen
    enough: Limits = {}  # upper bounds on the need, as measured by the probes
    likely: Limits = {}  # estimates of the need, which may be too high or too low
    # The stack's depth was measured in a built program. Modules with no probe may need more stack
    # than `enough` says.
    probes_some_stacks: bool = False
    counters: Counters | None = None
    lines: tuple[int, int] | None = None  # if output was lost: (lines arrived, lines expected)


class Search(Struct, frozen=True):
    status: Status
    limits: Limits  # only those that must change
    trials: tuple[Trial, ...]
    stuck: str | None = None  # the limit that could not be raised far enough
    reason: str | None = None  # why it stopped, where the trials don't show that
    margin: float = MARGIN  # below MARGIN if free memory or the driver left no room
    unchecked: tuple[str, ...] = ()  # the limits that may have run out unseen


class Boundary(Struct, frozen=True):
    """Trials at several values of one argument, made to find the largest value that passes."""

    trials: dict[int, Trial]  # by value

    @property
    def passes(self) -> int | None:
        return max((value for value, each in self.trials.items() if each.passed), default=None)

    @property
    def fails(self) -> int | None:
        """Returns the smallest failing value that is above every passing value, or None."""
        return min((value for value in self.trials if value > (self.passes or 0)), default=None)

    @property
    def exact(self) -> bool:
        return self.passes is not None and self.fails == self.passes + 1

    @property
    def suspects(self) -> list[str]:
        """Returns the limits that ran out in the trial just past the boundary (at `self.fails`).

        If none was seen to run out, this returns the limits that cudascope could not observe.
        """
        if self.fails is None:
            return []
        trial = self.trials[self.fails]
        return list(trial.short or trial.unobserved)
