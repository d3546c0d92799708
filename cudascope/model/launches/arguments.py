"""Kernel arguments as users write them.

`i32:5` is a value, `{f32,i32}:0.5,3` a struct or a vector, and `f32[n]:zeros` a buffer.
"""

import math
import re
import struct
from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import Struct

from cudascope.model.launches.formulas import evaluate
from cudascope.model.launches.shape import Shape
from cudascope.model.problems import BadInputError
from cudascope.model.sizes import GIB, format_size

# Each type's format character, which means the same to `struct` and to NumPy.
TYPES = {
    **{"i8": "b", "i16": "h", "i32": "i", "i64": "q"},
    **{"u8": "B", "u16": "H", "u32": "I", "u64": "Q"},
    **{"f16": "e", "bf16": "H", "f32": "f", "f64": "d", "bool": "?"},
}
MAX_BUFFER_BYTES = 16 * GIB
MOST_MEMBERS = 64
CAPTURED = "captured"  # the fill of a buffer whose contents come from a capture

_SPEC = re.compile(
    r"(?P<type>[a-z]+\d*|\{[^}]*\})?\s*(?:\[(?P<length>[^\]]*)\])?\s*(?::(?P<value>.*))?", re.S
)
_PADDING = re.compile(r"pad[0-9]{1,5}")
_NAMED_FILL = re.compile(r"zeros|range|captured|random(?::\d{1,18})?|.+\.npy", re.S)

Number = int | float


class Spec(Struct, frozen=True):
    """The parts of an argument's text, TYPE[LENGTH]:VALUE. A user may leave any of them out."""

    type: str | None = None
    length: str | None = None  # None unless the argument is a buffer
    value: str = ""

    @classmethod
    def parse(cls, text: str) -> "Spec":
        match = _SPEC.fullmatch(text := text.strip())
        if match is None:
            return cls(value=text)
        kind, length = match["type"], match["length"]
        if kind and length is None and kind not in TYPES and not kind.startswith("{"):
            return cls(value=text)  # such as `range` or `random:7`
        return cls(kind and kind.replace(" ", ""), length, (match["value"] or "").strip())

    def __str__(self) -> str:
        head = (self.type or "") + ("" if self.length is None else f"[{self.length}]")
        return ":".join(filter(None, [head, self.value]))


def record_type(members: Sequence[str]) -> str:
    return members[0] if len(members) == 1 else f"{{{','.join(members)}}}"


def record_at(members: Sequence[tuple[int, str]], size: int) -> str | None:
    """Describes a struct's layout in the argument syntax, such as `{f32,i32}`.

    `members` holds an (offset, type) pair for each member, and `size` is the struct's size in
    bytes. Gaps become padding. Returns None if members overlap or are not naturally aligned.
    """
    parts: list[str] = []
    for offset, kind in members:
        if offset < (end := struct.calcsize(_codes(parts))) or offset % size_of(kind):
            return None
        if offset - end >= size_of(kind):  # a gap that alignment alone doesn't explain
            parts.append(f"pad{offset - end}")
        parts.append(kind)
    if size_of(record_type(parts)) < size:
        parts.append(f"pad{size - struct.calcsize(_codes(parts))}")
    return record_type(parts) if size_of(record_type(parts)) == size else None


def _parts(kind: str) -> list[str]:
    return kind.strip("{}").split(",")


def _members(kind: str) -> list[str]:
    """Returns a struct type's member types, without padding. For a scalar, returns [kind]."""
    return [part for part in _parts(kind) if not _PADDING.fullmatch(part)] or [kind]


def _codes(parts: Sequence[str]) -> str:
    return "".join(TYPES.get(part) or f"{part.removeprefix('pad')}x" for part in parts)


def _layout(kind: str) -> str:
    """Returns the `struct` module's format string for a type, with trailing padding as in C."""
    widest = max((TYPES[member] for member in _members(kind)), key=struct.calcsize)
    return f"{_codes(_parts(kind))}0{widest}"


def size_of(kind: str) -> int:
    return struct.calcsize(_layout(kind))


def is_float(kind: str) -> bool:
    return kind.startswith(("f", "bf"))


def bfloat16_bits(float32_bits: Any) -> Any:
    """Rounds a float32 bit pattern, or an array of them, to bfloat16, with ties to even."""
    return (float32_bits + 0x7FFF + (float32_bits >> 16 & 1)) >> 16


def _stored(number: Number, kind: str) -> Number:
    if kind != "bf16":
        return number
    return int(bfloat16_bits(int.from_bytes(struct.pack("<f", number), "little")))


def unpack_number(data: bytes, kind: str) -> int | float | str:
    """Decodes `data` as a number of type `kind`, such as f32.

    A float is rounded for display, but keeps enough digits to give the same bits again. Infinities
    and NaN are returned as strings.
    """
    if kind == "bf16":
        data, kind = b"\0\0" + data, "f32"
    (number,) = struct.unpack(f"<{TYPES[kind]}", data)
    if not isinstance(number, float):
        return int(number)
    if not math.isfinite(number):
        return str(number)
    rounded = (float(f"{number:.{digits}g}") for digits in (7, 8, 9))
    return next((each for each in rounded if struct.pack(f"<{TYPES[kind]}", each) == data), number)


def written_value(data: bytes, kind: str) -> str:
    """Formats these bytes as a user would type them: a number, or a struct's members.

    The members are separated by commas.
    """
    parts, values = _parts(kind), []
    for at, part in enumerate(parts):
        if part in TYPES:
            end = struct.calcsize(_codes(parts[: at + 1]))
            values.append(str(unpack_number(data[end - size_of(part) : end], part)))
    return ",".join(values)


class Scalar(Struct, frozen=True, tag_field="kind"):
    name: str
    type: str
    value: Number | tuple[Number, ...]

    def pack(self) -> bytes:
        members = _members(self.type)
        values = self.value if isinstance(self.value, tuple) else (self.value,)
        return struct.pack(_layout(self.type), *map(_stored, values, members))


class Buffer(Struct, frozen=True, tag_field="kind"):
    name: str
    type: str
    length: int
    fill: str | int | float  # zeros, range, random[:SEED], a .npy file, or one value for all
    expect: str | None = None  # a formula for element `i`, which may use `names_in_scope`

    @property
    def size(self) -> int:
        return self.length * struct.calcsize(TYPES[self.type])


Argument = Scalar | Buffer


def parameter_size(argument: Argument) -> int:
    return len(argument.pack()) if isinstance(argument, Scalar) else 8


def with_value(spec: str, text: str) -> str:
    """Applies the user's edit, `text`, to an argument's `spec`.

    For example, the edit `ones` turns `f32[n]:zeros` into `f32[n]:ones`. An edit that includes a
    type, such as `i32:5`, replaces the whole spec.
    """
    given, kept = Spec.parse(text), Spec.parse(spec)
    if given.type:
        return text.strip()
    length = kept.length if given.length is None else given.length
    return str(Spec(kept.type, length, given.value or ("" if given.length is None else kept.value)))


def names_in_scope(shape: Shape, arguments: list[Argument]) -> dict[str, int | float]:
    names: dict[str, int | float] = {
        "threads": shape.blocks * shape.block_threads,
        "blocks": shape.blocks,
    }
    values = {each.name: each.value for each in arguments if isinstance(each, Scalar)}
    return names | {name: value for name, value in values.items() if not isinstance(value, tuple)}


def resolve(specs: Mapping[str, str], expect: Mapping[str, str], shape: Shape) -> list[Argument]:
    """Turns argument specs, such as {"out": "f32[n]:zeros"}, into evaluated `Argument`s.

    A buffer's length may use any scalar argument's name. `expect` maps a buffer's name to the
    contents that it should have after the launch.
    """
    resolved: dict[str, Argument] = {}
    for name, spec in sorted(specs.items(), key=lambda item: "[" in item[1]):
        try:
            names = names_in_scope(shape, list(resolved.values()))
            resolved[name] = _argument(name, spec, expect.get(name), names)
        except BadInputError as error:
            raise BadInputError(f"argument {name}: {error}") from None
    if strays := [name for name in expect if not isinstance(resolved.get(name), Buffer)]:
        raise BadInputError(f"{strays[0]} has expected contents, but is not a buffer")
    return [resolved[name] for name in specs]


def _argument(name: str, spec: str, expect: str | None, names: dict[str, int | float]) -> Argument:
    parts = Spec.parse(spec)
    kind, value = parts.type or "", parts.value
    if not set(_members(kind) if parts.length is None else [kind]) <= TYPES.keys():
        raise BadInputError(
            f"{spec!r} needs a type: write i32:5 for a value or f32[1024]:zeros for a buffer. "
            f"The types are {', '.join(TYPES)}"
        )
    if parts.length is None:
        read = _number if kind in TYPES else _numbers
        return Scalar(name, kind, read(value, kind, names))
    length = evaluate(parts.length, names)
    if not (0 <= length < math.inf and length == int(length)):
        raise BadInputError(f"the length {length} is not a whole number of elements")
    length = int(length)
    named = not value or _NAMED_FILL.fullmatch(value)
    buffer = Buffer(
        name, kind, length, (value or "zeros") if named else _number(value, kind, names), expect
    )
    if buffer.size > MAX_BUFFER_BYTES and value != CAPTURED:
        raise BadInputError(
            f"{length:,} elements take {format_size(buffer.size)}; "
            f"the limit for a buffer is {format_size(MAX_BUFFER_BYTES)}"
        )
    if expect is not None:
        first = evaluate(expect, names | {"i": 1})
        if isinstance(first, int) and not -(2**63) <= first < 2**64:
            raise BadInputError(f"the expected {expect} does not fit {kind}")
    return buffer


def _numbers(text: str, kind: str, names: dict[str, int | float]) -> tuple[Number, ...]:
    members, values = _members(kind), text.split(",")
    if len(values) not in (1, len(members)):
        raise BadInputError(f"{kind} takes {len(members)} values, or one for all")
    pairs = zip(values * (len(members) // len(values)), members, strict=True)
    return tuple(_number(value.strip(), member, names) for value, member in pairs)


def _number(text: str, kind: str, names: dict[str, int | float]) -> int | float:
    if not text:
        raise BadInputError(f"it needs a value, as in {kind}:1")
    words = {"true": 1, "false": 0, "inf": float("inf"), "-inf": -float("inf"), "nan": float("nan")}
    number: int | float = words[text] if text in words else evaluate(text, names)
    try:
        if not is_float(kind):
            number = int(number) if number == int(number) else number
        struct.pack("<" + TYPES[kind], _stored(number, kind))
    except (struct.error, OverflowError, ValueError):
        raise BadInputError(f"{text} does not fit {kind}") from None
    return number
