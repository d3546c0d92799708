"""Extends Textual's terminal driver to survive a dropped connection, and input that isn't UTF-8."""

import asyncio
import codecs
import locale
import os
import select
import signal
import threading
from concurrent.futures import wait
from contextlib import suppress
from typing import Any

from textual import events, screen
from textual._xterm_parser import XTermParser
from textual.app import App, ScreenStackError
from textual.drivers.linux_driver import LinuxDriver
from textual.widgets import Input

ending = threading.Event()  # a signal has asked the app to end

# Raise Textual's limit of 60 frames a second. Showing a result can take two frames, which at that
# rate is longer than the launch itself. A frame is still drawn only after a change.
screen.UPDATE_PERIOD = 1 / 250  # type: ignore[misc]

_KEY_PAUSE = 0.1  # seconds; after this, an Esc is a key and not the start of a sequence
_SETTLING_PAUSES = 20
_MOVES = {*"hjkl", "left", "down", "up", "right", "pageup", "pagedown"}


class _Screen:
    """The file that Textual draws to.

    It ignores write errors, which would kill Textual's writer thread and so hang the app.
    """

    def __init__(self) -> None:
        self._unsent = bytearray()

    def write(self, text: str) -> None:
        self._unsent += text.encode(errors="replace")
        if len(self._unsent) > select.PIPE_BUF:
            self.flush()

    def flush(self) -> None:
        with suppress(OSError):
            while self._unsent:
                select.select([], [2], [])  # another program may have made stderr non-blocking
                del self._unsent[: os.write(2, self._unsent)]
        self._unsent.clear()


class Driver(LinuxDriver):
    def __init__(self, app: App[Any], **options: Any) -> None:
        handlers = {each: signal.getsignal(each) for each in (signal.SIGTSTP, signal.SIGCONT)}
        super().__init__(app, **options)
        # Put our handlers back. Textual's handlers treat any SIGCONT as a resume, and lose the tty
        # settings.
        for number, handler in handlers.items():
            signal.signal(number, handler)
        self._file = _Screen()  # type: ignore[assignment]

    @property
    def _drawing(self) -> bool:
        """Whether the app is in control of the terminal, and so may write to it.

        It is False while the app is suspended. Writing to the terminal then would stop the process.
        """
        return self._writer_thread is not None and self._writer_thread.is_alive()

    def start_application_mode(self) -> None:
        if not ending.is_set():
            super().start_application_mode()  # type: ignore[no-untyped-call]

    def stop_application_mode(self) -> None:
        if self._drawing:
            super().stop_application_mode()

    def disable_input(self) -> None:
        if self._drawing:
            super().disable_input()

    def write(self, data: str) -> None:
        if self._drawing:
            super().write(data)

    def run_input_thread(self) -> None:
        """Reads the terminal, and passes its keys to the app.

        Textual's own version crashes on a byte that is not UTF-8, and spins once the terminal is
        gone.
        """
        latin = locale.getencoding().startswith("ISO")
        decoder = codecs.getincrementaldecoder(locale.getencoding() if latin else "utf-8")
        parser, decode = XTermParser(), decoder("replace").decode
        while not self.exit_event.is_set():
            text = ""
            if select.select([self.fileno], [], [], _KEY_PAUSE)[0]:
                if not (typed := _read(self.fileno)):
                    os.kill(os.getpid(), signal.SIGHUP)  # not every shell forwards the hang-up
                    return
                text = decode(typed)
            for message in (*(parser.feed(text) if text else ()), *parser.tick()):
                self.process_message(message)
                if isinstance(message, events.Key) and self._may_move_focus(message):
                    self._wait_for_its_effect()

    def _may_move_focus(self, key: events.Key) -> bool:
        """Whether `key` could move the focus. If so, later keys must wait until it is handled.

        It is False for cursor keys, and for text typed into an input box.
        """
        with suppress(ScreenStackError):  # the app is ending
            if isinstance(self._app.focused, Input) and (
                key.is_printable or key.key == "backspace"
            ):
                return False
        return key.key not in _MOVES

    def _wait_for_its_effect(self) -> None:
        """Blocks the input thread until the app has handled the last key, for at most two seconds.

        A slow link delivers keys in bursts. Without the wait, text typed after `/` would arrive
        before the filter box has opened.
        """
        settling = asyncio.run_coroutine_threadsafe(_settled(self._app), self._loop)
        for _ in range(_SETTLING_PAUSES):
            if self.exit_event.is_set() or wait([settling], _KEY_PAUSE).done:
                break
        settling.cancel()


async def _settled(app: App[Any]) -> None:
    """Waits until the app has handled its pending messages, and the focus has stopped moving."""
    before = None
    while (now := app.focused or app.screen) is not before:
        before = now
        for node in (app, *now.ancestors_with_self, app):
            reached = asyncio.Event()
            if node.call_later(reached.set):
                await reached.wait()


def _read(terminal: int) -> bytes:
    try:
        return os.read(terminal, 4096)
    except OSError:
        return b""
