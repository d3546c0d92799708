"""Manages the app's terminal: takes the keyboard, handles signals, and filters what is drawn."""

import asyncio
import gc
import os
import select
import signal
import stat
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress

from rich.segment import Segment
from textual.app import App, SuspendNotSupported
from textual.color import Color
from textual.filter import LineFilter

from cudascope.actions.exit import leave
from cudascope.model.escapes import harmless
from cudascope.render.glyphs import printable
from cudascope.tui.terminal.driver import Driver, ending

_ENDING_SIGNALS = (signal.SIGTERM, signal.SIGHUP, signal.SIGINT, signal.SIGQUIT)
_EXIT_SECONDS = 5  # after a signal, exit within this time even if the terminal is stalled
_POLL_SECONDS = 0.05


class Printable(LineFilter):
    """Strips control characters from everything drawn, so that text can't inject escape codes."""

    def __init__(self, *, ascii_only: bool) -> None:
        super().__init__()
        self._ascii_only = ascii_only

    def apply(self, segments: list[Segment], background: Color) -> list[Segment]:
        return list(printable(segments, ascii_only=self._ascii_only))


def stdin_is_piped() -> bool:
    return stat.S_IFMT(os.fstat(0).st_mode) in (stat.S_IFIFO, stat.S_IFREG)


def take_keyboard() -> int | None:
    """Puts the terminal on descriptor 0, so that keys can be read even if stdin is a pipe.

    Returns a descriptor for the original stdin, or None if there is no terminal.
    """
    if not (os.isatty(1) and os.isatty(2)) or os.environ.get("TERM") in ("dumb", "unknown"):
        return None
    for stale in ("COLUMNS", "LINES"):  # if set, these would hide the terminal's real size
        os.environ.pop(stale, None)
    if os.isatty(0):
        return 0
    try:
        terminal = os.open("/dev/tty", os.O_RDWR)
    except OSError:
        return None
    moved = os.dup(0)
    os.dup2(terminal, 0)
    os.close(terminal)
    return moved


def run_in_terminal(app: App[None]) -> int:
    """Runs the app, and returns its exit code.

    SIGTERM, SIGHUP, SIGINT and SIGQUIT are turned into an ordinary exit, because Textual does not
    clean up after a signal.
    """
    gc.freeze()  # scanning the imported modules for garbage would delay frames
    loop = asyncio.new_event_loop()

    def end(number: int, _: object) -> None:
        if not (ending.is_set() or loop.is_closed()):
            ending.set()
            loop.call_soon_threadsafe(app.exit, None, 128 + number)
            deadline = threading.Timer(_EXIT_SECONDS, leave, [128 + number])
            deadline.daemon = True
            deadline.start()

    # Plain signal handlers, since asyncio's can't run while a stalled connection blocks the loop.
    for number in _ENDING_SIGNALS:
        signal.signal(number, end)
    loop.add_signal_handler(signal.SIGTSTP, app.call_later, app.run_action, "suspend")
    app.driver_class = Driver
    with asyncio.Runner(loop_factory=lambda: loop) as runner:
        runner.run(app.run_async())
    return app.return_code or 0


def _pause_unless_ending() -> bool:
    """Sleeps briefly, then returns True to keep waiting, or False if the app is exiting."""
    # Poll, because `ending.wait()` could miss a signal handler that sets the event on this thread.
    time.sleep(_POLL_SECONDS)
    return not ending.is_set()


@contextmanager
def _outside(app: App[None]) -> Iterator[None]:
    """Suspends the TUI during the `with` body, so that another program can use the terminal."""
    with app.suspend():
        # The app's Ctrl+Z handler needs the event loop, which is blocked here.
        ours = signal.signal(signal.SIGTSTP, signal.SIG_DFL)
        try:
            yield
            with suppress(OSError):
                while _pause_unless_ending() and os.tcgetpgrp(0) != os.getpgrp():
                    os.killpg(0, signal.SIGTTOU)  # `bg` resumed us, so stop again until `fg`
        finally:
            signal.signal(signal.SIGTSTP, ours)


def suspend(app: App[None]) -> None:
    """Suspends the TUI and stops its process group, as Ctrl+Z does in any program.

    Linux ignores the stop if there is no shell that could resume the job.
    """
    with suppress(SuspendNotSupported), _outside(app), suppress(OSError):
        if os.tcgetpgrp(0) == os.getpgrp():
            os.killpg(0, signal.SIGTSTP)


def print_bare(app: App[None], text: str) -> None:
    """Prints `text` outside the TUI, on the terminal's normal screen, and waits for Enter.

    A long line can be copied from there with the mouse, without gaining line breaks.
    """
    with suppress(SuspendNotSupported), _outside(app), suppress(OSError):
        print(f"\n{harmless(text)}\n\nPress Enter to go back to cudascope.", flush=True)
        while _pause_unless_ending():
            if select.select([0], [], [], 0)[0]:
                os.read(0, 4096)
                break


def hand_over(
    app: App[None],
    command: Sequence[str],
    while_stopped: Callable[[], AbstractContextManager[None]],
) -> bool:
    """Suspends the TUI and runs `command`, such as an editor. Returns True if it exited with 0.

    Ctrl+Z stops both the command and cudascope. The context manager `while_stopped` is active
    during such a stop, so the caller can use it to release the GPU.
    """
    with suppress(SuspendNotSupported), _outside(app), subprocess.Popen(command) as program:
        signal.signal(signal.SIGTSTP, signal.SIG_IGN)  # the program decides what Ctrl+Z means
        while _pause_unless_ending() and program.poll() is None:
            if _is_stopped(program):
                with while_stopped():
                    _stop_with(program)
        signal.signal(signal.SIGTSTP, signal.SIG_DFL)
        program.terminate()
        return program.wait() == 0
    return False


def _is_stopped(program: subprocess.Popen[bytes]) -> bool:
    states = os.WSTOPPED | os.WEXITED  # without WEXITED, waitid fails once the program has ended
    change = os.waitid(os.P_PID, program.pid, states | os.WNOHANG | os.WNOWAIT)
    return change is not None and change.si_code == os.CLD_STOPPED


def _stop_with(program: subprocess.Popen[bytes]) -> None:
    """Stops cudascope too when Ctrl+Z has stopped `program`, so that the shell's prompt appears.

    Returns once cudascope and `program` are both running again.
    """
    if _is_stopped(program):
        signal.signal(signal.SIGTSTP, signal.SIG_DFL)
        os.killpg(0, signal.SIGTSTP)
        signal.signal(signal.SIGTSTP, signal.SIG_IGN)
    # Normally the shell has resumed the program along with us, and a second SIGCONT would blank
    # vim's screen. But with no shell to resume the job, Linux ignored our stop, and the program is
    # still stopped.
    if _is_stopped(program):
        program.send_signal(signal.SIGCONT)
