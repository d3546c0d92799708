"""Byte counts as people type and read them. Every unit is binary."""

import re

from cudascope.model.problems import BadInputError

KIB = 1 << 10
MIB = 1 << 20
GIB = 1 << 30

_UNITS = {"": 1, "k": KIB, "m": MIB, "g": GIB, "t": 1 << 40}
# This pattern is left as a string, so that only the commands that use it pay to compile it.
_SIZE = (
    r"(?ai)0x(?P<hex>[0-9a-f]{1,32})"
    r"|(?P<number>(?:\d{1,3}(?:,\d{3}){1,9}|\d{1,32})(?:\.\d{1,32})?)"
    r" *(?:(?P<unit>[kmgt])i?)?(?:b|bytes?)?"
)


def parse_size(text: str) -> int:
    from fractions import Fraction  # imported here, since it takes over 1 ms

    match = re.fullmatch(_SIZE, text.strip().replace("_", ""))
    if match is None:
        raise BadInputError(f"{text!r} is not a size; write 16384, 16k, 1.5 GiB or 0x4000")
    if match["hex"]:
        size = Fraction(int(match["hex"], 16))
    else:
        size = Fraction(match["number"].replace(",", "")) * _UNITS[(match["unit"] or "").lower()]
    if size >= 1 << 63:
        raise BadInputError(f"{text!r} is too large: a size must be under 2^63")
    if size.denominator != 1 and not match["unit"]:
        raise BadInputError(f"{text!r} is not a whole number")
    return round(size)


def format_size(size: int) -> str:
    """Formats a byte count rounded for reading, such as 1.5 MiB. `exact_size` doesn't round."""
    for unit, name in ((GIB, "GiB"), (MIB, "MiB"), (KIB, "KiB")):
        if size >= unit:
            scaled = size / unit
            return f"{scaled:.0f} {name}" if scaled >= 100 else f"{scaled:.3g} {name}"
    return f"{size} B"


def exact_size(size: int) -> str:
    """Formats a byte count without loss, so that `parse_size` reads back the same number."""
    rounded = format_size(size)
    return rounded if parse_size(rounded) == size else f"{size:,} B"


def ceil_div(value: int, step: int) -> int:
    return -(-value // step)


def round_up(value: int, step: int) -> int:
    return ceil_div(value, step) * step
