"""Parses nvdisasm's listing into functions and instructions, with their source lines."""

import re
from collections.abc import Iterator

from msgspec import Struct

from cudascope.model.kernels.kernel import Place
from cudascope.model.kernels.sass import Function, Instruction, LocalUse
from cudascope.readers.call_sites import is_toolkit_header

_FUNCTION = re.compile(r"\.type\s+(?P<symbol>\S+),@function")
_PLACE = re.compile(r'//## File "(?P<file>.*?)", line (?P<line>\d+)(?P<inlined> inlined at)?')
_INSTRUCTION = re.compile(r"/\*(?P<address>[0-9a-f]+)\*/[\s{]*(?P<text>.*)")
_ANNOTATION = re.compile(r'\s*\(\*".*?"\*\)')
_LABEL_USE = re.compile(r"`\((\.L\w+)\)|(\.L\w+)(?=@srel)")
_LOCAL_ACCESS = re.compile(r"(?:@!?\w+\s+)?(?:STL|LDL)\b")
_SPILL_MARK = '"SpillRefill"'


class _Line(Struct, gc=False):
    address: int
    text: str  # as listed
    place: Place | None


def read_listing(listing: str) -> Iterator[Function]:
    """Yields the listing's functions, without the NOPs that pad their ends.

    Branch labels are replaced by addresses, since labels are numbered across the whole cubin. An
    instruction inlined from a toolkit header gets the source line of the code that called it.
    """
    functions: dict[str, list[_Line]] = {}
    lines: list[_Line] = []
    labels: dict[str, int] = {}
    unplaced: list[str] = []  # the labels of the next instruction
    # For inlined code, nvdisasm lists the innermost source line and then each caller's. `settled`
    # means that a line outside the toolkit's headers was found, so the remaining callers are
    # skipped.
    place, settled = None, False
    for text in map(str.strip, listing.splitlines()):
        if found := _INSTRUCTION.match(text):
            lines.append(_Line(int(found["address"], 16), found["text"], place))
            while unplaced:
                labels[unplaced.pop()] = lines[-1].address
        elif found := _PLACE.match(text):
            if not settled:
                place = Place(found["file"], int(found["line"]))
                settled = not is_toolkit_header(found["file"])
            settled = settled and bool(found["inlined"])
        elif text.startswith(".L"):
            unplaced.append(text.removesuffix(":"))
        elif text.startswith(".section"):
            unplaced.clear()
        elif found := _FUNCTION.match(text):
            lines = functions.setdefault(found["symbol"], [])
            place, settled = None, False
    for symbol, lines in functions.items():
        instructions = [_instruction(line, labels) for line in lines]
        while instructions and instructions[-1].text == "NOP":
            instructions.pop()
        if instructions:
            yield Function(symbol, tuple(instructions))


def _instruction(line: _Line, labels: dict[str, int]) -> Instruction:
    def target(use: re.Match[str]) -> str:
        address = labels.get(use[1] or use[2])
        return use[0] if address is None else f"0x{address:04x}"

    text = " ".join(_ANNOTATION.sub("", line.text).rstrip("; ").removesuffix(" }").split())
    text = _LABEL_USE.sub(target, text) if ".L" in text else text
    if not _LOCAL_ACCESS.match(text):
        return Instruction(line.address, text, line.place)
    kind: LocalUse = "spill" if _SPILL_MARK in line.text else "local"
    return Instruction(line.address, text, line.place, kind)
