"""Builds a search `Pattern` for each tool message that reports.toml describes."""

import re
from functools import cache, partial

from msgspec.structs import replace

from cudascope.diagnosis.pasted import limit_reports, memory_reports, tool_reports
from cudascope.diagnosis.pasted.patterns import SIZE, Pattern, Spot, clipped
from cudascope.diagnosis.pasted.reports import Wording, reports
from cudascope.diagnosis.pasted.symptom import Symptom, proved


def _stated(wording: Wording, spot: Spot) -> Symptom:
    """Makes a Symptom from a reports.toml entry, filling its summary with the matched text."""
    groups = {name: clipped(spot[name]) for name in spot.match.re.groupindex}
    groups |= {name: f"{int(n):,}" for name, n in groups.items() if re.fullmatch(r"-?\d{5,}", n)}
    finding = proved(wording.cause, wording.summary and wording.summary.format_map(groups))
    if wording.doubtful:
        finding = replace(finding, confidence="possible")
    return Symptom(
        finding, wording.explains, wording.code, wording.fatal, wording.open_causes, wording.cause
    )


_READERS = {
    "stated": _stated,
    **limit_reports.READERS,
    **memory_reports.READERS,
}


def _read(wording: Wording, spot: Spot) -> Symptom | None:
    if not re.search(wording.line, spot.before + spot[0] + spot.after):
        return None
    symptom = _READERS[wording.read](wording, spot)
    return symptom and replace(symptom, weak=wording.weak)


@cache
def symptom_patterns() -> list[Pattern[Symptom]]:
    return [
        *tool_reports.PATTERNS,
        *(
            Pattern(each.needs, each.pattern.replace("SIZE", SIZE), partial(_read, each))
            for each in reports().wordings
        ),
    ]
