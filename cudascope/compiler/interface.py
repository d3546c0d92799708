"""The interface that nvcc and NVRTC share, and the result of a compile."""

from collections.abc import Hashable
from pathlib import Path
from typing import Protocol

from msgspec import Struct

from cudascope.compiler.flags import Flags

PTX_INPUT = "application ptx input"  # what a log calls PTX that was handed over as text


class CompileResult(Struct, frozen=True):
    log: str
    ptx: str | None = None
    cubin: bytes | None = None  # ready to load: linked where the code is relocatable
    headers: tuple[Path, ...] = ()  # those that it read, if the compiler lists them
    unlinked: bytes | None = None  # the cubin of code that compiled, but can't be linked alone


class Compiler(Hashable, Protocol):
    @property
    def title(self) -> str:
        """The compiler's name and version, for display."""

    @property
    def architectures(self) -> list[int]:
        """The architectures that the compiler supports, such as 75 and 90, in rising order."""

    def compile(
        self, source: Path, arch: str, flags: Flags, instance: str | None = None
    ) -> CompileResult:
        """Compiles CUDA C++, and instantiates the template `instance` if one is given.

        A failure shows as a missing cubin, with the reason in the log.
        """

    def assemble(self, ptx: str, arch: str, flags: Flags) -> CompileResult:
        """Compiles PTX to a cubin. Callers should use `build.compile_ptx`, which parses the log."""
