"""The checks that `doctor` runs on the driver, the GPUs and the compilers."""

from collections.abc import Iterator, Sequence
from typing import Literal

from msgspec import Struct

from cudascope.model.codes import DEVICE_UNAVAILABLE, LAUNCH_TIMEOUT, UNSUPPORTED_PTX, error_label
from cudascope.model.hardware.gpu import Gpu, Machine
from cudascope.model.hardware.versions import (
    INSTALL_CUDA_12,
    INSTALL_CUDA_13,
    OLDEST_DRIVER_TO_LAUNCH,
    OLDEST_FOR_CUDA_13,
    Version,
    format_version,
    why_unsuited,
)
from cudascope.model.sizes import format_size

_PROHIBITED = 2


# A problem stops cudascope from launching or running; a warning only gets in the way.
Status = Literal["ok", "unchecked", "warning", "problem"]


class Check(Struct, frozen=True):
    """One line of the output of `cudascope doctor`.

    Every field except `detail` must be safe to paste into a public bug report.
    """

    topic: str
    status: Status
    summary: str
    remedy: str | None = None
    command: str | None = None  # the line to copy
    detail: str | None = None  # a tool's or an exception's own text, which may be private


def driver_check(machine: Machine, release: str | None) -> Check:
    if machine.cuda_driver is None:
        remedy = (
            "report, check and explain work without a driver. To launch kernels, use a GPU node "
            "(srun --gpus=1), start the container with --gpus all, or install NVIDIA's driver."
        )
        return Check("driver", "problem", machine.why_none, remedy)
    summary = f"{release or 'unknown release'}, for CUDA {format_version(machine.cuda_driver)}"
    if machine.cuda_driver < OLDEST_DRIVER_TO_LAUNCH:
        return Check("driver", "problem", summary, "Update it to release 525 (CUDA 12) or later.")
    return Check("driver", "ok", summary)


def gpu_checks(machine: Machine, in_mig_mode: int | None) -> Iterator[Check]:
    """Yields a check for each GPU, and checks of the compute mode, MIG, MPS and the watchdog.

    `in_mig_mode` is the number of cards with MIG on, including cards that CUDA can't see.
    """
    for gpu in machine.gpus:
        memory = format_size(gpu.memory) if gpu.memory else "unknown memory"
        summary = f"{gpu.ordinal}: {gpu.name}, {gpu.arch.name}, {gpu.sm_count} SMs, {memory}"
        yield Check("gpu", "ok", summary)
    if machine.gpus:
        yield from (_compute_mode(machine.gpus), _mig(machine.gpus, in_mig_mode))
        yield from (_mps(machine.gpus), _watchdog(machine.gpus))
    elif machine.cuda_driver:
        remedy = "See whether nvidia-smi -L lists one, and that CUDA_VISIBLE_DEVICES allows it."
        if in_mig_mode:
            remedy = "MIG is on, so CUDA sees only its instances; nvidia-smi -L lists them."
        yield Check("gpu", "problem", machine.why_none, remedy)


def is_prohibited(gpu: Gpu) -> bool:
    return gpu.attributes.get("COMPUTE_MODE") == _PROHIBITED


def _which(gpus: Sequence[Gpu]) -> str:
    return f"GPU {', '.join(str(gpu.ordinal) for gpu in gpus)}"


def _having(gpus: Sequence[Gpu], attribute: str) -> list[Gpu]:
    return [gpu for gpu in gpus if gpu.attributes.get(attribute)]


def _compute_mode(gpus: Sequence[Gpu]) -> Check:
    topic = "compute-mode"
    if barred := list(filter(is_prohibited, gpus)):
        return Check(
            topic,
            "problem" if len(barred) == len(gpus) else "warning",
            f"prohibited on {_which(barred)}: no process can use it",
            "Pick another GPU, or have an administrator run:",
            "nvidia-smi -c DEFAULT",
        )
    if exclusive := _having(gpus, "COMPUTE_MODE"):
        summary = f"exclusive on {_which(exclusive)}: one process at a time"
        remedy = (
            "Wait until no other process is using the GPU. Until then a launch fails with "
            f"{error_label(DEVICE_UNAVAILABLE)}."
        )
        return Check(topic, "warning", summary, remedy)
    return Check(topic, "ok", "default")


def _mig(gpus: Sequence[Gpu], in_mig_mode: int | None) -> Check:
    if instances := [gpu for gpu in gpus if "MIG" in gpu.name.split()]:
        summary = f"{_which(instances)} is a MIG instance, with part of the SMs and memory"
        remedy = "Check launches with --device. Naming the card with --gpu assumes the whole card."
        return Check("mig", "warning", summary, remedy)
    if in_mig_mode is None:
        return Check("mig", "unchecked", "NVML did not say")
    return Check("mig", "ok", f"on for {in_mig_mode} of the cards" if in_mig_mode else "off")


def _mps(gpus: Sequence[Gpu]) -> Check:
    if shared := _having(gpus, "MPS_ENABLED"):
        summary = f"on for {_which(shared)}: a kernel's fault can end other clients' work"
        remedy = "The examples and tune cause faults on purpose. Use a GPU that is not shared."
        return Check("mps", "warning", summary, remedy)
    if any("MPS_ENABLED" not in gpu.attributes for gpu in gpus):
        return Check("mps", "unchecked", "this driver does not say")
    return Check("mps", "ok", "off")


def _watchdog(gpus: Sequence[Gpu]) -> Check:
    if watched := _having(gpus, "KERNEL_EXEC_TIMEOUT"):
        summary = (
            f"on for {_which(watched)}: a kernel that runs for a few seconds is stopped with "
            f"{error_label(LAUNCH_TIMEOUT)}"
        )
        remedy = "Use a GPU that drives no display, or split long kernels."
        return Check("watchdog", "warning", summary, remedy)
    return Check("watchdog", "ok", "off")


def compiler_check(
    title: str, version: Version, targets: Sequence[int], machine: Machine, *, bundled: bool
) -> Check:
    """Checks that the machine's driver and GPUs can run this compiler's output.

    `bundled` is true for NVRTC, which builds the examples, and false for the user's nvcc.
    """
    topic, driver = "nvrtc" if bundled else "nvcc", machine.cuda_driver
    summary = f"{title}, for sm_{targets[0]} to sm_{targets[-1]}"
    lacking = [gpu for gpu in machine.gpus if gpu.arch.number not in targets]
    too_old = any(gpu.arch.number < targets[0] for gpu in lacking)
    why = why_unsuited(version[0], driver, None)
    if why is None and not lacking:
        if driver and version > driver:
            summary += "; this driver runs its cubins, but not its PTX, which fails with "
            summary += error_label(UNSUPPORTED_PTX)
        return Check(topic, "ok", summary)
    usable = why is None and len(lacking) < len(machine.gpus)
    summary += f", but {why or f'{_which(lacking)} is {lacking[0].arch.name}'}"
    major = 12 if why or too_old else 13
    if too_old and targets[0] < OLDEST_FOR_CUDA_13:
        return Check(topic, "problem", summary, "cudascope needs a GPU of sm_50 or later.")
    status: Status = "warning" if usable else "problem"
    if bundled:
        command = INSTALL_CUDA_12 if major == 12 else INSTALL_CUDA_13
        remedy = f"Install the CUDA {major} packages. In cudascope's clone, run:"
        return Check(topic, status, summary, remedy, command)
    wanted = "a CUDA 12" if major == 12 else "a newer"
    return Check(topic, status, summary, f"Use {wanted} nvcc: `module load` one, or give --nvcc.")
