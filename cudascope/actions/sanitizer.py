"""Runs a command under compute-sanitizer, and picks out its first error."""

import os
import re
from collections.abc import Sequence, Set
from contextlib import suppress
from pathlib import Path
from typing import Literal, cast

from msgspec import Struct
from msgspec.structs import replace

from cudascope.actions.workbench import Workbench
from cudascope.compiler.nvcc import find_tool
from cudascope.gpu.hook.library import limits_only_library
from cudascope.gpu.hook.running import Attached, Captured, limit_variables
from cudascope.model.launches.limits import LIMITS, Limits
from cudascope.model.launches.origin import Access, SourceLine, Tool
from cudascope.model.problems import UnavailableError
from cudascope.model.sizes import format_size
from cudascope.readers.call_sites import is_users, with_text
from cudascope.readers.sanitizer_log import END_OF_MESSAGE, SanitizerLog, read_sanitizer_log
from cudascope.system import processes
from cudascope.system.foreground import run_in_foreground

_PLACE = re.compile(r" in (?P<file>.+?):(?P<line>\d+)(?: \[\d+ hazards\])?$", re.M)
_ACCESS = re.compile(r"Invalid __(\w+)__ (read|write|atomic) of size (\d+)")
_THREAD = re.compile(r"by thread \(([\d,]+)\) in block \(([\d,]+)\)")
_ADDRESS = re.compile(r"(?:Address|Access (?:to|at)) (0x[0-9a-f]+)")
_NEAREST = re.compile(
    r"is ([\d,]+) bytes (after|before) the nearest allocation at \S+ of size ([\d,]+)"
)
_LINES_OF_AN_ERROR = 8
_MOST_FAILED_CALLS = 5


class SanitizerReport(Struct, frozen=True, kw_only=True):
    tool: Tool = "memcheck"
    exit_code: int | None  # the program's; None if it was stopped, or its exit was not seen
    error: str | None = None  # the first error, as the sanitizer printed it
    file: str | None = None
    line: int | None = None
    source: str | None = None
    access: Access | None = None
    failure: str | None = None  # why the sanitizer may have missed errors
    # A few failed CUDA calls that lost no work. A failed launch or copy goes in `error` instead.
    failed_calls: tuple[str, ...] = ()
    caveat: str | None = None  # what a clean result does not cover
    limits: Limits = {}  # the requested limits, as the driver granted them
    limits_not_set: tuple[str, ...] = ()

    @property
    def is_incomplete(self) -> bool:
        """Whether the sanitizer failed, or a limit that the user asked for could not be set."""
        return bool(self.failure or self.limits_not_set)

    @property
    def ok(self) -> bool:
        return self.error is None and self.exit_code == 0 and not self.is_incomplete


class SanitizerFault(Struct, frozen=True):
    symbol: str
    source: SourceLine | None
    access: Access | None


def find_sanitizer(bench: Workbench) -> str | None:
    return find_tool("compute-sanitizer", bench.nvcc)


def report_of(log: SanitizerLog, tool: Tool) -> SanitizerReport:
    """Builds a report of the first error in a sanitizer log. The caller fills in the exit code."""
    error = next(iter(log.errors), None)
    place = _place_of(error or "")
    return SanitizerReport(
        tool=tool,
        exit_code=None,
        error=error and "\n".join(error.splitlines()[:_LINES_OF_AN_ERROR]),
        file=place.file if place else None,
        line=place.line if place else None,
        source=place.text if place else None,
        access=_access_in(error or ""),
        failed_calls=tuple(dict.fromkeys(log.other_failed_calls))[:_MOST_FAILED_CALLS],
    )


def read_fault(log: str, symbols: Set[str]) -> SanitizerFault | None:
    """Returns the kernel, source line and bad memory access of a sanitizer log's first error.

    Returns None if there is no error, or if its kernel is not one of `symbols`.
    """
    first = next(iter(read_sanitizer_log(log).errors), "").partition("Saved host backtrace")[0]
    named = [word for word in re.findall(r"\w+", first) if word in symbols]
    return SanitizerFault(named[-1], _place_of(first), _access_in(first)) if named else None


def _access_in(error: str) -> Access | None:
    what, who, address = (each.search(error) for each in (_ACCESS, _THREAD, _ADDRESS))
    if not (what and who):
        return None
    thread, block = (tuple(map(int, each.split(","))) for each in who.groups())
    kind = cast(Literal["read", "write", "atomic"], what[2])
    is_misaligned = "is misaligned" in error
    where = f"at the misaligned address {address[1]}" if address and is_misaligned else None
    if nearest := _NEAREST.search(error):
        distance, size = (format_size(int(nearest[at].replace(",", ""))) for at in (1, 3))
        side = "past the end" if nearest[2] == "after" else "before the start"
        where = f"{distance} {side} of an allocation of {size}"
    return Access(
        kind, what[1], int(what[3]), address and address[1], thread, block, where, is_misaligned
    )


def _place_of(error: str) -> SourceLine | None:
    places = [SourceLine(file, int(line)) for file, line in _PLACE.findall(error)]
    # A fault inside an intrinsic or a library's template belongs to the line that called it.
    place = next(iter([each for each in places if is_users(each.file)] or places), None)
    return with_text(place) if place else None


class Sanitizer:
    """Runs a command under compute-sanitizer, with the given CUDA limits.

    The hook can't be loaded together with the sanitizer, so a preloaded library sets the limits.
    """

    def __init__(self, bench: Workbench, limits: Limits, tool: Tool = "memcheck") -> None:
        if not (path := find_sanitizer(bench)):
            raise UnavailableError(
                "compute-sanitizer is not installed; it comes with the CUDA toolkit"
            )
        self._bench, self._path, self._limits = bench, path, limits
        self._tool, self._log_file = tool, Path(bench.scratch.name, "sanitizer")
        self._help = processes.run([path, "--help"]).output
        self.log = ""
        self.granted: Limits = {}

    def takes(self, option: str) -> bool:
        return option in self._help.split()

    @property
    def limits_not_set(self) -> tuple[str, ...]:
        return tuple(key for key in self._limits if key not in self.granted)

    def run_to_first_error(
        self, options: list[str], command: Sequence[str], streams: Captured
    ) -> int | None:
        """Like `run`, but stops the command at the sanitizer's first error, which can save time."""

        def look(_: str) -> None:
            log = self._log_file.read_text("utf-8", "replace")
            if read_sanitizer_log(log.rpartition(END_OF_MESSAGE)[0]).errors:
                raise _FoundError

        quiet = ["--report-api-errors", "no"] if self._tool == "memcheck" else []
        options = ["--print-limit", "1", "--show-backtrace", "device", *quiet, *options]
        return self.run(options, command, replace(streams, on_output=look))

    def run(
        self, options: list[str], command: Sequence[str], streams: Attached | Captured
    ) -> int | None:
        """Runs `command` under the sanitizer, and fills in `log` and `granted`.

        Returns the sanitizer's own exit code, -n for signal n, or None if it was stopped.
        """
        log, readings = self._log_file, Path(self._bench.scratch.name, "limits")
        log.write_text("")
        readings.write_text("")
        environment = limit_variables(self._limits)
        if self._limits:
            preload = f"{os.environ.get('LD_PRELOAD', '')}:{limits_only_library()}".lstrip(":")
            environment |= {"LD_PRELOAD": preload, "CUDASCOPE_LIMITS_SET": str(readings)}
        # By default the sanitizer gives up on a program that takes a minute to start CUDA.
        whole = [self._path, *options, "--target-processes", "all", "--launch-timeout", "0"]
        if self._tool != "memcheck":
            whole += ["--tool", self._tool]
        if self.takes("--strip-paths"):  # before CUDA 12.8, paths are never stripped
            whole += ["--strip-paths", "no"]
        whole += ["--log-file", str(log).replace("%", "%%"), *command]
        self._bench.release_gpu()
        if isinstance(streams, Attached):
            to_stderr, timeout = streams.stdout_to_stderr, streams.timeout
            code = run_in_foreground(
                whole, environment, stdout_to_stderr=to_stderr, timeout=timeout
            )
        else:
            code = None
            with suppress(_FoundError):
                code = processes.run(
                    whole,
                    environment=environment,
                    stdin=streams.stdin,
                    timeout=streams.timeout,
                    on_output=streams.on_output,
                    keep=1,
                ).exit_code
        self.log = log.read_text("utf-8", "replace")
        self.granted = _granted(readings.read_text(), self._limits)
        return code


class _FoundError(Exception):
    pass


def _granted(readings: str, asked: Limits) -> Limits:
    """Returns the values that the driver granted for the limits in `asked`.

    `readings` is the text that limits_only.c wrote while the program ran. A limit is left out if it
    has no reading or could not be set.
    """
    rows = [tuple(map(int, line.split())) for line in readings.splitlines()]
    granted = {}
    for key in asked:
        own = [(error, value) for number, error, value in rows if number == LIMITS[key].number]
        # Each context has a row. Take the lowest value, unless some context couldn't set the limit.
        if own and not any(error for error, _ in own):
            granted[key] = min(value for _, value in own)
    return granted
