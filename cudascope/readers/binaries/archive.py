"""The members of a static library."""

import os
from collections.abc import Iterator
from pathlib import Path
from struct import Struct as Layout

from cudascope.model.problems import BadInputError
from cudascope.readers.binaries.span import Span

_THIN = b"!<thin>\n"  # it only names its members, which stay in files of their own
MAGICS = (b"!<arch>\n", _THIN)

_HEADER = Layout("16s32x10s2s")
_LONG_NAMES = b"//"
_SYMBOL_INDEXES = (b"/", b"/SYM64/")


def members(span: Span, folder: Path) -> Iterator[Span]:
    thin = span.peek(0, len(_THIN)) == _THIN
    position, long_names = len(_THIN), b""
    while position < span.size:
        name, digits, end = span.unpack(_HEADER, position, "the archive")
        if end != b"`\n" or not digits.strip().isdigit():
            raise BadInputError("an archive member's header is damaged")
        name, size = name.rstrip(), int(digits)
        position += _HEADER.size
        if thin and name not in (_LONG_NAMES, *_SYMBOL_INDEXES):
            yield _outside_member(name, long_names, folder)
            continue
        member = span.part(position, size, "an archive member")
        position += size + size % 2
        if name == _LONG_NAMES:
            long_names = member.read()
        elif name not in _SYMBOL_INDEXES:
            yield member


def _outside_member(name: bytes, long_names: bytes, folder: Path) -> Span:
    """Opens a member of a thin archive. Such an archive stores only its members' paths."""
    start = name.strip(b"/ ")
    if start.isdigit():
        name = long_names[int(start) :].partition(b"\n")[0]
    path = folder / os.fsdecode(name.removesuffix(b"/"))
    if not os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises for an overlong name)
        raise BadInputError(f"its member {str(path)!r} is missing")
    return Span.of_file(path)
