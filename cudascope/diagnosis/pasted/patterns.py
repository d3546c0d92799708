"""Searches a long text for hundreds of regular expressions, running only those that may match.

Each pattern has keywords, and runs only on the chunks of text that contain them. To check for
keywords, each chunk is split into words, which costs about as much as ten regex searches.
"""

import re
import string
from collections.abc import Callable
from functools import cached_property
from typing import Generic, TypeVar

from msgspec import Struct

T_co = TypeVar("T_co", covariant=True)

SOFT_BREAK = "\v"  # ends a line without counting as one, like a progress bar's carriage return
MARGIN = 4096  # the characters on each side of a match that a pattern's `read` function can see
# Matches only sizes that `parse_size` accepts: a fraction needs a unit, and the size in bytes must
# be under 2^63.
SIZE = (
    r"(?:0x[0-9a-f]{1,12}|(?:[0-9]{1,9}(?:\.[0-9]{1,6})? ?[kmg]|[0-9]{1,6}(?:\.[0-9]{1,6})? ?t)i?b"
    r"|[0-9]{1,3}(?:,[0-9]{3}){1,5}|[0-9]{1,18})"
)
_LINE_REACH = 400
_QUOTE_LENGTH = 240
_LETTERS_ONLY = bytes(
    byte if chr(byte) in string.ascii_lowercase else ord(" ") for byte in range(256)
)


def vocabulary(folded: str) -> frozenset[bytes]:
    """Returns the set of words in a text, which must already be in lower case (see `fold`)."""
    return frozenset(folded.encode().translate(_LETTERS_ONLY).split())


def fold(text: str) -> str:
    """Returns the text in lower-case ASCII, without changing any character's position."""
    # A JSON log writes a newline as two characters, a backslash and an n. Replace them with two
    # characters that end a line for matching, but don't affect line numbers.
    return text.encode("ascii", "replace").decode().lower().replace("\\n", " " + SOFT_BREAK)


class Spot(Struct, frozen=True):
    """A pattern's match, with access to the original text around it.

    The search ran on a lower-case copy of `text`. The copy has the same character offsets, so the
    match's positions also apply to `text`.
    """

    match: re.Match[str]
    text: str

    def __getitem__(self, group: int | str) -> str:
        return self.text[self.match.start(group) : self.match.end(group)]

    @property
    def before(self) -> str:
        """The part of the match's line that comes before the match."""
        start = self.match.start()
        return self.text[self._line_start(start) : start]

    @property
    def after(self) -> str:
        """The part of the match's line that comes after the match."""
        end, folded = self.match.end(), self.match.string
        rest = folded[end : end + _LINE_REACH].partition("\n")[0].partition(SOFT_BREAK)[0]
        return self.text[end : end + len(rest)]

    @property
    def previous_line(self) -> str:
        end = max(0, self._line_start(self.match.start()) - 1)
        return self.text[self._line_start(end) : end]

    @property
    def preceding(self) -> str:
        return self.text[max(0, self.match.start() - MARGIN) : self.match.start()]

    @property
    def following(self) -> str:
        """Returns the text from the start of the match onwards, up to MARGIN characters."""
        return self.text[self.match.start() : self.match.start() + MARGIN]

    @property
    def quote(self) -> str:
        """The match's line, for showing to the user. A long line is trimmed around the match."""
        before, rest = self.before, self[0] + self.after
        room = max(_QUOTE_LENGTH // 3, _QUOTE_LENGTH - len(rest))
        return clipped(before if len(before) <= room else "…" + before[-room:], rest)

    def _line_start(self, position: int) -> int:
        folded, limit = self.match.string, max(0, position - _LINE_REACH)
        breaks = (folded.rfind(mark, limit, position) + 1 for mark in ("\n", SOFT_BREAK))
        return max(limit, *breaks)


def clipped(*parts: str) -> str:
    """Joins the parts into one line, and cuts it with "…" if it is too long to quote."""
    line = " ".join("".join(parts).split())
    return line if len(line) <= _QUOTE_LENGTH + 1 else line[:_QUOTE_LENGTH] + "…"


class Pattern(Generic[T_co]):
    """A regular expression to search a log for, with a function that interprets its matches.

    The arguments are:
    - `needs`: keywords that the text must contain for the search to run. "launch failed" requires
      both words, and "err|fail" requires either substring.
    - `source`: the expression, which runs on lower-case text. It is quickest if it starts with
      plain letters.
    - `read`: turns a match into a value, or returns None to reject the match.

    Only a limited number of matches are read. If a pattern matches many different errors, capture
    the part that differs in a group named `key`. Each error then has its own limit.
    """

    def __init__(self, needs: str, source: str, read: Callable[[Spot], T_co | None]) -> None:
        self._parts = needs.encode().split(b"|") if "|" in needs else []
        self._words = vocabulary(needs)
        self._source, self.read = source, read

    def may_match(self, words: frozenset[bytes]) -> bool:
        if self._parts:
            joined = b" ".join(words)
            return any(part in joined for part in self._parts)
        return self._words <= words

    @cached_property
    def regex(self) -> re.Pattern[str]:
        return re.compile(self._source)
