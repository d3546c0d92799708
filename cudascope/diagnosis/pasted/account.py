"""Explains a scanned text: its first error, that error's causes, and the later errors."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from cudascope.diagnosis.errors.ranking import advised, decider, known_cause, likely_causes
from cudascope.diagnosis.errors.renumbering import Reading
from cudascope.diagnosis.pasted.arithmetic import (
    cleared_causes,
    findings_from_figures,
    key_of,
    registers_cleared,
)
from cudascope.diagnosis.pasted.build_output import build_symptoms
from cudascope.diagnosis.pasted.context import Context, Given, Surroundings, read_context
from cudascope.diagnosis.pasted.guess import guessed_causes
from cudascope.diagnosis.pasted.scanner import MOST_COUNTED, Sighting, TextPosition, TextScanner
from cudascope.diagnosis.pasted.symptom import Symptom
from cudascope.model.finding import CudaError, Finding, Step
from cudascope.model.kernels.kernel import Report

Role = Literal["first", "echo", "separate", "routine"]

# Healthy programs get these: at exit, when they poll, and when they probe for a context or a peer.
_ROUTINE = frozenset({4, 201, 600, 704})
_A_TRACEBACK = 50  # the most lines between an error and a tool's report that settles its cause
_ECHOES = frozenset({53, 901})  # their messages say that an earlier error is to blame
# Besides repeating its own code, a context that has faulted may give any of these.
_AFTERMATH = frozenset({4, 46, 201, 709, 719, 999})
_DOUBT = "This may be no error: the line could be a test's name or a measurement."


class Occurrence(Struct, frozen=True):
    """The line where a CUDA error first appears in a text.

    `error` is None if the line is a tool's report of a failure, with no error code.
    """

    error: CudaError | None
    role: Role
    line: int
    text: str
    count: int = 1  # lines that have it, up to MOST_COUNTED


class Explanation(Struct, frozen=True):
    """The answer that `cudascope explain` gives."""

    readings: tuple[Reading, ...]  # of the first error, best first; empty if only a cause is given
    findings: tuple[Finding, ...]  # likeliest first
    occurrences: tuple[Occurrence, ...] = ()
    other_findings: tuple[Finding, ...] = ()  # problems that did not cause the first error
    remarks: tuple[str, ...] = ()
    fatal_report: bool = False  # a tool reported a fault
    symptom_first: bool = False  # the first finding is what happened, and the rest are why
    decider: Step | None = None  # a command that would tell the causes apart
    framework: str | None = None
    is_guess: bool = False  # no error was recognised, so the findings come from a word search
    has_source: bool = True  # the reader may have the kernel's CUDA C++

    @property
    def errors(self) -> list[CudaError]:
        later = [each.error for each in self.occurrences if each.error]
        return list(dict.fromkeys([*(reading.entry.error for reading in self.readings), *later]))

    @property
    def must_restart(self) -> bool:
        errors = [each.error for each in self.occurrences if each.error] or self.errors[:1]
        return self.fatal_report or any(error.sticky for error in errors)


def bare_error(readings: Sequence[Reading], given: Given) -> Explanation:
    """Explains an error that was given only by its code, name or message."""
    context = read_context(readings[0].entry.error.code, (), (), Surroundings(given=given))
    return replace(_answer(context, []), readings=tuple(readings))


def guess(text: str, given: Given) -> Explanation | None:
    """Guesses an explanation by searching the known causes for the text's words.

    Returns None if no cause matches well.
    """
    if not (keys := guessed_causes(text)):
        return None
    facts = read_context(None, (), (), Surroundings(text, given=given)).facts
    return Explanation(
        (),
        tuple(advised(known_cause(key), key, facts) for key in keys),
        framework=facts.values.get("framework"),
        is_guess=True,
        has_source=facts.hold("author"),
    )


def account(scanner: TextScanner, build: Report, given: Given) -> Explanation | None:
    """Explains the first failure that the scanner found. Returns None if there is none.

    `build` is the compiler output in the same text.
    """
    around = Surroundings(scanner.excerpt, build.kernels, list(scanner.gpus.values()), given)
    strong = [(place, symptom) for place, symptom in scanner.symptoms if not symptom.weak]
    messages = build_symptoms(build, scanner.excerpt, [place.quote for place, _ in strong])
    failures = [*(each for _, each in strong), *(each for each in messages if each.stops_a_build)]
    first, sightings = _first_error(scanner, failures)
    if first:
        beside = [pair for pair in scanner.symptoms if _lines_apart(pair[0], first) <= 2]
        told = [pair for pair in strong or beside if first.code in pair[1].explains]
    elif strong or (scanner.symptoms and not (messages and build.errors)):
        told = (strong or scanner.symptoms)[:1]
    elif messages:
        return _answer(read_context(None, (), messages, around), messages, conclusive=True)
    else:
        return None
    places = [first.place] if first else []
    places += [place for place, _ in told[:1] if not first or place.line != first.place.line]
    symptoms = [each for _, each in told]
    symptoms = symptoms or [each for each in messages if first and first.code in each.explains]
    code = first.code if first else symptoms[0].open_causes
    context = read_context(code, places, symptoms, around)
    # A report far from the error may be unrelated: an autotuner logs many refused launches.
    near = [s.fatal or not first or _lines_apart(p, first) <= _A_TRACEBACK for p, s in told]
    answer = _answer(context, symptoms, conclusive=any(near) if told else bool(symptoms))

    others = [pair for pair in strong if pair not in told]
    lead = [_occurrence(first, "first")] if first else []
    lead += [_report(place, "first") for place in places[len(lead) :]]
    later = [_occurrence(each, _role(each, scanner)) for each in sightings]
    later += [_report(place, "separate") for place, symptom in others if symptom.code is None]
    apart = [*(each for _, each in others), *(each for each in messages if each not in symptoms)]
    return replace(
        answer,
        readings=first.readings if first else (),
        occurrences=(*lead, *sorted(later, key=lambda each: each.line)),
        other_findings=tuple(advised(each.finding, each.key, context.facts) for each in apart),
        remarks=(*answer.remarks, _DOUBT) if first and first.doubtful else answer.remarks,
        fatal_report=any(symptom.fatal for _, symptom in scanner.symptoms),
    )


def _first_error(
    scanner: TextScanner, failures: list[Symptom]
) -> tuple[Sighting | None, list[Sighting]]:
    """Picks the CUDA error to explain. Returns that error, and a list of the text's other errors.

    `failures` are reports from tools such as compute-sanitizer. The picked error is None if the
    text has none, or if one of those reports should be explained instead.
    """
    errors = sorted(scanner.sightings.values(), key=lambda s: (s.code in _ROUTINE, s.handled))
    real = [each for each in errors if not (each.doubtful and each.handled)]
    # Errors that seem to come from a test listing are used only if the text has no other failure.
    if not (errors := real if real or failures else errors):
        return None, []
    first = errors[0]
    is_explained = any(first.code in each.explains for each in failures)
    # A report matters more than an error that healthy programs get too, such as cudaErrorNotReady.
    # It also matters more than a handled error, unless some report is about that error.
    gives_way = failures and (first.code in _ROUTINE or (first.handled and not is_explained))
    return (None, errors) if gives_way else (first, errors[1:])


def _answer(context: Context, symptoms: list[Symptom], *, conclusive: bool = False) -> Explanation:
    """Builds the explanation of a failure. Causes that a tool stated come before other likely ones.

    Pass `conclusive` if the tools' statements (`symptoms`) already settle what happened.
    """
    facts, stated = context.facts, {each.finding.cause for each in symptoms}
    computed = [each for each in findings_from_figures(context) if each.cause not in stated]
    findings = [advised(each.finding, each.key, facts) for each in symptoms]
    findings += [advised(each, key_of(each, context), facts) for each in computed]
    cleared = None if symptoms else registers_cleared(context)
    # Some symptoms, such as a failed assert, say what happened but not why. Those always get the
    # likely causes.
    open_code = symptoms[0].open_causes if symptoms else None
    causes = []
    if open_code is not None or not (conclusive or any(f.confidence == "proved" for f in computed)):
        settled = [key_of(each, context) for each in computed] + cleared_causes(context)
        settled += [each.key or "" for each in symptoms]
        if cleared:
            settled.append("registers")
        causes = likely_causes(replace(facts, code=open_code or facts.code), settled)
    symptom_first = open_code is not None and bool(causes)
    undecided = sum(each.confidence == "possible" for each in [*findings, *causes]) > 1
    return Explanation(
        (),
        (*findings, *causes),
        remarks=(cleared,) if cleared else (),
        symptom_first=symptom_first,
        decider=decider(facts) if (undecided and facts.code) or symptom_first else None,
        framework=facts.values.get("framework"),
        has_source=facts.hold("author"),
    )


def _lines_apart(place: TextPosition, sighting: Sighting) -> int:
    return abs(place.line - sighting.place.line)


def _role(sighting: Sighting, scanner: TextScanner) -> Role:
    """Classifies an error other than the one being explained.

    An "echo" is a consequence of an earlier error. A "routine" error is one that the program
    handled, or that healthy programs get too. Any other error is "separate".
    """
    code, offset = sighting.code, sighting.place.offset
    faults = [s for place, s in scanner.symptoms if s.fatal and place.offset < offset]
    context_lost = faults or any(
        each.readings[0].entry.error.sticky and each.place.offset < offset
        for each in scanner.sightings.values()
    )
    reported = any(code in fault.explains for fault in faults)
    if code in _ECHOES or reported or (context_lost and code in _AFTERMATH):
        return "echo"
    return "routine" if code in _ROUTINE or sighting.handled else "separate"


def _occurrence(sighting: Sighting, role: Role) -> Occurrence:
    error, place = sighting.readings[0].entry.error, sighting.place
    return Occurrence(error, role, place.line, place.quote, min(sighting.lines, MOST_COUNTED))


def _report(place: TextPosition, role: Role) -> Occurrence:
    return Occurrence(None, role, place.line, place.quote)
