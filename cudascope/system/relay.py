"""Copies a command's output to stderr unchanged, while letting cudascope read it too.

It imports only modules built into Python, because every nvcc call in a recorded build loads it.
"""

import os
import select
import termios

_PIPE_CAPACITY = 1 << 20  # the most that Linux lets a pipe grow to
_OUTPUT_MODES = 1  # the index of the output flags in termios.tcgetattr's result


class Relay:
    """Copies a command's output to the descriptor `target`, and lets the caller read it too.

    The command must write to the descriptor `self.entry`. That is a pseudo-terminal if `target` is
    a terminal, and a pipe otherwise.
    """

    def __init__(self, target: int) -> None:
        self._target = target
        self._is_terminal = os.isatty(target)
        try:
            self._exit, self.entry = _terminal_like(target) if self._is_terminal else os.pipe()
        except (OSError, termios.error):  # such as in a sandbox with no /dev/pts
            self._is_terminal = False
            self._exit, self.entry = os.pipe()
        self._poller = select.poll()
        self._poller.register(self._exit, select.POLLIN)
        self.is_open = True

    def pass_on(self, seconds: float) -> bytes:
        """Waits up to `seconds` for the command's output, then copies it on and returns it.

        The relay closes once every writer has closed its end. It also closes if its target
        descriptor can't be written, which makes the command's later writes fail.
        """
        data = b""
        try:
            if self._is_terminal:
                termios.tcsetwinsize(self._exit, termios.tcgetwinsize(self._target))
            if self._poller.poll(seconds * 1000):
                data = os.read(self._exit, _PIPE_CAPACITY)
                _write_all(self._target, data)
                if not data:
                    self._close()
        except (OSError, termios.error):
            self._close()
        return data

    def finish(self) -> bytes:
        """Copies the remaining output to the target, and returns that output.

        Call it once the command has ended and `entry` is closed.
        """
        rest = b""
        while self.is_open and len(rest) < _PIPE_CAPACITY and (data := self.pass_on(0)):
            rest += data
        # A background process still has `entry` open. Hand the copying to a `cat`, which can
        # outlive cudascope.
        if self.is_open:
            streams = [
                (os.POSIX_SPAWN_DUP2, self._exit, 0),
                (os.POSIX_SPAWN_DUP2, self._target, 1),
                (os.POSIX_SPAWN_OPEN, 2, os.devnull, os.O_WRONLY, 0),
            ]
            os.posix_spawn("/bin/cat", ["cat"], {}, file_actions=streams)
            self._close()
        return rest

    def _close(self) -> None:
        self.is_open = False
        os.close(self._exit)


def _terminal_like(real: int) -> tuple[int, int]:
    """Opens a pseudo-terminal with the size and modes of `real`, and returns its two ends."""
    modes, size = termios.tcgetattr(real), termios.tcgetwinsize(real)
    modes[_OUTPUT_MODES] &= ~termios.OPOST  # the real terminal will turn \n into \r\n
    reading, writing = os.openpty()
    termios.tcsetattr(writing, termios.TCSANOW, modes)
    termios.tcsetwinsize(writing, size)
    return reading, writing


def _write_all(target: int, data: bytes) -> None:
    while data:
        try:
            data = data[os.write(target, data) :]
        except BlockingIOError:
            poller = select.poll()
            poller.register(target, select.POLLOUT)
            poller.poll()
