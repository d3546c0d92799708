"""Reads a GPU's live state and processes from NVML.

An integrated GPU shares the system's memory, so its free memory is read from Linux instead.
"""

import ctypes
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from cuda.bindings import nvml

from cudascope.gpu.process_owners import identify
from cudascope.model.hardware.gpu import Gpu, GpuProcess, Sensors, Usage
from cudascope.model.sizes import KIB

MEMORY_INFO = Path("/proc/meminfo")

_NOT_AVAILABLE = 2**64 - 1
# Bits of nvmlClocksEventReasons. The others, such as being idle, don't slow a kernel.
_THROTTLES = {
    "power cap": 0x4,
    "heat": 0x20 | 0x40,
    "power brake": 0x80,
    "hardware slowdown": 0x8,
    "board limit": 0x200,
    "reliability": 0x400,
}


def read_usage(gpu: Gpu) -> Usage:
    """Reads the GPU's memory use, utilisation and driver version. Unavailable values are None."""
    used = free = busy = None
    if (memory := _ask(gpu, nvml.device_get_memory_info_v2)) is not None:
        used, free = int(memory.used), int(memory.free)
    if (rates := _ask(gpu, nvml.device_get_utilization_rates)) is not None:
        busy = int(rates.gpu)
    release = _ask(gpu, lambda _: nvml.system_get_driver_version())
    if gpu.integrated and gpu.memory and (available := _system_memory_available()) is not None:
        free = min(available, gpu.memory)
        used = gpu.memory - free
    return Usage(used, free, busy, release)


def read_sensors(gpu: Gpu) -> Sensors:
    milliwatts = _ask(gpu, nvml.device_get_power_usage)
    limit = _ask(gpu, nvml.device_get_enforced_power_limit)
    reasons = _ask(gpu, _clock_reasons)
    throttles = (name for name, bits in _THROTTLES.items() if reasons & bits)
    return Sensors(
        _ask(gpu, nvml.device_get_clock_info, nvml.ClockType.CLOCK_SM),
        _ask(gpu, nvml.device_get_clock_info, nvml.ClockType.CLOCK_MEM),
        milliwatts and round(milliwatts / 1000),
        limit and round(limit / 1000),
        _ask(gpu, _temperature),
        None if reasons is None else tuple(throttles),
    )


def _temperature(device: int) -> int | None:
    sensor = nvml.TemperatureSensors.TEMPERATURE_GPU
    with suppress(RuntimeError, nvml.NvmlError):  # drivers up to 560 lack it
        return int(nvml.device_get_temperature_v(device, sensor))
    return _call_deprecated("nvmlDeviceGetTemperature", device, ctypes.c_uint(), int(sensor))


def _clock_reasons(device: int) -> int | None:
    with suppress(RuntimeError, nvml.NvmlError):  # driver 525 lacks it
        return int(nvml.device_get_current_clocks_event_reasons(device))
    return _call_deprecated("nvmlDeviceGetCurrentClocksThrottleReasons", device, ctypes.c_uint64())


def _call_deprecated(
    name: str, device: int, answer: ctypes.c_uint | ctypes.c_uint64, *arguments: int
) -> int | None:
    """Calls an old NVML function that the bindings lack. Returns its result, or None on failure.

    `answer` is the ctypes value that the function writes its result to.
    """
    try:
        function = getattr(ctypes.CDLL("libnvidia-ml.so.1"), name)
    except (OSError, AttributeError):
        return None
    status = function(ctypes.c_void_p(device), *arguments, ctypes.byref(answer))
    return None if status else answer.value


def read_processes(gpu: Gpu) -> tuple[GpuProcess, ...] | None:
    """Lists the processes on the GPU, by memory use, largest first. Returns None if NVML fails."""
    if (compute := _ask(gpu, nvml.device_get_compute_running_processes_v3)) is None:
        return None
    # Use a list, not a dict by pid: in a container, NVML may give several processes the same pid.
    found = _ids_and_memory(compute)
    graphics = getattr(nvml, "device_get_graphics_running_processes_v3", None)  # not in 12.9.6
    for query in filter(None, [nvml.device_get_mps_compute_running_processes_v3, graphics]):
        listed = {pid for pid, _ in found}
        found += [each for each in _ids_and_memory(_ask(gpu, query)) if each[0] not in listed]
    found.sort(key=lambda each: -(each[1] or 0))
    return tuple(identify(pid, memory) for pid, memory in found)


def _ids_and_memory(records: Any) -> list[tuple[int, int | None]]:
    pairs = ((int(each.pid), int(each.used_gpu_memory)) for each in records or ())
    return [(pid, None if memory == _NOT_AVAILABLE else memory) for pid, memory in pairs]


def _ask(gpu: Gpu, query: Callable[..., Any], *arguments: object) -> Any:
    """Runs an NVML query on the GPU. Returns None if it fails, as an unsupported query does."""
    if gpu.uuid is not None and (device := _handle(gpu.uuid)) is not None:
        with suppress(RuntimeError, nvml.NvmlError):
            return query(device, *arguments)
    return None


def _system_memory_available() -> int | None:
    """Returns the bytes of system memory available, or None if that can't be read.

    The page cache counts as available, since Linux frees it when CUDA needs the memory.
    """
    with suppress(OSError):
        if found := re.search(r"^MemAvailable: +([0-9]+) kB", MEMORY_INFO.read_text(), re.M):
            return int(found[1]) * KIB
    return None


def driver_facts() -> tuple[str | None, int | None]:
    """Returns the NVIDIA driver's version, and how many cards are in MIG mode.

    It asks NVML, so it works even if CUDA sees no GPU.
    """
    release = None
    with suppress(RuntimeError, nvml.NvmlError):
        nvml.init_v2()
        release = nvml.system_get_driver_version()
        return release, sum(map(_in_mig_mode, range(nvml.device_get_count_v2())))
    return release, None


def _in_mig_mode(index: int) -> bool:
    try:
        return bool(nvml.device_get_mig_mode(nvml.device_get_handle_by_index_v2(index))[0])
    except nvml.NotSupportedError:
        return False


@cache
def _handle(uuid: str) -> int | None:
    # CUDA and NVML number devices differently, so they are matched by UUID.
    for kind in ("GPU", "MIG"):
        with suppress(RuntimeError, nvml.NvmlError):
            nvml.init_v2()
            return int(nvml.device_get_handle_by_uuid(f"{kind}-{uuid}"))
    return None
