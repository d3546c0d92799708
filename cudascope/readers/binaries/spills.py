"""Counts the spills of the functions in one code section, as ptxas counts them.

From CUDA 12.6 on, ptxas marks each spill instruction in the cubin. ptxas's printed totals also
count the registers that a function saves and restores for its caller. This module finds those
registers in the unwind table.
"""

import struct
from collections.abc import Mapping, Sequence

from msgspec import Struct

from cudascope.model.kernels.kernel import Callee, reachable
from cudascope.readers.binaries import attributes
from cudascope.readers.binaries.frames import Frame
from cudascope.readers.binaries.instructions import Instructions

Spills = tuple[int, int] | tuple[None, None]  # bytes stored and loaded
UNKNOWN = (None, None)

_MARKED_FROM = 126
_ANNOTATION = struct.Struct("<II")
_SPILL = 1
# The record that lists spill marks has a 16-bit length, which ptxas lets wrap around. Each wrap
# loses this many marks.
_MARKS_LOST_AT_ONCE = 8192


class Part(Struct, frozen=True):
    """A device function that an optimised build has placed in its caller's code section."""

    symbol: str | None  # None for ptxas's own helper routines, which its figures leave out
    code: range


def marks_spills(version: bytes | None) -> bool:
    """Whether a function was built by ptxas 12.6 or later, which marks spill instructions.

    `version` is the function's CUDA_VERSION record in the cubin.
    """
    return int.from_bytes(version or b"", "little") >= _MARKED_FROM


class SectionSpills:
    def __init__(self, code: Instructions, info: bytes, frames: Mapping[int, Frame]) -> None:
        self._code, self._frames = code, frames
        version, may_be_cut = None, False
        self._marks: set[int] = set()
        wanted = (attributes.CUDA_VERSION, attributes.ANNOTATIONS)
        for attribute, value in attributes.records(info, wanted):
            if attribute == attributes.CUDA_VERSION:
                version = value
            else:
                self._marks.update(_spill_marks(value))
                last = max(self._marks, default=0)
                may_be_cut = code.has_local_accesses(last, _MARKS_LOST_AT_ONCE)
        self._marked = marks_spills(version) and not may_be_cut

    def of(self, function: range, frame: int | None, *, is_kernel: bool) -> Spills:
        """Returns a function's spills as (bytes stored, bytes loaded), or (None, None) if unknown.

        `function` is its byte range in the section, and `frame` is its frame size.
        """
        if not self._marked:
            return (0, 0) if frame == 0 else UNKNOWN
        saved = self._saved(function) if frame and not is_kernel else 0
        if saved is None:
            return UNKNOWN
        stored, loaded = self._code.local_bytes(*filter(function.__contains__, self._marks))
        return saved + stored, saved + loaded

    def of_parts(self, parts: Sequence[Part], callers_frame: int | None) -> list[Callee]:
        """Returns a Callee, with frame size and spills, for each device function in `parts`.

        `callers_frame` is the frame size of the function that calls them, which comes first in
        their code section.
        """
        frames = {part: self.frame(part.code) for part in parts if part.symbol}
        # A function with no frame spills into its caller's frame. If none has a frame, none spills.
        has_room = callers_frame != 0 or any(frames.values())
        # Only a function with a frame of its own can be recursive.
        calls = {part.code.start: self._code.calls(part.code) for part in frames if frames[part]}
        callees = []
        for part, frame in frames.items():
            start = part.code.start
            known = self._marked or not has_room
            stores, loads = self.of(part.code, frame, is_kernel=False) if known else UNKNOWN
            recursive = start in reachable(start, lambda at: calls.get(at) or ())
            told = calls.get(start, ()) is not None
            callees.append(
                Callee(part.symbol or "", frame, stores, loads, recursive if told else None)
            )
        return callees

    def _saved(self, function: range) -> int | None:
        """Counts the bytes that a function stores to save its caller's registers.

        Returns None if unknown. Stores that ptxas marked as spills are left out, so that they
        aren't counted twice.
        """
        # The unwind table lists the saved registers. Each must be matched to a store.
        if (unwound := self._frames.get(function.start)) is None:
            return None
        waiting, size = unwound.saved_registers(), 0
        # Match by register number: from sm_100 on, the unwind table's offsets can be outdated.
        for offset, registers in self._code.stack_stores(function) if waiting else ():
            if not waiting.isdisjoint(registers):
                waiting.difference_update(registers)
                size += 0 if offset in self._marks else self._code.local_bytes(offset)[0]
                if not waiting:
                    break
        return None if waiting else size

    def frame(self, function: range) -> int:
        unwound = self._frames.get(function.start)
        return self._code.frame(function, unwound.size if unwound else 0)


def _spill_marks(annotations: bytes) -> list[int]:
    return [offset for kind, offset in _ANNOTATION.iter_unpack(annotations) if kind == _SPILL]
