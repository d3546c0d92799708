"""Patches bytes in a cubin without moving anything, so that all its offsets stay valid."""

import struct
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from cudascope.readers.binaries import attributes
from cudascope.readers.binaries.elf import Elf
from cudascope.readers.binaries.span import Span

_SYMBOL = struct.Struct("<IBxH16x")
_REGISTER_RECORD = struct.Struct("<BBHI")  # a record's header; the register count comes next
_SYMBOL_TABLE, _SIZED_RECORD = 2, 4
_SECTION_HEADER_SIZE, _REGISTERS_IN_HEADER = 64, 47
_GLOBAL_VARIABLE = 0x11


class Symbol(NamedTuple):
    name: str
    name_at: int  # the name's offset in the file
    section: int  # 0 where it is undefined
    is_global_variable: bool


def symbols(cubin: bytes) -> Iterator[Symbol]:
    elf = Elf(Span.of_bytes(cubin))
    table = next(each for each in elf.sections if each.type == _SYMBOL_TABLE)
    for offset, kind, section in _SYMBOL.iter_unpack(elf.read(table)):
        start = elf.sections[table.link].offset + offset
        name = cubin[start : cubin.index(0, start)].decode("utf-8", "replace")
        yield Symbol(name, start, section, kind == _GLOBAL_VARIABLE)


def with_calls_renamed(cubin: bytes, names: Mapping[str, str]) -> bytes:
    """Renames the cubin's undefined symbols as `names` says, to redirect calls to them.

    Each new name must be as long as the old one.
    """
    edited = bytearray(cubin)
    for symbol in symbols(cubin):
        if not symbol.section and symbol.name in names:
            edited[symbol.name_at : symbol.name_at + len(symbol.name)] = names[symbol.name].encode()
    return bytes(edited)


def with_registers(cubin: bytes, registers: Mapping[str, int]) -> bytes:
    """Returns a copy of the cubin that declares the given register counts.

    `registers` is keyed by kernel symbol. The code is unchanged, so a kernel may then declare more
    registers than it uses.
    """
    edited, elf = bytearray(cubin), Elf(Span.of_bytes(cubin))
    info = next(elf.named(b".nv.info"))
    for index, symbol in enumerate(symbols(cubin)):
        if symbol.name not in registers:
            continue
        record = _REGISTER_RECORD.pack(_SIZED_RECORD, attributes.REGISTER_COUNT, 8, index)
        if (at := cubin.find(record, info.start, info.start + info.size)) >= 0:
            edited[at + len(record)] = registers[symbol.name]
        header = elf.header.sections_offset + symbol.section * _SECTION_HEADER_SIZE
        if edited[header + _REGISTERS_IN_HEADER]:  # older cubins have the count here too
            edited[header + _REGISTERS_IN_HEADER] = registers[symbol.name]
    return bytes(edited)
