"""Reads the figures that nvlink or nvJitLink prints for each kernel, which replace ptxas's."""

from msgspec.structs import replace

from cudascope.model.kernels.kernel import Kernel
from cudascope.readers.linker_additions import is_device_runtime_kernel, own_shared
from cudascope.readers.log.claims import Claims
from cudascope.readers.log.figures import UsageLine
from cudascope.readers.log.table import LoggedKernels, quote


class LinkerReader:
    def __init__(self, table: LoggedKernels, arch: str | None) -> None:
        self._table = table
        self._assumed_arch = arch
        # One `Claims` for each target, since lines that name different targets can't be confused.
        # An owner is (row, its "properties" line), or None for a device runtime kernel, which is
        # left out.
        self._usages: dict[str | None, Claims[tuple[int, str] | None]] = {}

    def properties(self, symbol: str, target: str | None, line: str) -> None:
        """Handles the linker's "Function properties for" line.

        That line names the kernel whose figures come in a later "used N registers" line.
        """
        claims = self._usages.setdefault(target, Claims())
        if is_device_runtime_kernel(symbol):
            claims.expect(None)
            return
        rows = self._table.rows_of(symbol)
        arch = target or self._linked_arch(rows)
        kernel = self._table.kernels[rows[arch]] if arch in rows else Kernel(symbol, arch)
        # The kernel was already linked into another program, so drop what that link recorded.
        if kernel.linked and kernel.registers is not None:
            kernel = replace(kernel, shared=None, log="\n".join(kernel.log.split("\n")[:-2]))
        # ptxas's register count omits linked callees. Clear it, even if the linker gives no count.
        row = self._table.put(replace(kernel, linked=True, registers=None))
        claims.expect((row, quote(line, symbol)))

    def usage(self, usage: UsageLine, target: str | None, line: str) -> None:
        """Reads the linker's "used N registers" line, and records the figures for its kernel."""
        claims = self._usages.get(target)
        if claims is None or not claims.waiting:
            self._link(self._table.put(Kernel(None, target or self._assumed_arch)), usage, line)
            return
        for row, heading in filter(None, claims.settle(usage)):
            self._link(row, usage, f"{heading}\n{line}")

    def _linked_arch(self, rows: dict[str | None, int]) -> str | None:
        """Guesses a linked kernel's architecture from its earlier entries in the log, `rows`.

        Returns the default architecture if those entries don't settle it.
        """
        unlinked = [arch for arch, row in rows.items() if not self._table.kernels[row].linked]
        candidates = unlinked or list(rows)
        return candidates[0] if len(candidates) == 1 else self._assumed_arch

    def _link(self, row: int, usage: UsageLine, lines: str) -> None:
        kernel = self._table.kernels[row]
        shared = usage.shared
        if shared is not None and shared != kernel.shared:
            # A size equal to ptxas's has no reserved bytes in it. This one differs, so it may.
            shared = own_shared(shared, kernel.arch, "linker", usage.bank_0)
        self._table.update(
            row,
            lines,
            linked=True,
            registers=usage.registers,
            shared=shared,
            stack_frame=kernel.stack_frame if usage.stack is None else usage.stack,
            cumulative_stack=usage.stack,
            barriers=kernel.barriers if usage.barriers is None else usage.barriers,
            constant=kernel.constant if usage.constant is None else usage.constant,
        )
