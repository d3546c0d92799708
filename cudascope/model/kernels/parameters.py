"""Describes a kernel's parameters, and works out their types from its mangled name."""

import re
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from cudascope.model.kernels.names import full_name
from cudascope.model.launches.arguments import record_type, size_of

POINTER_SIZE = 8
TYPES_BY_SIZE = {1: "i8", 2: "i16", 4: "i32", 8: "i64"}  # for a number of unknown type
POINTS_TO_POINTERS = "it points to a pointer"
POINTS_TO_CODE = "it is a function pointer"
# Structs in NVIDIA's headers that stand for one number.
WRAPPED_NUMBERS = {"__half": "f16", "__nv_bfloat16": "bf16"}

_INTEGERS = {"char": 8, "short": 16, "int": 32, "long": 64, "long long": 64}
_NUMBERS = {
    **{name: f"i{bits}" for name, bits in _INTEGERS.items()},
    **{f"unsigned {name}": f"u{bits}" for name, bits in _INTEGERS.items()},
    **{"signed char": "i8", "bool": "bool", "float": "f32", "double": "f64"},
    **WRAPPED_NUMBERS,
}
_VECTORS = {
    f"{name.replace('unsigned ', 'u').replace(' ', '')}{lanes}": (kind,) * lanes
    for name, kind in _NUMBERS.items()
    for lanes in range(1, 5)
} | {"dim3": ("u32",) * 3}
_QUALIFIER = re.compile(r" ?\b(?:const|volatile|restrict)\b")


class Parameter(Struct, frozen=True):
    name: str
    size: int
    declared: str | None = None  # its type in C++
    pointer: bool | None = None  # None if unknown
    type: str | None = None  # of the value or of the elements pointed to, such as f32
    per_element: int = 1  # how many values of `type` make one element: 4 for a `float4*`
    read_only: bool = False
    obstacle: str | None = None  # why cudascope can't make an argument for it
    enumerators: tuple[tuple[str, int], ...] = ()
    captured: str | None = None  # in a capture, the argument that the program passed


class Member(Struct, frozen=True):
    """A parameter or one of its fields, with its offset in a launch's argument bytes."""

    name: str
    offset: int
    size: int
    declared: str | None = None  # its type in C++
    pointer: bool | None = None  # None if unknown
    type: str | None = None  # for a number, such as f32
    is_struct: bool = False


def positional_name(position: int) -> str:
    return f"arg{position}"


def from_sizes(sizes: Sequence[int]) -> tuple[Parameter, ...]:
    return tuple(Parameter(positional_name(at), size) for at, size in enumerate(sizes))


def from_symbol(symbol: str, sizes: Sequence[int]) -> tuple[Parameter, ...]:
    """Describes a kernel's parameters from its mangled name, which gives only their types."""
    bare, declared = from_sizes(sizes), listed_parameters(full_name(symbol))
    if len(declared) != len(bare):
        return bare
    return tuple(map(_declared_as, bare, declared))


def element_type(declared: str | None) -> str | None:
    """Returns the type that a C++ pointer points to, such as "f32" for `const float*`.

    Returns None if `declared` is not a pointer, or points to an unknown type.
    """
    plain = _QUALIFIER.sub("", (declared or "").replace("__restrict__", "")).replace(" *", "*")
    parameter = _declared_as(Parameter("", POINTER_SIZE), plain.strip())
    return parameter.type if parameter.pointer else None


def listed_parameters(name: str) -> list[str]:
    """Returns the parameters in a function's signature: ["int", "float*"] for `f(int, float*)`."""
    types, depth, end = [], 0, len(name) - 1
    # Scan from the end, since template arguments before the parameters have brackets too.
    for at in range(end, -1, -1) if name.endswith(")") else ():
        depth += (name[at] in ")>}") - (name[at] in "(<{")
        if depth == 0 or (depth == 1 and name[at] == ","):
            types.append(name[at + 1 : end].strip())
            end = at
        if depth == 0:
            break
    return types[::-1]


def _declared_as(bare: Parameter, declared: str) -> Parameter:
    """Returns a copy of a parameter, with its type filled in from `declared`, a C++ type name.

    For example, `float const*` makes the copy a read-only pointer to f32.
    """
    parameter = replace(bare, declared=declared)
    plain = _QUALIFIER.sub("", declared)
    if "::type" in plain or "decltype" in plain:  # a dependent type, which could be anything
        return parameter
    if re.search(r"\(\*\)\(.*\)$", plain):
        return replace(parameter, obstacle=POINTS_TO_CODE)
    if plain.endswith(("**", "*&")):
        return replace(parameter, pointer=True, obstacle=POINTS_TO_POINTERS)
    base = plain.rstrip("*&")
    members = (_NUMBERS[base],) if base in _NUMBERS else _VECTORS.get(base, ())
    if base != plain:
        return replace(
            parameter,
            pointer=True,
            type=members[0] if members else None,
            per_element=len(members) or 1,
            read_only=bool(re.search(r" const(?: volatile)?[*&]", declared)),
        )
    if members and size_of(kind := record_type(members)) == bare.size:
        return replace(parameter, pointer=False, type=kind)
    return parameter
