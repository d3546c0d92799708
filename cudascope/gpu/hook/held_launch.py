"""Talks to a hook that has paused its program at a launch. See c/captures.c."""

import mmap
import socket
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from cudascope.gpu.hook.arguments import Passed
from cudascope.gpu.hook.files import LIMIT_KEYS, parse_shape
from cudascope.gpu.hook.layout import WINDOW_BYTES, Request, RequestKind
from cudascope.model.launches.limits import Limits
from cudascope.model.launches.shape import Shape
from cudascope.model.problems import ProblemError

NEVER = 2**64 - 1


class Allocation(Struct, frozen=True):
    address: int
    size: int
    kind: str  # device, pinned, managed or variable
    device: int = -1


class Description(Struct, frozen=True):
    earlier_error: int  # from waiting for the work before the launch
    stack: int
    knows_all_memory: bool
    shape: Shape
    limits: Limits
    allocations: list[Allocation]  # by address
    passed: Passed | None


class ProgramEndedError(ProblemError):
    def __init__(self) -> None:
        super().__init__("the program ended while its memory was being copied")


class HeldLaunches:
    """A connection to one process's hook, which pauses the process at each launch to be captured.

    Iterating over it yields those launches.
    """

    def __init__(self, peer: socket.socket, window: mmap.mmap) -> None:
        self._peer, self._window, self._answers = peer, window, peer.makefile("rb")
        self.log_path = Path(f"{self._answer()}.0.log")

    def __iter__(self) -> Iterator[tuple[int, int, str]]:
        """Yields (launch number, kernel id, kernel symbol) for each launch that the hook pauses."""
        while True:
            number, kernel, symbol = self._answer().split("\t", 2)
            yield int(number), int(kernel), symbol

    def go_on(self, offer_from: int) -> None:
        """Lets the paused program continue.

        The hook will not pause at this kernel again before launch number `offer_from`.
        """
        self._send(RequestKind.PASS, offer_from)

    def describe(self) -> Description:
        """Returns the paused launch's shape and arguments, and the current limits and allocations.

        Before it answers, the hook waits for the program's earlier GPU work to finish.
        """
        self._send(RequestKind.DESCRIBE)
        error, stack, knows_all, *rest = self._answer().split("\t")
        limits, allocations, *arguments = rest[5:]
        values = (each.split(":") for each in limits.split())
        return Description(
            int(error),
            int(stack),
            knows_all == "1",
            parse_shape(*rest[:5]),
            {LIMIT_KEYS[number]: int(value) for number, value in values},
            _allocations(allocations),
            Passed.parse(*arguments) if any(arguments) else None,
        )

    def address_of(self, variable: str) -> int | None:
        name = variable.encode() + b"\0"
        self._window[: len(name)] = name
        self._send(RequestKind.VARIABLE)
        return int(self._answer()) or None

    def read(self, memory: Allocation) -> Iterator[memoryview]:
        """Yields an allocation's bytes in pieces. Each piece is valid only until the next one."""
        for start in range(0, memory.size, WINDOW_BYTES):
            size = min(WINDOW_BYTES, memory.size - start)
            self._send(RequestKind.COPY, memory.address + start, size)
            if code := int(self._answer()):
                raise ProblemError(f"the memory at {memory.address:#x} gave CUDA error {code}")
            yield memoryview(self._window)[:size]

    def launch(self, timeout: float | None) -> int | None:
        """Lets the paused launch run, and returns its CUDA error code.

        Returns None if the timeout passes or the program ends first.
        """
        self._send(RequestKind.LAUNCH)
        self._peer.settimeout(timeout)
        try:
            return int(self._answer())
        except ProgramEndedError:
            return None
        finally:
            self._peer.settimeout(None)

    def _send(self, kind: RequestKind, address: int = 0, size: int = 0) -> None:
        try:
            self._peer.sendall(bytes(Request(kind, address, size)), socket.MSG_NOSIGNAL)
        except OSError:
            raise ProgramEndedError from None

    def _answer(self) -> str:
        try:
            line = self._answers.readline()
        except OSError:
            line = b""
        if not line.endswith(b"\n"):
            raise ProgramEndedError
        return line[:-1].decode("utf-8", "surrogateescape")


def _allocations(listing: str) -> list[Allocation]:
    """Parses the hook's list of allocations.

    Adjacent virtual-memory mappings are merged into one allocation, since a tensor can span them.
    """
    found: list[Allocation] = []
    mapped_end = None
    for address, size, kind, is_mapping, device in (each.split(":") for each in listing.split()):
        new = Allocation(int(address), int(size), kind, int(device))
        if is_mapping == "1" and new.address == mapped_end and new.device == found[-1].device:
            found[-1] = replace(found[-1], size=found[-1].size + new.size)
        else:
            found.append(new)
        mapped_end = new.address + new.size if is_mapping == "1" else None
    return found
