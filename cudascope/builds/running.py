"""Runs a build once, and gathers what it prints and what its compiles record."""

import re
import shlex
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from cudascope.builds.attached import prints_to_terminal, run_attached
from cudascope.builds.compiles import Compile, parse_record
from cudascope.builds.tracing import Trace
from cudascope.model.problems import UnavailableError, uncancellable
from cudascope.readers.log import LogParser
from cudascope.system import processes

KEPT_OUTPUT = 256 << 10

# CMake's "[ 42%] Building ..." and ninja's "[3/17] ...".
_STEP = re.compile(r"^\s*\[ *(\d{1,9})(?:%|/([1-9]\d{0,8}))\]", re.M)
_PAUSE_BETWEEN_READS = 0.2


class BuildRun:
    """One run of a build command.

    An `attached` build runs in the foreground, as if the user had typed it. Otherwise it runs in
    the background, as it does after a save, and can be cancelled.
    """

    def __init__(
        self, command: Sequence[str], folder: Path, scratch: Path, *, attached: bool
    ) -> None:
        self._command, self._folder, self._attached = command, folder, attached
        self.name = f"{shlex.join(command)} in {folder}"
        self.started_ns = time.time_ns()
        self.trace = Trace(scratch)
        self.compiles: list[Compile] = []
        self.log = LogParser()
        self.tail = processes.Tail(KEPT_OUTPUT)
        self._of_failures = processes.Tail(KEPT_OUTPUT)  # what failed compiles printed
        self.progress: float | None = None
        self.why_untraced: str | None = None
        self.lost_its_trace = False
        self._next_read, self._ends_a_line = 0.0, False

    def run(self, on_output: Callable[[str], None]) -> int | None:
        """Runs the build, and returns its exit code.

        `on_output` is called with each piece of output, and periodically with "" while there is
        none.
        """

        def take(text: str) -> None:
            self.tail.add(text)
            self.log.feed(text)
            if text:
                self._ends_a_line = text.endswith("\n")
            elif self._ends_a_line:
                # The build has gone quiet, so its last message is complete.
                self.log.finish()
            for done, steps in _STEP.findall(text)[-1:]:
                self.progress = min(1, int(done) / int(steps or 100))
            if time.monotonic() >= self._next_read:
                self._read_records()
            on_output(text)

        try:
            environment = self.trace.environment(self._folder, follows_saves=not self._attached)
        except UnavailableError as problem:
            environment, self.why_untraced = {}, str(problem)
        try:
            if self._attached:
                exit_code = run_attached(self._command, environment, take)
            else:
                exit_code = processes.run(
                    self._command,
                    folder=self._folder,
                    environment=environment,
                    on_output=take,
                    keep=1,
                ).exit_code
        finally:
            self.log.finish()
            self._read_records()
            self.lost_its_trace = self.trace.was_deleted
        # Output that went straight to the terminal was not read, so take errors from the records.
        # In a build that passes, a failed compile is only a test of the compiler.
        if exit_code and self._attached and prints_to_terminal():
            self.log.feed(self._of_failures.text)
            self.log.finish()
        return exit_code

    def _read_records(self) -> None:
        self.trace.read_events()
        with uncancellable():  # reading a record deletes it, so stopping here would lose it
            for record in self.trace.new_records():
                if not record["outputs"]:
                    self._of_failures.add(record["printed"])
                elif (made := parse_record(record, self.name)).outputs:
                    self.compiles.append(made)
        self._next_read = time.monotonic() + _PAUSE_BETWEEN_READS
