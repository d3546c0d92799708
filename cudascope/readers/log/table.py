"""Holds the kernels found in a log so far.

If the log reports a kernel more than once, its earlier figures are kept too.
"""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from cudascope.model.kernels.changes import spilled
from cudascope.model.kernels.kernel import Kernel

_SHARED_PADDING = 16  # ptxas rounds smem up to this in a file that uses extern __shared__

# Quoted lines repeat the symbol, which would triple the memory that long names take.
_LONGEST_QUOTED_SYMBOL = 120
_MOST_SYMBOLS_AHEAD = 50_000  # the most warnings expected before ptxas prints any figures


def quote(line: str, symbol: str) -> str:
    """Shortens a very long `symbol` in a log line, so that storing the line takes less memory."""
    if len(symbol) > _LONGEST_QUOTED_SYMBOL:
        return line.replace(symbol, symbol[: _LONGEST_QUOTED_SYMBOL // 2] + "...")
    return line


class LoggedKernels:
    def __init__(self) -> None:
        self.kernels: list[Kernel] = []
        self._rows: dict[str, dict[str | None, int]] = {}
        self._replaced: dict[int, dict[object, Kernel]] = {}

    def rows_of(self, symbol: str) -> dict[str | None, int]:
        """Returns a symbol's entries, as {architecture: index in `kernels`}."""
        return self._rows.get(symbol, {})

    def put(self, kernel: Kernel) -> int:
        """Stores a kernel and returns its index.

        It replaces an entry with the same symbol and arch.
        """
        row = len(self.kernels)
        if kernel.symbol is not None:
            row = self._rows.setdefault(kernel.symbol, {}).setdefault(kernel.arch, row)
        if row < len(self.kernels):
            old = self.kernels[row]
            self._replaced.setdefault(row, {})[old.linked, figures_of(old)] = old
        self.kernels[row : row + 1] = [kernel]
        return row

    def with_replaced(self, latest: list[Kernel]) -> Iterator[Kernel]:
        """Yields the kernels in `latest`, plus any replaced entries that had different figures.

        An entry is replaced when the log reports the same kernel again. `latest` must be in the
        same order as `self.kernels`.
        """
        for row, kernel in enumerate(latest):
            replaced = self._replaced.get(row)
            yield from rows_for([*replaced.values(), kernel]) if replaced else (kernel,)

    def update(self, row: int, line: str, **figures: object) -> None:
        kernel = self.kernels[row]
        log = f"{kernel.log}\n{line}" if kernel.log else line
        self.kernels[row] = replace(kernel, log=log, **figures)


class SymbolsAhead:
    """The kernels that ptxas has warned about, whose figures are still to come in the log.

    Without -v the figures never come, so the oldest symbols are dropped when the set gets large.
    """

    def __init__(self, table: LoggedKernels) -> None:
        self._table = table
        self._older: set[str] = set()
        self._recent: set[str] = set()
        self._with_rows: set[str] = set()

    def __iter__(self) -> Iterator[str]:
        return iter(self._with_rows | self._older | self._recent)

    def add(self, symbol: str) -> None:
        if len(self._recent) >= _MOST_SYMBOLS_AHEAD:
            self._with_rows.update(filter(self._table.rows_of, self._older))
            self._older, self._recent = self._recent, set()
        self._recent.add(symbol)


def figures_of(kernel: Kernel) -> tuple[object, ...]:
    """Returns the figures used to compare log entries: registers, frame, shared bytes, spills."""
    shared = kernel.shared and kernel.shared + -kernel.shared % _SHARED_PADDING
    return kernel.registers, kernel.stack_frame, shared, spilled(kernel)


def rows_for(reports: list[Kernel]) -> list[Kernel]:
    """Merges a log's repeated reports of one kernel, giving one row per distinct set of figures.

    Reports that differ are kept, since they may be from different source files. The result doesn't
    depend on the reports' order, which varies under `make -j`.
    """
    if compiles := [each for each in reports if not each.linked and not _lacks_only_spills(each)]:
        # The linker reports no spills, so a linked kernel takes those of the worst compile.
        worst = max(compiles, key=lambda each: (spilled(each) is None, spilled(each)))
        reports = [_with_spills_of(worst, each) if each.linked else each for each in reports]
        # If the compiles all agree, the linker's figures replace theirs. If they differ, keep them,
        # since some may be from files that were not linked.
        known = _distinct(each for each in compiles if each.registers is not None)
        if len(known) < 2 and any(each.linked for each in reports):
            reports = [each for each in reports if each not in compiles]
    whole = {figures_of(each)[:-1] for each in reports if not _lacks_only_spills(each)}
    return _distinct(
        each
        for each in reports
        if not (_lacks_only_spills(each) and figures_of(each)[:-1] in whole)
    )


def _lacks_only_spills(kernel: Kernel) -> bool:
    """Whether a kernel has a register count but no spill figures, as in cuobjdump's report."""
    return kernel.spill_stores is None and kernel.registers is not None


def _with_spills_of(source: Kernel, kernel: Kernel) -> Kernel:
    stores, loads = source.spill_stores, source.spill_loads
    return replace(kernel, spill_stores=stores, spill_loads=loads, callees=source.callees)


def _distinct(kernels: Iterable[Kernel]) -> list[Kernel]:
    return list({figures_of(each): each for each in kernels}.values())
