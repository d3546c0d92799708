"""Reads the call graph of a cubin, and follows calls between unlinked cubins."""

import re
import struct
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from cudascope.model.kernels.kernel import Callee, Kernel, Report, reachable

_PAIR = struct.Struct("<ii")
# A .nv.callgraph section is four lists of pairs. Each starts with a heading pair, (0, list's id).
_CALLS, _ADDRESS_TAKEN, _CALLS_THROUGH_POINTER = -1, -2, -3
_FROM_DRIVER = r"vprintf|malloc|free|__assertfail|cuda[A-Z]\w+"


def read_calls(section: bytes) -> tuple[dict[int, set[int]], dict[int, set[int]]]:
    """Parses a .nv.callgraph section into two maps: direct calls, and calls through pointers.

    Each maps a caller's symbol index to its possible callees' indices.
    """
    lists: dict[int, list[tuple[int, int]]] = defaultdict(list)
    heading = 0
    for first, second in _PAIR.iter_unpack(section):
        if first == 0:
            heading = second
        else:
            lists[heading].append((first, second))
    direct: dict[int, set[int]] = defaultdict(set)
    indirect: dict[int, set[int]] = defaultdict(set)
    by_prototype: dict[int, set[int]] = defaultdict(set)
    for caller, callee in lists[_CALLS]:
        direct[caller].add(callee)
    for function, prototype in lists[_ADDRESS_TAKEN]:
        by_prototype[prototype].add(function)
    # A pointer may lead to any function that has the right prototype and whose address is taken.
    for caller, prototype in lists[_CALLS_THROUGH_POINTER]:
        indirect[caller] |= by_prototype[prototype]
    return direct, indirect


def is_cudas_own(symbol: str, *, defined: bool) -> bool:
    """Whether a function is supplied by CUDA (ptxas, the device runtime or the driver).

    `defined` says whether the cubin contains the function's code. For example, a `malloc` whose
    code is in the cubin is the user's own.
    """
    return symbol.startswith("__cuda") or (not defined and bool(re.fullmatch(_FROM_DRIVER, symbol)))


class CubinFunction(Struct, frozen=True):
    """One function in a cubin's call graph."""

    own: Callee  # with no figures if it is defined in another file
    is_kernel: bool = False
    is_visible: bool = False  # it is defined here, and other files may call it
    is_missing: bool = False
    inside: tuple[Callee, ...] = ()  # the functions that share its code section
    calls: tuple[int, ...] = ()
    # Its possible callees through function pointers. None if it makes no call through a pointer.
    may_call: tuple[int, ...] | None = None


class Unit(Struct, frozen=True):
    """The call graph of one cubin. Kernels that call nothing are left out."""

    arch: str
    origin: str | None
    functions: dict[int, CubinFunction]  # by symbol index
    rows: dict[int, Kernel] = {}  # the kernels in `functions`, as read from this cubin alone


class BinaryReport(Struct, frozen=True):
    """A binary's kernels, and the call graphs of its unlinked (-rdc) cubins.

    The kernels lack the figures of callees in other cubins, until `tie_callees` adds them.
    """

    report: Report
    unlinked: tuple[Unit, ...] = ()


_Node = tuple[int, int]  # a unit's position, and a symbol index in it


def _key(row: Kernel) -> Kernel:
    """Returns a copy of a kernel to use as a dict key.

    It clears `binary` and `awaits_link`, so that the key still matches after those change.
    """
    return replace(row, binary=None, awaits_link=False)


class CallGraph:
    """The combined call graph of several cubins.

    A call to a function in another cubin is resolved by name, as a linker would resolve it.
    """

    def __init__(self, units: Iterable[Unit]) -> None:
        self._units = list(units)
        self._rows: dict[Kernel, _Node] = {}
        self._definitions: dict[tuple[str, str], list[_Node]] = defaultdict(list)
        self._callees: dict[_Node, Callee] = {}
        for position, unit in enumerate(self._units):
            self._rows |= {_key(row): (position, index) for index, row in unit.rows.items()}
            for index, function in unit.functions.items():
                if function.is_visible:
                    self._definitions[function.own.symbol, unit.arch].append((position, index))

    def callees(self, index: int, unit: int = 0) -> tuple[Callee, ...]:
        """Returns every device function that a kernel calls, directly or through other functions.

        `index` is the kernel's symbol index, and `unit` is its cubin's position in this graph.
        """
        found = set(self._function((unit, index)).inside)
        for node in reachable((unit, index), self._may_call):
            function = self._function(node)
            if not function.is_kernel:
                found.update(function.inside)
                rivals = {self._callee(each) for each in self._rivals(node, unit)}
                # If several cubins define the function differently, its figures are unknown.
                found.add(rivals.pop() if len(rivals) == 1 else Callee(function.own.symbol))
        return tuple(sorted(found, key=lambda each: (each.symbol, each.spill_stores or 0)))

    def with_callees(self, rows: Sequence[Kernel]) -> tuple[Kernel, ...]:
        """Returns the kernels with `callees` filled in from all the cubins in the graph."""
        if not self._rows:
            return tuple(rows)
        return tuple(
            replace(row, callees=self.callees(node[1], node[0]))
            if (node := self._node_of(row))
            else row
            for row in rows
        )

    def untied(self, rows: Sequence[Kernel]) -> list[Callee]:
        """Returns the device functions that may spill but have no known call from a kernel."""
        starts = list(filter(None, map(self._node_of, rows)))
        reached = set(starts).union(*(reachable(start, self._may_call) for start in starts))
        # Only a function pointer could reach a function with no known caller. So skip any
        # architecture whose kernels never call through a pointer.
        pointing = (node for node in reached if self._function(node).may_call is not None)
        archs = {self._units[position].arch for position, _ in pointing}
        tied = {(self._function(node).own, self._units[node[0]].arch) for node in reached}
        untied = (
            function.own
            for unit in self._units
            if unit.arch in archs
            for function in unit.functions.values()
            if not (function.is_kernel or function.is_missing or function.own.spill_stores == 0)
            and (function.own, unit.arch) not in tied
        )
        return list(dict.fromkeys(untied))

    def _node_of(self, row: Kernel) -> _Node | None:
        return self._rows.get(_key(row)) if self._rows else None

    def _function(self, node: _Node) -> CubinFunction:
        return self._units[node[0]].functions[node[1]]

    def _callee(self, node: _Node) -> Callee:
        if node not in self._callees:
            function = self._function(node)
            recursive = None if function.is_missing else node in reachable(node, self._calls)
            self._callees[node] = replace(function.own, recursive=recursive)
        return self._callees[node]

    def _calls(self, node: _Node) -> Iterator[_Node]:
        return self._resolved(node[0], self._function(node).calls)

    def _may_call(self, node: _Node) -> Iterator[_Node]:
        function = self._function(node)
        return self._resolved(node[0], (*function.calls, *(function.may_call or ())))

    def _resolved(self, position: int, indices: Iterable[int]) -> Iterator[_Node]:
        """Turns symbol indices from the cubin at `position` into nodes of the graph.

        A function that the cubin only declares is looked up in the other cubins.
        """
        for index in indices:
            function = self._function((position, index))
            elsewhere = function.is_missing and self._defining(function.own.symbol, position)
            yield from elsewhere or [(position, index)]

    def _rivals(self, node: _Node, caller: int) -> list[_Node]:
        """Returns every definition that the linker could pick for a call to the function `node`.

        `caller` is the calling cubin's position in this graph.
        """
        function = self._function(node)
        if node[0] == caller or not function.is_visible:
            return [node]
        return [node, *self._defining(function.own.symbol, caller)]

    def _defining(self, symbol: str, caller: int) -> list[_Node]:
        """Finds the definitions of `symbol` that the linker could use for a calling cubin.

        `caller` is that cubin's position in this graph.
        """
        unit = self._units[caller]
        found = self._definitions.get((symbol, unit.arch), [])
        # Prefer definitions from the caller's own file, such as the same archive.
        return [node for node in found if self._units[node[0]].origin == unit.origin] or found
