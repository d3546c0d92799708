"""Exits at once, after stopping child processes and removing temporary folders."""

import atexit
import os
import signal
import sys
from contextlib import nullcontext, suppress
from typing import NoReturn

_PR_SET_DUMPABLE = 4


def leave(code: int) -> NoReturn:
    """Stops the child processes, removes the temporary folders, and exits with `code` at once.

    For a `code` of -n, the process kills itself with signal n. That lets Ctrl+C stop a shell loop
    that is running cudascope.

    Python's normal shutdown is skipped because it is slow. It could also wait for a compile in
    another thread, or unload NVRTC while that compile is running.
    """
    # If this module was never imported, no child process was started.
    processes = sys.modules.get("cudascope.system.processes")
    with getattr(processes, "halted", nullcontext)():
        atexit._run_exitfuncs()  # removes the temporary folders
        if code < 0:
            _die_of(-code)
        os._exit(128 - code if code < 0 else code)


def _die_of(number: int) -> None:
    """Kills this process with signal `number`, without a core dump.

    If cudascope is PID 1 in a container, Linux ignores the signal and this function returns.
    """
    import ctypes  # slow to import

    # Our core dump would overwrite the program's. Setting the core size limit to 0 is not enough,
    # since Linux ignores that limit when it pipes dumps to a handler.
    ctypes.CDLL(None).prctl(_PR_SET_DUMPABLE, 0)
    # This fails for SIGKILL, and in any thread but the main one.
    with suppress(OSError, ValueError):
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {number})
    os.kill(os.getpid(), number)
