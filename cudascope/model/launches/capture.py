"""One launch of a program, saved whole so that it can be replayed.

These records are stored in capture files. So that old files still load, give each new field a
default, and never rename a field.
"""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from cudascope.model.kernels.names import fit_name, short_name
from cudascope.model.kernels.parameters import POINTER_SIZE, Member, element_type
from cudascope.model.launches.arguments import size_of
from cudascope.model.launches.limits import Limits
from cudascope.model.launches.origin import SourceLine
from cudascope.model.launches.shape import Shape


class Blob(Struct, frozen=True):
    """A range of bytes in a capture file, with its checksum."""

    offset: int
    size: int
    digest: int  # XXH3, 64 bits


class Block(Struct, frozen=True):
    """A captured piece of memory: an allocation that the launch can reach, or a module variable."""

    kind: Literal["device", "pinned", "variable"]
    name: str  # a variable's symbol, or the argument or variable that leads to the allocation
    address: int
    before: Blob
    after: Blob | None = None  # None if the launch left it unchanged
    is_as_compiled: bool = False  # a variable that still held its initial value at the launch

    @property
    def size(self) -> int:
        return self.before.size


class Part(Struct, frozen=True):
    """One buffer within a captured allocation (a `Block`).

    An allocation is split into buffers at each address that a kernel argument points to.
    """

    name: str
    block: int  # an index into `Capture.blocks`
    offset: int
    size: int
    type: str | None  # of its elements, as an argument spells it; None if unknown
    is_argument: bool = False

    @property
    def length(self) -> int:
        return self.size // size_of(self.type or "u8")

    def of_type(self, kind: str | None) -> "Part":
        """Returns a copy of this buffer with the element type `kind`.

        If the buffer's size is not a multiple of that type's size, the copy's type is None.
        """
        return replace(self, type=kind if kind and not self.size % size_of(kind) else None)


class Capture(Struct, frozen=True, kw_only=True, dict=True, eq=False):
    symbol: str
    gpu: str
    arch: str
    cubin: Blob
    probed: Blob | None = None  # the same code with probes, if the program ran with them
    shape: Shape
    limits: Limits  # those that differed from the driver's defaults

    arguments: bytes  # as they lie in the kernel's constant bank
    places: tuple[tuple[int, int], ...]  # each parameter's offset and size in `arguments`
    members: tuple[Member, ...]
    blocks: tuple[Block, ...]  # in the order of their addresses
    holds_pointers: bool = False  # the captured memory itself contains pointers to allocations

    # How it ended in the program
    code: int | None = None  # its CUDA error, or 0; None if it was still running at the end
    lost_work: bool = False  # a child launch was dropped, or a malloc returned NULL

    # Where it came from
    program: str = ""
    launch: int = 0  # its number among the process's launches
    title: str | None = None  # the `Origin.title` of a library's kernel
    call_site: SourceLine | None = None
    left_out: tuple[str, ...] = ()  # warnings about memory that the capture can't reproduce

    @property
    def name(self) -> str:
        return self.title or fit_name(self.symbol)

    @property
    def has_result(self) -> bool:
        """Whether the captured launch completed its work, and so has a valid output."""
        return self.code == 0 and not self.lost_work

    @property
    def memory_size(self) -> int:
        return sum(block.size for block in self.blocks)

    @property
    def blobs(self) -> list[Blob]:
        of_blocks = (each for block in self.blocks for each in (block.before, block.after))
        return [each for each in (self.cubin, self.probed, *of_blocks) if each]

    @property
    def can_move(self) -> bool:
        """Whether a replay can put the captured memory at other addresses than the program's."""
        # Moving adjusts only the arguments that point into an allocation. It would break pointers
        # stored in the memory, and an argument that points just past an allocation, like the `end`
        # of a (begin, end) pair.
        ends = {block.address + block.size for block in self.blocks}
        # One block's end may be the next one's start. If the launch wrote to the next block, take
        # that address to be a pointer to it.
        ends -= {block.address for block in self.blocks if block.after}
        words = map(self.word_at, range(0, len(self.arguments), POINTER_SIZE))
        return not self.holds_pointers and ends.isdisjoint(words)

    def word_at(self, offset: int) -> int:
        return int.from_bytes(self.arguments[offset : offset + POINTER_SIZE], "little")

    def block_at(self, address: int) -> int | None:
        """Returns the index in `blocks` of the allocation or variable at this address, or None."""
        at = bisect_right(self.blocks, address, key=lambda block: block.address) - 1
        return at if at >= 0 and address < self.blocks[at].address + self.blocks[at].size else None

    def part_for(self, member: Member) -> Part | None:
        """Returns the captured buffer that the argument `member` points to, or None."""
        if member.size != POINTER_SIZE or member.pointer is False:
            return None
        return self._part_at.get(self.word_at(member.offset))

    @cached_property
    def _part_at(self) -> dict[int, Part]:
        return {self.blocks[part.block].address + part.offset: part for part in self.parts}

    @cached_property
    def parts(self) -> tuple[Part, ...]:
        """Splits the captured memory into buffers, sorted in the order of the kernel's arguments.

        One allocation can hold several buffers, as with PyTorch's tensors. A buffer's length is
        unknown, so it is assumed to reach the next buffer or the allocation's end.
        """
        pointers: dict[int, dict[int, Member]] = defaultdict(dict)
        for member in self.members:
            if member.size == POINTER_SIZE and member.pointer is not False:
                address = self.word_at(member.offset)
                if (at := self.block_at(address)) is not None:
                    pointers[at].setdefault(address - self.blocks[at].address, member)
        order = {member.name: at for at, member in enumerate(self.members)}
        parts = [
            part for at in range(len(self.blocks)) for part in self._parts_of(at, pointers[at])
        ]
        return tuple(
            sorted(parts, key=lambda part: order[part.name] if part.is_argument else len(order))
        )

    def _parts_of(self, at: int, pointers: dict[int, Member]) -> Iterator[Part]:
        block = self.blocks[at]
        if not pointers:
            is_variable = block.kind == "variable"
            name = f"{short_name(block.name)} (variable)" if is_variable else f"via {block.name}"
            yield Part(
                f"{name} #{at}" if self._namesakes[block.name] > 1 else name,
                at,
                0,
                block.size,
                None,
            )
            return
        if first := min(pointers):
            yield Part(f"before {pointers[first].name}", at, 0, first, None)
        for start, end in pairwise([*sorted(pointers), block.size]):
            member = pointers[start]
            part = Part(member.name, at, start, end - start, None, is_argument=True)
            yield part.of_type(element_type(member.declared))

    @cached_property
    def _namesakes(self) -> Counter[str]:
        return Counter(block.name for block in self.blocks)


class CapturedMemory(Struct, frozen=True):
    """What the worker needs to launch a kernel on a capture's memory."""

    path: str
    capture: Capture
    arguments: bytes  # the capture's, with the user's edits
    parts: tuple[Part, ...]  # the capture's, with any types that the user gave
    variables: dict[int, str]  # {index in `blocks`: the variable's symbol in the code being run}
    compare: bool = False  # whether to compare the output with the program's result
    # Make new allocations instead of using the program's addresses, so that compute-sanitizer knows
    # where each one ends. Only the arguments are adjusted, so it needs `Capture.can_move`.
    move: bool = False

    @property
    def is_comparable(self) -> bool:
        """Whether a replay should reproduce the program's output.

        It should if the captured launch finished its work, and the user hasn't edited the
        arguments.
        """
        return self.capture.has_result and self.arguments == self.capture.arguments
