"""Picks the launch to capture, from those that a running program's hook offers."""

import mmap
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

_NO_MATCH, _PART, _WHOLE = range(3)


class Wanted(Struct, frozen=True, kw_only=True):
    """Which launch to capture, and where to."""

    kernel: str  # a name, a part of one, or a symbol
    path: Path
    nth: int = 1  # counts the kernel's launches in one process, from `from_launch` on
    from_launch: int = 0
    rank: str | None = None
    retries: int = 0  # if the launch passes, how many more to capture in search of one that fails
    timeout: float | None = None  # after it, the launch is saved as unfinished
    stop: bool = False  # end the program once there is nothing more to capture
    sources: tuple[Path, ...] = ()  # files that may give the names of the kernel's parameters


class Capturing:
    """Captures the wanted launch during one run.

    A kernel whose name only contains the wanted text is captured in case no better one comes.
    """

    def __init__(self, wanted: Wanted, program: str) -> None:
        self.wanted, self._program = wanted, program
        self.saved: Capture | None = None
        self.problem: str | None = None  # why the launch could not be captured
        self.is_done = False
        self._best_match = _NO_MATCH
        self._tried_match = _NO_MATCH
        self._most_launches = 0  # of the best-matching kernels, in any one process
        self._kernels: dict[str, None] = {}
        self._lock = threading.Lock()  # the processes share one window, and one file

    @property
    def why_none(self) -> str:
        """Says why no capture was saved."""
        name = self.wanted.kernel
        shown = fit_name(name) if name.startswith("_Z") else name
        if self.problem:
            return self.problem
        if self._best_match and self.wanted.nth > 1:
            return f"{shown} was launched only {self._most_launches:,} times, not counting graphs."
        seen = ", ".join(map(fit_name, list(self._kernels)[:8]))
        others = f" It launched: {seen}{', …' if len(self._kernels) > 8 else '.'}" if seen else ""
        return f"The program did not launch {shown}, except perhaps in a graph.{others}"

    @contextmanager
    def serving(self, records: Records) -> Iterator[None]:
        with (records.folder / "window").open("w+b") as file:
            file.write(bytes(WINDOW_BYTES))  # not sparse, or a full disk would kill the program
            file.flush()
            window = mmap.mmap(file.fileno(), WINDOW_BYTES)

        def answer(peer: socket.socket) -> None:
            with suppress(ProblemError):  # the program has ended
                self._follow(HeldLaunches(peer, window), records)

        with listening(records.folder, "captures", answer, wait=True):
            yield

    def _follow(self, held: HeldLaunches, records: Records) -> None:
        wanted, counts = self.wanted, Counter[int]()
        is_wanted_rank = wanted.rank in (None, Log(held.log_path).rank)
        code = ProcessCode(records.swaps, ())
        for number, kernel, symbol in held:
            with self._lock:
                self._kernels[symbol] = None
                match = _match(symbol, wanted.kernel) if is_wanted_rank else _NO_MATCH
                if match > self._best_match:
                    self._best_match, self._most_launches = match, 0
                if match < self._best_match or match <= self._tried_match:
                    held.go_on(NEVER)
                    continue
                if number >= wanted.from_launch:
                    counts[match] += 1
                    self._most_launches = max(self._most_launches, counts[match])
                if counts[match] >= wanted.nth:
                    self._capture(held, kernel, symbol, number, code, records)
                    has_passed = self.saved is not None and self.saved.has_result
                    if not (has_passed and counts[match] < wanted.nth + wanted.retries):
                        self._tried_match, self.is_done = match, match == _WHOLE
                if not (self.is_done and wanted.stop):  # else it waits here to be stopped
                    held.go_on(wanted.from_launch)

    def _capture(
        self,
        held: HeldLaunches,
        kernel: int,
        symbol: str,
        number: int,
        code: ProcessCode,
        records: Records,
    ) -> None:
        from cudascope.gpu.hook.saving import Saver  # imports NumPy, which is slow

        wanted = self.wanted
        try:
            saver = Saver(held, kernel, number, code, wanted.sources)
            self.saved = saver.save(wanted.path, self._program, records.asked, wanted.timeout)
            self.problem = None
        except ProblemError as problem:
            self.problem = f"{fit_name(symbol)} can't be captured: {problem}."


def _match(symbol: str, wanted: str) -> int:
    if stable_symbol(symbol) == stable_symbol(wanted) or matching_kernels([Kernel(symbol)], wanted):
        return _WHOLE
    return _PART if wanted.lower() in full_name(symbol).lower() else _NO_MATCH
