"""Reads a compiler's notes about where an error came from, such as "In file included from"."""

import os
import re

from cudascope.model.kernels.kernel import Place

# Every line that `Trails` reads has one of these.
TRAIL_KEYWORDS = ("from ", " at line ", "): here", ": note: ")
MOST_PLACES = 200

_GNU_PLACE = r"(?P<file>[^:]{1,4096}):(?P<line>[0-9]{1,9})(?::[0-9]{1,9})?"
# gcc prints these before a message.
_REQUIRED = re.compile(rf"{_GNU_PLACE}: +(?:recursively )?required from ")
_INCLUDED = re.compile(rf"(?:In file included )?from {_GNU_PLACE}[,:]$")
# These come after the message. The first two are from nvcc's front end (the second from CUDA 11's),
# and the third is from gcc and clang.
_AFTER = (
    re.compile(
        r"(?:detected during )?(?:instantiation|implicit \w+|processing) of .* "
        r"at line (?P<line>[0-9]{1,9}) of (?P<file>.+)"
    ),
    re.compile(r"(?P<file>.{0,4096}?)\((?P<line>[0-9]{1,9})\): here$"),
    re.compile(rf"{_GNU_PLACE}: note: in (?:instantiation|expansion) of "),
)


class Trails:
    """Collects the lines of the user's code that led to a compiler's error or warning.

    An example is the line that instantiated a failing template, or included a failing header.
    """

    def __init__(self) -> None:
        self._required: list[Place] = []
        self._included: list[Place] = []

    def read(self, line: str) -> Place | None:
        """Reads a compiler's note about where in the user's code an error came from.

        If the note follows its error, the location is returned. If it precedes its error, as gcc's
        "required from" does, the location is saved for `take`.
        """
        if not any(word in line for word in TRAIL_KEYWORDS):
            return None
        line = line.strip()
        for pattern, places in ((_REQUIRED, self._required), (_INCLUDED, self._included)):
            if found := pattern.match(line):
                if (place := _users_place(found)) and len(places) < MOST_PLACES:
                    places.append(place)
                return None
        if ": note: " in line:  # the saved locations led to this note, and not to an error
            self.take(None)
        found = next(filter(None, (each.match(line) for each in _AFTER)), None)
        return _users_place(found) if found else None

    def take(self, file: str | None) -> tuple[Place, ...]:
        """Returns the saved locations that led to an error in `file`, innermost first.

        The saved locations are then cleared, ready for the next error.
        """
        required, included = self._required, self._included
        self._required, self._included = [], []
        if required or not (file and included) or is_users_source(file):
            return tuple(required)
        # The error is in a library's header and no template led there, so give the user's #include.
        return (included[0],)


def is_users_source(file: str) -> bool:
    """Whether a file that a compiler names is the user's, and not CUDA's or the system's."""
    from cudascope.readers.call_sites import is_users  # a log with no errors doesn't need it

    return is_users(os.path.normpath(file))


def _users_place(found: re.Match[str]) -> Place | None:
    file = found["file"]
    return Place(file, int(found["line"])) if file and is_users_source(file) else None
