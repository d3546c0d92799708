"""Parses `ptxas -v` output, and works out which kernel or function each figure belongs to."""

from msgspec import Struct
from msgspec.structs import asdict, replace

from cudascope.model.kernels.kernel import Callee, Kernel
from cudascope.readers.log.claims import Claims
from cudascope.readers.log.figures import FrameLine, UsageLine
from cudascope.readers.log.table import LoggedKernels, quote

FunctionKey = tuple[str, str | None]  # symbol and architecture


class _Function(Struct, eq=False):
    """A function in ptxas's log that is not known to be a kernel.

    It had no "Compiling entry function" line, so it is usually a device function.
    """

    symbol: str | None
    lines: list[str]
    frame: FrameLine | None = None

    def callee(self, symbol: str) -> Callee:
        return Callee(symbol, **asdict(self.frame)) if self.frame else Callee(symbol)


class PtxasReader:
    """Builds kernels from the lines of `ptxas -v`, with a method for each kind of line.

    ptxas prints these lines for each kernel:
        Compiling entry function
        Function properties for
        N bytes stack frame
        Used N registers
        Compile time

    Each of the kernel's callees follows, with only the "properties" and "stack frame" lines. Under
    -G and -rdc, though, a device function may appear between any two kernels. Recent versions of
    ptxas then give that function a "Compile time" line too.
    """

    def __init__(self, table: LoggedKernels, arch: str | None) -> None:
        self._table = table
        self._assumed_arch = arch
        # Rows of kernels that have had a "Compiling entry" line, but no "Function properties" yet.
        self._announced: dict[str, list[int]] = {}
        self._properties_due: dict[str, int] = {}
        self._frames: Claims[int | _Function] = Claims()
        self._usages: Claims[int] = Claims()
        self._latest: _Function | None = None  # not yet known to be a kernel or a callee
        self._caller: int | None = None
        self._callees: dict[str, _Function] = {}
        self._unit_arch: str | None = None
        self._functions_stand_apart = False
        self.has_separate_functions = False  # in any run of ptxas so far
        self._functions: dict[FunctionKey, Callee] = {}
        self._awaiting_arch: dict[str, Callee] = {}

    def functions(self) -> dict[FunctionKey, Callee]:
        arch = self._unit_arch or self._assumed_arch
        recent = dict(self._awaiting_arch)
        if (latest := self._latest) and latest.symbol:
            recent[latest.symbol] = latest.callee(latest.symbol)
        return self._functions | {(symbol, arch): each for symbol, each in recent.items()}

    def kernels(self) -> list[Kernel]:
        """Returns the kernels read so far, with the callees that the log has listed for each."""
        kernels = list(self._table.kernels)
        if self._caller is not None:
            latest = self._latest
            listed = self._callees | ({latest.symbol: latest} if latest and latest.symbol else {})
            kernels[self._caller] = _with_callees(kernels[self._caller], listed)
        return kernels

    def begin_unit(self) -> None:
        """Resets the reader for the output of a new ptxas or linker run."""
        self.end_callees()
        self._place_functions(self._assumed_arch)
        self._unit_arch, self._functions_stand_apart = None, False

    def end_callees(self) -> None:
        """Closes the last kernel's list of callees, and stores the list in that kernel.

        ptxas lists a kernel's callees after the kernel, so call this when the log moves on.
        """
        self._file_latest()
        if self._callees and self._caller is not None:
            kernels = self._table.kernels
            kernels[self._caller] = _with_callees(kernels[self._caller], self._callees)
        self._caller, self._callees = None, {}

    def entry(self, symbol: str, arch: str | None, line: str) -> None:
        self.end_callees()
        interleaved = self._usages.waiting or self._announced
        self._unit_arch = None if interleaved and arch != self._unit_arch else arch
        if self._awaiting_arch:
            self._functions_stand_apart = self.has_separate_functions = True
            self._place_functions(self._unit_arch or self._assumed_arch)
        row = self._table.put(Kernel(symbol, arch or self._assumed_arch, log=quote(line, symbol)))
        self._announced.setdefault(symbol, []).append(row)

    def properties(self, symbol: str, line: str) -> None:
        self._file_latest()
        # One kernel may be compiling for several architectures at once. This line names no
        # architecture, so all of the kernel's rows start waiting for figures.
        rows = self._announced.pop(symbol, [])
        for row in rows:
            self._table.update(row, quote(line, symbol))
            self._frames.expect(row)
            self._usages.expect(row)
        due = self._properties_due.pop(symbol, 0) + len(rows)
        if due > 1:
            self._properties_due[symbol] = due - 1
        elif not due:
            self._latest = _Function(symbol, [quote(line, symbol)])
            self._frames.expect(self._latest)

    def frame(self, frame: FrameLine, line: str) -> None:
        if not self._frames.waiting:  # the properties line was left out
            for row in self._start_announced():
                self._frames.expect(row)
        if not self._frames.waiting:
            self._file_latest()
            self._latest = _Function(None, [line], frame)
            return
        for owner in self._frames.settle(frame):
            if isinstance(owner, int):
                self._table.update(owner, line, **asdict(frame))
            else:
                owner.frame = frame
                owner.lines.append(line)

    def usage(self, usage: UsageLine, line: str) -> None:
        if not self._usages.waiting and not self._start_announced():
            self._usages.expect(self._unannounced_entry())
        self.end_callees()
        rows = self._usages.settle(usage)
        for row in rows:
            self._frames.withdraw(row)
            self._table.update(
                row,
                line,
                registers=usage.registers,
                shared=usage.shared,
                barriers=usage.barriers,
                cumulative_stack=usage.stack,
                constant=usage.constant,
            )
        if len(rows) == 1 and not self._announced and not self._functions_stand_apart:
            self._caller = rows[0]

    def compile_time(self) -> None:
        # A device function gets a "Compile time" line only if it is compiled separately (-rdc, -G).
        if self._latest is not None:
            self._caller = None
            self._functions_stand_apart = self.has_separate_functions = True
            self._file_latest()

    def _start_announced(self) -> list[int]:
        """Starts expecting figures for the kernels named so far in "Compiling entry" lines.

        Returns those kernels' indices in the table. This is for logs that omit the "Function
        properties" line, which normally signals that a kernel's figures come next.
        """
        rows = [row for rows in self._announced.values() for row in rows]
        self._announced = {}
        for row in rows:
            self._usages.expect(row)
        return rows

    def _unannounced_entry(self) -> int:
        """Adds a kernel whose "Compiling entry" line is missing, and returns its table index.

        It is called at an unexpected "Used N registers" line. ptxas prints that line only for
        kernels, so the function that the log named last must be a kernel.
        """
        function, self._latest = self._latest or _Function(None, []), None
        self._frames.withdraw(function)
        frame = asdict(function.frame) if function.frame else {}
        log = "\n".join(function.lines)
        self.end_callees()
        return self._table.put(Kernel(function.symbol, self._assumed_arch, log=log, **frame))

    def _file_latest(self) -> None:
        """Records that the most recent function in the log is a device function.

        Call this when the log moves on without a "Used N registers" line. Every kernel gets that
        line, so the function is not a kernel.
        """
        function, self._latest = self._latest, None
        if function is None or function.symbol is None:
            return
        symbol = function.symbol
        if self._caller is not None:
            self._callees[symbol] = function
        if self._unit_arch is None:
            self._awaiting_arch[symbol] = function.callee(symbol)
        else:
            self._functions[symbol, self._unit_arch] = function.callee(symbol)

    def _place_functions(self, arch: str | None) -> None:
        for symbol, callee in self._awaiting_arch.items():
            self._functions[symbol, arch] = callee
        self._awaiting_arch = {}


def _with_callees(kernel: Kernel, functions: dict[str, _Function]) -> Kernel:
    lines = [line for function in functions.values() for line in function.lines]
    callees = tuple(function.callee(symbol) for symbol, function in functions.items())
    return replace(kernel, callees=callees, log="\n".join([kernel.log, *lines]))
