"""A cubin's kernels and their figures."""

import math
import re
import struct
import sys
from array import array
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, lru_cache
from itertools import compress, count, pairwise

from msgspec import Struct
from msgspec.structs import replace

from cudascope.model.hardware.gpu import plain_arch
from cudascope.model.kernels.kernel import Callee, Kernel, LaunchBounds, reachable
from cudascope.model.problems import BadInputError
from cudascope.readers.binaries import attributes
from cudascope.readers.binaries.calls import (
    CallGraph,
    CubinFunction,
    Unit,
    is_cudas_own,
    read_calls,
)
from cudascope.readers.binaries.elf import Elf, Section
from cudascope.readers.binaries.frames import UnwindTable
from cudascope.readers.binaries.instructions import Instructions
from cudascope.readers.binaries.span import Span
from cudascope.readers.binaries.spills import UNKNOWN, Part, SectionSpills, Spills, marks_spills
from cudascope.readers.linker_additions import SharedSource, is_device_runtime_kernel, own_shared

_SYMBOL = struct.Struct("<IBBHQ8x")
_DIMENSIONS = struct.Struct("<III")
_PARAMETER = struct.Struct("<4xH2xI")
_VIRTUAL_ARCH = struct.Struct("<26xH")  # after the note's header, its owner and its version

_SYMBOL_TABLE = 2
_ENTRY_FUNCTION = 0x10
_FUNCTION_TYPE, _TYPE_BITS, _BINDING_BITS = 2, 0x0F, 0xF0
_PTXAS_ROUTINE = re.compile(rb"\$__internal_\d+_\$|\$[^\0]*\$__cuda")
_UNDETERMINED = 0xFFFFFFFF
_SHAPES = (attributes.MAX_THREADS, attributes.REQUIRED_THREADS, attributes.CLUSTER_SHAPE)
_OWN_FACTS = {
    *_SHAPES,
    attributes.EXPLICIT_CLUSTER,
    attributes.MAX_CLUSTER_BLOCKS,
    attributes.BARRIER_COUNT,
    attributes.PARAMETER_BYTES,
    attributes.CUDA_VERSION,
    attributes.ANNOTATIONS,
    attributes.LANGUAGE,
}
_TILE_IR = 7  # the value of the LANGUAGE attribute for a CUDA Tile kernel

_NEW_ABI = 8  # the ELF ABI version of all CUDA 13 cubins, and of 12.8's from sm_100 on
_OLD_ABI_SPECIFIC_FLAG = 0x800
_NEW_ABI_SPECIFIC_FLAG = 0x8


def read_cubin(data: bytes, origin: str | None = None) -> list[Kernel]:
    return Cubin(data).kernels(origin)


def parameter_sizes(cubin: bytes, symbol: str) -> tuple[int, ...]:
    return Cubin(cubin).parameter_sizes(symbol)


def cubin_arch(cubin: Span) -> str:
    with _expecting_damage():
        return _arch_of(Elf(cubin))


def virtual_arch_number(cubin: bytes) -> int | None:
    """Returns the architecture of the PTX that a cubin was assembled from: 80 for compute_80.

    The cubin itself may be for a later GPU. Returns None if the cubin doesn't say.
    """
    with _expecting_damage():
        elf = Elf(Span.of_bytes(cubin))
        if elf.header.abi_version < _NEW_ABI:
            return elf.header.flags >> 16 & 0xFF or None
        note = elf.read_named(b".note.nv.cuinfo") or elf.read_named(b".note.nv.cuver")
        return _VIRTUAL_ARCH.unpack_from(note)[0] if note else None


@contextmanager
def _expecting_damage() -> Iterator[None]:
    """Turns the errors that a damaged cubin causes, such as IndexError, into BadInputError."""
    try:
        yield
    except (struct.error, LookupError, ValueError):
        raise BadInputError("a cubin's kernel records are damaged") from None


class Cubin:
    def __init__(self, data: bytes, listed_arch: str = "") -> None:
        """Indexes the sections of the cubin in `data`.

        `listed_arch` is the architecture that the enclosing fatbin gives for this cubin.
        """
        self._elf = elf = Elf(Span.of_bytes(data))
        if not elf.header.is_cubin:
            raise BadInputError("an image that should be a cubin is not one")
        self.relocatable = elf.header.relocatable
        with _expecting_damage():
            # Take the more specific name: the fatbin may say sm_90a where the cubin says sm_90.
            self.arch = max(_arch_of(elf), listed_arch, key=len)
        # These are keyed by the index of a function's code section, which its other sections give
        # in their `info` field.
        self._code: dict[int, Section] = {}
        self._info: dict[int, Section] = {}
        self._shared: dict[int, int] = {}
        self._constant: dict[int, int] = defaultdict(int)
        names = elf.names
        for index, section in enumerate(elf.sections):
            start = section.name_offset
            prefix = names[start : start + 9]  # one slice is faster than a test for each name
            if prefix == b".nv.info.":
                self._info[section.info] = section
            elif prefix == b".nv.const":
                self._constant[section.info] += section.size
            elif prefix == b".nv.share" and names.startswith(b".nv.shared.", start):
                self._shared[section.info] = section.size
            elif prefix[:6] == b".text.":
                self._code[index] = section if section.symbol_index else self._named(section, index)

    def _named(self, code: Section, index: int) -> Section:
        """Returns a code section's header, with the symbol index of its function filled in.

        Some cuBLAS kernels (nvjet) leave that field empty, so the symbol table is searched.
        """
        with _expecting_damage():
            for at, symbol in enumerate(_SYMBOL.iter_unpack(self._symbol_table[0])):
                _, kind, _, section, offset = symbol
                if (kind & _TYPE_BITS, section, offset) == (_FUNCTION_TYPE, index, 0):
                    return replace(code, info=code.info | at)
        return code

    def kernels(self, origin: str | None) -> list[Kernel]:
        return self.contents(origin)[0]

    def contents(self, origin: str | None) -> tuple[list[Kernel], Unit | None]:
        """Returns the cubin's kernels and its call graph. `origin` names the file it came from.

        The graph is None unless the cubin is relocatable (-rdc) and has functions to link.
        """
        with _expecting_damage():
            rows = {
                symbol_index: self._kernel(symbol, index, self._figures[symbol_index], origin)
                for symbol, symbol_index, index in self._entries()
                if not is_device_runtime_kernel(symbol)
            }
            if len(rows) == len(self._code) and not self.relocatable:
                return list(rows.values()), None
            unit = Unit(self.arch, origin, self._functions(rows))
            graph = CallGraph([unit])
            callers = {
                index: replace(
                    row,
                    callees=callees,
                    callees_apart=callees != row.callees,
                    awaits_link=self.relocatable and callees != row.callees,
                )
                for index, row in rows.items()
                if index in unit.functions
                for callees in [graph.callees(index)]
            }
            unlinked = replace(unit, rows=callers) if self.relocatable and unit.functions else None
            return list((rows | callers).values()), unlinked

    def reach(self, kernel: str) -> tuple[set[str], bool]:
        """Returns the names of all the functions that a kernel may call, directly or not.

        The second result is True if any of the calls goes through a pointer.
        """
        with _expecting_damage():
            direct, indirect = read_calls(self._elf.read_named(b".nv.callgraph"))
            start = next(index for name, index, _ in self._entries() if name == kernel)
            found = reachable(
                start, lambda index: [*direct.get(index, ()), *indirect.get(index, ())]
            )
            names = {self._symbol(index)[0] for index in found}
            return names, not indirect.keys().isdisjoint({start, *found})

    def marks_spills(self, symbol: str) -> bool:
        """Whether the cubin labels this kernel's spill instructions, as ptxas 12.6 and later do."""
        with _expecting_damage():
            records = attributes.records(self._info_of(symbol), [attributes.CUDA_VERSION])
            return any(marks_spills(version) for _, version in records)

    @property
    def linked(self) -> bool:
        return any(map(_were_linked, self._figures.values()))

    def parameter_sizes(self, symbol: str) -> tuple[int, ...]:
        with _expecting_damage():
            sizes = {}
            wanted = (attributes.PARAMETER, attributes.LARGE_PARAMETER)
            for code, value in attributes.records(self._info_of(symbol), wanted):
                position, packed = _PARAMETER.unpack(value)
                sizes[position] = packed >> 18 if code == attributes.PARAMETER else packed & 0xFFFF
            return tuple(sizes[position] for position in range(len(sizes)))

    @cached_property
    def functions(self) -> dict[str, int]:
        """Maps each function that has a code section to its symbol index.

        nvdisasm selects functions by that index.
        """
        with _expecting_damage():
            indices = (code.symbol_index for code in self._code.values())
            return {self._symbol(index)[0]: index for index in indices}

    @property
    def symbol_names(self) -> list[str]:
        with _expecting_damage():
            return self._symbol_table[1].decode("utf-8", "replace").split("\0")

    @cached_property
    def _symbol_table(self) -> tuple[bytes, bytes]:
        table = next((each for each in self._elf.sections if each.type == _SYMBOL_TABLE), None)
        if table is None:
            raise BadInputError("a cubin has no symbol table")
        return self._elf.read(table), self._elf.string_table(table.link)

    @cached_property
    def _figures(self) -> dict[int, dict[int, int]]:
        """Each function's figures from .nv.info, as {symbol index: {attribute code: value}}."""
        figures: dict[int, dict[int, int]] = defaultdict(dict)
        for code, symbol_index, figure in attributes.figures(self._elf.read_named(b".nv.info")):
            figures[symbol_index][code] = figure
        return figures

    @cached_property
    def _unwinding(self) -> UnwindTable:
        return UnwindTable(self._elf, self._symbol_table[0])

    @cached_property
    def _inner_symbols(self) -> dict[int, dict[int, int]]:
        """Finds the functions that ptxas placed inside another function's code section.

        Returns {section index: {offset in the section: the function's symbol index}}.
        """
        symbols, names = self._symbol_table
        inner: dict[int, dict[int, int]] = defaultdict(dict)
        if b"\0$" in names:  # they are named $KERNEL$FUNCTION
            # Only a symbol with a nonzero offset can be inside another function, and few have one.
            offsets = array("Q", symbols)[1::3]
            for index in compress(count(), offsets):
                _, kind, _, section, offset = _SYMBOL.unpack_from(symbols, index * _SYMBOL.size)
                if kind & _TYPE_BITS == _FUNCTION_TYPE:
                    inner[section][offset] = index
        return inner

    @cached_property
    def _sections_with_callees(self) -> set[int]:
        """Returns the indices of the code sections that hold callees as well as their own function.

        Helper functions that ptxas adds don't count as callees.
        """
        symbols, names = self._symbol_table
        return {
            section
            for section, inner in self._inner_symbols.items()
            for index in inner.values()
            if not _PTXAS_ROUTINE.match(
                names, _SYMBOL.unpack_from(symbols, index * _SYMBOL.size)[0]
            )
        }

    def _parts(self, index: int, owner: str) -> list[Part]:
        """Returns the name and byte range of each callee inside code section `index`.

        In an optimised build, a section holds one function, `owner`, followed by its callees.
        """
        inner = self._inner_symbols.get(index, {})
        bounds = [*sorted(inner), self._code[index].size]
        parts = []
        for start, stop in pairwise(bounds):
            name = self._symbol(inner[start])[0]
            symbol = (
                None if _PTXAS_ROUTINE.match(name.encode()) else name.removeprefix(f"${owner}$")
            )
            parts.append(Part(symbol, range(start, stop)))
        return parts

    def _stack_use(
        self, index: int, parts: list[Part], frame: int | None, *, is_kernel: bool
    ) -> tuple[int | None, Spills, tuple[Callee, ...]]:
        """Returns (frame size, spills, callees) for the first function in a code section.

        `index` is the section's number, and `parts` lists its other functions. `frame` is the first
        function's frame size according to .nv.info.
        """
        section = self._code[index]
        number = int(plain_arch(self.arch).removeprefix("sm_"))
        code = Instructions(self._elf.read(section), number)
        frames = self._unwinding.frames(index) if parts or not is_kernel else {}
        found = SectionSpills(code, self._own_info(index) if index in self._info else b"", frames)
        own = range(parts[0].code.start if parts else section.size)
        callees = sorted(found.of_parts(parts, frame), key=lambda each: each.symbol)
        if frame and any(each.stack_frame for each in callees):
            # The frame size in .nv.info also counts functions called through a pointer.
            frame = found.frame(own)
        return frame, found.of(own, frame, is_kernel=is_kernel), tuple(callees)

    def _functions(self, rows: dict[int, Kernel]) -> dict[int, CubinFunction]:
        """Returns the call graph's nodes by symbol index. `rows` are the cubin's kernels.

        The nodes are the user's device functions, and the kernels that make a call.
        """
        direct, indirect = read_calls(self._elf.read_named(b".nv.callgraph"))
        sections = {code.symbol_index: index for index, code in self._code.items()}
        functions = {}
        for index in sorted(set(sections).union(*direct.values(), *indirect.values())):
            symbol, marks, kind = self._symbol(index)
            if row := rows.get(index):
                if index in direct or index in indirect:
                    functions[index] = CubinFunction(
                        Callee(symbol), is_kernel=True, inside=row.callees
                    )
            elif marks & _ENTRY_FUNCTION or is_cudas_own(symbol, defined=index in sections):
                continue
            elif index in sections:
                frame = self._figures[index].get(attributes.FRAME_SIZE)
                parts = self._parts(sections[index], symbol)
                frame, spills, inside = self._stack_use(
                    sections[index], parts, frame, is_kernel=False
                )
                own, visible = Callee(symbol, frame, *spills), bool(kind & _BINDING_BITS)
                functions[index] = CubinFunction(own, is_visible=visible, inside=inside)
            elif self.relocatable:
                functions[index] = CubinFunction(Callee(symbol), is_missing=True)

        def listed(indices: set[int]) -> tuple[int, ...]:
            return tuple(sorted(indices & functions.keys()))

        return {
            index: replace(
                function,
                calls=listed(direct.get(index, set())),
                may_call=listed(indirect[index]) if index in indirect else None,
            )
            for index, function in functions.items()
        }

    def _info_of(self, kernel: str) -> bytes:
        index = next((index for name, _, index in self._entries() if name == kernel), None)
        if index is None:
            raise BadInputError(f"the cubin has no kernel {kernel}")
        return self._own_info(index)

    def _own_info(self, index: int) -> bytes:
        return self._elf.read(self._info[index])

    def _entries(self) -> Iterator[tuple[str, int, int]]:
        """Each kernel's name, symbol index and code section index."""
        for index, code in self._code.items():
            symbol_index = code.symbol_index
            name, marks, _ = self._symbol(symbol_index)
            if marks & _ENTRY_FUNCTION:
                yield sys.intern(name), symbol_index, index  # one copy for all architectures

    def _symbol(self, index: int) -> tuple[str, int, int]:
        """A symbol's name, and its st_other and st_info bytes."""
        symbols, names = self._symbol_table
        start, kind, marks, _, _ = _SYMBOL.unpack_from(symbols, index * _SYMBOL.size)
        return names[start : names.index(0, start)].decode("utf-8", "replace"), marks, kind

    def _kernel(
        self, symbol: str, index: int, figures: dict[int, int], origin: str | None
    ) -> Kernel:
        facts = _own_facts(tuple(attributes.records(self._own_info(index), _OWN_FACTS)))
        # Older cubins keep registers and barriers in the code section's header alone.
        code = self._code[index]
        stack = figures.get(attributes.STACK_SIZE)
        linked = _were_linked(figures)
        # Before the link, a stack of 0 counts as unknown, as it does in ptxas's log: it may hide
        # optimised recursion.
        stack_known = stack != _UNDETERMINED and (stack or linked)
        uncovered = stack is not None and stack < self._unwinding.stack_of_one_call(index)
        frame = figures.get(attributes.FRAME_SIZE)
        callees: tuple[Callee, ...] = ()
        spills: Spills = (0, 0) if facts.marks_spills or frame == 0 else UNKNOWN
        # Most kernels have neither spills nor callees, and their code is not read.
        if facts.annotated or index in self._sections_with_callees:
            parts = self._parts(index, symbol)
            frame, spills, callees = self._stack_use(index, parts, frame, is_kernel=True)
        stage: SharedSource = "relocatable" if self.relocatable else "cubin"
        return Kernel(
            symbol,
            self.arch,
            registers=figures.get(attributes.REGISTER_COUNT, code.info >> 24 or None),
            stack_frame=frame,
            cumulative_stack=stack if stack_known else None,
            spill_stores=spills[0],
            spill_loads=spills[1],
            shared=own_shared(self._shared.get(index, 0), self.arch, stage),
            constant=self._constant[index],
            barriers=code.flags >> 20 & 0x7F if facts.barriers is None else facts.barriers,
            linked=linked,
            stack_undetermined=stack == _UNDETERMINED or uncovered,
            bounds=facts.bounds,
            explicit_cluster=facts.explicit_cluster,
            callees=callees,
            origin=origin,
            parameter_bytes=facts.parameter_bytes,
            is_tile=facts.is_tile,
        )


def _arch_of(elf: Elf) -> str:
    flags = elf.header.flags
    if elf.header.abi_version < _NEW_ABI:
        return f"sm_{flags & 0xFF}{'a' if flags & _OLD_ABI_SPECIFIC_FLAG else ''}"
    arch = f"sm_{flags >> 8 & 0xFF}"
    marks = attributes.records(elf.read_named(b".nv.compat"), [attributes.ARCHITECTURE_SPECIFIC])
    if flags & _NEW_ABI_SPECIFIC_FLAG or any(value[0] for _, value in marks):
        return f"{arch}a"
    # Only the recorded command line distinguishes a family target, such as sm_100f, from sm_100.
    family = f"-arch {arch}f".encode() in elf.read_named(b".note.nv.tkinfo")
    return f"{arch}f" if family else arch


def _were_linked(figures: dict[int, int]) -> bool:
    """Whether a function has been device-linked, judging by the order of its .nv.info records."""
    # `figures` is in file order. The linker reverses ptxas's records, so the frame size comes
    # first. There is no better clue: before CUDA 13, a cubin doesn't name the tools that made it.
    return attributes.REGISTER_COUNT in figures and next(iter(figures)) == attributes.FRAME_SIZE


class _OwnFacts(Struct, frozen=True):
    """The launch bounds and other attributes in one kernel's .nv.info.NAME section."""

    bounds: LaunchBounds
    explicit_cluster: bool
    barriers: int | None
    parameter_bytes: int
    marks_spills: bool
    annotated: bool
    is_tile: bool


@lru_cache(maxsize=256)  # a library's many kernels have only a few distinct sets of records
def _own_facts(records: tuple[tuple[int, bytes], ...]) -> _OwnFacts:
    facts = dict(records)
    most, exact, cluster = (
        _DIMENSIONS.unpack(facts[code]) if code in facts else None for code in _SHAPES
    )
    blocks = int.from_bytes(facts.get(attributes.MAX_CLUSTER_BLOCKS, b""), "little")
    barriers = facts.get(attributes.BARRIER_COUNT)
    return _OwnFacts(
        bounds=LaunchBounds(math.prod(most) if most else None, exact, cluster, blocks or None),
        explicit_cluster=attributes.EXPLICIT_CLUSTER in facts,
        barriers=barriers[0] if barriers else None,
        parameter_bytes=int.from_bytes(facts.get(attributes.PARAMETER_BYTES, b""), "little"),
        marks_spills=marks_spills(facts.get(attributes.CUDA_VERSION)),
        annotated=attributes.ANNOTATIONS in facts,
        is_tile=int.from_bytes(facts.get(attributes.LANGUAGE, b""), "little") == _TILE_IR,
    )
