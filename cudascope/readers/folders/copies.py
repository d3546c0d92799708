"""Lists a kernel only once when it is in several files, such as a.o, libx.a and app.

If the copies have equal figures, only the one in app is listed. If they differ, the files'
modification times show which copy is out of date.
"""

from collections import defaultdict
from itertools import takewhile
from operator import eq
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from cudascope.model.kernels.kernel import Kernel
from cudascope.readers.binaries.containers import Stage


class BinaryFile(Struct, frozen=True, eq=False):
    path: Path
    stage: Stage
    modified_ns: int
    kernels: tuple[Kernel, ...]
    defines: frozenset[str] = frozenset()  # the device functions that other files may call

    @property
    def step(self) -> tuple[bool, Stage]:
        """A key that sorts files in build order: objects, then archives, then programs.

        A file that has a device-linked kernel always sorts after a file that has none.
        """
        return any(kernel.linked for kernel in self.kernels), self.stage


class _Copy(Struct, frozen=True, eq=False):
    """One binary's copy of a kernel."""

    binary: BinaryFile
    kernel: Kernel
    figures: Kernel  # the kernel without the fields that differ from file to file

    @classmethod
    def of(cls, binary: BinaryFile, kernel: Kernel) -> "_Copy":
        figures = replace(kernel, origin=None, binary=None, linked=False, awaits_link=False)
        return cls(binary, kernel, figures)

    @property
    def step(self) -> tuple[bool, Stage]:
        """Returns a key that sorts copies in build order, as `BinaryFile.step` does for files."""
        return self.kernel.linked, self.binary.stage


def current_rows(binaries: list[BinaryFile]) -> tuple[Kernel, ...]:
    """The kernels of these binaries, without duplicate or outdated copies."""
    binaries = [binary for binary in binaries if binary.kernels]
    if len(binaries) == 1:
        return binaries[0].kernels
    holders: dict[tuple[str | None, str | None], list[tuple[BinaryFile, Kernel]]] = defaultdict(
        list
    )
    for binary in binaries:
        for kernel in binary.kernels:
            holders[kernel.symbol, kernel.arch].append((binary, kernel))
    rows: list[Kernel] = []
    for held in holders.values():
        if len(held) == 1:
            rows.append(held[0][1])
        else:
            rows += (copy.kernel for copy in _current([_Copy.of(*each) for each in held]))
    return tuple(rows)


def _current(copies: list[_Copy]) -> list[_Copy]:
    """Picks which copies of one kernel to list, dropping the duplicates and the outdated ones.

    Usually that leaves the copy in the program. If a.o has changed since the program was linked, it
    leaves the copy in a.o.
    """
    kept = [copy for copy in copies if copy.binary.stage is Stage.PROGRAM]
    parts = [copy for copy in copies if copy.binary.stage is not Stage.PROGRAM]
    in_objects = {part.figures for part in parts if part.step == (False, Stage.OBJECT)}
    for part in sorted(parts, key=lambda copy: copy.step, reverse=True):
        if any(part.figures == copy.figures for copy in kept):
            continue
        if product := _product_of(part, kept, in_objects):
            is_up_to_date = product.binary.modified_ns >= part.binary.modified_ns
            if is_up_to_date and product.kernel.linked and not part.kernel.linked:
                continue  # the figures differ only because the link changed them
            if not is_up_to_date and product.figures not in in_objects:
                kept.remove(product)  # `product` still has the code from an earlier compile
        kept.append(part)
    return kept


def _product_of(part: _Copy, kept: list[_Copy], in_objects: set[Kernel]) -> _Copy | None:
    """Returns the copy in `kept` that was probably built from `part`, another copy of the kernel.

    For example, app's copy may be built from a.o's. This is a guess, because a binary doesn't
    record its inputs. Returns None if no copy comes from a later build step than `part`.
    """
    return max(
        (copy for copy in kept if copy.step > part.step),
        # A copy with the same figures as another object file probably came from that file and not
        # from `part`, so it is the last choice.
        key=lambda copy: (copy.figures not in in_objects, _closeness(part.binary, copy.binary)),
        default=None,
    )


def _closeness(part: BinaryFile, whole: BinaryFile) -> tuple[bool, int, int]:
    """Returns a sort key for how likely it is that the file `whole` was built from `part`."""
    target = whole.path.name.partition(".")[0]
    # How many leading folders the two paths have in common.
    shared = sum(takewhile(bool, map(eq, part.path.parts, whole.path.parent.parts)))
    names = {name.partition(".")[0] for name in part.path.parts[shared:]}
    # Whether the path of `part` names the target, as CMakeFiles/app.dir/a.o names the program app.
    named = not names.isdisjoint((target, target.removeprefix("lib")))
    return named, shared, whole.modified_ns
