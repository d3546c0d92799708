"""A cubin's `__device__` and `__constant__` variables."""

import re
import struct
from collections import defaultdict

from msgspec import Struct

from cudascope.readers.binaries.elf import Elf
from cudascope.readers.binaries.span import Span

_SYMBOL = struct.Struct("<IBxHQQ")
_SYMBOL_TABLE, _NO_BITS = 2, 8
_RELOCATION_SIZES = {4: 24, 9: 16}  # by the section's type, with and without an addend
_SECTIONS = (b".nv.global\0", b".nv.global.init\0", b".nv.constant3\0")
_COMPILERS_OWN = ("$", "__unnamed_", "_ZT")
_DEVICE_RUNTIMES = re.compile("cuda_device_runtime_cu|^cudartError")


class Variable(Struct, frozen=True):
    symbol: str
    size: int
    initial: bytes | None  # None for all zeros
    # Its initial value holds an address. The loader fills that in, so it differs in each process.
    starts_with_address: bool


def variables_of(cubin: bytes) -> list[Variable]:
    """Lists a cubin's variables. String literals and CUDA's own address tables are left out."""
    elf = Elf(Span.of_bytes(cubin))
    table = next(each for each in elf.sections if each.type == _SYMBOL_TABLE)
    names, found = elf.string_table(table.link), []
    holders = {
        index: section
        for index, section in enumerate(elf.sections)
        if elf.names.startswith(_SECTIONS, section.name_offset)
    }
    relocated: dict[int, list[int]] = defaultdict(list)
    for section in elf.sections:
        if section.info in holders and (size := _RELOCATION_SIZES.get(section.type)):
            records = struct.iter_unpack(f"<Q{size - 8}x", elf.read(section))
            relocated[section.info] += (offset for (offset,) in records)
    for name_at, _, index, offset, size in _SYMBOL.iter_unpack(elf.read(table)):
        if not size or index not in holders:
            continue
        symbol = names[name_at : names.index(0, name_at)].decode("utf-8", "replace")
        if symbol.startswith(_COMPILERS_OWN):
            continue
        start = holders[index].offset + offset
        initial = None if holders[index].type == _NO_BITS else cubin[start : start + size]
        is_relocated = any(0 <= at - offset < size for at in relocated[index])
        if not (is_relocated and _DEVICE_RUNTIMES.search(symbol)):
            found.append(Variable(symbol, size, initial, is_relocated))
    return found
