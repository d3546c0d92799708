"""Says where a bad access went, in terms of the launch's own buffers and pointers."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from cudascope.diagnosis.runs.pointers import describe_pointee, is_doubtful
from cudascope.model.launches.capture import Capture
from cudascope.model.launches.origin import Access, PassedArgument, SourceLine
from cudascope.model.paths import short_path
from cudascope.model.sizes import GIB, format_size

_FARTHEST = 16 * GIB  # what a 32-bit index reaches in an array of floats


class _Landmark(NamedTuple):
    distance: int  # from the accessed address, in bytes; -1 if the address is inside it
    where: str | None
    invalid_pointer: str | None = None


def placed_in(
    access: Access,
    capture: Capture,
    addresses: Mapping[int, int],
    arguments: Sequence[PassedArgument],
) -> Access:
    """Returns a copy of `access` with its address described, as in "just past the end of out".

    The access happened in a replay of `capture`. `addresses` maps each captured allocation's index
    to its address in that replay. `arguments` are the kernel's arguments in the original program.
    """
    if access.address is None or access.space in ("shared", "local"):
        return access
    address = int(access.address, 16)
    landmarks = [*_pointers(address, capture, arguments), *_buffers(address, capture, addresses)]
    distance, where, pointer = min(
        landmarks, key=lambda each: each.distance, default=_Landmark(0, None)
    )
    if distance > _FARTHEST:
        where, pointer = f"at {access.address}, far from all of its buffers", None
    if access.is_misaligned and where:
        where += ", which is misaligned"
    return replace(access, where=where or access.where, pointer=pointer)


def _buffers(address: int, capture: Capture, addresses: Mapping[int, int]) -> Iterator[_Landmark]:
    for part in capture.parts:
        if part.block not in addresses:
            continue
        start = addresses[part.block] + part.offset
        name = f"{part.name} ({format_size(part.size)})"
        if (past := address - start - part.size) >= 0:
            far = f"{format_size(past)} past" if past else "just past"
            yield _Landmark(past, f"{far} the end of {name}")
        elif address < start:
            before = start - address
            yield _Landmark(before, f"{format_size(before)} before the start of {name}")
        else:
            yield _Landmark(-1, f"at byte {address - start:,} of {name}")


def _pointers(
    address: int, capture: Capture, arguments: Sequence[PassedArgument]
) -> Iterator[_Landmark]:
    """Yields a description of each invalid pointer argument that may have led to `address`.

    An example is "through p, which is NULL". Each description comes with the pointer's distance
    from the address, so that the caller can pick the nearest.
    """
    pointees = {each.name: each.points_to for each in arguments if is_doubtful(each)}
    # Arguments with the same value are described together, as in "through p or q".
    names: dict[int, list[str]] = {}
    for member in capture.members:
        if member.name in pointees and capture.part_for(member) is None:
            names.setdefault(capture.word_at(member.offset), []).append(member.name)
    for start, alike in names.items():
        if (pointee := pointees[alike[0]]) is None or address < start:
            continue
        verb = "is" if pointee.kind == "null" else "points to"
        said = f"through {' or '.join(alike)}, which {verb} {describe_pointee(pointee)}"
        inside = (pointee.size or 0) - (pointee.offset or 0)
        yield _Landmark(max(-1, address - start - inside), said, None if alike[1:] else alike[0])


def describe_access(access: Access, source: SourceLine | None) -> str:
    """Describes a memory access, as in "thread 0 of block 4 read 4 bytes at main.cu:10, ..."."""
    verb = {"read": "read", "write": "wrote", "atomic": "made an atomic update of"}[access.kind]
    space = "" if access.space == "global" else f" of {access.space} memory"
    line = f" at {short_path(source.file)}:{source.line}" if source else ""
    where = access.where or (access.address and f"at address {access.address}")
    who = f"thread {_index(access.thread)} of block {_index(access.block)}"
    size = "1 byte" if access.bytes == 1 else f"{access.bytes:,} bytes"
    return f"{who} {verb} {size}{space}{line}" + (f", {where}" if where else "")


def _index(index: tuple[int, ...]) -> str:
    return f"({','.join(map(str, index))})" if any(index[1:]) else f"{index[0]:,}"
