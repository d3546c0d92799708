"""Baseline files: a build's figures, kept to compare later builds with."""

import codecs
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePath
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from cudascope.model.kernels.changes import Baseline
from cudascope.model.kernels.kernel import Callee, Kernel, LaunchBounds
from cudascope.model.kernels.names import stable_symbol
from cudascope.model.problems import BadInputError
from cudascope.model.sizes import MIB
from cudascope.system.storage import check_writable, read_at_most, write_atomically

FORMAT = 1
KIND = "cudascope baseline"
LARGEST_FILE = 512 * MIB

_Figure = Annotated[int, Meta(ge=0, le=10**15)] | None


class _Header(Struct):
    kind: str
    format: int


class _SpillingCallee(Struct):
    symbol: str
    spill_stores: _Figure = None
    spill_loads: _Figure = None


class _Entry(Struct, omit_defaults=True, gc=False):
    """One kernel in a baseline file.

    It is separate from `Kernel`, so that a change to that class can't alter the file format.
    """

    symbol: str | None
    arch: str | None
    file: str | None = None
    registers: _Figure = None
    stack_frame: _Figure = None
    spill_stores: _Figure = None
    spill_loads: _Figure = None
    shared: _Figure = None
    barriers: _Figure = None
    launch_bounds: LaunchBounds | None = None
    spilling_callees: tuple[_SpillingCallee, ...] = ()


class _Baseline(_Header):
    kernels: list[_Entry]


def read_baseline(path: Path) -> list[Kernel]:
    data = read_at_most(path, LARGEST_FILE, f"the baseline {path}").removeprefix(codecs.BOM_UTF8)
    try:
        header = msgspec.json.decode(data, type=_Header)
        if header.kind != KIND or header.format < 1:
            raise ValueError(f'it lacks "kind": "{KIND}" or a format')
        if header.format > FORMAT:
            raise BadInputError(
                f"{path} is a baseline of format {header.format}, and this cudascope reads "
                f"format {FORMAT}; upgrade cudascope"
            )
        return list(map(_kernel, msgspec.json.decode(data, type=_Baseline).kernels))
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        raise BadInputError(f"{path} is not a baseline from --save-baseline: {error}") from None


def check_destination(path: Path) -> list[Kernel]:
    """Checks that a baseline can be saved at `path`, and returns the kernels now saved there.

    Raises if the path can't be written, or if it holds a file that is not a baseline.
    """
    check_writable(path)
    try:
        return read_baseline(path) if path.exists() and path.stat().st_size else []
    except BadInputError as problem:
        raise BadInputError(f"{problem}. It was left as it is.") from None


def write_baseline(path: Path, kernels: Iterable[Kernel]) -> None:
    """Saves a baseline file, sorted and with one kernel per line, so that it diffs well."""
    check_destination(path)
    encoded = (msgspec.json.encode(entry) for entry in _entries(kernels))
    lines = sorted({msgspec.json.format(each, indent=0) for each in encoded})
    head = f'{{\n  "kind": "{KIND}",\n  "format": {FORMAT},\n  "kernels": [\n    '.encode()
    write_atomically(path, head + b",\n    ".join(lines) + b"\n  ]\n}\n")


def _entries(kernels: Iterable[Kernel]) -> Iterator[_Entry]:
    for (symbol, _), namesakes in Baseline(kernels).by_identity.items():
        # Save a kernel's file name only where it is needed to tell same-named kernels apart. A log
        # names no files, so this keeps the entries from a log and from a binary alike.
        files = (
            _distinct_suffixes({each.origin for each in namesakes}) if len(namesakes) > 1 else {}
        )
        for kernel in namesakes:
            yield _entry(kernel, symbol or None, files.get(kernel.origin))


def _distinct_suffixes(origins: set[str | None]) -> dict[str | None, str]:
    """Shortens each path to its last few parts, keeping just enough to tell the paths apart.

    For example, /src/a/k.cu and /src/b/k.cu become a/k.cu and b/k.cu. The leading folders are
    dropped because they vary between checkouts.
    """
    parts = {origin: PurePath(origin.lstrip("/")).parts for origin in origins if origin}
    tails: dict[str | None, str] = {}
    for length in range(1, max(map(len, parts.values()), default=0) + 1):
        tails = {origin: "/".join(each[-length:]) for origin, each in parts.items()}
        if len(set(tails.values())) == len(set(parts.values())):
            break
    return {origin: tail.encode(errors="replace").decode() for origin, tail in tails.items()}


def _entry(kernel: Kernel, symbol: str | None, file: str | None) -> _Entry:
    callees = (
        _SpillingCallee(stable_symbol(each.symbol), each.spill_stores, each.spill_loads)
        for each in kernel.callees
        if (each.spill_stores, each.spill_loads) != (0, 0)
    )
    return _Entry(
        symbol=symbol,
        arch=kernel.arch,
        file=file,
        registers=kernel.registers,
        stack_frame=kernel.stack_frame,
        spill_stores=kernel.spill_stores,
        spill_loads=kernel.spill_loads,
        shared=kernel.shared,
        barriers=kernel.barriers,
        launch_bounds=kernel.bounds,
        spilling_callees=tuple(sorted(callees, key=lambda each: each.symbol)),
    )


def _kernel(entry: _Entry) -> Kernel:
    return Kernel(
        symbol=entry.symbol,
        arch=entry.arch,
        origin=entry.file,
        registers=entry.registers,
        stack_frame=entry.stack_frame,
        spill_stores=entry.spill_stores,
        spill_loads=entry.spill_loads,
        shared=entry.shared,
        barriers=entry.barriers,
        bounds=entry.launch_bounds,
        callees=tuple(
            Callee(each.symbol, spill_stores=each.spill_stores, spill_loads=each.spill_loads)
            for each in entry.spilling_callees
        ),
    )
