"""Works out which compiled targets can run on a GPU, and which of them the driver picks."""

import re
from collections.abc import Sequence
from enum import IntEnum
from functools import lru_cache

from cudascope.model.codes import NO_IMAGE, error_label
from cudascope.model.hardware.architectures import architecture_of
from cudascope.model.hardware.gpu import Architecture, plain_arch
from cudascope.model.hardware.versions import (
    INSTALL_CUDA_12,
    OLDEST_FOR_CUDA_13,
    Version,
    format_version,
    install_advice,
)
from cudascope.model.kernels.kernel import Kernel
from cudascope.model.launches.conditions import Binary, Code
from cudascope.model.launches.launch import SOURCE_SUFFIXES

ORIN_JOINS_FAMILY = (13, 2)  # from this driver on, a Jetson Orin runs sm_80 and sm_86 cubins

_ORIN = 87
_TEGRA = frozenset((53, 62, 72, _ORIN, 101))  # these share cubins with no other architecture


class Fit(IntEnum):
    """How code for one target can run on a GPU. A lower value is a better fit."""

    OWN = 0
    SAME_FAMILY = 1  # the cubin runs as it is
    THROUGH_PTX = 2  # only if the binary also holds PTX, which the driver compiles anew
    NEVER = 3


def compiled_for(target: str | None, gpu: Architecture) -> bool:
    """Whether the compile target, such as sm_90a, is the GPU's own architecture, or is None."""
    return target is None or plain_arch(target) == gpu.name


def fit(target: str | None, gpu: Architecture, driver: Version | None = None) -> Fit:
    """Returns how code for `target` can run on the GPU: natively, through PTX, or never.

    `driver` is the driver's CUDA version, which matters only on a Jetson Orin.
    """
    if target is None or compiled_for(target, gpu):
        return Fit.OWN
    built = _number(target)
    if not 0 < built <= gpu.number or target.endswith("a"):
        return Fit.NEVER
    # Orin runs sm_80 and sm_86 cubins from CUDA 13.2 on. An unknown driver is taken to be older.
    joined = gpu.number == _ORIN and driver is not None and driver >= ORIN_JOINS_FAMILY
    if built // 10 == gpu.major and (joined or _TEGRA.isdisjoint((built, gpu.number))):
        return Fit.SAME_FAMILY
    return Fit.NEVER if target.endswith("f") else Fit.THROUGH_PTX


def depends_on_driver(target: str | None, gpu: Architecture) -> bool:
    """Whether cubins for `target` run on this GPU only with a CUDA 13.2 driver or later.

    That is so for sm_80 and sm_86 on a Jetson Orin.
    """
    return fit(target, gpu) != fit(target, gpu, ORIN_JOINS_FAMILY)


def stands_in(kernel: Kernel, gpu: Architecture) -> bool:
    """Whether the kernel's sm_75 code is only a stand-in for an older GPU's code.

    CUDA 13 has no target older than sm_75. For an older GPU, cudascope compiles for sm_75 instead,
    so the figures are approximate.
    """
    return (
        gpu.number < OLDEST_FOR_CUDA_13
        and kernel.arch == f"sm_{OLDEST_FOR_CUDA_13}"
        and (kernel.origin or "").endswith(SOURCE_SUFFIXES)
    )


def _number(target: str) -> int:
    """Returns a target's number, such as 90 for sm_90a, or 0 if it has none."""
    found = re.search(r"[0-9]{2,3}", target)
    return int(found[0]) if found else 0


@lru_cache(maxsize=1024)  # most kernels of a binary have the same `offered`
def chosen_code(
    offered: tuple[Code, ...], gpu: Architecture, driver: Version | None
) -> Code | None:
    """Returns the cubin or PTX in `offered` that the driver would load, or None if none can run.

    The driver takes the newest cubin that the GPU can run. If there is none, it takes the newest
    PTX that it can compile for the GPU.
    """
    worst = {"cubin": Fit.SAME_FAMILY, "ptx": Fit.THROUGH_PTX}
    return max(
        (each for each in offered if fit(each.arch, gpu, driver) <= worst.get(each.kind, -1)),
        key=lambda each: (
            each.kind == "cubin",
            _number(each.arch),
            each.arch.endswith("a"),
            each.has_kernel,
        ),
        default=None,
    )


def compilers_needed(gpu: Architecture) -> str | None:
    """Returns a sentence saying that this GPU needs CUDA 12 compilers, or None if it doesn't."""
    return "That takes CUDA 12 compilers." if gpu.number < OLDEST_FOR_CUDA_13 else None


def how_to_build(gpu: Architecture) -> str:
    needed = compilers_needed(gpu)
    return f"{needed} {install_advice(INSTALL_CUDA_12)}" if needed else ""


def kernels_for(kernels: Sequence[Kernel], gpu: Architecture) -> list[Kernel]:
    """For each kernel that was built for several architectures, keeps the best fit for `gpu`."""

    def distance(target: str | None) -> tuple[Fit, int]:
        built = architecture_of(target)
        return fit(target, gpu), abs(built.number - gpu.number) if built else 0

    distances = {target: distance(target) for target in {k.arch for k in kernels} if target}
    least: dict[str | None, tuple[Fit, int]] = {}
    for each in kernels:
        if each.arch:
            own = distances[each.arch]
            least[each.symbol] = min(own, least.get(each.symbol, own))
    return [each for each in kernels if not each.arch or distances[each.arch] == least[each.symbol]]


def compiles_again(
    kernel: Kernel, binary: Binary | None, gpu: Architecture, driver: Version | None
) -> bool:
    """Whether the driver would recompile the kernel from PTX, which may change its figures.

    It is False if the known figures are already for this GPU's architecture.
    """
    if binary is None or plain_arch(kernel.arch or gpu.name) == gpu.name:
        return False
    code = chosen_code(binary.code, gpu, driver)
    return code is not None and code.kind == "ptx"


def how_it_runs(target: str | None, gpu: Architecture) -> str | None:
    """Returns a message that says whether and how code compiled for `target` runs on the GPU.

    Returns None if `target` is the GPU's own architecture.
    """
    if depends_on_driver(target, gpu):
        return (
            f"Code for {target} runs natively on {gpu.name} with a driver for CUDA "
            f"{format_version(ORIN_JOINS_FAMILY)} or later, and otherwise only from its PTX."
        )
    build = f"build for {gpu.name}. {how_to_build(gpu)}".strip()
    return {
        Fit.SAME_FAMILY: f"Code for {target} runs natively on {gpu.name}.",
        Fit.THROUGH_PTX: f"Code for {target} runs on {gpu.name} only from its PTX, which the "
        "driver recompiles, so the figures may differ. Given the binary, cudascope check "
        f"compiles that PTX for {gpu.name}.",
        Fit.NEVER: f"Code for {target} does not run on {gpu.name}. It fails with "
        f"{error_label(NO_IMAGE)}; {build}",
    }.get(fit(target, gpu))
