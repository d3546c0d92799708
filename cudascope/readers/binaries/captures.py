"""Reads a capture file, which holds a header, blobs of raw bytes, and then a JSON index."""

from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from struct import Struct as Layout
from typing import TYPE_CHECKING

from cudascope.model.problems import BadInputError, stop_if_cancelled
from cudascope.readers.binaries.span import Span
from cudascope.system import watch

if TYPE_CHECKING:
    from cudascope.model.launches.capture import Blob, Capture

MAGIC = b"\x89cudascope capture\n"
FORMAT = 1
# The magic, the format's version, and then the index's offset, size and checksum.
HEADER = Layout(f"<{len(MAGIC)}sxIQQQ")
_PIECE = 8 << 20


def is_capture(path: Path) -> bool:
    try:
        return path.is_file() and Span.of_file(path).peek(0, len(MAGIC)) == MAGIC
    except (BadInputError, OSError):
        return False


def read_capture(path: Path) -> "Capture":
    """Reads a capture file's index, and verifies the checksum of the cubin in the file.

    The result is cached until the file changes.
    """
    return _read_capture(path.absolute(), str(path), watch.stamp(path))


@lru_cache(maxsize=16)
def _read_capture(path: Path, shown: str, _: watch.Stamp) -> "Capture":
    try:
        return index_of(Span.of_file(path))
    except BadInputError as error:
        raise BadInputError(f"can't read {shown}: {error}") from None


def index_of(file: Span) -> "Capture":
    # Imported here, because most commands only need to know that a file is not a capture.
    import msgspec

    from cudascope.model.launches.capture import Blob, Capture
    from cudascope.model.launches.limits import LIMITS

    magic, version, *place = file.unpack(HEADER, 0, "the capture")
    if magic != MAGIC:
        raise BadInputError("it is not a capture")
    if version != FORMAT:
        raise BadInputError(f"it is a capture in format {version}, which needs a newer cudascope")
    try:
        capture = msgspec.json.decode(b"".join(pieces_of(file, Blob(*place))), type=Capture)
    except msgspec.DecodeError as error:
        raise BadInputError(f"the capture is damaged: {error}") from None
    if unknown := capture.limits.keys() - LIMITS.keys():
        raise BadInputError(f"its limit {min(unknown)!r} needs a newer cudascope")
    places = (*capture.places, *((each.offset, each.size) for each in capture.members))
    if any(offset + size > len(capture.arguments) for offset, size in places):
        raise BadInputError("the capture is damaged: its arguments are cut short")
    for _ in pieces_of(file, capture.cubin):
        pass
    return capture


def pieces_of(file: Span, blob: "Blob") -> Iterator[bytes]:
    """Reads one blob (a range of bytes) from a capture file, and yields it in 8 MiB pieces.

    After the last piece, it raises BadInputError if the blob's checksum is wrong.
    """
    from xxhash import xxh3_64

    stored, digest = file.part(blob.offset, blob.size, "the capture"), xxh3_64()
    for start in range(0, blob.size, _PIECE):
        stop_if_cancelled()
        digest.update(piece := stored.peek(start, _PIECE))
        yield piece
    if digest.intdigest() != blob.digest:
        raise BadInputError("the capture is damaged: its checksum doesn't match")


def read_blob(path: Path, blob: "Blob") -> bytes:
    return b"".join(pieces_of(Span.of_file(path), blob))


def check_contents(path: Path) -> None:
    """Raises if any byte of a capture has changed since it was saved."""
    _check_contents(path, read_capture(path))


@lru_cache(maxsize=16)
def _check_contents(path: Path, capture: "Capture") -> None:
    try:
        file = Span.of_file(path)
        for blob in capture.blobs:
            for _ in pieces_of(file, blob):
                pass
    except BadInputError as error:
        raise BadInputError(f"can't read {path}: {error}") from None
