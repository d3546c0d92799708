"""Decodes a launch's argument bytes, saved by c/arguments.c, into named and typed arguments."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import cast

from msgspec import Struct
from msgspec.structs import replace

from cudascope.model.kernels.parameters import POINTER_SIZE, Member, from_symbol, positional_name
from cudascope.model.launches.arguments import TYPES, unpack_number
from cudascope.model.launches.origin import MemoryKind, PassedArgument, Pointee, SourceLine
from cudascope.readers.definitions import Definitions

_SMALL_STRUCT = 64  # bytes. With no debug information, one this small is shown word by word.


class Passed(Struct, frozen=True):
    """One launch's raw argument bytes, and a description of the memory behind each pointer."""

    places: tuple[tuple[int, int], ...]  # each parameter's offset and size
    data: bytes
    # Maps a pointer's offset in `data` to its memory kind, the allocation's size, the offset into
    # the allocation, and the number of the host stack that freed it.
    targets: dict[int, tuple[str, int, int, int]]

    @classmethod
    def parse(cls, places: str, data: str, targets: str) -> "Passed":
        pairs = (each.split(":") for each in places.split())
        fields = (each.split(":") for each in targets.split())
        return cls(
            tuple((int(offset), int(size)) for offset, size in pairs),
            bytes.fromhex(data),
            {int(at): (kind, int(n), int(into), int(by)) for at, kind, n, into, by in fields},
        )


def read_passed(path: Path) -> dict[int, Passed]:
    """Maps each unfinished launch's number to the arguments that the hook saved for it."""
    found = {}
    for line in path.read_text().split("\n")[:-1] if path.exists() else ():
        with suppress(TypeError, ValueError):  # a line is incomplete if the hook lost the bytes
            number, *fields = line.split("\t")
            found[int(number)] = Passed.parse(*fields)
    return found


def named_members(
    passed: Passed, symbol: str, binaries: Sequence[Path], sources: Iterable[Path]
) -> list[Member]:
    """Lists a launch's parameters with their names and types. A struct is followed by its members.

    Names come from the debug information in `binaries`, or else from the kernel's definition in
    `sources`.
    """
    declared = Definitions(sources).parameter_names(symbol, len(passed.places)) or ()
    names = {positional_name(at): name for at, name in enumerate(declared)}
    members = []
    for member in _members(passed, symbol, binaries):
        name = member.name
        whole = re.split(r"\W", name)[0]
        if whole not in names.values():
            name = names.get(whole, whole) + name.removeprefix(whole)
        members.append(replace(member, name=name))
    return members


def with_values(
    passed: Passed, members: Iterable[Member], line_of: Callable[[int], SourceLine | None]
) -> tuple[PassedArgument, ...]:
    """Decodes a launch's argument bytes into a value for each parameter or struct member.

    Each pointer also gets a description of the memory that it points to. For freed memory,
    `line_of(stack_id)` is called to find the source line that freed it.
    """
    arguments = []
    for member in members:
        data = passed.data[member.offset : member.offset + member.size]
        number = int.from_bytes(data, "little")
        kind, size, offset, stack = passed.targets.get(member.offset, ("", 0, 0, 0))
        value: int | float | str | None = number if member.size <= POINTER_SIZE else None
        points_to = None
        if member.pointer or (kind and member.pointer is None and member.size == POINTER_SIZE):
            value, kind = hex(number), kind or ("nowhere" if number else "null")
            freed_at = line_of(stack) if kind == "freed" else None
            if kind != "unknown":
                points_to = Pointee(
                    cast(MemoryKind, kind), size or None, offset if size else None, freed_at
                )
        elif member.type in TYPES:
            value = unpack_number(data, member.type)
        elif member.is_struct:
            value = None
        arguments.append(PassedArgument(member.name, member.declared, value, points_to))
    return tuple(arguments)


def _members(passed: Passed, symbol: str, binaries: Sequence[Path]) -> Iterator[Member]:
    for binary in binaries:
        from cudascope.readers.binaries.dwarf import read_members  # pyelftools is slow to import

        if described := read_members(binary, symbol, passed.places):
            yield from described
            return
    declared = from_symbol(symbol, [size for _, size in passed.places])
    for (start, size), each in zip(passed.places, declared, strict=True):
        is_struct = not each.pointer and each.type not in TYPES and size > POINTER_SIZE
        yield Member(each.name, start, size, each.declared, each.pointer, each.type, is_struct)
        if is_struct and not each.type and not start % POINTER_SIZE:
            for at in range(0, size - POINTER_SIZE + 1, POINTER_SIZE):
                # A large struct's padding often holds stale pointers into the host's stack.
                is_allocated = passed.targets.get(start + at, ("host",))[0] not in (
                    "host",
                    "unknown",
                )
                if size <= _SMALL_STRUCT or is_allocated:
                    yield Member(f"{each.name}+{at}", start + at, POINTER_SIZE)
