"""Defines `Symptom`: a tool's statement of why something failed, often with no error code."""

from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import replace

from cudascope.diagnosis.errors.ranking import known_cause
from cudascope.model.finding import Finding

FAULTS = frozenset({700, *range(714, 720)})
REFUSALS = frozenset({1, 9, 701})


class Symptom(Struct, frozen=True):
    """A tool's own report of what went wrong, such as a failed assert or an Xid."""

    finding: Finding
    explains: frozenset[int] = frozenset()  # the errors that it may come with
    code: int | None = None  # the error that it amounts to, even if none is printed
    fatal: bool = False  # the process can't use CUDA again
    # Set if the symptom says what happened but not why. It is the error code whose likely causes
    # should be listed too.
    open_causes: int | None = None
    key: str | None = None  # the cause's key in causes.toml
    assertion: str | None = None  # the file, function and condition of the assert that failed
    stops_a_build: bool = False
    weak: bool = False  # worth showing only where the text has nothing better


def proved(key: str, summary: str | None = None, evidence: Iterable[str] = ()) -> Finding:
    """Makes a finding from the entry `key` of causes.toml, and marks it as proved.

    `summary`, if given, replaces the entry's summary. `evidence` is added to the entry's evidence.
    """
    cause = known_cause(key)
    return replace(
        cause,
        confidence="proved",
        summary=summary or cause.summary,
        evidence=(*evidence, *cause.evidence),
    )
