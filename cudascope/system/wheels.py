"""Finds headers and libraries in the installed NVIDIA wheels.

After a switch between CUDA 12 and 13, installers leave the old version's wheels behind. Only one
version of the cuda-toolkit package can be installed, so that version decides which wheels are used.
"""

import ctypes
import importlib.util
from functools import cache
from pathlib import Path

from cudascope.model.hardware.versions import INSTALL_CUDA_12, INSTALL_CUDA_13, install_advice
from cudascope.model.problems import UnavailableError

_CUDA_13_FOLDER = "cu13"  # CUDA 12 has a folder for each wheel, such as cuda_nvrtc


class IncompleteSetError(UnavailableError):
    """Raised when one of NVIDIA's wheels is missing. Its message gives the install command.

    For example, the crt headers are missing if CUDA 12 was installed without cudascope's cu12
    extra.
    """

    def __init__(self, missing: str) -> None:
        self.cause = f"NVIDIA's CUDA {toolkit_major()} packages lack {missing}"
        self.command = INSTALL_CUDA_12 if toolkit_major() == 12 else INSTALL_CUDA_13

    def __str__(self) -> str:
        return f"{self.cause}. {install_advice(self.command)}"


@cache
def toolkit_major() -> int:
    return 12 if any(any(root.parent.glob("cuda_toolkit-12.*")) for root in _roots()) else 13


def wheel_file(pattern: str) -> Path:
    """Returns the first file in NVIDIA's wheels that matches `pattern`, such as include/cupti.h.

    The pattern is relative to a wheel's folder. Raises IncompleteSetError if nothing matches.
    """
    for root in _roots():
        for folder in sorted(root.iterdir()):
            if (folder.name == _CUDA_13_FOLDER) == (toolkit_major() == 13):
                for found in sorted(folder.glob(pattern)):
                    return found
    raise IncompleteSetError(pattern)


def include_folders(*headers: str) -> list[Path]:
    """Returns the include folders in NVIDIA's wheels that hold `headers`, such as "cupti.h"."""
    found = (wheel_file(f"include/{name}").parents[name.count("/")] for name in headers)
    return list(dict.fromkeys(found))


def device_include_folders() -> list[Path]:
    """Returns the include folders that device code needs: the runtime's and CCCL's."""
    # CUDA 13 moved CCCL into a folder of its own.
    cccl = wheel_file("include/cub" if toolkit_major() == 12 else "include/cccl/cub").parent
    return [*include_folders("cuda_runtime.h", "crt/host_defines.h"), cccl]


def load_compilers() -> None:
    """Preloads CUDA 12's NVRTC and nvJitLink, if CUDA 12 is the installed toolkit.

    Without this, cuda-bindings would load the newest on disk, which may be left over from CUDA 13.
    """
    if toolkit_major() == 12:
        for name in ("libnvrtc.so.12", "libnvJitLink.so.12"):
            ctypes.CDLL(str(wheel_file(f"lib/{name}")))


def _roots() -> list[Path]:
    wheels = importlib.util.find_spec("nvidia")
    return list(map(Path, (wheels and wheels.submodule_search_locations) or ()))
