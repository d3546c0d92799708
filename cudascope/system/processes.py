"""Starts tools, builds and programs, and makes sure that their processes end with cudascope."""

import codecs
import os
import select
import subprocess
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from weakref import WeakSet

from msgspec import Struct

from cudascope.model.problems import CancelledError, UnavailableError, is_cancelled

Command = Sequence[str | Path]

MAX_KEPT_OUTPUT = 64 << 20
_POLL_MS = 50
_PIPE_CAPACITY = 1 << 20  # the most that Linux lets a pipe grow to, so one read empties it

_STOP_SECONDS = 4  # guardian.sh gives a process 2 seconds to obey SIGTERM
_TIDY_SECONDS = 0.5

_GUARDIAN = Path(__file__).absolute().with_name("guardian.sh")

# Counters that threads share. They are lists because append and pop are atomic.
_halting: list[object] = []
_running: list[object] = []
_callers: "WeakSet[threading.Thread]" = WeakSet()


class Finished(Struct, frozen=True):
    exit_code: int | None  # None after a timeout; negative for a signal
    output: str  # the end of stdout and stderr together


def run(
    command: Command,
    *,
    folder: Path | None = None,
    environment: Mapping[str, str] | None = None,
    stdin: Path | None = None,
    timeout: float | None = None,
    on_output: Callable[[str], None] | None = None,
    keep: int = MAX_KEPT_OUTPUT,
) -> Finished:
    """Runs a command, and returns its exit code and the last `keep` characters of its output.

    The command's input is the file `stdin`, or else empty. `environment` is added to cudascope's
    own environment. Any processes that the command leaves running are killed.

    `on_output` gets the output as it arrives, and "" at intervals while the command is silent.
    """
    tail, decoder = Tail(keep), codecs.getincrementaldecoder("utf-8")("replace")
    deadline = None if timeout is None else time.monotonic() + timeout
    with (
        _counted(command),
        _guarded(command, folder, environment or {}, stdin) as (process, output),
    ):
        for data, last in _pieces(process, output):
            text = decoder.decode(data, last)
            tail.add(text)
            if on_output:
                on_output(text)
            if _halting or is_cancelled():
                raise CancelledError(f"{command[0]} was stopped")
            if deadline is not None and time.monotonic() > deadline:
                break
        return Finished(process.returncode, tail.text)


@contextmanager
def halted() -> Iterator[None]:
    """Stops every running command, and waits briefly for the threads that ran them to clean up.

    No command can start during the `with` body.
    """
    _halting.append(None)
    try:
        deadline = time.monotonic() + _STOP_SECONDS
        while _running and time.monotonic() < deadline:
            time.sleep(0.01)
        deadline = time.monotonic() + _TIDY_SECONDS
        for thread in threading.enumerate():
            if thread in _callers and thread is not threading.current_thread():
                thread.join(max(0, deadline - time.monotonic()))
                _callers.discard(thread)
        yield
    finally:
        _halting.pop()


@contextmanager
def _counted(command: Command) -> Iterator[None]:
    """Registers a command as running during the `with` body, so that `halted()` waits for it.

    Raises CancelledError if commands are being halted, or if the user has cancelled the work.
    """
    _callers.add(threading.current_thread())
    _running.append(None)
    try:
        if _halting or is_cancelled():
            raise CancelledError(f"{command[0]} was stopped")
        yield
    finally:
        _running.pop()


class Tail:
    """The last `length` characters of a stream."""

    def __init__(self, length: int) -> None:
        self._length = length
        self._pieces: deque[str] = deque()
        self._held = 0

    def add(self, text: str) -> None:
        if text:
            self._pieces.append(text)
            self._held += len(text)
        while self._pieces and self._held - len(self._pieces[0]) >= self._length:
            self._held -= len(self._pieces.popleft())

    @property
    def text(self) -> str:
        return "".join(self._pieces)[-self._length :]


def _pieces(process: subprocess.Popen[bytes], output: int) -> Iterator[tuple[bytes, bool]]:
    """Yields the process's output as it arrives, as `(data, is_last)`, until the process ends.

    `data` is empty while the process is silent.
    """
    poller = select.poll()
    poller.register(output, select.POLLIN)
    while True:
        ended = process.poll() is not None
        ready = poller.poll(0 if ended else _POLL_MS)
        data = os.read(output, _PIPE_CAPACITY) if ready else b""
        yield data, ended
        # Don't wait for the pipe to close, since a background child may keep it open.
        if ended:
            return
        if ready and not data:
            with suppress(subprocess.TimeoutExpired):
                process.wait(_POLL_MS / 1000)


@contextmanager
def _guarded(
    command: Command, folder: Path | None, environment: Mapping[str, str], stdin: Path | None
) -> Iterator[tuple[subprocess.Popen[bytes], int]]:
    """Starts the command, and yields its process and the descriptor to read its output from.

    The script guardian.sh kills the command and its descendants when the `with` body ends, or if
    cudascope dies.
    """
    with ExitStack() as cleanup:
        output, writing_end = os.pipe()
        cleanup.callback(os.close, output)
        try:
            guardian = cleanup.enter_context(_start_guardian(output))
            process = subprocess.Popen(
                command,
                stdin=cleanup.enter_context(stdin.open("rb")) if stdin else subprocess.DEVNULL,
                stdout=writing_end,
                stderr=writing_end,
                cwd=folder,
                env={**os.environ, **environment},
                start_new_session=True,
            )
        except OSError as error:
            place = f" in {folder}" if folder and str(error.filename) == str(folder) else ""
            raise UnavailableError(f"can't run {command[0]}{place}: {error.strerror}") from None
        finally:
            os.close(writing_end)
        assert guardian.stdin is not None
        try:
            guardian.stdin.write(b"%d\n" % process.pid)
            yield process, output
        finally:
            if process.poll() is not None and not _has_members(process.pid):
                guardian.kill()  # no process is left, so skip the guardian's slow search of /proc
            guardian.communicate()
            process.kill()
            process.wait()


def _start_guardian(output: int) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        ["/bin/sh", _GUARDIAN],
        bufsize=0,
        stdin=subprocess.PIPE,
        # The guardian holds the read end of the command's output pipe. If cudascope dies, make can
        # then clean up without being killed by SIGPIPE.
        stdout=output,
        stderr=subprocess.DEVNULL,
        cwd="/",
        env={"PATH": os.pathsep.join([os.defpath, *os.get_exec_path()])},
        start_new_session=True,  # out of reach of Ctrl+C and a dropped connection
    )


def _has_members(session: int) -> bool:
    """Whether any process is still in the session."""
    for name in filter(str.isdigit, os.listdir("/proc")):  # noqa: PTH208
        with suppress(OSError):
            if os.getsid(int(name)) == session:
                return True
    return False
