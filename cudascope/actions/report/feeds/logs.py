"""The feeds that read kernels from a build log: a file that may change, or a pipe."""

import codecs
import os
import select
import threading
import time
import zlib
from collections import Counter
from pathlib import Path
from typing import BinaryIO

from msgspec.structs import replace

from cudascope.actions.report.feeds.feed import SHORTEST_PAUSE, Publish, Throttle
from cudascope.model.kernels.kernel import Diagnostic
from cudascope.model.kernels.names import short_name
from cudascope.model.kernels.snapshot import Snapshot
from cudascope.model.problems import BadInputError, is_cancelled
from cudascope.model.sizes import MIB
from cudascope.readers.log import LogParser
from cudascope.system import watch

_PAUSE_PER_PUBLISH = 10
_LONGEST_REST = 5.0
_SILENCE = 0.1  # seconds
_HOW_TO_GET_TEXT = (
    "Unpack or convert it first: zcat FILE | cudascope -, or iconv -f utf-16 FILE. "
    "Give a CUDA binary by its path, not through a pipe."
)
_HOW_TO_GET_FIGURES = (
    'Rebuild with NVCC_APPEND_FLAGS="-Xptxas -v -Xnvlink -v" and keep stderr (2>&1), or let '
    "cudascope do that: cudascope -- make. An incremental build reports only what it recompiles."
)
_WHY_UNLINKED = (
    "It was built with -rdc or -G, and an -rdc link can raise a kernel's registers. "
    "Give the binary instead, or add -Xnvlink -v to an -rdc link."
)
_WHY_SEVERAL_ROWS = "Each has a row. They come from different files, flags, links or builds."


class _Reading:
    """Parses one log as its bytes arrive, and makes snapshots of the kernels found so far."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._parser = LogParser()
        self._decoder = codecs.getincrementaldecoder("utf-8-sig")("replace")
        self._throttle = Throttle(_PAUSE_PER_PUBLISH, first_after=SHORTEST_PAUSE)
        self._is_text = True
        self.size = self.checksum = 0
        self.ends_a_line = True

    def take(self, data: bytes) -> None:
        self._parser.feed(self._decoder.decode(data))
        self._is_text = self._is_text and b"\0" not in data.rstrip(b"\0\n")
        self.size += len(data)
        self.checksum = zlib.crc32(data, self.checksum)
        self.ends_a_line = data.endswith(b"\n")
        self._throttle.has_news = True

    def pause(self) -> None:
        """Tells the parser that the pipe has gone quiet, so that it reports its last message.

        The parser normally holds a message back, in case the next line continues it.
        """
        if self.ends_a_line:
            self._parser.finish()

    def publish_if_due(self, publish: Publish, progress: float | None) -> None:
        self._throttle.publish_if_due(
            publish, lambda: replace(self._snapshot(), activity="reading", progress=progress)
        )

    def finish(self) -> Snapshot:
        """Ends the parse and returns the final snapshot, with advice if the log had no figures."""
        self._parser.finish()
        snapshot = self._snapshot()
        if snapshot.kernels or any(each.severity == "error" for each in snapshot.diagnostics):
            return snapshot
        if not self._is_text:
            raise BadInputError(f"{self._name} is not a log in UTF-8. {_HOW_TO_GET_TEXT}")
        what = "has no ptxas resource lines" if self.size else "is empty"
        advice = Diagnostic("info", f"{self._name} {what}", _HOW_TO_GET_FIGURES, hides_kernels=True)
        return replace(snapshot, diagnostics=(*snapshot.diagnostics, advice))

    def _snapshot(self) -> Snapshot:
        report = self._parser.report()
        notes = report.diagnostics
        rows = Counter((each.symbol, each.arch) for each in report.kernels if each.symbol)
        if several := list(dict.fromkeys(symbol for (symbol, _), n in rows.items() if n > 1)):
            more = f" and {len(several) - 1:,} more" if several[1:] else ""
            what = f"the log has several sets of figures for {short_name(several[0])}{more}"
            notes += (Diagnostic("info", what, _WHY_SEVERAL_ROWS),)
        kernels = report.kernels
        if kernels and self._parser.may_need_a_link and not any(each.linked for each in kernels):
            kernels = tuple(replace(each, awaits_link=True) for each in kernels)
            notes += (Diagnostic("info", "the log has no figures from the link", _WHY_UNLINKED),)
        return Snapshot(kernels=kernels, diagnostics=notes, may_be_partial=True)


class LogFeed:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._reading = _Reading(str(path))
        self._stamps: watch.Stamps = {}
        self._rest = 0.0

    def refresh(self, publish: Publish) -> Snapshot:
        started, is_first = time.thread_time(), not self._stamps
        self._stamps = watch.stamps([self._path])
        try:
            with self._path.open("rb") as file:
                grown = self._only_grew(file)
                # If the last read ended in mid-line, the parser has to start again.
                if not (grown and self._reading.ends_a_line):
                    self._reading = _Reading(str(self._path))
                    file.seek(0)
                reading, size = self._reading, os.fstat(file.fileno()).st_size
                while not is_cancelled() and (data := file.read(MIB)):
                    reading.take(data)
                    reading.publish_if_due(publish, reading.size / max(size, reading.size))
        except OSError as error:
            raise BadInputError(f"can't read {self._path}: {error.strerror}") from None
        snapshot = replace(reading.finish(), continues=grown)
        # Rereading costs more as the log grows, so wait longer and leave the CPU to the build.
        cost = time.thread_time() - started if grown and not is_first else 0
        self._rest = min(_LONGEST_REST, _PAUSE_PER_PUBLISH * cost)
        return snapshot

    def wait(self, wake: threading.Event) -> None:
        if not wake.wait(self._rest):
            watch.wait_for_change(self._stamps, wake)

    def _only_grew(self, file: BinaryIO) -> bool:
        """Whether the file still starts with the bytes that were read last time."""
        # Checksum all of it, because a rebuild's log can differ from the last in only a few digits.
        checksum, left = 0, self._reading.size
        while left and (data := file.read(min(left, MIB))):
            checksum, left = zlib.crc32(data, checksum), left - len(data)
        return not left and checksum == self._reading.checksum


class PipeFeed:
    def __init__(self, descriptor: int, name: str) -> None:
        self._descriptor = descriptor
        self._reading = _Reading(name)

    def refresh(self, publish: Publish) -> Snapshot:
        while not is_cancelled():
            if select.select([self._descriptor], [], [], SHORTEST_PAUSE)[0]:
                if not (data := os.read(self._descriptor, MIB)):
                    break
                self._reading.take(data)
                if not select.select([self._descriptor], [], [], _SILENCE)[0]:
                    self._reading.pause()
            self._reading.publish_if_due(publish, None)
        return self._reading.finish()

    def wait(self, wake: threading.Event) -> None:
        wake.wait()
