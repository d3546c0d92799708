"""Finds a running program's kernels in the cubins that it loaded, to read their full figures."""

import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from cudascope.compiler.build import with_ptx_facts
from cudascope.compiler.disassembly import behaviour_of
from cudascope.compiler.ptx.module import Module
from cudascope.model.kernels.kernel import Kernel
from cudascope.model.problems import BadInputError, ProblemError
from cudascope.readers.binaries import images, read_cubin

_LINE_TABLE = b".debug_line\0"


class LoadedKernels:
    """Looks up kernels in the cubins that one process has loaded, reading each cubin once.

    In the methods, `seen` is a kernel as the hook recorded it. `cubins_loaded` is the number of
    cubins loaded before that kernel's first launch.
    """

    def __init__(self) -> None:
        self._adding = threading.Lock()  # `add` may be called from several threads
        self._read: list[Path] = []
        self._by_symbol: dict[str | None, list[tuple[int, Kernel]]] = defaultdict(list)
        self._described: dict[tuple[Kernel, tuple[Path, Kernel] | None], Kernel] = {}

    def add(self, cubins: Sequence[Path]) -> None:
        """Reads the cubins that are new since the last call. Pass the whole list, in load order."""
        with self._adding:
            for path in cubins[len(self._read) :]:
                # Append first: another thread may find a kernel at once, and then need this path.
                self._read.append(path)
                with suppress(OSError, ProblemError):
                    for kernel in read_cubin(path.read_bytes()):
                        self._by_symbol[kernel.symbol].append((len(self._read) - 1, kernel))

    def figures_of(self, seen: Kernel, cubins_loaded: int) -> Kernel:
        """Returns the kernel with the figures from its cubin, or unchanged if no cubin matches.

        `cubins_loaded` is the number of cubins that were loaded before the kernel's first launch.
        """
        found = self._find(seen, cubins_loaded)
        return found[1] if found else seen

    def described(self, seen: Kernel, cubins_loaded: int, executable: Path) -> Kernel:
        """Returns a kernel's full figures, and whether it recurses, calls malloc and so on.

        This disassembles the kernel's cubin. If there is no cubin, it reads the executable's PTX.
        """
        key = seen, self._find(seen, cubins_loaded)
        if key not in self._described:
            self._described[key] = _with_behaviour(*key, executable)
        return self._described[key]

    def cubin_of(self, seen: Kernel, cubins_loaded: int) -> Path | None:
        found = self._find(seen, cubins_loaded)
        return found[0] if found else None

    def has_lines(self, seen: Kernel, cubins_loaded: int) -> bool:
        """Whether the kernel's cubin has line information."""
        found = self._find(seen, cubins_loaded)
        return found is not None and _LINE_TABLE in found[0].read_bytes()

    def _find(self, seen: Kernel, cubins_loaded: int) -> tuple[Path, Kernel] | None:
        """Finds the kernel's cubin, by symbol and register count.

        If several match, it takes the last one that was loaded before the kernel's first launch.
        """
        fitting = [
            (index, kernel)
            for index, kernel in self._by_symbol.get(seen.symbol, ())
            if seen.registers in (None, kernel.registers)
        ]
        if not fitting:
            return None
        index, kernel = max(fitting, key=lambda each: (each[0] < cubins_loaded, each[0]))
        return self._read[index], kernel


def _with_behaviour(seen: Kernel, found: tuple[Path, Kernel] | None, executable: Path) -> Kernel:
    if not found:
        modules = _modules_with(seen.symbol or "", executable)
        return next((with_ptx_facts(seen, module, {}) for module in modules), seen)
    with suppress(OSError, ProblemError):
        return replace(found[1], behaviour=behaviour_of(*found))
    return found[1]


def _modules_with(symbol: str, executable: Path) -> Iterator[Module]:
    """Yields the executable's PTX modules that define the symbol."""
    with suppress(OSError, BadInputError):
        for image in images(executable) if symbol else ():
            text = image.read().decode("utf-8", "replace") if image.kind == "ptx" else ""
            if symbol in text:
                module = Module(text)
                function = module.functions.get(symbol)
                if function and function.body is not None:
                    yield module
