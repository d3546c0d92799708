"""Runs a build in the foreground, with the user's stdin, terminal and file descriptors."""

import codecs
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from cudascope.model.problems import BadInputError, UnavailableError
from cudascope.system.foreground import run_in_foreground
from cudascope.system.relay import Relay

_STDERR = 2
_POLL_SECONDS = 0.02
_ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def prints_to_terminal() -> bool:
    """Whether stderr is a terminal, in which case cudascope doesn't read the build's output.

    The build must write straight to a terminal, since a pager or a menu needs the real one.
    """
    return os.isatty(_STDERR)


def run_attached(
    command: Sequence[str], environment: Mapping[str, str], on_output: Callable[[str], None]
) -> int | None:
    """Runs the build in the foreground with its output on stderr, and returns its exit code.

    Another thread calls `on_output` with each piece of output, and periodically with "" while there
    is none. If stderr is a terminal, the output is not read, so `on_output` gets only "".
    """
    received: list[int] = []
    try:
        with _passing_on(on_output):
            return run_in_foreground(
                command, environment, stdout_to_stderr=True, on_signal=received.append
            )
    except BadInputError as problem:
        raise UnavailableError(str(problem)) from None
    finally:
        # The build got these signals first. Now that it has ended, let them stop cudascope too.
        for number in received:
            if number in _ENDING_SIGNALS:
                signal.raise_signal(number)


@contextmanager
def _passing_on(on_output: Callable[[str], None]) -> Iterator[None]:
    """Calls `on_output` with whatever is written to stderr during the `with` block.

    A background thread makes the calls, and passes "" at intervals when there is no new text. If
    stderr is a terminal, it is not read, so every call passes "".
    """
    sys.stderr.flush()
    real, decoder = os.dup(_STDERR), codecs.getincrementaldecoder("utf-8")("replace")
    relay = None if prints_to_terminal() else Relay(real)
    ended = threading.Event()
    failures: list[Exception] = []

    def follow() -> None:
        while not ended.is_set():
            data = b""
            if relay and relay.is_open:
                data = relay.pass_on(_POLL_SECONDS)
            else:
                ended.wait(_POLL_SECONDS)
            try:
                if not failures:
                    on_output(decoder.decode(data))
            except Exception as error:  # raised later, since the build needs its output read
                failures.append(error)

    if relay:
        os.dup2(relay.entry, _STDERR)
        os.close(relay.entry)
    follower = threading.Thread(target=follow, daemon=True)
    follower.start()
    try:
        yield
    finally:
        ended.set()
        os.dup2(real, _STDERR)  # this closes the relay's entry, which wakes the thread
        follower.join()
        rest = relay.finish() if relay else b""
        os.close(real)
    if failures:
        raise failures[0]
    on_output(decoder.decode(rest, final=True))
