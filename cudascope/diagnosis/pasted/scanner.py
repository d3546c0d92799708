"""Scans a text of any length in one pass for CUDA errors, symptoms and GPU names."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from cudascope.diagnosis.errors.renumbering import Reading, number_readings, worded_reading
from cudascope.diagnosis.pasted import named_gpus
from cudascope.diagnosis.pasted.line_kinds import is_doubtful, is_handled, only_names_it
from cudascope.diagnosis.pasted.mentions import Mention, mention_patterns
from cudascope.diagnosis.pasted.patterns import MARGIN, Pattern, Spot, fold, vocabulary
from cudascope.diagnosis.pasted.symptom import Symptom
from cudascope.diagnosis.pasted.wordings import symptom_patterns
from cudascope.model.hardware.gpu import Gpu

T = TypeVar("T")

MOST_COUNTED = 1000  # matches read per kind of error; reading a million would take minutes
_MOST_SYMPTOMS = 50
# Matches text such as "cuda error = 3", where the number may be a measurement and not a code.
_A_READING = re.compile(r"cuda[ _](?:error ?=|result|failed)\W+[0-9]{1,2}")
_BESIDE = 120  # an error's name, message and number are one mention if within this many characters
_ENDS = 8 * MARGIN  # characters kept from each end, where banners and versions are printed


class TextPosition(Struct, frozen=True):
    """A position in the pasted text, with its line number and the text before and after it."""

    offset: int
    line: int  # from 1
    quote: str
    preceding: str
    following: str


class Sighting(Struct):
    """An error's first appearance in the text, and a count of its repeats."""

    readings: tuple[Reading, ...]  # the likeliest first
    place: TextPosition
    # Whether the program carried on, or the line is from a test listing. An error has separate
    # sightings for its handled and unhandled appearances.
    handled: bool
    doubtful: bool  # its words may be a test's name, or its number a measurement
    lines: int = 0  # how many have it; counting stops soon after MOST_COUNTED
    counted_to: int = 0  # the offset where the last counted line ends

    @property
    def code(self) -> int:
        return self.readings[0].entry.error.code


class TextScanner:
    """Collects the errors, symptoms and GPU names in a text, without keeping it all in memory.

    Strip terminal escapes from the text, `feed` it in pieces of any size, and then call `finish`.
    """

    def __init__(self) -> None:
        self.sightings: dict[tuple[int, bool], Sighting] = {}
        self.symptoms: list[tuple[TextPosition, Symptom]] = []
        self.gpus: dict[str, Gpu] = {}
        self._text = self._head = self._tail = ""
        self._due = range(0)  # only matches in this range of `_text` are recorded
        self._dropped = self._dropped_lines = 0
        self._counts: Counter[tuple[object, str]] = Counter()
        self._handled_counts: Counter[tuple[object, str]] = Counter()

    @property
    def excerpt(self) -> str:
        """The start and the end of the text."""
        return self._head + self._tail

    def feed(self, text: str) -> None:
        room = _ENDS - len(self._head)
        self._head += text[:room]
        self._tail = (self._tail + text[max(room, len(text) - _ENDS) :])[-_ENDS:]
        self._text += text
        if len(self._text) >= 8 * MARGIN:
            self._search(len(self._text) - MARGIN)
            cut = len(self._text) - 2 * MARGIN
            self._dropped += cut
            self._dropped_lines += self._text.count("\n", 0, cut)
            self._text, self._due = self._text[cut:], range(MARGIN)

    def finish(self) -> None:
        self._search(len(self._text))

    def _search(self, end: int) -> None:
        """Searches the text not yet searched, up to `end`, and records the matches."""
        self._due = range(self._due.stop, end)
        folded = fold(self._text)
        words = vocabulary(folded)

        def found(patterns: Iterable[Pattern[T]], most: int) -> list[tuple[Spot, T]]:
            possible = (each for each in patterns if each.may_match(words))
            hits = [hit for each in possible for hit in self._hits(each, folded, most)]
            return sorted(hits, key=lambda hit: hit[0].match.start())

        mentions = found(mention_patterns(), MOST_COUNTED)
        errors = [
            (spot, self._readings(spot, mention, _beside(spot, mentions[max(0, i - 4) : i + 5])))
            for i, (spot, mention) in enumerate(mentions)
        ]
        for spot, symptom in found(symptom_patterns(), _MOST_SYMPTOMS):
            retried = symptom.code is not None and not symptom.fatal and is_handled(spot)
            kept = replace(symptom, weak=True) if retried else symptom
            if spot.match.start() in self._due and self._should_keep(kept):
                self.symptoms.append((self._place(spot), kept))
                printed = {readings[0].entry.error.code for _, readings in errors if readings}
                if symptom.code is not None and not printed & symptom.explains - {symptom.code}:
                    errors.append((spot, (worded_reading(symptom.code, None),)))
        for spot, readings in sorted(errors, key=lambda error: error[0].match.start()):
            if readings and spot.match.start() in self._due:
                self._record_sighting(spot, readings)
        self.gpus |= {gpu.name: gpu for _, gpu in found(named_gpus.PATTERNS, 1)}

    def _should_keep(self, symptom: Symptom) -> bool:
        """Whether to keep a symptom. Repeats are dropped, and at most three are kept per cause."""
        kind = symptom.finding.cause, symptom.weak
        alike = [s.finding for _, s in self.symptoms if (s.finding.cause, s.weak) == kind]
        return len(alike) < 3 and all(each.summary != symptom.finding.summary for each in alike)

    def _hits(self, pattern: Pattern[T], folded: str, most: int) -> Iterator[tuple[Spot, T]]:
        """Yields (spot, value) for each match in the current chunk that `pattern.read` accepts.

        `most` limits the number of matches over all chunks. If the regex has a `key` group, the
        limit applies to each key separately.
        """
        # With a `key` group, each key has its own limit, so a flood of one error hides no other.
        keyed = "key" in pattern.regex.groupindex
        for match in pattern.regex.finditer(folded):
            kind = pattern, match["key"] if keyed else ""
            if self._counts[kind] >= most:
                if keyed:
                    continue
                return
            spot = Spot(match, self._text)
            if self._handled_counts[kind] >= most and is_handled(spot):
                continue
            if (value := pattern.read(spot)) is not None and not only_names_it(spot):
                counts = self._handled_counts if is_handled(spot) else self._counts
                # Buffers overlap, so count a match only in the buffer that owns its position.
                if match.start() in self._due:
                    counts[kind] += 1
                yield spot, value

    def _readings(
        self, spot: Spot, mention: Mention, beside: list[tuple[Spot, Mention]]
    ) -> tuple[Reading, ...]:
        """Returns the CUDA errors that `mention` may refer to.

        `beside` lists the nearby mentions. Returns () if one of those is more precise, so that "out
        of memory (2)" counts as one error and not two.
        """
        # A name is more precise than a message, and a message is more precise than a number.
        if mention.number is not None:
            for other_spot, other in beside:
                agrees = other.codes[0] in mention.codes
                if other.by != "number" and (agrees or _in_one_line(spot, other_spot)):
                    return ()
            readings = number_readings(mention.number)
            seen = {code for code, _ in self.sightings}
            settled = [each for each in readings if each.entry.error.code in seen]
            return tuple(settled[:1] or readings)
        for other_spot, other in beside if mention.by == "message" else ():
            named = other.by == "name" and _in_one_line(spot, other_spot)
            named = named and not is_doubtful(other_spot)
            if named or (other.by == "message" and _is_inside(spot, other_spot)):
                return ()
        number = next((other.number for _, other in beside if other.number), None)
        return tuple(worded_reading(code, number) for code in mention.codes)

    def _record_sighting(self, spot: Spot, readings: tuple[Reading, ...]) -> None:
        """Records where an error first appears, and counts the lines on which it appears."""
        error, offset = readings[0].entry.error, self._dropped + spot.match.start()
        handled = not error.sticky and is_handled(spot)  # nothing recovers from a sticky one
        in_a_test = is_doubtful(spot)
        if (key := (error.code, handled or in_a_test)) not in self.sightings:
            doubtful = in_a_test or bool(_A_READING.fullmatch(spot.match[0]))
            self.sightings[key] = Sighting(readings, self._place(spot), key[1], doubtful)
        sighting = self.sightings[key]
        if offset >= sighting.counted_to:
            sighting.lines += 1
            sighting.counted_to = offset + len(spot[0]) + len(spot.after)

    def _place(self, spot: Spot) -> TextPosition:
        start = spot.match.start()
        line = self._dropped_lines + self._text.count("\n", 0, start) + 1
        return TextPosition(self._dropped + start, line, spot.quote, spot.preceding, spot.following)


def _gap(one: Spot, other: Spot) -> str:
    first, second = sorted((one.match.span(), other.match.span()))
    return one.match.string[first[1] : min(second[0], first[1] + _BESIDE + 1)]


def _beside(spot: Spot, near: list[tuple[Spot, Mention]]) -> list[tuple[Spot, Mention]]:
    return [hit for hit in near if hit[0] is not spot and len(_gap(spot, hit[0])) <= _BESIDE]


def _in_one_line(one: Spot, other: Spot) -> bool:
    gap = _gap(one, other)
    return "\n" not in gap and "\v" not in gap


def _is_inside(one: Spot, other: Spot) -> bool:
    inner, outer = one.match, other.match
    return (
        inner.span() != outer.span()
        and outer.start() <= inner.start() <= inner.end() <= outer.end()
    )
