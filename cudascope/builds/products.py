"""Remembers which binaries a build command has produced, from one run to the next.

Tracing the latest run is not enough. A build skips steps that are up to date, such as CMake's
ExternalProject or cargo's build script, so the trace doesn't show those steps' binaries.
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
    # Sources whose compiled output the build deleted or moved, as when it packs code into a format
    # that cudascope can't read.
    sources: frozenset[str] = frozenset()
    # The modification time of each binary that an untraced process wrote during the build.
    written_unseen: dict[str, int] = {}


def still_made(
    known: Mapping[str, frozenset[str]],
    binaries: Sequence[BinaryFile],
    used: Set[Path],
    replaced: Set[str],
) -> dict[str, frozenset[str]]:
    """Returns a copy of `known` without the binaries that the build no longer produces.

    For example, old.o is dropped if the build has stopped using it and its kernels are gone from
    the program.

    `known` maps each binary to its holders: the archives and programs that contain all of its
    kernels, such as a.o to {libx.a, app}. The copy's holders are brought up to date. `used` is the
    set of files that this build accessed, and `replaced` is the result of `replaced_outputs`.
    """
    names = {str(each.path): {(k.symbol, k.arch) for k in each.kernels} for each in binaries}
    unused = {path for path in known if Path(path) not in used}
    # Drop each unused binary whose source now compiles to another file. A binary that this run used
    # is always kept.
    left = _with_holders(unused & replaced, known, names) & unused
    holding: dict[object, list[BinaryFile]] = defaultdict(list)
    made = dict(known)
    for binary in sorted(binaries, key=lambda each: each.step, reverse=True):
        path = str(binary.path)
        if path not in known or path in left or not names[path]:
            continue
        # A binary's holders are the archives and programs that contain all of its kernels.
        holders = frozenset(
            str(each.path)
            for each in holding[next(iter(names[path]))]
            if each.step > binary.step and names[path] <= names[str(each.path)]
        )
        # A failed link deletes its program, so a missing holder still counts as one.
        missing = frozenset(filterfalse(os.path.exists, known[path]))
        # Drop an unused binary if its former holders no longer contain its kernels.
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
    """Finds the binaries that the build wrote but the tracer missed, as happens in a container.

    Returns each binary's path and modification time. `seen` has the writes that were traced.
    """
    times = {str(each.path): modified(str(each.path)) for each in binaries if each.kernels}
    return {
        path: time
        for path, time in times.items()
        if (time >= started_ns and Path(path) not in seen)
        or time == earlier.written_unseen.get(path)  # found by an earlier run, and unchanged
    }


def replaced_outputs(earlier: Iterable[Compile], made: Sequence[Compile]) -> set[str]:
    """Returns the outputs of the earlier compiles that this build repeated.

    `made` lists this build's compiles. A repeat is a compile with the same sources and flags.
    """
    repeated = {each.sources for each in made if each.sources}
    return {output for each in earlier if each.sources in repeated for output in each.outputs}


def _with_holders(
    parts: Set[str], known: Mapping[str, frozenset[str]], names: Mapping[str, _Names]
) -> set[str]:
    """Returns the binaries in `parts`, plus the archives and programs made only of their kernels.

    For example, if `parts` is {a.o}, libx.a is added if it has a.o's kernels and no others. `known`
    maps each binary to the archives and programs that contain its kernels.
    """
    kernels = {name for part in parts for name in names.get(part, ())}
    holders = {holder for part in parts for holder in known[part]}
    return {*parts, *(each for each in holders if names.get(each, set()) <= kernels)}
