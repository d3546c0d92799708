"""The kernels of a set of binaries. A refresh rereads only the files that have changed."""

import math
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from cudascope.model.kernels.kernel import Diagnostic, Kernel, Report
from cudascope.model.problems import BadInputError, CancelledError, cancelled_by
from cudascope.readers.binaries.calls import BinaryReport, Unit
from cudascope.readers.binaries.containers import Stage, stage_of
from cudascope.readers.binaries.reader import no_device_code, only_lto, read_each_cubin, tie_callees
from cudascope.readers.folders.copies import BinaryFile, current_rows
from cudascope.readers.folders.scan import BinaryFinder
from cudascope.system import watch

Progress = Callable[[Report, float], None]

# Showing progress costs time for every row, so the pause between updates grows with the rows.
SHORTEST_PAUSE = 0.1
_PAUSE_PER_ROW = 2e-5
# Rest for this many times a scan's CPU time, so that scans use under 0.2% of a core.
_REST_PER_SCAN = 600
SHORTEST_REST = 1.0
# One unrelated file can cause two scans: one when it is created, and one when it is written.
SCANS_BEFORE_REST = 3
_SECOND_NS = 10**9


class _File(Struct, frozen=True):
    stamp: watch.Stamp
    binary: BinaryFile
    diagnostics: tuple[Diagnostic, ...] = ()
    host_only: bool = False
    unlinked: tuple[Unit, ...] = ()


class BinarySet:
    """The kernels of the binaries in `roots`, which are files or folders to search."""

    def __init__(self, roots: Iterable[Path]) -> None:
        self._finder = BinaryFinder(roots)
        self._files: dict[Path, _File] = {}
        self._next_progress = 0.0
        self._rows_shown = False

    def refresh(self, progress: Progress | None = None) -> Report:
        """Rereads the binaries that have changed, and returns the kernels of all the binaries.

        If a file has become unreadable, its earlier kernels stay listed, with a warning.
        """
        self._finder.scan()
        stamps = self._finder.binaries
        self._files = {path: file for path, file in self._files.items() if path in stamps}
        self._next_progress = time.monotonic() + SHORTEST_PAUSE
        sizes = {path: (stamps[path] or (0, 0, 0))[2] + 1 for path in self._outdated()}
        total, done = sum(sizes.values()), 0

        def advance(path: Path, rows: list[Kernel], share: float) -> None:
            if progress is not None:
                self._show(progress, path, rows, (done + share * sizes[path]) / total)

        for path, size in sizes.items():
            self._files[path] = self._read(path, stamps[path], partial(advance, path))
            done += size
        return self._report()

    def search(self, roots: Iterable[Path]) -> None:
        """Sets the files and folders that the next refresh will search."""
        self._finder.roots = list(roots)

    def with_device_code(self) -> list[BinaryFile]:
        """The binaries that have device code, as of the last refresh."""
        return [file.binary for file in self._files.values() if not file.host_only]

    def wait(self, wake: threading.Event) -> None:
        """Blocks until a binary is added, changed or removed, or `wake` is set."""
        scanner, rested_at = self._finder, -math.inf
        with suppress(CancelledError):
            while watch.wait_for_change(scanner.watched, wake):
                started = time.thread_time()
                with cancelled_by(wake):
                    scanner.scan(only_changed=True)
                if self._outdated() or self._files.keys() != scanner.binaries.keys():
                    return
                # Something may keep writing unrelated files, so rest after a few scans in a row
                # that find no change. A change to a known binary ends the rest at once.
                owed = max(SHORTEST_REST, _REST_PER_SCAN * (time.thread_time() - started))
                now = time.monotonic()
                rested_at = max(rested_at, now - SCANS_BEFORE_REST * owed) + owed
                if rested_at > now and watch.wait_at_most(rested_at - now, scanner.binaries, wake):
                    return

    def _outdated(self) -> list[Path]:
        return [
            path
            for path, stamp in self._finder.binaries.items()
            if path not in self._files or self._files[path].stamp != stamp
        ]

    def _read(
        self,
        path: Path,
        stamp: watch.Stamp,
        advance: Callable[[list[Kernel], float], None],
    ) -> _File:
        try:
            found, stage = read_each_cubin(path, advance), stage_of(path)
        except BadInputError as error:
            unread = Diagnostic("warning", str(error), hides_kernels=True)
            found, stage = BinaryReport(Report((), (unread,))), Stage.OBJECT
        report = found.report
        damage = [each for each in report.diagnostics if each.severity == "warning"]
        last = self._files.get(path)
        if last and last.binary.kernels and (damage or watch.stamp(path) != stamp):
            why = "Its kernels are shown as they were when it could last be read."
            notes = tuple(replace(each, explanation=why) for each in damage)
            return replace(last, stamp=stamp, diagnostics=notes)
        # Most of a build's objects are host code, so only a root gets the "no device code" note.
        host_only = no_device_code(path) in report.diagnostics
        expected = () if path in self._finder.roots else (no_device_code(path),)
        notes = tuple(each for each in report.diagnostics if each not in expected)
        defines = callable_functions(found.unlinked)
        binary = BinaryFile(path, stage, _latest_time(stamp), report.kernels, defines)
        return _File(stamp, binary, notes, host_only, found.unlinked)

    def _show(self, progress: Progress, path: Path, rows: list[Kernel], fraction: float) -> None:
        """Calls `progress` with the kernels read so far, unless the last call was too recent."""
        first_rows = bool(rows) and not self._rows_shown
        if time.monotonic() < self._next_progress and not first_rows:
            return
        report = self._report()
        if path not in self._files:  # a file being reread keeps its old kernels until it is done
            # A second copy of a listed kernel is held back until its whole file is read.
            listed = {(kernel.symbol, kernel.arch) for kernel in report.kernels}
            fresh = [k for k in rows if (k.symbol, k.arch) not in listed] if listed else rows
            report = replace(report, kernels=(*report.kernels, *fresh))
        self._rows_shown = bool(report.kernels)
        progress(report, fraction)
        pause = max(SHORTEST_PAUSE, _PAUSE_PER_ROW * len(report.kernels))
        self._next_progress = time.monotonic() + pause

    def _report(self) -> Report:
        files = [self._files[path] for path in self._finder.binaries if path in self._files]
        # An LTO object needs no note once a newer program gives its kernels' figures.
        programs = [file.binary for file in files if file.binary.stage is Stage.PROGRAM]
        linked_at = max((each.modified_ns for each in programs if each.kernels), default=0)
        settled = {
            only_lto(file.binary.path)
            for file in files
            if file.diagnostics and file.binary.modified_ns <= linked_at
        }
        rows = current_rows([file.binary for file in files])
        notes = (
            replace(each, file=str(file.binary.path)) if each.hides_kernels else each
            for file in files
            for each in file.diagnostics
            if each not in settled
        )
        unlinked = [unit for file in files for unit in file.unlinked]
        return tie_callees(Report(rows, tuple(notes)), unlinked)


def callable_functions(units: Iterable[Unit]) -> frozenset[str]:
    """Returns the device functions that other files can call in these unlinked cubins."""
    functions = (function for unit in units for function in unit.functions.values())
    return frozenset(f.own.symbol for f in functions if f.is_visible and not f.is_kernel)


def _latest_time(stamp: watch.Stamp) -> int:
    """Returns a file's modification time in nanoseconds, rounded up if it looks truncated.

    CMake's install step truncates times to whole seconds. Without the rounding, an installed
    program could look older than its own object files.
    """
    modified = stamp[0] if stamp else 0
    return modified if modified % _SECOND_NS else modified + _SECOND_NS - 1
