"""Looks up the name and owner of a process id that NVML reports."""

import os
import pwd
import re
from contextlib import suppress
from functools import cache
from pathlib import Path

from cudascope.model.escapes import harmless, without_escapes
from cudascope.model.hardware.gpu import GpuProcess

PROC = Path("/proc")

_HOST_NAMESPACE = "pid:[4026531836]"  # Linux fixes this number, as PROC_PID_INIT_INO
_STATUS = re.compile(rb"Name:\t([^\n]*)\n.*?\nPPid:\t([0-9]+)\n.*?Uid:\t([0-9]+)", re.S)


def identify(pid: int, memory: int | None) -> GpuProcess:
    """Returns a GpuProcess for `pid`, with its name and user if they can be found."""
    # In a container, NVML may report the host's pids, so `pid` could name an unrelated process.
    # Trust it there only if the process has a GPU device file open.
    if not (_on_the_host() or _holds_a_gpu(pid)):
        return GpuProcess(pid, memory)
    if (status := _status(pid)) is None:  # it has ended, or /proc hides other users
        return GpuProcess(pid, memory, ours=False)
    # Show only its name, since a command line can hold secrets.
    name = harmless(without_escapes(status[1].decode(errors="replace"))).replace("\t", " ")
    return GpuProcess(pid, memory, name, _user_name(int(status[3])), _started_by_us(pid))


def _on_the_host() -> bool:
    with suppress(OSError):
        return str((PROC / "self/ns/pid").readlink()) == _HOST_NAMESPACE
    return False


def _holds_a_gpu(pid: int) -> bool:
    if pid == os.getpid():  # cudascope opens the device, but only its worker has a context
        return False
    with suppress(OSError):
        for descriptor in (PROC / f"{pid}/fd").iterdir():
            with suppress(OSError):
                if str(descriptor.readlink()).startswith("/dev/nvidia"):
                    return True
    return False


def _status(pid: int) -> re.Match[bytes] | None:
    with suppress(OSError):
        return _STATUS.match((PROC / f"{pid}/status").read_bytes())
    return None


def _started_by_us(pid: int) -> bool:
    while pid != os.getpid() and (status := _status(pid)):
        pid = int(status[2])
    return pid == os.getpid()


@cache
def _user_name(uid: int) -> str:
    try:
        return harmless(pwd.getpwuid(uid).pw_name)
    except KeyError:
        return str(uid)
