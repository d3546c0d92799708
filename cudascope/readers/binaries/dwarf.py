"""Reads kernels' parameters and source files from DWARF debug information.

That may come from a cubin built with -G, or from host code built with -g.
"""

import io
import math
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice, product
from pathlib import Path
from typing import Any

from elftools.common.exceptions import DWARFError, ELFError
from elftools.elf.elffile import ELFFile
from msgspec.structs import replace

from cudascope.model.kernels import parameters
from cudascope.model.kernels.names import full_name, stable_symbol
from cudascope.model.kernels.parameters import Member, Parameter
from cudascope.model.launches.arguments import MOST_MEMBERS, TYPES, record_at, size_of
from cudascope.readers.binaries.frames import leb128

Entry = Any  # a debugging information entry; pyelftools has no types for its attributes
Number = tuple[int, str]  # its offset and its type

_DAMAGE = (ELFError, DWARFError, LookupError, ValueError, AssertionError, RecursionError, OSError)
_LARGEST_DEBUG_INFO = 64 << 20  # pyelftools reads all of it into memory
_ELEMENTS_LISTED = 8
_QUALIFIERS = ("const_type", "volatile_type", "restrict_type")
_POINTERS = ("pointer_type", "reference_type", "rvalue_reference_type")
_ENCODINGS = {2: "bool", 4: "f", 5: "i", 6: "i", 7: "u", 8: "u", 16: "u"}
_HANDLES = {
    **dict.fromkeys(("cudaTextureObject_t", "CUtexObject"), "texture"),
    **dict.fromkeys(("cudaSurfaceObject_t", "CUsurfObject"), "surface"),
    **dict.fromkeys(("CUtensorMap", "CUtensorMap_st"), "tensor map"),
}


class _HoldsError(Exception):
    """Raised when a parameter's type contains a pointer, or a handle such as a texture object.

    cudascope can't make up a value for such a parameter.
    """


def read_parameters(cubin: bytes, symbol: str, sizes: tuple[int, ...]) -> list[Parameter] | None:
    """Reads the names and types of a kernel's parameters from a cubin's debug information.

    `sizes` has each parameter's size in bytes. Returns None if the kernel isn't described there.
    """
    try:
        function = _function(cubin, stable_symbol(symbol))
        found = [] if function is None else list(_children(function, "formal_parameter"))
        if function is None or len(found) != len(sizes):
            return None
        names = [_name(each) for each in found]
        return [
            # Keep the positional name if a name repeats, as it does in a variadic parameter pack.
            _parameter(replace(bare, name=name) if name and names.count(name) == 1 else bare, entry)
            for bare, name, entry in zip(parameters.from_sizes(sizes), names, found, strict=True)
        ]
    except _DAMAGE:
        return None


def read_members(binary: Path, symbol: str, places: Sequence[tuple[int, int]]) -> list[Member]:
    """Lists a kernel's parameters and their fields, such as `p`, `p.rows` and `p.cols`.

    `places` has each parameter's (offset, size). Returns [] if the binary has no debug information
    for the kernel.

    A host binary works as well as a cubin, since nvcc gives each kernel a host stub with the same
    parameters.
    """
    try:
        with binary.open("rb") as file:
            elf = ELFFile(file)
            tops = (unit.get_top_DIE() for unit in _units(elf))
            of_cuda = (top for top in tops if ".cu" in _name(top) or elf["e_machine"] == "EM_CUDA")
            for function in (each for top in of_cuda for each in _functions_in(top)):
                if _symbol_of(function) == stable_symbol(symbol):
                    found = list(_parameters_of(function))
                    if [_size(_type(each)) for each in found] == [size for _, size in places]:
                        return list(_named_members(found, [offset for offset, _ in places]))
    except _DAMAGE:
        pass
    return []


def first_source_files(binary: Path) -> dict[str, str]:
    """Maps each compile unit to its first source file: for example, x.cudafe1.cpp to /src/x.cu.

    That source is file 1 in the unit's line table. Only DWARF 5 tables are read.
    """
    files = {}
    with suppress(*_DAMAGE), binary.open("rb") as file:
        for unit in _units(ELFFile(file)):
            table, top = unit.dwarfinfo.line_program_for_CU(unit), unit.get_top_DIE()
            if table and table["version"] >= 5 and len(table["file_entry"]) > 1:
                entry = table["file_entry"][1]
                parts = table["include_directory"][entry.dir_index], entry.name
                path = Path(_name(top, "comp_dir"), *map(os.fsdecode, parts))
                files[Path(_name(top)).name] = os.path.normpath(path)
    return files


def _units(elf: ELFFile) -> Iterator[Any]:
    """Yields the compile units, or none if the debug information is too large to read."""
    section = elf.get_section_by_name(".debug_info")
    if section is not None and section.data_size <= _LARGEST_DEBUG_INFO:
        yield from elf.get_dwarf_info(False, follow_links=False).iter_CUs()


def _functions_in(scope: Entry) -> Iterator[Entry]:
    for child in _children(scope, "subprogram", "namespace"):
        if _tag(child) == "subprogram":
            yield child
        elif _name(child) not in ("std", "__gnu_cxx"):
            yield from _functions_in(child)


def _symbol_of(function: Entry) -> str:
    """Returns the symbol of a function's DWARF entry.

    If the entry refers to a separate declaration, the symbol is read from there.
    """
    if _get(function, "specification"):
        return _symbol_of(function.get_DIE_from_attribute("DW_AT_specification"))
    linked = _name(function, "MIPS_linkage_name") or _name(function, "linkage_name")
    return stable_symbol(linked or _name(function))


def _parameters_of(function: Entry) -> Iterator[Entry]:
    """Yields the DWARF entries of a function's parameters.

    Yields nothing for a mere declaration, because its parameters have no names.
    """
    return _children(function, "" if _get(function, "declaration") else "formal_parameter")


def _named_members(found: list[Entry], offsets: list[int]) -> Iterator[Member]:
    for position, (entry, offset) in enumerate(zip(found, offsets, strict=True)):
        name = _name(entry)
        if not name or name.startswith("__cuda_"):  # nvcc renames them in host code
            name = parameters.positional_name(position)
        whole, *inside = islice(_parts(name, _type(entry), offset), 4 * MOST_MEMBERS)
        leaves = [each for each in inside if not each.is_struct]
        is_short = len(leaves) <= _ELEMENTS_LISTED
        yield from (whole, *(each for each in leaves if is_short or each.pointer))


def _parts(name: str, declared: Entry, offset: int) -> Iterator[Member]:
    """Yields a `Member` for a value and for everything inside it: `p`, `p.rows`, `p.rows[0]`.

    `declared` is the value's DWARF type. Only an array's first few elements are listed.
    """
    kind, size = _bare(declared), _size(declared)
    whole = Member(name, offset, size, _spelling(declared), pointer=_tag(kind) in _POINTERS)
    if whole.pointer:
        yield whole
    elif _name(kind) in parameters.WRAPPED_NUMBERS:
        yield replace(whole, type=parameters.WRAPPED_NUMBERS[_name(kind)])
    elif _tag(kind) in ("base_type", "enumeration_type"):
        yield replace(whole, type=_numbers(kind, 0)[0][1] if size <= 8 else None)
    else:
        yield replace(whole, is_struct=True)
        if _tag(kind) == "array_type":
            sides = (range(min(side, _ELEMENTS_LISTED)) for side in _sides(kind))
            for n, indices in enumerate(islice(product(*sides), _ELEMENTS_LISTED)):
                element = name + "".join(f"[{index}]" for index in indices)
                yield from _parts(element, _type(kind), offset + n * _size(_type(kind)))
        for member in _children(kind, "inheritance", "member"):
            if not any(_get(member, key) for key in ("external", "declaration", "bit_size")):
                inner = f"{name}.{_name(member)}".rstrip(".")
                yield from _parts(inner, _type(member), offset + _offset(member))


def _function(cubin: bytes, symbol: str) -> Entry | None:
    info = ELFFile(io.BytesIO(cubin)).get_dwarf_info(False, follow_links=False)
    for unit in info.iter_CUs():
        for entry in unit.iter_DIEs():
            has_code = _tag(entry) == "subprogram" and _get(entry, "low_pc") is not None
            if has_code and _symbol_of(entry) == symbol:
                return entry
    return None


def _parameter(bare: Parameter, entry: Entry) -> Parameter:
    declared = _type(entry)
    kind = _bare(declared)
    pointer = _tag(kind) in _POINTERS
    parameter = replace(bare, declared=_spelling(declared), pointer=pointer)
    if pointer and _tag(_bare(_type(kind))) == "subroutine_type":
        return replace(parameter, obstacle=parameters.POINTS_TO_CODE)
    try:
        if pointer:
            return _pointer(parameter, _type(kind))
        return _value(parameter, kind, list(_members(declared, 0)))
    except _HoldsError as held:
        struct = _tag(_bare(_type(kind)) if pointer else kind) in ("structure_type", "class_type")
        what = f"a struct that holds a {held}" if struct else f"a {held}"
        return replace(parameter, obstacle=f"it {'points to' if pointer else 'is'} {what}")


def _pointer(parameter: Parameter, element: Entry) -> Parameter:
    kinds, size = {kind for _, kind in _members(element, 0)}, _size(element)
    if not size:  # void, or a struct that is only declared
        return parameter
    if len(kinds) != 1 or size % size_of(kind := kinds.pop()):
        return replace(parameter, type="u8", per_element=size)
    read_only = any(_tag(each) == "const_type" for each in _layers(element))
    return replace(parameter, type=kind, per_element=size // size_of(kind), read_only=read_only)


def _value(parameter: Parameter, kind: Entry, members: list[Number]) -> Parameter:
    if len(members) > MOST_MEMBERS:
        return replace(parameter, obstacle=f"it is a struct of over {MOST_MEMBERS} numbers")
    whole = record_at(members or [(0, "u8")], parameter.size)  # an empty struct takes a byte
    if whole is None:
        return replace(parameter, obstacle="it is a union, is packed, or has bit fields")
    enumerators = tuple(
        (full_name(_name(each)).rpartition("::")[2], _get(each, "const_value"))
        for each in _children(kind, "enumerator")
    )
    return replace(parameter, type=whole, enumerators=enumerators)


def _members(declared: Entry, offset: int) -> Iterator[Number]:
    """Yields the offset and type of every scalar in the DWARF type `declared`.

    Raises _HoldsError if the type contains a pointer or a handle. Only the start of a long array is
    listed.
    """
    layers = list(_layers(declared))
    if handle := next((_HANDLES[name] for name in map(_name, layers) if name in _HANDLES), None):
        raise _HoldsError(handle)
    kind = layers[-1]
    if _tag(kind) in (*_POINTERS, "ptr_to_member_type"):
        raise _HoldsError("pointer")
    if _name(kind) in parameters.WRAPPED_NUMBERS:
        yield offset, parameters.WRAPPED_NUMBERS[_name(kind)]
    elif _tag(kind) in ("base_type", "enumeration_type"):
        yield from _numbers(kind, offset)
    elif _tag(kind) == "array_type":
        element, step = list(_members(_type(kind), offset)), _size(_type(kind))
        count = min(_size(kind) // (step or 1), MOST_MEMBERS // (len(element) or 1) + 1)
        yield from ((at + n * step, each) for n in range(count) for at, each in element)
    elif kind is not None:
        for member in _children(kind, "inheritance", "member"):
            if not (_get(member, "external") or _get(member, "declaration")):  # skip static members
                inside = list(_members(_type(member), offset + _offset(member)))
                # List a bit field twice, so that `record_at` sees an overlap and rejects the type.
                yield from inside * (2 if _get(member, "bit_size") else 1)


def _numbers(kind: Entry, offset: int) -> list[Number]:
    size, letter = _size(kind), _ENCODINGS.get(_get(kind, "encoding"), "i")
    if _tag(kind) == "enumeration_type":
        values = [_get(each, "const_value") for each in _children(kind, "enumerator")]
        letter = "u" if max(values, default=0) >> (8 * size - 1) > 0 else "i"
    name = letter if letter == "bool" else f"{letter}{8 * size}"
    return [(offset, name)] if name in TYPES else [(offset + n, "u64") for n in range(0, size, 8)]


def _offset(member: Entry) -> int:
    location = _get(member, "data_member_location") or 0
    if isinstance(location, int):
        return location
    return leb128(location[1:])  # DW_OP_plus_uconst


def _size(declared: Entry) -> int:
    if _tag(kind := _bare(declared)) != "array_type":
        return _get(kind, "byte_size") or (
            parameters.POINTER_SIZE if _tag(kind) in _POINTERS else 0
        )
    return _size(_type(kind)) * math.prod(_sides(kind))


def _sides(array: Entry) -> Iterator[int]:
    """Yields an array type's lengths: 2 and 3 for `float[2][3]`."""
    for side in _children(array, "subrange_type"):
        last = _get(side, "upper_bound")
        yield (_get(side, "count") or 0) if last is None else last + 1


def _spelling(declared: Entry) -> str:
    tag = _tag(declared)
    if tag == "subroutine_type":
        return "function"
    if declared is None or _name(declared):
        return full_name(_name(declared)) or "void"
    inner = _spelling(_type(declared)) if _get(declared, "type") else "void"
    if tag == "const_type":
        return inner if inner.endswith("*") else f"const {inner}"
    ends = {"pointer_type": "*", "reference_type": "&", "array_type": "[]"}
    return inner + ends.get(tag, "") if tag in (*ends, *_QUALIFIERS) else "unnamed type"


def _layers(declared: Entry) -> Iterator[Entry]:
    """Unwraps a type one typedef or qualifier at a time: `const real`, `real`, then `float`."""
    yield declared
    if _tag(declared) in ("typedef", *_QUALIFIERS):
        yield from _layers(_type(declared))


def _bare(declared: Entry) -> Entry:
    """The type without its typedefs and qualifiers."""
    return list(_layers(declared))[-1]


def _type(entry: Entry) -> Entry:
    """The type of an entry, or None for void."""
    return entry.get_DIE_from_attribute("DW_AT_type") if _get(entry, "type") else None


def _children(entry: Entry, *tags: str) -> Iterator[Entry]:
    return (child for child in entry.iter_children() if _tag(child) in tags)


def _tag(entry: Entry) -> str:
    return "" if entry is None else str(entry.tag).removeprefix("DW_TAG_")


def _get(entry: Entry, name: str) -> Any:
    found = None if entry is None else entry.attributes.get(f"DW_AT_{name}")
    return found and found.value


def _name(entry: Entry, attribute: str = "name") -> str:
    return bytes(_get(entry, attribute) or b"").decode("utf-8", "replace")
