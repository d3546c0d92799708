"""Compiles the hook on first use, into the user's private cache."""

import json
from contextlib import suppress
from pathlib import Path

from cudascope.diagnosis.errors.codes import STICKY_CODES
from cudascope.gpu.driver_version import driver_version
from cudascope.gpu.hook.layout import c_declarations
from cudascope.model.launches.counters import (
    COUNTERS_ADDRESS,
    COUNTERS_SYMBOL,
    SILENT_CALLS,
    Counters,
)
from cudascope.model.problems import UnavailableError
from cudascope.system.native import native_library
from cudascope.system.wheels import include_folders, toolkit_major, wheel_file

_SOURCES = Path(__file__).with_name("c")


def require_driver() -> None:
    """Raises UnavailableError if there is no CUDA driver, or the installed CUPTI suits no GPU here.

    It does not raise if the machine has a driver but no GPUs.
    """
    if driver_version()[0] >= toolkit_major() and not _may_have_old_gpus():
        return
    from cudascope.gpu import devices  # loads cuda.bindings, which is slow

    machine = devices.survey()
    if machine.gpus and all(gpu.mismatch for gpu in machine.gpus):
        raise UnavailableError(machine.gpus[0].mismatch)


def _may_have_old_gpus() -> bool:
    """Returns whether a GPU here could be older than sm_75, without starting CUDA.

    NVIDIA's open kernel module drives only sm_75 and later.
    """
    with suppress(OSError):
        return "Open Kernel Module" not in Path("/proc/driver/nvidia/version").read_text()
    return True


def hook_library() -> Path:
    sources = sorted(_SOURCES.iterdir())
    return native_library("hook", sources, flags=hook_flags(), libraries=["-ldl", "-pthread"])


def hook_flags() -> list[str]:
    """Returns the flags for compiling the hook, with a -D for each constant shared with Python."""
    cupti = wheel_file("lib/libcupti.so.*")
    includes = include_folders("cupti.h", "cuda.h", "crt/host_defines.h")
    defines = {
        "RECORD_LAYOUT": c_declarations(),
        "PRINTFS_SLOT": Counters.__struct_fields__.index("printfs"),
        "COUNTERS_ADDRESS": COUNTERS_ADDRESS,
        "COUNTERS_SYMBOL": f'"{COUNTERS_SYMBOL}"',
        "CUPTI_PATH": json.dumps(str(cupti), ensure_ascii=False),
        "STICKY_CODES": ",".join(map(str, sorted(STICKY_CODES))),
    }
    for call, names in SILENT_CALLS.items():
        tests = "||".join(f'NAMES("{name}")' for name in names)
        defines[f"NAMES_A_{call.upper()}"] = tests.replace("\0", "\\0")
    return [
        *(f"-D{name}={value}" for name, value in defines.items()),
        f"-DCUPTI_FILE_SIZE={cupti.stat().st_size}",  # so a new CUPTI release rebuilds the hook
        *(f"-I{folder}" for folder in includes),
        "-pthread",
    ]


def limits_only_library() -> Path:
    source = Path(__file__).with_name("limits_only.c")
    return native_library("limit setter", [source], libraries=["-ldl"])
