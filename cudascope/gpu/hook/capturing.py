"""Picks the launch to capture, from the candidates at which the hook pauses the program."""

import mmap
import os
import socket
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from msgspec import Struct

from cudascope.gpu.hook.code import ProcessCode
from cudascope.gpu.hook.files import Log
from cudascope.gpu.hook.held_launch import NEVER, HeldLaunches
from cudascope.gpu.hook.layout import WINDOW_BYTES
from cudascope.gpu.hook.records import Records
from cudascope.gpu.hook.sockets import listening
from cudascope.model.kernels.kernel import Kernel
from cudascope.model.kernels.names import fit_name, full_name, stable_symbol
from cudascope.model.kernels.selection import matching_kernels
from cudascope.model.launches.capture import Capture
from cudascope.model.problems import ProblemError
from cudascope.system.storage import draft_beside

_NO_MATCH, _PART, _WHOLE = range(3)


class Wanted(Struct, frozen=True, kw_only=True):
    """Says which launch to capture, and the file to save it in."""

    kernel: str  # a name, a part of one, or a symbol
    path: Path
    nth: int = 1  # which of the kernel's launches to capture, per process, from `from_launch` on
    from_launch: int = 0
    rank: str | None = None
    retries: int = 0  # how many more launches to capture in its place, stopping at one that fails
    timeout: float | None = None  # a launch that runs for longer is saved as unfinished
    stop: bool = False  # end the program once there is nothing more to capture
    sources: tuple[Path, ...] = ()  # files that may give the names of the kernel's parameters


class Capturing:
    """Captures the launch that the user asked for, during one run of a program.

    If the user asks for "blur", a launch of blur_rows is saved provisionally. It is replaced if a
    kernel named exactly blur is launched later.
    """

    def __init__(self, wanted: Wanted, program: str) -> None:
        self.wanted, self._program = wanted, program
        self.saved: Capture | None = None
        self.problem: str | None = None  # why the launch could not be captured
        self.is_done = False
        self._best_match = _NO_MATCH
        self._tried_match = self._saved_match = _NO_MATCH
        self._most_launches = 0  # the most launches of the best-matching kernels in any one process
        self._kernels: dict[str, None] = {}
        self._is_saving = False  # one process saves at a time, since all copy through one file
        self._lock = threading.Lock()  # never held while waiting: a rank may be waiting for another
        self._draft = draft_beside(wanted.path)

    @property
    def why_none(self) -> str:
        """Says why no capture was saved."""
        name = self.wanted.kernel
        shown = fit_name(name) if name.startswith("_Z") else name
        if self.problem:
            return self.problem
        if self._best_match and self.wanted.nth > 1:
            times = "once" if self._most_launches == 1 else f"{self._most_launches:,} times"
            return f"{shown} was launched only {times}, not counting graphs."
        seen = ", ".join(map(fit_name, list(self._kernels)[:8]))
        others = f" It launched: {seen}{', …' if len(self._kernels) > 8 else '.'}" if seen else ""
        return f"The program did not launch {shown}, except perhaps in a graph.{others}"

    @contextmanager
    def serving(self, records: Records) -> Iterator[None]:
        with (records.folder / "window").open("w+b") as file:
            file.write(bytes(WINDOW_BYTES))  # on a full disk, a sparse file would give SIGBUS
            file.flush()
            window = mmap.mmap(file.fileno(), WINDOW_BYTES)

        def answer(peer: socket.socket) -> None:
            with suppress(ProblemError):  # the program has ended
                self._follow(HeldLaunches(peer, window), records)

        try:
            with listening(records.folder, "captures", answer, wait=True):
                yield
            if self.saved and self._saved_match < self._best_match:
                self.saved = None
            elif self.saved and self._saved_match == _PART:
                self._draft.replace(os.path.realpath(self.wanted.path))
        finally:
            self._draft.unlink(missing_ok=True)

    def _follow(self, held: HeldLaunches, records: Records) -> None:
        wanted, counts = self.wanted, Counter[int]()
        is_wanted_rank = wanted.rank in (None, Log(held.log_path).rank)
        code = ProcessCode(records.swaps, ())
        for number, kernel, symbol in held:
            match = _match(symbol, wanted.kernel) if is_wanted_rank else _NO_MATCH
            if number >= wanted.from_launch:
                counts[match] += 1
            if not self._note_launch(symbol, match, counts[match]):
                held.go_on(NEVER)
                continue
            if counts[match] >= wanted.nth and self._take_turn(match):
                try:
                    self._capture(held, kernel, symbol, number, code, records, match)
                finally:
                    self._end_turn(match, may_retry=counts[match] < wanted.nth + wanted.retries)
            if not (self.is_done and wanted.stop):  # else it stays blocked until it is killed
                held.go_on(wanted.from_launch)

    def _note_launch(self, symbol: str, match: int, count: int) -> bool:
        """Records a paused launch, and returns whether its kernel is still a candidate for capture.

        `match` says how well the kernel's name matches what the user typed: wholly, partly or not
        at all. `count` is how many launches in this process have had the same `match` value.
        """
        with self._lock:
            self._kernels[symbol] = None
            if match > self._best_match:
                self._best_match, self._most_launches, self.problem = match, 0, None
            if match < self._best_match or match <= self._tried_match:
                return False
            self._most_launches = max(self._most_launches, count)
            return True

    def _take_turn(self, match: int) -> bool:
        """Tries to claim the right to save a capture, and returns whether it succeeded.

        Only one process may save at a time. `match` ranks how well the kernel's name matches the
        one that the user typed.
        """
        with self._lock:
            # After a capture that won't be retried, only a better match of the name gets a turn.
            if self._is_saving or match <= self._tried_match:
                return False
            self._is_saving = True
            return True

    def _end_turn(self, match: int, *, may_retry: bool) -> None:
        with self._lock:
            self._is_saving = False
            if not (may_retry and self.saved and self.saved.has_result and not self.problem):
                self._tried_match, self.is_done = match, match == _WHOLE

    def _capture(
        self,
        held: HeldLaunches,
        kernel: int,
        symbol: str,
        number: int,
        code: ProcessCode,
        records: Records,
        match: int,
    ) -> None:
        from cudascope.gpu.hook.saving import Saver  # imports NumPy, which is slow

        wanted = self.wanted
        path = wanted.path if match == _WHOLE else self._draft
        try:
            saver = Saver(held, kernel, number, code, wanted.sources)
            self.saved = saver.save(path, self._program, records.asked, wanted.timeout)
            self._saved_match, self.problem = match, None
        except ProblemError as problem:
            self.problem = f"{fit_name(symbol)} can't be captured: {problem}."


def _match(symbol: str, wanted: str) -> int:
    if stable_symbol(symbol) == stable_symbol(wanted) or matching_kernels([Kernel(symbol)], wanted):
        return _WHOLE
    return _PART if wanted.lower() in full_name(symbol).lower() else _NO_MATCH
