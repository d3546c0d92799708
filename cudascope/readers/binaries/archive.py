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
        name, size = _name_and_size(span, position)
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


def _name_and_size(archive: Span, position: int) -> tuple[bytes, int]:
    name, digits, end = archive.unpack(_HEADER, position, "the archive")
    if end != b"`\n" or not digits.strip().isdigit():
        raise BadInputError("an archive member's header is damaged")
    return name.rstrip(), int(digits)


def _outside_member(name: bytes, long_names: bytes, folder: Path) -> Span:
    """Opens a member of a thin archive. Such an archive stores only its members' paths."""
    # A name of /START:POSITION means the member at POSITION in another, ordinary archive.
    start, _, position = name.strip(b"/ ").partition(b":")
    if start.isdigit():
        name = long_names[int(start) :].partition(b"\n")[0]
    path = folder / os.fsdecode(name.removesuffix(b"/"))
    if not os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises for an overlong name)
        raise BadInputError(f"its member {str(path)!r} is missing")
    file = Span.of_file(path)
    if not (start.isdigit() and position.isdigit()):
        return file
    _, size = _name_and_size(file, int(position))
    return file.part(int(position) + _HEADER.size, size, "an archive member")
