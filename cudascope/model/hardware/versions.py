"""Parses CUDA versions, and works out which toolkit suits a driver and a GPU."""

import re

from cudascope.model.hardware.gpu import Architecture
from cudascope.model.problems import BadInputError

Version = tuple[int, int]

INSTALL_CUDA_12 = 'pip install ".[cu12]"'
INSTALL_CUDA_13 = 'pip install ".[cu13]"'
OLDEST_DRIVER_TO_LAUNCH = (12, 0)
OLDEST_FOR_CUDA_13 = 75

_OLDEST_DRIVER = (11, 0)
_CUDA_OF_RELEASE = {
    **{450: (11, 0), 455: (11, 1), 460: (11, 2), 465: (11, 3), 470: (11, 4), 495: (11, 5)},
    **{510: (11, 6), 515: (11, 7), 520: (11, 8), 525: (12, 0), 530: (12, 1), 535: (12, 2)},
    **{545: (12, 3), 550: (12, 4), 555: (12, 5), 560: (12, 6), 565: (12, 7), 570: (12, 8)},
    **{575: (12, 9), 580: (13, 0), 590: (13, 1), 595: (13, 2), 610: (13, 3)},
}


class AtLeast(tuple[int, int]):
    """A CUDA version that means "this or later", for a driver too new to be in our table."""


def format_version(version: Version) -> str:
    return "{}.{}".format(*version)


def parse_driver(text: str) -> Version:
    """Returns a driver's CUDA version, given that version (12.4) or the driver's release (550).

    A release that isn't in the table gets the CUDA version of the nearest older release.
    """
    found = re.fullmatch(
        r"(?:cuda ?|r)?([0-9]{2,3})(?:\.([0-9]{1,3}))?(?:\.[0-9]+)?", text.strip().lower()
    )
    if found and (reached := [each for each in _CUDA_OF_RELEASE if each <= int(found[1])]):
        version = _CUDA_OF_RELEASE[max(reached)]
        return AtLeast(version) if int(found[1]) > max(_CUDA_OF_RELEASE) else version
    if found and _OLDEST_DRIVER[0] <= int(found[1]) < 100:
        return int(found[1]), int(found[2] or 0)
    raise BadInputError(
        f"{text!r} is not a driver that cudascope knows; give the CUDA version that nvidia-smi "
        f"shows, such as 12.4, from {format_version(_OLDEST_DRIVER)} on"
    )


def cuda_of_ptx(version: Version) -> Version:
    """Returns the oldest CUDA version that can read this PTX ISA version."""
    major, minor = version
    if major == 8 and minor >= 6:  # CUDA 12.6 added no new ISA version
        minor += 1
    return major + 4, minor


def why_unsuited(toolkit: int, driver: Version | None, arch: Architecture | None) -> str | None:
    """Says why this driver or GPU can't run code from the CUDA major version `toolkit`.

    Returns None if nothing known prevents it.
    """
    if driver and driver[0] < toolkit:
        return f"the driver supports CUDA {format_version(driver)} at most"
    if arch and toolkit >= 13 and arch.number < OLDEST_FOR_CUDA_13:
        return f"CUDA {toolkit} has dropped {arch.name}"
    return None


def mismatch(toolkit: int, driver: Version, arch: Architecture) -> str | None:
    """Says why the installed NVIDIA wheels can't launch on this GPU, and how to fix that.

    Returns None if they can.
    """
    if why := why_unsuited(toolkit, driver, arch):
        advice = install_advice(INSTALL_CUDA_12)
        return f"The CUDA {toolkit} packages are installed, but {why}. {advice}"
    return None


def install_advice(command: str) -> str:
    return f"In cudascope's clone, run: {command}"
