"""Reads stack frames from a cubin's unwind table. ptxas writes that table even without -G."""

import re
import struct
from collections.abc import Iterable
from functools import cached_property

from msgspec import Struct

from cudascope.readers.binaries.elf import Elf

_RECORD_MARK = b"\xff" * 4
_RECORD = struct.Struct("<4xQ8xQ8x")  # the length of what follows it, and the function's address
_LENGTH_END, _ADDRESS_AT = 12, 20
_SECTION_OF_SYMBOL = struct.Struct("<6xH16x")
_RELOCATIONS = {
    b".rel.debug_frame": struct.Struct("<Q4xI"),
    b".rela.debug_frame": struct.Struct("<Q4xIq"),
}
# DW_CFA_def_cfa of R1, the stack pointer, with an offset that is not 0.
_FRAME = re.compile(rb"\x0c\x81\x80\x80\x28([\x80-\xff]{0,4}[\x01-\x7f])")
# One DWARF call frame instruction, of the kinds that ptxas writes.
_RULE = rb"""(?sx)\x00
    | \x04.{4}
    | \x05(?P<saved>[\x80-\xff]*[\x00-\x7f])[\x80-\xff]*[\x00-\x7f]
    | [\x06-\x08\x0d\x0e][\x80-\xff]*[\x00-\x7f]
    | [\x09\x0c](?:[\x80-\xff]*[\x00-\x7f]){2}
    | [\x10\x16][\x80-\xff]*[\x00-\x7f](?P<block>[\x00-\x7f])"""
_REGISTER_0 = 0x5000000


class Frame(Struct, frozen=True):
    size: int
    rules: bytes

    def saved_registers(self) -> set[int]:
        """Returns the numbers of the caller's registers that the function saves on the stack."""
        pattern, position, saved = re.compile(_RULE), 0, set()
        while position < len(self.rules):
            rule = pattern.match(self.rules, position)
            if rule is None:
                raise ValueError("an unwind rule of an unknown kind")
            position = rule.end() + (rule["block"] or b"\0")[0]
            if rule["saved"]:
                saved.add(leb128(rule["saved"]) - _REGISTER_0)
        return saved


class UnwindTable:
    def __init__(self, elf: Elf, symbols: bytes) -> None:
        self._elf, self._symbols = elf, symbols
        table = b"".join(section.read() for section in elf.named(b".debug_frame"))
        self._records: dict[int, tuple[int, Frame]] = {}
        for found in _FRAME.finditer(table):
            start = table.rfind(_RECORD_MARK, 0, found.start())
            length, address = _RECORD.unpack_from(table, start)
            rules = table[start + _RECORD.size : start + _LENGTH_END + length]
            self._records.setdefault(start + _ADDRESS_AT, (address, Frame(leb128(found[1]), rules)))

    def frames(self, section: int) -> dict[int, Frame]:
        """Returns the stack frames of the functions in a code section, keyed by function offset.

        Functions that have no frame are left out.
        """
        return self._by_section.get(section, {})

    def stack_of_one_call(self, section: int) -> int:
        """Returns a lower bound on a kernel's stack: its own frame plus its largest callee's frame.

        ptxas may leave a recursive callee's frame out of the stack size that it records, so that
        size can be too low. Returns 0 if no callee in the kernel's code section has a frame.
        """
        if not self._callees_have_frames:  # as in nearly every cubin of a large library
            return 0
        sizes = {at: frame.size for at, frame in self.frames(section).items()}
        own = sizes.pop(0, 0)
        return own + max(sizes.values()) if sizes else 0

    @cached_property
    def _callees_have_frames(self) -> bool:
        return any(address for address, _ in self._records.values())

    @cached_property
    def _by_section(self) -> dict[int, dict[int, Frame]]:
        frames: dict[int, dict[int, Frame]] = {}
        for name, layout in _RELOCATIONS.items():
            for relocations in self._elf.named(name):
                for offset, symbol, *addend in layout.iter_unpack(relocations.read()):
                    if offset in self._records:
                        at = symbol * _SECTION_OF_SYMBOL.size
                        (section,) = _SECTION_OF_SYMBOL.unpack_from(self._symbols, at)
                        address, frame = self._records[offset]
                        # Prefer the relocation's addend. From sm_100 on, the address in the record
                        # may date from before ptxas's last pass.
                        frames.setdefault(section, {})[addend[0] if addend else address] = frame
        return frames


def leb128(encoded: Iterable[int]) -> int:
    return sum((byte & 0x7F) << 7 * n for n, byte in enumerate(encoded))
