"""The counters that the probes write from device code: one 64-bit slot per field, in order."""

import struct
from collections.abc import Sequence

from msgspec import Struct

from cudascope.model.codes import PENDING_EXCEEDED

COUNTERS_SYMBOL = "cudascope_counters"
# A copy of `stack_top` and `stack_low` in device memory. It must be zeroed before each launch.
STACK_MARKS_SYMBOL = "cudascope_stack_marks"
# The address at which the hook tries to map the counters, far from the heap, libraries and CUDA. If
# their device address turns out to differ, the hook writes it to COUNTERS_SYMBOL before a launch.
COUNTERS_ADDRESS = 0x3C0D_A5C0_0000

# Device calls that can fail silently, with the strings that reveal each one in a cubin.
SILENT_CALLS = {
    "launch": ("LaunchDevice",),
    "malloc": ("\0malloc\0", "aligned_device_malloc", "CDP2Malloc"),
}

NO_STACK_PROBE = "Its stack use was not measured: that probe needs sm_52 and PTX ISA 7.3 or later."

_NOT_COUNTS = {"launch_error", "stack_top", "stack_low", "child_threads", "child_shared"}


class Counters(Struct, frozen=True, omit_defaults=True):
    launches: int = 0
    launches_refused: int = 0
    launches_over_limit: int = 0  # refused for the pending launch limit
    launch_error: int = 0  # the error code of a launch refused for any other reason
    mallocs: int = 0
    malloc_bytes: int = 0
    nulls: int = 0
    printfs: int = 0
    stack_top: int = 0
    stack_low: int = 0  # stored inverted, so that like `stack_top` it starts at 0 and only rises
    child_threads: int = 0  # the largest block that a child launch asked for
    child_shared: int = 0  # the most dynamic shared memory that a child launch asked for
    empty_children: int = 0  # launches with a 0 in their grid or block
    most_allocated: int = 0  # an upper bound on the bytes allocated at once; see `heap_peak`

    @classmethod
    def unpack(cls, memory: bytes) -> "Counters":
        return cls(*struct.unpack(f"<{len(cls.__struct_fields__)}Q", memory))

    @classmethod
    def total(cls, parts: "Sequence[Counters]") -> "Counters":
        """Combines several contexts' counters. Counts are summed; other fields take the maximum."""

        def combined(name: str) -> int:
            values: list[int] = [getattr(part, name) for part in parts]
            return max(values) if name in _NOT_COUNTS else sum(values)

        return cls(*map(combined, cls.__struct_fields__))

    @property
    def refusal_code(self) -> int:
        """Returns the error code of a refused child launch, or 0 if none was refused.

        If launches were refused for several reasons, the pending launch limit's code is returned.
        """
        return PENDING_EXCEEDED if self.launches_over_limit else self.launch_error

    @property
    def ran_out(self) -> bool:
        """Whether the pending-launch limit dropped a child launch, or a device malloc failed."""
        return bool(self.launches_over_limit or self.nulls)

    @property
    def heap_peak(self) -> int | None:
        """Returns an upper bound on the device heap's peak use, in bytes.

        Returns None if a malloc failed.
        """
        # The true peak may be lower. The probes round the figure up by at most one part in 64, and
        # don't see memory that another module or cudaFree has freed.
        return None if self.nulls else min(self.malloc_bytes, self.most_allocated)

    @property
    def stack_used(self) -> int | None:
        """Returns the most stack bytes that any thread used, excluding the kernel's own frame."""
        if not (self.stack_top and self.stack_low):
            return None
        return max(0, self.stack_top - (self.stack_low ^ 0xFFFFFFFF))


COUNTERS_SIZE = 8 * len(Counters.__struct_fields__)


def offset_of(counter: str) -> int:
    return 8 * Counters.__struct_fields__.index(counter)
