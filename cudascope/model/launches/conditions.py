"""Records of the other facts that a launch depends on, apart from its kernel, GPU and shape.

Examples are the driver's version, the stack limit, and which cubins the binary holds.
"""

from typing import Literal

from msgspec import Struct

from cudascope.model.hardware.versions import Version


class Code(Struct, frozen=True):
    """One of the forms in which a binary holds a source file's code, such as a cubin or PTX."""

    kind: Literal["cubin", "ptx", "lto", "unknown"]
    arch: str
    has_kernel: bool = True
    # For a cubin, the CUDA version that built it. For PTX, the oldest version that can compile it.
    cuda: Version | None = None

    @property
    def label(self) -> str:
        if self.kind == "ptx":
            return f"PTX for {self.arch.replace('sm_', 'compute_')}"
        return f"a cubin for {self.arch}" if self.kind == "cubin" else f"{self.kind} code"


class Binary(Struct, frozen=True, cache_hash=True):
    """The cubins and PTX that a file holds for one kernel. The driver picks one of them to load."""

    name: str
    code: tuple[Code, ...]
    uses_runtime: bool = True  # False for a bare cubin, fatbin or PTX file

    @property
    def cuda(self) -> Version | None:
        """Returns the CUDA version that built the binary, which is also its runtime's version."""
        return max((each.cuda for each in self.code if each.cuda), default=None)


class Conditions(Struct, frozen=True, kw_only=True):
    stack_limit: int | None = None
    parameter_bytes: int | None = None
    non_portable_cluster: bool = False  # cudaFuncAttributeNonPortableClusterSizeAllowed is set
    dynamic_shared_limit: int | None = None  # what cudaFuncSetAttribute has set it to
    driver: Version | None = None
    binary: Binary | None = None


USUAL = Conditions()
