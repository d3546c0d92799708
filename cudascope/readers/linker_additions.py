"""Recognises what the linker adds to a user's code, so that reports can leave it out.

The linker adds the device runtime's kernels, and shared memory that is reserved for the driver.
"""

import re
from typing import Literal

# A cubin is "relocatable" under -rdc=true until it is linked.
SharedSource = Literal["linker", "cubin", "relocatable"]

RESERVED_SHARED = 1024
# From sm_90 on, constant bank 0 holds at least this much before the kernel's parameters.
_SM_90_BANK_0 = 528

_ARCH_NUMBER = re.compile(r"[a-z]+_([0-9]{2,3})")
_DEVICE_RUNTIME_KERNEL = (
    r"(?:__nv_static_\w{1,200}?|void )?(?:_Z16mem(?:cpy|set)_3d_deviceI|mem(?:cpy|set)_3d_device<)"
)


def is_device_runtime_kernel(symbol: str) -> bool:
    """Whether a kernel belongs to the device runtime, libcudadevrt, and not to the user."""
    if symbol.startswith("__nv_static_") and "_cuda_device_runtime_" in symbol:
        return True
    return "_3d_device" in symbol and re.match(_DEVICE_RUNTIME_KERNEL, symbol) is not None


def own_shared(
    reported: int, arch: str | None, source: SharedSource, bank_0: int | None = None
) -> int | None:
    """Returns a kernel's static shared memory in bytes, without the driver's reserved 1 KiB.

    `reported` is the size that a tool gave, and `source` says which tool. `bank_0`, the size of
    constant bank 0, hints at the architecture if `arch` is unknown. Returns None if the answer
    depends on an architecture that can't be determined.
    """
    # With CUDA 13.0, an unlinked cubin never counts the 1 KiB. A linker's log counts it only for
    # sm_90. A finished cubin, or cuobjdump, counts it from sm_90 on. Any of them may report 0 for a
    # kernel with no shared memory.
    if reported < RESERVED_SHARED or source == "relocatable":
        return reported
    if match := _ARCH_NUMBER.match(arch or ""):
        number = int(match[1])
        counted = number == 90 if source == "linker" else number >= 90
        return reported - RESERVED_SHARED if counted else reported
    # The architecture is unknown, but only code older than sm_90 has a small constant bank 0.
    return reported if bank_0 is not None and bank_0 < _SM_90_BANK_0 else None
