"""Reads the driver's version, and initialises the driver, through ctypes.

It avoids cuda.bindings, which loads slowly and may be too new for the driver.
"""

import ctypes
from contextlib import suppress

from cudascope.model.hardware.versions import Version
from cudascope.model.problems import UnavailableError


def driver_version() -> Version:
    """Returns the newest CUDA version that the driver supports."""
    version = ctypes.c_int()
    if _library().cuDriverGetVersion(ctypes.byref(version)) or not version.value:
        raise UnavailableError(
            "The libcuda.so.1 that loads is a toolkit's stub, not a driver. "
            "Take the stubs folder off LD_LIBRARY_PATH."
        )
    return version.value // 1000, version.value % 1000 // 10


def keep_driver_started() -> None:
    """Initialises the CUDA driver in this process, so that others start and exit CUDA faster.

    No context is created. A failure is ignored, since the processes that use CUDA will report it.
    """
    with suppress(UnavailableError):
        _library().cuInit(0)


def _library() -> ctypes.CDLL:
    try:
        return ctypes.CDLL("libcuda.so.1")
    except OSError:
        raise UnavailableError(
            "No NVIDIA driver is installed here (libcuda.so.1 did not load)."
        ) from None
