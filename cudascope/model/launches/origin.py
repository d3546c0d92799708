"""Data classes for a launch's origin: the host source line that made it, and its arguments."""

from typing import Literal

from msgspec import Struct

MemoryKind = Literal["device", "pinned", "managed", "freed", "host", "null", "nowhere"]
Tool = Literal["memcheck", "racecheck", "initcheck", "synccheck"]  # of compute-sanitizer


class SourceLine(Struct, frozen=True):
    file: str
    line: int
    text: str | None = None  # None if the file can't be read on this machine
    function: str | None = None


class HostStack(Struct, frozen=True):
    """The host's call stack as the hook recorded it, with the innermost frame first."""

    native: tuple[tuple[str, int], ...] = ()  # a binary, and an offset in it
    python: tuple[SourceLine, ...] = ()
    # For a call from PyTorch's autograd thread, the frames of the thread waiting in backward().
    backward: tuple[SourceLine, ...] = ()


class Origin(Struct, frozen=True, kw_only=True):
    """The host source lines that led to a launch or another CUDA call.

    All the fields are empty until `origin_of` has looked the lines up from the `HostStack`.
    """

    frames: tuple[SourceLine, ...] = ()  # every frame with a known line, the innermost first
    # The user's innermost C++ line, then their innermost Python line. Either may be missing.
    users_lines: tuple[SourceLine, ...] = ()
    # The innermost Python line in a library between the user's code and the framework, such as
    # transformers.
    library_line: SourceLine | None = None
    backward_line: SourceLine | None = None  # the user's backward() call, if autograd launched it
    operation: str | None = None  # the function of Thrust or CUB that the user's line calls

    @property
    def title(self) -> str | None:
        """Returns a name such as "for_each at main.cu:48" for a kernel of Thrust or CUB."""
        if self.operation is None:
            return None
        place = self.users_lines[0]
        return f"{self.operation} at {place.file.rpartition('/')[2]}:{place.line}"


class Pointee(Struct, frozen=True):
    """What a pointer pointed to when its kernel was launched."""

    kind: MemoryKind
    size: int | None = None  # of the allocation
    offset: int | None = None  # into the allocation
    at: SourceLine | None = None  # the user's line that freed it


class PassedArgument(Struct, frozen=True):
    """The value passed for a kernel's argument, or for a member of a struct argument.

    The member `in` of the argument `p` is named `p.in`. If the names are unknown, a member is named
    by position: `arg0+8` is 8 bytes into the first argument.
    """

    name: str
    type: str | None
    value: int | float | str | None  # a pointer is in hexadecimal, and a struct has none
    points_to: Pointee | None = None


class Access(Struct, frozen=True):
    """The bad access that compute-sanitizer saw in a rerun."""

    kind: Literal["read", "write", "atomic"]
    space: str  # global, shared or local
    bytes: int
    address: str | None
    thread: tuple[int, ...]
    block: tuple[int, ...]
    where: str | None = None  # the address in words, as in "498 KiB past the end of x (4 MiB)"
    is_misaligned: bool = False
    pointer: str | None = None  # the argument that it went through, if that pointer is invalid
