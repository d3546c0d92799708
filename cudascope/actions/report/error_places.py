"""Finds the source lines to show and edit for a failed build's errors."""

import os
import re

from cudascope.model.kernels.kernel import Diagnostic, Place
from cudascope.model.kernels.snapshot import Snapshot
from cudascope.readers.log.trails import is_users_source

_LEVEL = re.compile(r"\b[Ee]rror(?: #?[\w-]+)? *: *")


def error_places(report: Snapshot) -> dict[Place, str]:
    """Maps each source line that caused a build error to its first error message.

    An error in a CUDA or system header is listed under the user's line that led to it. If no error
    can be traced to the user's code, the headers' own lines are listed instead.
    """
    errors = [each for each in report.diagnostics if each.severity == "error" and each.file]
    for lines_of in (_users_lines, _own_line):
        places: dict[Place, str] = {}
        for error in errors:
            message = _LEVEL.split(error.message.splitlines()[0], maxsplit=1)[-1]
            for place in lines_of(error):
                if file := _found(place.file, report):
                    places.setdefault(Place(file, place.line), message)
        if places:
            break
    return places


def _own_line(error: Diagnostic) -> list[Place]:
    return [Place(error.file or "", error.line)]


def _users_lines(error: Diagnostic) -> list[Place]:
    """Returns up to two lines of the user's code that led to an error in a template or header.

    The line nearest to the error comes first.
    """
    lines = [each for each in _own_line(error) if is_users_source(each.file)]
    lines += error.reached_from
    # The nearest line may be in a vendored library such as CUTLASS, so add the outermost too.
    return lines[:1] + [each for each in lines[-1:] if each.file != lines[0].file]


def _found(file: str, report: Snapshot) -> str | None:
    """Returns the path of the file that a compiler's message names, or None if it isn't found."""
    if os.path.isfile(file):  # noqa: PTH113
        return file
    # The compiler may have run in another folder, so let "../src/a.cu" match ".../src/a.cu".
    ending = "/" + os.path.normpath(file).replace("../", "")
    known = (row.build.defined_at.file for row in report.kernels if row.build.defined_at)
    return next((each for each in (*known, f".{ending}") if _is_file_at(each, ending)), None)


def _is_file_at(path: str, ending: str) -> bool:
    return path.endswith(ending) and os.path.isfile(path)  # noqa: PTH113
