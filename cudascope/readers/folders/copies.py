"""Removes the duplicates of a kernel that is in several files, such as a.o, libx.a and app.

Copies with equal figures become one row, which names the file from the latest build step (app). If
the figures differ, the files' modification times show which copy is out of date.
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
        """Returns a key that sorts files in build order: inputs before the files built from them.

        Files with no device-linked kernel come first. Ties go by `stage`: object, archive, program.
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

    Normally only the copy in the program is listed, and not those in its objects and archives. But
    suppose that a.o was recompiled with new figures, and the program has not been relinked. Then
    a.o's copy is listed, and the program's is dropped unless some other object file has its
    figures.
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
                kept.remove(product)  # it still has the code from before the last compile
        kept.append(part)
    return kept


def _product_of(part: _Copy, kept: list[_Copy], in_objects: set[Kernel]) -> _Copy | None:
    """Guesses which copy of a kernel in `kept` was built from the copy `part`.

    For example, if `part` is in a.o, the answer may be the copy in the program that links a.o. It
    is a guess because a binary doesn't record its inputs. Returns None if nothing in `kept` comes
    from a later build step than `part`.

    `in_objects` has the kernel's figures from every object file. A copy whose figures are in that
    set probably came from the object file that it matches, so it is the last choice. Among equal
    candidates, `_closeness` decides.
    """
    return max(
        (copy for copy in kept if copy.step > part.step),
        key=lambda copy: (copy.figures not in in_objects, _closeness(part.binary, copy.binary)),
        default=None,
    )


def _closeness(part: BinaryFile, whole: BinaryFile) -> tuple[bool, int, int]:
    """Returns a sort key for how likely it is that `whole` was built from `part`.

    The key has three items: (1) whether `whole`'s name appears in `part`'s path, as "app" does in
    CMakeFiles/app.dir/a.o; (2) how many leading folders the paths share; (3) `whole`'s modification
    time.
    """
    target = whole.path.name.partition(".")[0]
    shared = sum(takewhile(bool, map(eq, part.path.parts, whole.path.parent.parts)))
    names = {name.partition(".")[0] for name in part.path.parts[shared:]}
    named = not names.isdisjoint((target, target.removeprefix("lib")))
    return named, shared, whole.modified_ns
