"""Parses the numbers in ptxas's "N bytes stack frame" and "Used N registers" lines."""

import re

from msgspec import Struct

_NUMBER = r"[0-9]{1,15}"
_SUM = rf"{_NUMBER}(?:\+{_NUMBER})?"  # the oldest ptxas writes 8+16 bytes smem
_FRAME = re.compile(
    rf"({_NUMBER}) bytes stack frame"
    rf"(?:, ({_NUMBER}) bytes spill stores(?:, ({_NUMBER}) bytes spill loads)?)?"
)
_REGISTERS = re.compile(rf"[Uu]sed ({_NUMBER}) registers")
_ITEM = re.compile(
    rf", (?:used )?({_SUM}) (?:bytes )?"
    r"(barriers|smem|lmem|cmem\[[0-9]+\]|cumulative stack size|stack|textures|surfaces|samplers)"
)


class FrameLine(Struct, frozen=True, gc=False):
    stack_frame: int
    spill_stores: int | None
    spill_loads: int | None


class UsageLine(Struct, frozen=True, gc=False):
    registers: int
    shared: int | None
    barriers: int | None
    stack: int | None  # with the callees' frames
    constant: int | None
    bank_0: int | None
    cut_short: bool


def read_frame(text: str) -> FrameLine | None:
    match = _FRAME.match(text)
    if match is None:
        return None
    frame, stores, loads = match.groups()
    return FrameLine(int(frame), int(stores) if stores else None, int(loads) if loads else None)


def read_usage(text: str) -> UsageLine | None:
    """Parses a "Used N registers" line from ptxas or a linker. Returns None for other text."""
    match = _REGISTERS.match(text)
    if match is None:
        return None
    items: dict[str, int] = {}
    constant, end = None, match.end()
    while item := _ITEM.match(text, end):
        amount, name = item.groups()
        items[name] = sum(map(int, amount.split("+"))) if "+" in amount else int(amount)
        if name.startswith("cmem"):
            constant = (constant or 0) + items[name]
        end = item.end()
    # ptxas omits smem when there is none. So a missing smem means 0, unless the line is cut short.
    cut_short = text.startswith((",", "...", "…", " ..."), end)
    return UsageLine(
        registers=int(match[1]),
        shared=items.get("smem", None if cut_short else 0),
        barriers=items.get("barriers"),
        stack=items.get("cumulative stack size", items.get("stack")),
        constant=None if cut_short else constant,
        bank_0=items.get("cmem[0]"),
        cut_short=cut_short,
    )
