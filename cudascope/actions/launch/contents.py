"""Summarises what a capture's buffers hold. It needs no GPU."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from msgspec import Struct

from cudascope.actions.launch.captured import captured_parameters
from cudascope.model.launches.arguments import TYPES, Argument, Buffer, Spec
from cudascope.model.launches.capture import Capture, Part
from cudascope.model.problems import stop_if_cancelled
from cudascope.readers.binaries.captures import check_contents, read_capture
from cudascope.readers.binaries.span import Span

_PIECE = 8 << 20
_MOST_BESIDES_ARGUMENTS = 8


class BufferSummary(Struct, frozen=True):
    """Statistics on one captured buffer after the launch, such as its value range and NaNs."""

    name: str
    type: str | None  # None if unknown; its elements are then bytes
    length: int
    size: int
    changed: int | None  # how many elements the launch changed; None if it failed or hung
    low: int | float | None = None  # of the finite elements; None if their type is unknown
    high: int | float | None = None
    nans: int = 0
    infinities: int = 0


class Contents(Struct, frozen=True):
    capture: Capture
    # The buffers passed as arguments, and then a few other buffers that the launch changed.
    buffers: tuple[BufferSummary, ...]
    numbers: tuple[tuple[str, str], ...]  # the name and value of each other argument
    file_size: int


def contents_of(path: str, arguments: Sequence[Argument] = ()) -> Contents:
    """Reads the capture at `path`, and summarises its buffers and scalar arguments.

    `arguments` can override a buffer's element type.
    """
    capture = read_capture(Path(path))
    types = {
        each.name: each.type for each in arguments if isinstance(each, Buffer) and each.type != "u8"
    }
    others = [p for p in capture.parts if not p.is_argument and capture.blocks[p.block].after]
    parts = [
        *(each for each in capture.parts if each.is_argument),
        *others[:_MOST_BESIDES_ARGUMENTS],
    ]
    check_contents(Path(path))
    summaries = (_summary(path, capture, p.of_type(types.get(p.name, p.type))) for p in parts)
    pairs = zip(parts, summaries, strict=True)
    shown = tuple(summary for part, summary in pairs if part.is_argument or summary.changed)
    specs = ((each.name, Spec.parse(each.captured or "")) for each in captured_parameters(capture))
    numbers = tuple((name, spec.value) for name, spec in specs if spec.length is None)
    return Contents(capture, shown, numbers, Span.of_file(Path(path)).size)


@lru_cache(maxsize=256)
def _summary(path: str, capture: Capture, part: Part) -> BufferSummary:
    import numpy as np  # slow to import

    from cudascope.gpu.buffers import as_numbers

    file, block, kind = Span.of_file(Path(path)), capture.blocks[part.block], part.type or "u8"
    changed = nans = infinities = 0
    extremes: list[int | float] = []
    for start in (
        range(part.offset, part.offset + part.size, _PIECE) if part.type or block.after else ()
    ):
        stop_if_cancelled()
        size = min(_PIECE, part.offset + part.size - start)
        now = np.frombuffer(
            file.peek((block.after or block.before).offset + start, size), TYPES[kind]
        )
        if block.after:
            bits = f"u{now.itemsize}"
            before = np.frombuffer(file.peek(block.before.offset + start, size), bits)
            changed += int(np.count_nonzero(now.view(bits) != before))
        numbers = as_numbers(kind, now)
        if numbers.dtype.kind == "f" and not (is_finite := np.isfinite(numbers)).all():
            nans += int(np.count_nonzero(np.isnan(numbers)))
            infinities += int(np.count_nonzero(np.isinf(numbers)))
            numbers = numbers[is_finite]
        if part.type and len(numbers):
            extremes += [numbers.min().item(), numbers.max().item()]
    return BufferSummary(
        part.name,
        part.type,
        part.length,
        part.size,
        changed if capture.code == 0 else None,
        min(extremes, default=None),
        max(extremes, default=None),
        nans,
        infinities,
    )
