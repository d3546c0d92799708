"""Turns a capture file into an ordinary launch, with parameters, code and memory."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from cudascope.model.kernels.names import full_name
from cudascope.model.kernels.parameters import POINTER_SIZE, TYPES_BY_SIZE, Member, Parameter
from cudascope.model.launches.arguments import CAPTURED, Buffer, Scalar, written_value
from cudascope.model.launches.capture import Capture, CapturedMemory
from cudascope.model.launches.launch import DEFAULT_TIMEOUT, Launch, Source
from cudascope.model.problems import BadInputError
from cudascope.readers.binaries.captures import is_capture, read_capture

_HANG_SECONDS = 5.0


class ParametersChangedError(BadInputError):
    """The edited kernel's parameters or variables no longer match the captured data."""

    def __init__(self, what: str) -> None:
        super().__init__(f"{what}, so the captured data no longer fits it. Capture it again.")


def launch_of_capture(path: str) -> Launch:
    """Reads a capture file, and returns a `Launch` that replays it with no edits."""
    capture = read_capture(Path(path))
    return Launch(
        path,
        Source(path),
        full_name(capture.symbol),
        shape=capture.shape,
        limits=capture.limits,
        timeout=_HANG_SECONDS if capture.code is None else DEFAULT_TIMEOUT,
        capture=path,
    )


def captured_launches(paths: Sequence[str]) -> list[tuple[Launch, str]]:
    """Returns (launch, kernel symbol) for each of `paths` that is a capture file."""
    captures = [each for each in paths if is_capture(Path(each))]
    return [(launch_of_capture(each), read_capture(Path(each)).symbol) for each in captures]


def capture_of(launch: Launch) -> Capture | None:
    return read_capture(Path(launch.capture)) if launch.capture else None


def captured_parameters(capture: Capture) -> tuple[Parameter, ...]:
    """Lists the numbers and pointers that the program passed, including those inside structs."""
    found = {each.name: _parameter(capture, each) for each in capture.members}
    return tuple(filter(None, found.values()))


def _parameter(capture: Capture, member: Member) -> Parameter | None:
    bare = Parameter(member.name, member.size, member.declared, member.pointer)
    if part := capture.part_for(member):
        spec = f"{part.type or 'u8'}[{part.length}]:{CAPTURED}"
        return replace(bare, pointer=True, type=part.type, captured=spec)
    if member.pointer and member.size == POINTER_SIZE:
        return replace(bare, captured=f"u64:{capture.word_at(member.offset):#x}")
    kind = member.type or (None if member.is_struct else TYPES_BY_SIZE.get(member.size))
    if kind is None:
        return None
    value = written_value(capture.arguments[member.offset : member.offset + member.size], kind)
    return replace(bare, type=member.type, captured=f"{kind}:{value}")


def edited_arguments(
    capture: Capture, specs: dict[str, str], given: list[Scalar | Buffer]
) -> bytes:
    """Returns the capture's argument bytes, with the user's edited numbers written into them."""
    data = bytearray(capture.arguments)
    own = {each.name: each.captured for each in captured_parameters(capture)}
    members = {each.name: each for each in capture.members}
    for each in given:
        if isinstance(each, Scalar) and specs[each.name] != own[each.name]:
            start = members[each.name].offset
            data[start : start + members[each.name].size] = each.pack()
    return bytes(data)


def captured_memory(
    path: str, specs: dict[str, str], given: list[Scalar | Buffer], cubin: bytes
) -> CapturedMemory:
    """Returns the memory and arguments that the worker needs to replay a capture with `cubin`.

    The arguments include the user's edits.
    """
    capture = read_capture(Path(path))
    types = {each.name: each.type for each in given if isinstance(each, Buffer)}
    parts = tuple(part.of_type(types.get(part.name, part.type)) for part in capture.parts)
    arguments = edited_arguments(capture, specs, given)
    return CapturedMemory(path, capture, arguments, parts, _variables_in(cubin, capture))


def _variables_in(cubin: bytes, capture: Capture) -> dict[int, str]:
    """Finds the capture's device variables in `cubin`, and returns {block index: symbol}.

    Raises ParametersChangedError if a variable that the replay needs is gone or has changed size.
    """
    from cudascope.readers.binaries.variables import variables_of

    variables = variables_of(cubin)
    # A static variable's symbol can change between builds, so match demangled names too.
    namesakes = Counter(full_name(each.symbol) for each in variables)
    known = {full_name(v.symbol): v for v in variables if namesakes[full_name(v.symbol)] == 1}
    known |= {each.symbol: each for each in variables}
    found = {}
    for at, block in enumerate(capture.blocks):
        now = known.get(block.name) or known.get(full_name(block.name))
        if block.kind != "variable":
            continue
        if now is None:
            if block.after:
                raise ParametersChangedError(f"The output variable {full_name(block.name)} is gone")
        elif now.size == block.size:
            found[at] = now.symbol
        elif block.after or not block.is_as_compiled:
            raise ParametersChangedError(f"The size of {full_name(block.name)} has changed")
    return found
