"""Collects what the driver prints for device code: printf on stdout, assertions on stderr."""

import ctypes
import os
from functools import partial
from types import TracebackType

from cudascope.model.launches.job import Output
from cudascope.model.sizes import KIB, MIB
from cudascope.system.scratch import memory_file

KEPT_AT_EACH_END = 16 * KIB


class Printed:
    output = Output()

    def __enter__(self) -> "Printed":
        self._file = os.fdopen(memory_file("output"), "rb", buffering=0)
        self._originals = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
        for descriptor in self._originals:
            os.dup2(self._file.fileno(), descriptor)
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        ctypes.CDLL(None).fflush(None)
        for descriptor, original in self._originals.items():
            os.dup2(original, descriptor)
            os.close(original)
        with self._file as file:
            size = file.seek(0, os.SEEK_END)
            file.seek(0)
            lines = sum(block.count(b"\n") for block in iter(partial(file.read, MIB), b""))
            read = partial(os.pread, file.fileno())
            if size <= 2 * KEPT_AT_EACH_END:
                kept = read(size, 0)
            else:
                head, tail = read(KEPT_AT_EACH_END, 0), read(size, size - KEPT_AT_EACH_END)
                kept = head + b"\n[...]\n" + tail
        self.output = Output(kept.decode("utf-8", "replace"), lines, size)
