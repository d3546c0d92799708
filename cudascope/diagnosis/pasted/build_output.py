"""Finds the causes of failures in a compiler's messages, and in its reports of spills."""

import re
from collections.abc import Iterator

from msgspec.structs import replace

from cudascope.diagnosis.errors.compiler_messages import Meaning, meaning_of, quoted_messages
from cudascope.diagnosis.errors.ranking import known_cause
from cudascope.diagnosis.pasted.limit_reports import ROOMIEST
from cudascope.diagnosis.pasted.patterns import clipped
from cudascope.diagnosis.pasted.symptom import Symptom, proved
from cudascope.model.finding import Finding
from cudascope.model.kernels.kernel import Report
from cudascope.model.kernels.names import fit_name, full_name

_MOST_READ, _MOST_MESSAGES, _MOST_SPILLING = 500, 20, 3
_LONGEST_NAME = 70
_MANGLED = re.compile(r"\b(?:_Z|__nv_static_)[\w$]+")
# The errors that a program gets when a run-time compile, by the driver or a framework, fails.
_LOAD_ERRORS = frozenset({1, 98, 200, 209, 218, 222, 500})


def build_symptoms(build: Report, excerpt: str, read: list[str]) -> list[Symptom]:
    """Returns Symptoms for the recognised compiler messages, and for kernels that spill registers.

    A message is skipped if it is in `read`, the list of log lines that were already reported.
    """
    explained = [each for each in build.diagnostics if each.explanation]
    explained = [each for each in explained if clipped(each.message) not in read]
    errors_first = sorted(explained, key=lambda each: each.severity != "error")
    headed = [
        (each.message, meaning_of(each.message, each.symbol), each.severity == "error")
        for each in errors_first[:_MOST_READ]
    ]
    told = {meaning.cause for _, meaning, _ in headed if meaning}
    symptoms: dict[str, Symptom] = {}
    for text, meaning, is_error in headed:
        if meaning:
            symptoms.setdefault(meaning.sentence, _symptom(text, meaning, is_error=is_error))
    for each in explained[:_MOST_READ]:
        excerpt = excerpt.replace(each.message, "")
    # Search the raw text for any messages that the log parser missed.
    for text in quoted_messages(excerpt):
        is_read = any(text[20:50] in line for line in read)
        if not is_read and (meaning := meaning_of(text)) and meaning.cause not in told:
            told.add(meaning.cause)
            symptoms[meaning.sentence] = _symptom(text, meaning, is_error=None)
    # Drop messages such as "ptxas stopped" if any other message gives a cause.
    telling = [each for each in symptoms.values() if each.key] or list(symptoms.values())
    return [*telling[:_MOST_MESSAGES], *(() if "spills" in told else _spills(build))]


def _symptom(message: str, meaning: Meaning, *, is_error: bool | None) -> Symptom:
    """Turns a compiler message into a Symptom. `is_error` is None if its severity is unknown."""
    quote = clipped(_MANGLED.sub(lambda symbol: _readable(symbol[0]), message))
    finding = Finding("compiler", "proved", meaning.sentence, (quote,))
    if meaning.cause:
        finding = proved(meaning.cause, meaning.sentence, [quote])
    explains = frozenset() if is_error is False else _LOAD_ERRORS
    return Symptom(finding, explains, key=meaning.cause or None, stops_a_build=bool(is_error))


def _readable(symbol: str) -> str:
    name = full_name(symbol)
    return name if len(name) <= _LONGEST_NAME else fit_name(symbol, _LONGEST_NAME)


def _spills(build: Report) -> Iterator[Symptom]:
    """Yields a Symptom for the first few kernels that use all 255 registers and may spill."""
    most = ROOMIEST.registers_per_thread
    full = [
        each
        for each in build.kernels
        if each.registers == most
        and (each.stack_frame or each.cumulative_stack)
        and each.spill_stores != 0
    ]
    for kernel in full[:_MOST_SPILLING]:
        name = fit_name(kernel.symbol) if kernel.symbol else "The kernel"
        uses = f"{name} uses all {most} registers per thread"
        if kernel.spill_stores:
            finding = proved("spills", f"{uses}, and spills {kernel.spill_stores:,} bytes.")
        else:
            frame = kernel.stack_frame or kernel.cumulative_stack
            summary = f"{uses} and has a {frame:,}-byte stack frame, so it probably spills."
            cause = known_cause("spills")
            evidence = ("This output has no figure for spills.", *cause.evidence)
            finding = replace(cause, summary=summary, evidence=evidence)
        yield Symptom(finding, key="spills")
