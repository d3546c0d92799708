"""The header and sections of a 64-bit little-endian ELF file, for the host or for a GPU."""

from collections.abc import Iterator
from itertools import compress, repeat, starmap
from operator import attrgetter
from struct import Struct as Layout

from msgspec import Struct

from cudascope.model.problems import BadInputError
from cudascope.readers.binaries.span import Span

MAGIC = b"\x7fELF"
SUPPORTED_MAGIC = MAGIC + b"\x02\x01"

_HEADER = Layout("<6sxxB7xHH20xQI8xHH")
_SECTION = Layout("<IIQ8xQQII16x")
_NAME_OFFSET = attrgetter("name_offset")
_RELOCATABLE = 1
_CUDA_MACHINE = 190
_NO_BITS = 8
_SEE_FIRST_SECTION = 0xFFFF


class Header(Struct, frozen=True):
    magic: bytes
    abi_version: int
    type: int
    machine: int
    sections_offset: int
    flags: int
    section_count: int
    names_index: int

    @classmethod
    def read(cls, span: Span) -> "Header":
        return cls(*span.unpack(_HEADER, 0, "the ELF header"))

    @property
    def relocatable(self) -> bool:
        return self.type == _RELOCATABLE

    @property
    def is_cubin(self) -> bool:
        return self.machine == _CUDA_MACHINE


class Section(Struct, frozen=True, gc=False):
    name_offset: int
    type: int
    flags: int
    offset: int
    size: int
    link: int
    info: int

    @property
    def symbol_index(self) -> int:
        """The symbol table index of this code section's function: the low 3 bytes of `info`."""
        return self.info & 0xFFFFFF


class Elf:
    def __init__(self, span: Span) -> None:
        self._span = span
        self.header = Header.read(span)
        if self.header.magic != SUPPORTED_MAGIC:
            raise BadInputError("it is not a 64-bit little-endian ELF image")
        self.sections: list[Section] = []
        self.names = b""
        if self.header.sections_offset:
            self._read_sections()

    def contents(self, section: Section) -> Span:
        return self._span.part(section.offset, section.size, "an ELF section")

    def read(self, section: Section) -> bytes:
        return self._span.read_part(section.offset, section.size, "an ELF section")

    def named(self, name: bytes) -> Iterator[Span]:
        ended = name + b"\0"
        matches = map(self.names.startswith, repeat(ended), map(_NAME_OFFSET, self.sections))
        for section in compress(self.sections, matches):
            if section.type != _NO_BITS:
                yield self.contents(section)

    def read_named(self, name: bytes) -> bytes:
        """Returns the bytes of the first section called `name`, or b"" if there is none."""
        found = next(self.named(name), None)
        return b"" if found is None else found.read()

    def string_table(self, index: int) -> bytes:
        if index >= len(self.sections):
            raise BadInputError("an ELF string table is missing")
        return self.read(self.sections[index])

    def _read_sections(self) -> None:
        header, what = self.header, "the ELF section table"
        # Numbers too large for the header are kept in the first section.
        first = Section(*self._span.unpack(_SECTION, header.sections_offset, what))
        count = header.section_count or first.size
        table = self._span.part(header.sections_offset, count * _SECTION.size, what).read()
        self.sections = list(starmap(Section, _SECTION.iter_unpack(table)))
        index = header.names_index
        self.names = self.string_table(first.link if index == _SEE_FIRST_SECTION else index)
        if not self.names.strip(b"\0"):
            raise BadInputError("the ELF sections have no names")
