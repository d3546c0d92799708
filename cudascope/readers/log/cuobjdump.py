"""Reads the output of `cuobjdump -res-usage`.

That output doesn't say whether a cubin still has to be linked, so every cubin is treated as final.
"""

import re

from cudascope.model.kernels.kernel import Kernel
from cudascope.readers.linker_additions import is_device_runtime_kernel, own_shared
from cudascope.readers.log.table import LoggedKernels, quote

_ARCH = re.compile(r"arch = (sm_[0-9]{2,3}[a-z]?)")
_FUNCTION = re.compile(r"Function ([^:\s].*):")
_FIGURE = re.compile(r"\b([A-Z]{3,8}(?:\[[0-9]{1,2}\])?):([0-9]{1,15})\b")


class CuobjdumpReader:
    def __init__(self, table: LoggedKernels, arch: str | None) -> None:
        self._table = table
        self._arch = arch
        self._symbol: str | None = None

    def read(self, line: str) -> None:
        if arch := _ARCH.fullmatch(line):
            self._arch = arch[1]
        elif function := _FUNCTION.fullmatch(line):
            self._symbol = function[1]
        elif line.startswith("REG:") and self._symbol is not None:
            self._add(self._symbol, line)
            self._symbol = None

    def _add(self, symbol: str, line: str) -> None:
        figures = {name: int(amount) for name, amount in _FIGURE.findall(line)}
        # Constant bank 0 holds a launch's parameters, so an entry without it is a device function.
        bank_0, shared = figures.get("CONSTANT[0]"), figures.get("SHARED")
        if bank_0 is None or is_device_runtime_kernel(symbol):
            return
        kernel = Kernel(
            symbol,
            self._arch,
            registers=figures.get("REG"),
            stack_frame=figures.get("STACK"),
            shared=None if shared is None else own_shared(shared, self._arch, "cubin", bank_0),
            constant=sum(size for name, size in figures.items() if name.startswith("CONSTANT")),
            stack_undetermined="STACK:UNKNOWN" in line,
            log=quote(f"Function {symbol}:\n  {line}", symbol),
        )
        self._table.put(kernel)
