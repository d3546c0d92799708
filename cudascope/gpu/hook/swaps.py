"""Adds probes to the modules that a program loads.

The hook sends each module over a socket, and loads the probed version that it gets back.
"""

import os
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import BufferedIOBase
from pathlib import Path

from msgspec.structs import replace

from cudascope.compiler.swapping.request import Swap, swap_for
from cudascope.gpu.hook.sockets import listening
from cudascope.model.kernels.kernel import Kernel
from cudascope.model.launches.run import ProcessRecord
from cudascope.model.problems import ProblemError, cancelled_by
from cudascope.model.sizes import MIB, format_size

# Larger libraries, such as PyTorch and cuBLAS, are slow to unpack and have nothing to count.
_LARGEST_LIBRARY = 64 * MIB
_SIZE_BYTES = 8


class Swaps:
    """Builds and remembers the probed modules for all the processes of one run."""

    def __init__(self) -> None:
        self._made: dict[str, Swap] = {}  # keyed by a variable name unique to each probed module
        self._originals: dict[Path, Path] = {}
        self.why_not: str | None = None
        self._building = threading.Lock()  # ranks load the same modules, and share one build
        self._finding_original = threading.Lock()  # two threads read the records
        self._ended = threading.Event()

    @contextmanager
    def serving(self, folder: Path) -> Iterator[None]:
        with listening(folder, "swaps", self._answer):
            try:
                yield
            finally:
                self._ended.set()

    @property
    def prints_strings(self) -> bool:
        return any(swap.prints_strings for swap in list(self._made.values()))

    @property
    def stack_probed(self) -> tuple[Kernel, ...]:
        """Returns the kernels whose stack depth the probes measure."""
        swaps = (swap for swap in list(self._made.values()) if swap.measures_stack)
        return tuple(each for swap in swaps for _, each in swap.kernels if each.unbounded_stack)

    def without_probes(self, kernel: Kernel) -> Kernel:
        """Returns `kernel` with the register count and stack frame of its unprobed code."""
        for swap in list(self._made.values()):
            for registers, plain in swap.kernels:
                if (plain.symbol, registers) == (kernel.symbol, kernel.registers):
                    stack = plain.cumulative_stack or plain.stack_frame
                    return replace(kernel, registers=plain.registers, stack_frame=stack)
        return kernel

    def original_of(self, cubin: Path) -> Path:
        """Returns the unprobed original of a probed cubin, or `cubin` if it has no probes."""
        with self._finding_original:
            if self._made and cubin not in self._originals:
                self._originals[cubin] = self._write_original(cubin)
            return self._originals.get(cubin, cubin)

    def probed_version_of(self, original: Path) -> Path | None:
        """Returns the probed cubin that replaced `original`, or None if it was not replaced."""
        pairs = list(self._originals.items())
        return next((loaded for loaded, own in pairs if own == original != loaded), None)

    def _write_original(self, cubin: Path) -> Path:
        with suppress(OSError):
            loaded = cubin.read_bytes()
            for name, swap in list(self._made.items()):
                if name.encode() in loaded:
                    cubin.with_suffix(".original").write_bytes(swap.original)
                    return cubin.with_suffix(".original")
        return cubin

    def _answer(self, peer: socket.socket) -> None:
        """Receives a module from the hook, and sends back a probed version if one is needed.

        If nothing is sent back, the hook loads the original.
        """
        with peer.makefile("rb") as offer, suppress(OSError):
            architectures = set(offer.readline().decode().split())
            library = os.fsdecode(offer.readline()[:-1])
            if library and Path(library).stat().st_size > _LARGEST_LIBRARY:
                return
            try:
                swap = self._swap_for(list(_fatbins(offer)), architectures)
            except ProblemError as error:
                self.why_not = f"A module of {Path(library).name or 'the program'} {error}."
                return
            if swap:
                self._made[swap.name] = swap
                size = len(swap.probed).to_bytes(_SIZE_BYTES, sys.byteorder)
                peer.sendall(size + swap.probed, socket.MSG_NOSIGNAL)

    def _swap_for(self, fatbins: list[bytes], architectures: set[str]) -> Swap | None:
        with self._building, cancelled_by(self._ended):
            return swap_for(fatbins, architectures)


def why_unprobed(process: ProcessRecord) -> str:
    return process.unobserved.why_unprobed or (
        "Code gets no probes if it is loaded through the driver API, by a runtime before CUDA 12, "
        f"or from a library over {format_size(_LARGEST_LIBRARY)}."
    )


def _fatbins(offer: BufferedIOBase) -> Iterator[bytes]:
    while size := offer.read(_SIZE_BYTES):
        yield offer.read(int.from_bytes(size, sys.byteorder))
