"""Records the descriptors and signal settings that this process started with.

The user's program gets the same ones.
"""

import os
import signal
import sys
from contextlib import suppress
from functools import cache
from typing import NamedTuple

_LOCALE = b"LC_CTYPE"


class Inherited(NamedTuple):
    descriptors: frozenset[int]  # other than stdin, stdout and stderr
    ignores_children: bool  # SIGCHLD was ignored


@cache
def inherited() -> Inherited:
    """Returns the open descriptors and the SIGCHLD setting that this process started with.

    Call it first thing at start-up, since the first call also makes three repairs:
    - It opens /dev/null in place of a closed stdin, stdout or stderr.
    - It stops ignoring SIGCHLD, so that children's exit codes can be read.
    - It undoes any change that Python made to LC_CTYPE, which children would inherit.
    """
    _undo_locale_coercion()
    _fill_closed_streams()
    # While SIGCHLD is ignored, Linux discards each child's exit code.
    ignores_children = signal.getsignal(signal.SIGCHLD) == signal.SIG_IGN
    if ignores_children:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    return Inherited(inheritable_descriptors(), ignores_children)


def inheritable_descriptors() -> frozenset[int]:
    """Returns the open descriptors above 2 that a child process would inherit."""
    found = set()
    with suppress(OSError):
        for descriptor in map(int, os.listdir("/proc/self/fd")):  # noqa: PTH208
            with suppress(OSError):  # the descriptor that listdir used is closed by now
                if descriptor > 2 and os.get_inheritable(descriptor):
                    found.add(descriptor)
    return frozenset(found)


def _undo_locale_coercion() -> None:
    """Restores the LC_CTYPE environment variable to the value that this process was given.

    Python overwrites the variable at start-up if the locale is "C" or is not installed.
    """
    with suppress(OSError), open("/proc/self/environ", "rb") as file:  # noqa: PTH123
        for entry in file.read().split(b"\0"):
            name, _, value = entry.partition(b"=")
            if name == _LOCALE:
                os.environb[_LOCALE] = value
                return
        os.environb.pop(_LOCALE, None)


def _fill_closed_streams() -> None:
    """Opens /dev/null in place of a closed stdin, stdout or stderr.

    Otherwise the next file opened would get that stream's descriptor. A child process still finds
    the stream closed, and a write to a closed stdout still fails.
    """
    for number, name, mode, access in (
        (0, "stdin", "r", os.O_RDONLY),
        (1, "stdout", "w", os.O_RDONLY),
        (2, "stderr", "w", os.O_WRONLY),
    ):
        try:
            os.fstat(number)
        except OSError:
            os.open(os.devnull, access | os.O_CLOEXEC)  # takes the lowest free number
            setattr(sys, name, os.fdopen(number, mode, errors="backslashreplace", closefd=False))
