"""Runs a build in the foreground, with the user's stdin, terminal and file descriptors."""

import codecs
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager

from cudascope.model.problems import BadInputError, UnavailableError
from cudascope.system.foreground import run_in_foreground
from cudascope.system.relay import Relay

_STDERR = 2
_POLL_SECONDS = 0.02
_ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def prints_to_terminal() -> bool:
    """Whether stderr is a terminal.

    If so, the build writes straight to it and cudascope doesn't read the output, because a pager or
    a menu in the build needs the real terminal.
    """
    return os.isatty(_STDERR)


def run_attached(
    command: Sequence[str], environment: Mapping[str, str], on_output: Callable[[str], None]
) -> int | None:
    """Runs the build in the foreground with its output on stderr, and returns its exit code.

    `on_output` gets a copy of the output, unless stderr is a terminal. It is called from another
    thread, and is passed "" now and then while there is no output.

    SIGINT, SIGTERM and SIGHUP go to the build first, and are raised again in this process once the
    build has ended.
    """
    received: list[int] = []
    try:
        with ExitStack() as cleanup:
            read: Callable[[], str] = _nothing
            if not prints_to_terminal():
                read = cleanup.enter_context(_stderr_relayed(on_output))
            cleanup.enter_context(_reading(read, on_output))
            return run_in_foreground(
                command, environment, stdout_to_stderr=True, on_signal=received.append
            )
    except BadInputError as problem:
        raise UnavailableError(str(problem)) from None
    finally:
        for number in received:
            if number in _ENDING_SIGNALS:
                signal.raise_signal(number)


def _nothing() -> str:
    """Sleeps briefly and returns "". It stands in for a read when there is no output to read."""
    time.sleep(_POLL_SECONDS)
    return ""


@contextmanager
def _stderr_relayed(on_rest: Callable[[str], None]) -> Iterator[Callable[[], str]]:
    """Copies stderr during the `with` block, and yields a function that reads from the copy.

    The output still reaches the real stderr. Any text that is unread when the block ends is passed
    to `on_rest`.
    """
    sys.stderr.flush()
    real = os.dup(_STDERR)
    relay, decoder = Relay(real), codecs.getincrementaldecoder("utf-8")("replace")
    os.dup2(relay.entry, _STDERR)
    os.close(relay.entry)
    try:
        yield lambda: decoder.decode(relay.pass_on(_POLL_SECONDS)) if relay.is_open else _nothing()
    finally:
        os.dup2(real, _STDERR)
        rest = relay.finish()
        os.close(real)
    on_rest(decoder.decode(rest, final=True))


@contextmanager
def _reading(read: Callable[[], str], on_output: Callable[[str], None]) -> Iterator[None]:
    """Runs a thread that calls `on_output(read())` in a loop, until the `with` block ends."""
    ended = threading.Event()
    failures: list[Exception] = []

    def follow() -> None:
        while not ended.is_set():
            text = read()
            try:
                if not failures:
                    on_output(text)
            except Exception as error:  # raised later, since the build needs its output read
                failures.append(error)

    follower = threading.Thread(target=follow, daemon=True)
    follower.start()
    try:
        yield
    finally:
        ended.set()
        follower.join()
    if failures:
        raise failures[0]
