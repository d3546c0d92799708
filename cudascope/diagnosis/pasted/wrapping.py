"""Joins the lines that a terminal has wrapped, so that an error's words can be found."""

import re
from functools import cache
from itertools import pairwise

from cudascope.diagnosis.errors.codes import codes_by_name
from cudascope.diagnosis.errors.wordings import codes_by_message

_WIDTHS = range(20, 500)
_LAST_WORD = re.compile(r"\w+| [0-9]+\b")  # applied to the reversed line, for speed
_FIRST_WORD = re.compile(r"\w+")
_REST_OF_A_FIGURE = re.compile(r"[0-9]+(?:[,.] [A-Za-z]|\)|[,.]? *$| bytes)")


def unwrapped(text: str, *, on_trust: bool = False) -> str:
    """Rejoins the lines that a terminal has wrapped, adding blank lines to preserve line numbers.

    By default it needs evidence of wrapping: a line break in the middle of a number, or of a word
    from a CUDA error message. With `on_trust`, it joins full-width lines without that evidence.
    """
    lines = text.split("\n")
    # Assume that the longest line is as wide as the terminal.
    width = max(map(len, lines))
    if width not in _WIDTHS:
        return text
    known = _words()
    breaks = (pair for pair in pairwise(lines) if len(pair[0]) == width)
    if not (on_trust or any(_is_a_cut(*pair, known) for pair in breaks)):
        return text
    joined, parts = [], []
    for line, following in pairwise([*lines, ""]):
        parts.append(line.rstrip().ljust(width))
        # A space in the last column may have been dropped.
        if len(line.rstrip()) < width - 1 or _ends_unwrapped("".join(parts[-2:]), following, known):
            joined.append("".join(parts).rstrip() + "\n" * len(parts))
            parts = []
    return "".join(joined + parts).removesuffix("\n")


def _is_a_cut(line: str, following: str, known: frozenset[str]) -> bool:
    """Whether the break between two lines splits a number or a `known` word."""
    if line[-1].isdigit() and _REST_OF_A_FIGURE.match(following):
        return True
    return "".join(_halves(line, following)) in known


def _halves(line: str, following: str) -> tuple[str, str]:
    """Returns both halves of a word that may be split between two lines, as in ("mem", "ory").

    Returns ("", "") if the line break doesn't fall between two word characters.
    """
    end = _FIRST_WORD.match(following)
    start = end and _LAST_WORD.match(line[::-1])
    return (start[0][::-1].strip().lower(), end[0].lower()) if start and end else ("", "")


def _ends_unwrapped(line: str, following: str, known: frozenset[str]) -> bool:
    """Whether a line ends naturally, although it is exactly as long as the terminal is wide."""
    start, end = _halves(line, following)
    if len(end) > 1 and _REST_OF_A_FIGURE.match(following):  # a lone digit may number a list
        return False
    is_whole = len(start) > 2 and start != "cuda" and start in known
    # The line ends if the next one is indented, or if joining them would garble a known word.
    return following.startswith("  ") or (is_whole and start + end not in known)


@cache
def _words() -> frozenset[str]:
    in_messages = (word for message in codes_by_message() for word in message.split())
    codes = (str(code) for code in codes_by_name().values() if code >= 100)
    return frozenset({"cuda", *in_messages, *map(str.lower, codes_by_name()), *codes})
