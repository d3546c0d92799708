"""A range of bytes in a file or in memory, with bounds checks on every read."""

import os
import weakref
from pathlib import Path
from struct import Struct as Layout
from typing import Any

from msgspec import Struct

from cudascope.model.problems import BadInputError


class _OpenFile:
    """A file that can be sliced like bytes, and stays open while a span refers to it.

    It doesn't use mmap, which would raise SIGBUS if a linker truncated the file.
    """

    def __init__(self, path: Path) -> None:
        self._descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        weakref.finalize(self, os.close, self._descriptor)
        self.size = os.fstat(self._descriptor).st_size

    def __getitem__(self, part: slice) -> bytes:
        try:
            return os.pread(self._descriptor, part.stop - part.start, part.start)
        except OSError as error:
            raise BadInputError(f"reading failed: {error.strerror}") from None


class Span(Struct, frozen=True):
    store: bytes | _OpenFile
    start: int
    size: int

    @classmethod
    def of_bytes(cls, data: bytes) -> "Span":
        return cls(data, 0, len(data))

    @classmethod
    def of_file(cls, path: Path) -> "Span":
        try:
            file = _OpenFile(path)
        except OSError as error:
            raise BadInputError(f"it can't be opened: {error.strerror}") from None
        return cls(file, 0, file.size)

    def part(self, offset: int, size: int, what: str) -> "Span":
        if offset + size > self.size:
            raise BadInputError(f"{what} is cut short")
        return Span(self.store, self.start + offset, size)

    def read(self) -> bytes:
        return self.read_part(0, self.size, "the file")

    def read_part(self, offset: int, size: int, what: str) -> bytes:
        if offset + size > self.size:
            raise BadInputError(f"{what} is cut short")
        start = self.start + offset
        data = self.store[start : start + size]
        if len(data) < size:
            raise BadInputError("the file shrank while it was read")
        return data

    def peek(self, offset: int, most: int) -> bytes:
        """Reads up to `most` bytes, or fewer at the end of the span."""
        return Span(self.store, self.start + offset, min(most, self.size - offset)).read()

    def unpack(self, layout: Layout, offset: int, what: str) -> tuple[Any, ...]:
        return layout.unpack(self.read_part(offset, layout.size, what))
