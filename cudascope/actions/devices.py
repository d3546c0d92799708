"""Lists this machine's GPUs, reads their state, and picks the GPU that a command should use."""

import os
import warnings

from cudascope.model.hardware.catalogue import find_gpu
from cudascope.model.hardware.gpu import (
    SAMPLES_KEPT,
    Gpu,
    GpuStatus,
    Machine,
    MismatchWarning,
    Usage,
)
from cudascope.model.launches.launch import Source
from cudascope.model.problems import BadInputError, UnavailableError

_SAMPLES_PER_SENSOR_READING = 5


def survey_machine() -> Machine:
    from cudascope.gpu import devices  # loads the driver, which many commands never need

    return devices.survey()


def tmpdir_warning() -> str | None:
    """Returns a warning if TMPDIR names a folder that can't be written, and otherwise None."""
    if not os.environ.get("TMPDIR"):
        return None
    from cudascope.system.scratch import why_tmpdir_is_unusable  # 4 ms, only with TMPDIR

    why = why_tmpdir_is_unusable()
    return why and (
        f"TMPDIR can't be written ({why}). cudascope uses another folder, but your own build may "
        "fail. Set TMPDIR to a folder that you can write."
    )


def read_usage(gpu: Gpu) -> Usage:
    from cudascope.gpu import usage  # loads NVML, which many commands never need

    return usage.read_usage(gpu)


def read_status(gpu: Gpu, last: GpuStatus | None = None) -> GpuStatus:
    """Measures the GPU's memory use and load, and returns its new status.

    The history of samples is carried over from `last`, the previous status.
    """
    from cudascope.gpu import usage  # loads NVML, which many commands never need

    now = usage.read_usage(gpu)
    history = (*(last.history if last else ()), now)[-SAMPLES_KEPT:]
    # Reread the sensors and processes only every few calls, or when memory use changes. They are
    # costly to read, and the power figure would force a redraw every time.
    if (
        last
        and last.sensors_age + 1 < _SAMPLES_PER_SENSOR_READING
        and last.usage.memory_used == now.memory_used
    ):
        return GpuStatus(gpu, history, last.sensors, last.processes, last.sensors_age + 1)
    return GpuStatus(gpu, history, usage.read_sensors(gpu), usage.read_processes(gpu))


def compiler_titles(nvcc: str | None) -> list[str]:
    """Returns the name and version of each compiler in use.

    There may be two: one for the user's files, and one for the bundled examples.
    """
    from cudascope.compiler.build import choose_compiler  # would slow `check` by a fifth

    sources = (Source("", bundled=False), nvcc), (Source("", bundled=True), None)
    return list(dict.fromkeys(choose_compiler(*each).title for each in sources))


def local_gpu(ordinal: int | None) -> Gpu:
    """Returns the GPU to launch on, which is the first unless `ordinal` gives a device number.

    Raises if that GPU is missing, or if the installed CUDA packages don't suit the GPU or driver.
    """
    gpu = visible_gpu(ordinal)
    if gpu.mismatch:
        raise UnavailableError(gpu.mismatch)
    return gpu


def visible_gpu(ordinal: int | None) -> Gpu:
    """Returns the GPU whose CUDA device number is `ordinal`, or device 0 if `ordinal` is None.

    Raises UnavailableError if there is no such GPU.
    """
    machine = survey_machine()
    if not machine.gpus:
        raise UnavailableError(f"There is no GPU to use. {machine.why_none}")
    if not 0 <= (ordinal or 0) < len(machine.gpus):
        visible = ", ".join(f"{gpu.ordinal} ({gpu.name})" for gpu in machine.gpus)
        raise UnavailableError(f"There is no device {ordinal}. Visible: {visible}")
    return machine.gpus[ordinal or 0]


def target_gpu(name: str | None, ordinal: int | None) -> Gpu | None:
    """Returns the GPU to judge kernels on: the one that the user asked for, or the first visible.

    Returns None if no GPU was asked for and the machine has none. Each kernel is then judged on the
    architecture that it was compiled for.
    """
    if name is not None and ordinal is not None:
        raise BadInputError("give --gpu or --device, not both")
    if name is not None:
        return find_gpu(name)
    if ordinal is None and not survey_machine().gpus:
        return None
    gpu = visible_gpu(ordinal)
    if gpu.mismatch:
        warnings.warn(gpu.mismatch, MismatchWarning, stacklevel=1)
    return gpu


def gpus_to_show(machine: Machine, name: str | None, ordinal: int | None) -> list[Gpu]:
    """Returns the GPU that --gpu or --device names, or else all of this machine's GPUs."""
    if name is None and ordinal is None:
        return list(machine.gpus)
    return list(filter(None, [target_gpu(name, ordinal)]))
