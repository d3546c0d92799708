"""Remembers a build command's binaries, including those that a later run never touches.

An up-to-date build may skip a whole step, such as ExternalProject or cargo's build script. That
step's binaries are then missing from the trace, though they are still part of the build.
"""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence, Set
from itertools import filterfalse
from pathlib import Path

from msgspec import Struct

from cudascope.builds.compiles import Compile
from cudascope.builds.freshness import modified
from cudascope.readers.folders.copies import BinaryFile

_Names = set[tuple[str | None, str | None]]


class Products(Struct, frozen=True):
    """The files that one build command has produced, as remembered between its runs."""

    # Each binary, with the archives and programs that held all of its kernels.
    binaries: dict[str, frozenset[str]] = {}
    # The sources whose code the build embedded or packed, so that no readable binary has it.
    sources: frozenset[str] = frozenset()
    # The time of each binary that a process without the tracer wrote during the build.
    written_unseen: dict[str, int] = {}


def still_made(
    known: Mapping[str, frozenset[str]],
    binaries: Sequence[BinaryFile],
    used: Set[Path],
    replaced: Set[str],
) -> dict[str, frozenset[str]]:
    """Returns `known` without the leftover binaries that the build no longer produces.

    `known` maps each binary to its "holders": the archives and programs that contain all of its
    kernels. The result has up-to-date holders.

    A binary that this run `used` is always kept. Any other is a leftover in two cases:
    - it is in `replaced`, because its source now compiles to another file;
    - it had holders, but none of them contains its kernels any more.
    """
    names = {str(each.path): {(k.symbol, k.arch) for k in each.kernels} for each in binaries}
    unused = {path for path in known if Path(path) not in used}
    left = _with_holders(unused & replaced, known, names) & unused
    holding: dict[object, list[BinaryFile]] = defaultdict(list)
    made = dict(known)
    for binary in sorted(binaries, key=lambda each: each.step, reverse=True):
        path = str(binary.path)
        if path not in known or path in left or not names[path]:
            continue
        holders = frozenset(
            str(each.path)
            for each in holding[next(iter(names[path]))]
            if each.step > binary.step and names[path] <= names[str(each.path)]
        )
        # A failed link deletes its program, so a missing holder still counts as one.
        missing = frozenset(filterfalse(os.path.exists, known[path]))
        if path in unused and not holders and known[path] != missing:
            left.add(path)
            continue
        made[path] = holders | missing
        for name in names[path]:
            holding[name].append(binary)
    return {path: holders for path, holders in made.items() if path not in left}


def written_unseen(
    binaries: Iterable[BinaryFile], seen: Set[Path], started_ns: int, earlier: Products
) -> dict[str, int]:
    """Finds the binaries that an untraced process wrote, and maps each to its modification time.

    Those are the binaries modified since `started_ns` that are missing from `seen`, the traced
    writes. Binaries found this way in the `earlier` run stay listed until they change.
    """
    times = {str(each.path): modified(str(each.path)) for each in binaries if each.kernels}
    return {
        path: time
        for path, time in times.items()
        if (time >= started_ns and Path(path) not in seen)
        or time == earlier.written_unseen.get(path)
    }


def replaced_outputs(earlier: Iterable[Compile], made: Sequence[Compile]) -> set[str]:
    """Returns the outputs of the `earlier` compiles that this build has run again.

    `made` are this build's compiles. Two compiles are the same if their sources and flags are.
    """
    repeated = {each.sources for each in made if each.sources}
    return {output for each in earlier if each.sources in repeated for output in each.outputs}


def _with_holders(
    parts: Set[str], known: Mapping[str, frozenset[str]], names: Mapping[str, _Names]
) -> set[str]:
    """Returns the binaries `parts`, plus each archive or program that has only their kernels.

    `known` maps each binary to the archives and programs that contain it. `names` maps each binary
    to its kernels.
    """
    kernels = {name for part in parts for name in names.get(part, ())}
    holders = {holder for part in parts for holder in known[part]}
    return {*parts, *(each for each in holders if names.get(each, set()) <= kernels)}
