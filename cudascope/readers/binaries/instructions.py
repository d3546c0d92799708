"""Decodes the few machine instructions that show how a function uses its stack."""

import re
import struct
from collections.abc import Iterator

_VOLTA = 70  # instructions have 128 bits from here on, and 64 before
_HOPPER = 90
_WIDTHS = (1, 1, 2, 2, 4, 8, 16, 0)
_STORE, _LOAD, _CALL = 0x387, 0x983, 0x944  # STL, LDL and CALL.REL
_OLD_STORE, _OLD_LOAD = 0x1DEA, 0x1DE8
_OLD_BUNDLE = 32  # a word of scheduling hints, then three instructions
_MOVE_STACK = rb"(?s)[\x10\x35\x36]\x78\x01\x01(...\xff)"  # R1 -= size
_ALIGN_STACK = rb"(?s)\x12\x78\x01\x01(.\xff\xff\xff)"  # R1 &= mask
_KERNELS_ALIGNMENT, _CALLEES_ALIGNMENT = 16, 8  # of the stack pointer, R1, on entry
_OLD_MOVE_STACK, _OLD_ALIGN_STACK = 0x1C00000000070101, 0x0400000000070101  # R1 +=, R1 &=
_OLD_WITHOUT_CONSTANT = 0xFFF00000000FFFFF


class Instructions:
    """Decodes the machine code of one section. Offsets are in bytes from its start."""

    def __init__(self, code: bytes, arch_number: int) -> None:
        self._code, self._arch = code, arch_number
        self._old = arch_number < _VOLTA

    def local_bytes(self, *offsets: int) -> tuple[int, int]:
        """Returns (bytes stored, bytes loaded) in local memory by the instructions at `offsets`."""
        code, stored, loaded = self._code, 0, 0
        store, load = (_OLD_STORE, _OLD_LOAD) if self._old else (_STORE, _LOAD)
        for offset in offsets:
            if self._old:
                (word,) = struct.unpack_from("<Q", code, offset)
                operation, width = word >> 51, _WIDTHS[word >> 48 & 7]
            else:
                operation = code[offset] | (code[offset + 1] & 0xF) << 8
                width = _WIDTHS[code[offset + 9] >> 1 & 7]
            if operation == store:
                stored += width
            elif operation == load:
                loaded += width
        return stored, loaded

    def stack_stores(self, function: range) -> Iterator[tuple[int, range]]:
        """Finds the instructions in `function` that store registers in its stack frame.

        Yields each instruction's offset, and the range of register numbers that it stores.
        """
        step, base, source = (8, 1, 0) if self._old else (16, 3, 4)
        for offset in function[::step]:
            is_hints = self._old and offset % _OLD_BUNDLE == 0
            if self._code[offset + base] == 1 and not is_hints:
                first, words = self._code[offset + source], -(-self.local_bytes(offset)[0] // 4)
                if words:
                    yield offset, range(first, first + words)

    def has_local_accesses(self, start: int, count: int) -> bool:
        """Whether the code after offset `start` has `count` or more local-memory accesses."""
        step, at, operations = (8, 7, b"\xef") if self._old else (16, 0, b"\x87\x83")
        if len(self._code) - start < count * step:
            return False
        # A quick check on one byte of each opcode, which rules out nearly all sections.
        if sum(map(self._code[start + at :: step].count, operations)) < count:
            return False
        offsets = range(start, len(self._code), step)
        return sum(any(self.local_bytes(offset)) for offset in offsets) >= count

    def frame(self, function: range, unwound: int) -> int:
        """Returns a function's frame size as ptxas counts it, including alignment padding.

        `unwound` is the frame size from the unwind table, or 0 if the table gives none.
        """
        # The unwind table gives no size for optimised code before sm_70, so read the instructions.
        if self._old:
            size = unwound or -self._old_constant(function, _OLD_MOVE_STACK)
            alignment = -self._old_constant(function, _OLD_ALIGN_STACK)
        else:
            size = unwound or -self._constant(function, _MOVE_STACK)
            alignment = -self._constant(function, _ALIGN_STACK)
        given = _CALLEES_ALIGNMENT if function.start else _KERNELS_ALIGNMENT
        return size and size + max(0, alignment - given)

    def _constant(self, function: range, pattern: bytes) -> int:
        """Returns the immediate operand of the first instruction that matches `pattern`, or 0."""
        instruction = re.compile(pattern)
        # Only the few instructions whose destination is R1 are tried.
        destinations, index = self._code[function.start + 2 : function.stop : 16], -1
        while (index := destinations.find(1, index + 1)) >= 0:
            if found := instruction.match(self._code, function.start + 16 * index):
                return int.from_bytes(found[1], "little", signed=True)
        return 0

    def _old_constant(self, function: range, instruction: int) -> int:
        words = struct.iter_unpack("<Q", self._code[function.start : function.stop])
        found = (word for (word,) in words if word & _OLD_WITHOUT_CONSTANT == instruction)
        return _signed(next(found, 0) >> 20, 32)

    def calls(self, function: range) -> list[int] | None:
        """Returns the target of each call that the function makes, as an offset in this section.

        Returns None for code older than sm_70, whose calls are not decoded.
        """
        return None if self._old else list(self._calls(function))

    def _calls(self, function: range) -> Iterator[int]:
        for offset in function[::16]:
            if self._code[offset] == _CALL & 0xFF:
                word = int.from_bytes(self._code[offset : offset + 16], "little")
                if word & 0xFFF == _CALL:
                    words = _signed(word >> 34, 48)
                    if self._arch >= _HOPPER:
                        words = words << 8 | word >> 16 & 0xFF
                    yield offset + 16 + 4 * words


def _signed(value: int, bits: int) -> int:
    value &= (1 << bits) - 1
    return value - (value >> bits - 1 << bits)
