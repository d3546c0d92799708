"""Parses the host call stacks that the hook records. c/stacks.c and c/python.c write them."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from itertools import dropwhile, takewhile
from pathlib import Path

from cudascope.model.launches.origin import HostStack, SourceLine

_ENCODINGS = {"1": "latin-1", "2": "utf-16-le", "4": "utf-32-le"}  # by the bytes per character
_CUDAS_OWN = ("libcuda.so", "libcupti")

Segment = tuple[range, int, str]  # a loaded binary's code: (addresses, load address, path)


class Stacks:
    """The host stacks that the hook recorded for one process. The file is read on first use."""

    def __init__(self, path: Path, executable: str) -> None:
        self._path, self._executable = path, executable

    def __getitem__(self, number: int) -> HostStack:
        """Returns a recorded host stack, with its Python and native frames.

        The low 16 bits of `number` identify the Python stack, and the higher bits the native one.
        """
        # PyTorch launches backward kernels from its autograd thread, whose frames don't show the
        # caller. So the hook links that stack to those of the last two Python threads that used
        # CUDA: autograd thread -> last thread -> the thread before it.
        own, caller = self._python(number & 0xFFFF)
        last, other = self._python(caller)
        in_backward = [
            frames
            for frames in (last, self._python(other)[0])
            if any("/torch/autograd/" in each.file for each in frames[:3])
        ]
        waiting = in_backward[0] if len(in_backward) == 1 else ()
        return HostStack(self._native(number >> 16), own, waiting)

    @cached_property
    def _lines(self) -> dict[tuple[str, str], tuple[list[str], list[Segment]]]:
        """Parses the stacks file into `{(kind, id): (fields, segments)}`, one entry per line.

        An example key is ("native", "3"). `fields` is the rest of the line. `segments` has the
        address ranges of the binaries that were loaded when the line was written.
        """
        found, segments, last_kind = {}, list[Segment](), ""
        text = self._path.read_text("utf-8", "surrogateescape") if self._path.exists() else ""
        for line in text.split("\n")[:-1]:  # a process that was killed may have left half a line
            with suppress(ValueError):
                kind, key, *fields = line.split("\t")
                if kind == "object":
                    start, size = int(fields[0], 16), int(fields[1], 16)
                    segments = segments if last_kind == "object" else []
                    path = "\t".join(fields[2:]) or self._executable
                    segments.append((range(start, start + size), int(key, 16), path))
                else:
                    found[kind, key] = fields, segments
                last_kind = kind
        return found

    def _native(self, number: int) -> tuple[tuple[str, int], ...]:
        """Returns a native stack as (binary, offset) pairs, the innermost first.

        The stack starts at the caller of the driver, and ends before any Python interpreter frame.
        """
        addresses, segments = self._lines.get(("native", str(number)), ((), ()))
        # Subtract 1 from each return address, so that it points into the call instruction.
        frames = [
            (path, address - 1 - base)
            for address in (int(each, 16) for each in addresses)
            for span, base, path in segments
            if address in span
        ]
        # The innermost frames are in the hook, CUPTI and the driver.
        hook = frames[0][0] if frames else ""
        outside = dropwhile(lambda at: at[0] == hook or _named(at[0], _CUDAS_OWN), frames)
        return tuple(takewhile(lambda at: not _named(at[0], ("python", "libpython")), outside))

    def _python(self, number: int) -> tuple[tuple[SourceLine, ...], int]:
        """Returns a recorded Python stack's frames, and the number of the stack it links to, or 0.

        The hook links PyTorch's autograd thread to the last two Python threads that used CUDA,
        since one of them may have called `backward()`.
        """
        (caller, *places), _ = self._lines.get(("python", str(number)), (["0"], ()))
        frames = (self._frame(*each.split(":")) for each in places)
        return tuple(filter(None, frames)), int(caller)

    def _frame(self, key: str, offset: str) -> SourceLine | None:
        with suppress(LookupError, ValueError, StopIteration):
            (minor, first, file, name, table), _ = self._lines["code", key]
            steps = _steps_in_3_10 if minor == "10" else _steps
            end, line = 0, int(first)
            for length, change in steps(iter(bytes.fromhex(table))):
                end, line = end + length, line + (change or 0)
                if int(offset) < end:
                    place = SourceLine(_string(file), line, function=_string(name))
                    return None if change is None else place
        return None


def _named(path: str, starts: tuple[str, ...]) -> bool:
    return Path(path).name.startswith(starts)


def _string(field: str) -> str:
    width, _, data = field.partition(":")
    return bytes.fromhex(data).decode(_ENCODINGS[width], "surrogatepass")


def _steps(table: Iterator[int]) -> Iterator[tuple[int, int | None]]:
    """Decodes a code object's line table, in the format of Python 3.11 and later.

    Yields (bytecode length, line delta) for each entry. The delta is None for code with no line.
    """
    for head in table:
        if head & 0x80:  # the other bytes give columns
            form, length = head >> 3 & 15, 2 * ((head & 7) + 1)
            if form in (13, 14):
                yield length, _signed_varint(table)
            else:
                yield length, None if form == 15 else max(0, form - 10)


def _signed_varint(table: Iterator[int]) -> int:
    value = shift = 0
    for byte in table:
        value, shift = value | (byte & 63) << shift, shift + 6
        if not byte & 64:
            break
    return -(value >> 1) if value & 1 else value >> 1


def _steps_in_3_10(table: Iterator[int]) -> Iterator[tuple[int, int | None]]:
    for length, change in zip(table, table, strict=False):
        yield length, None if change == 128 else (change ^ 128) - 128
