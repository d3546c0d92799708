"""Runs a program as the user's shell would: same terminal, streams, signals and exit code."""

import ctypes
import os
import re
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from msgspec import Struct

from cudascope.model.problems import BadInputError
from cudascope.system.inherited import inheritable_descriptors, inherited

_PASSED_ON = {
    *(signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGHUP),
    *(signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM, signal.SIGXCPU),
    *(signal.SIGABRT, signal.SIGIO, signal.SIGPROF, signal.SIGPWR, signal.SIGVTALRM),
    *range(signal.SIGRTMIN, signal.SIGRTMAX + 1),
}
_PR_SET_PDEATHSIG = 1
_POLL_SECONDS = 0.05  # also how long to wait for a signal to reach the whole process group
_GRACE_SECONDS = 3


class Ending(Struct, frozen=True):
    return_code: int  # -n for signal n
    timed_out: bool = False  # it ran out of time, and was told to end

    @property
    def exit_code(self) -> int:
        """The exit code as a shell gives it: 128 + n for signal n."""
        return 128 - self.return_code if self.return_code < 0 else self.return_code


_ENDINGS: ContextVar[list[Ending] | None] = ContextVar("endings", default=None)


@contextmanager
def noting_endings() -> Iterator[list[Ending]]:
    """Yields a list that gains an `Ending` each time a foreground program ends in the `with` body.

    This lets the caller read a program's exit code even after an exception.
    """
    endings: list[Ending] = []
    token = _ENDINGS.set(endings)
    try:
        yield endings
    finally:
        _ENDINGS.reset(token)


def note_ending(ending: Ending) -> None:
    if (endings := _ENDINGS.get()) is not None:
        endings.append(ending)


class _Witness:
    """Detects whether a signal was sent to our whole process group, or only to cudascope.

    It keeps an idle process in the group, and checks which signals that process receives. A signal
    sent to the group has already reached the user's program, so it must not be forwarded.
    """

    def __init__(self) -> None:
        self._process = self._start()

    def take_signals(self) -> set[int]:
        """Returns the signals sent to our whole process group since the last call."""
        status = Path(f"/proc/{self._process.pid}/status").read_text()
        pending = sum(int(mask, 16) for mask in re.findall(r"ShdPnd:\s+(\w+)", status))
        # The idle process blocks these signals, so they stay pending. Start a fresh one.
        if pending:
            before, self._process = self._process, self._start()
            before.communicate()
        return {number for number in _PASSED_ON if pending >> number - 1 & 1}

    def close(self) -> None:
        self._process.communicate()

    def _start(self) -> subprocess.Popen[bytes]:
        before = signal.pthread_sigmask(signal.SIG_BLOCK, _PASSED_ON)  # a child inherits the mask
        try:
            quiet = subprocess.DEVNULL
            return subprocess.Popen(["/bin/cat"], stdin=subprocess.PIPE, stdout=quiet, stderr=quiet)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)


def run_in_foreground(
    command: Sequence[str],
    environment: Mapping[str, str],
    *,
    stdout_to_stderr: bool,
    timeout: float | None = None,
    on_signal: Callable[[int], None] = lambda _: None,
    on_start: Callable[[], None] = lambda: None,
) -> int | None:
    """Runs a program, and returns its exit code. That is -n for signal n, and None for a timeout.

    Signals sent to cudascope are passed on to the program. `on_signal` is called with each signal's
    number, and with 0 at the timeout. `on_start` is called once the program has started.
    """
    prctl, received = ctypes.CDLL(None).prctl, list[int]()
    at_start = inherited()
    # Descriptors opened since start-up, as by a C library. The program must not inherit them.
    ours = inheritable_descriptors() - at_start.descriptors

    def tell(number: int) -> None:
        try:
            on_signal(number)
        except Exception as error:  # raise it later, since exiting now would kill the program
            cleanup.callback(_raise, error)

    def in_child() -> None:
        # We can't pass on a SIGKILL, so have Linux kill the program when cudascope dies.
        prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        for number, handler in before.items():
            signal.signal(number, signal.SIG_IGN if handler == signal.SIG_IGN else signal.SIG_DFL)
        if at_start.ignores_children:
            signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        for descriptor in ours:
            with suppress(OSError):
                os.set_inheritable(descriptor, False)

    with ExitStack() as cleanup:
        # Skip signals whose handler was set from C. Python sees it as None, and can't restore it.
        numbers = [each for each in _PASSED_ON if signal.getsignal(each) is not None]
        before = {n: signal.signal(n, lambda n, _: received.append(n)) for n in numbers}
        for number, handler in before.items():
            cleanup.callback(signal.signal, number, handler)
        try:
            child = subprocess.Popen(
                command,
                env={**os.environ, **environment},
                stdout=2 if stdout_to_stderr else None,
                close_fds=False,  # MPI launchers and shells hand down descriptors of their own
                preexec_fn=in_child,
            )
        except OSError as error:
            raise BadInputError(f"can't run {command[0]}: {error.strerror}") from None
        witness = _Witness()
        cleanup.callback(witness.close)
        ended = _watch_for_exit(child)
        on_start()
        deadline = None if timeout is None else time.monotonic() + timeout
        while not ended.wait(_POLL_SECONDS) or received:
            if received:
                _pass_on(received, child, witness, tell)
            elif deadline is not None and time.monotonic() > deadline:
                tell(0)
                child.terminate()
                if not ended.wait(_GRACE_SECONDS):
                    child.kill()
                note_ending(Ending(child.wait(), timed_out=True))
                return None
        note_ending(Ending(child.wait()))
        return child.returncode


def _raise(error: Exception) -> None:
    raise error


def _pass_on(
    received: list[int],
    child: subprocess.Popen[bytes],
    witness: _Witness,
    on_signal: Callable[[int], None],
) -> None:
    """Forwards the signals in `received` to `child`, and empties the list.

    A signal is not forwarded if the child already got it through our process group. `on_signal` is
    called either way.
    """
    time.sleep(_POLL_SECONDS)
    for_everyone = witness.take_signals()
    numbers = dict.fromkeys(received.pop(0) for _ in range(len(received)))
    for number in numbers:
        on_signal(number)
        has_left_our_group = child.poll() is None and os.getpgid(child.pid) != os.getpgrp()
        # A signal sent to our whole process group has already reached a child in that group.
        if number not in for_everyone or has_left_our_group:
            child.send_signal(number)


def _watch_for_exit(child: subprocess.Popen[bytes]) -> threading.Event:
    """Returns an event that is set as soon as `child` exits.

    `child.wait(timeout)` would notice up to 20 ms later, since it sleeps between checks.
    """
    ended = threading.Event()

    def watch() -> None:
        # WNOWAIT leaves the child a zombie, so a signal for it can't reach a reused pid.
        with suppress(ChildProcessError):  # `child.poll()` has already reaped it
            os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT)
        ended.set()

    threading.Thread(target=watch, daemon=True).start()
    return ended
