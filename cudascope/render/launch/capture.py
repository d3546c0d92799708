"""Draws what a capture holds: its origin, its arguments and its buffers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from cudascope.diagnosis.errors.codes import cuda_error
from cudascope.model.launches.limits import describe_limits
from cudascope.model.launches.shape import describe_shape
from cudascope.model.paths import short_path
from cudascope.model.sizes import format_size
from cudascope.render.words import counted

if TYPE_CHECKING:
    from cudascope.actions.launch.contents import BufferSummary, Contents
    from cudascope.actions.program.capture import Taken
    from cudascope.model.launches.capture import Capture

_BUFFERS_SHOWN, _NUMBERS_SHOWN = 16, 12


def describe_origin(capture: Capture) -> str:
    """Says where a capture came from, as in "launch 3 of ./sift, at sift.cu:211"."""
    site = capture.call_site
    at = f", at {short_path(site.file)}:{site.line}" if site else ""
    return f"launch {capture.launch:,} of {capture.program}{at}"


def describe_ending(capture: Capture) -> str | None:
    """Says how the captured launch failed in the original program, or returns None if it passed."""
    if capture.code is None:
        return "In the program, it did not end."
    if capture.code:
        return f"In the program, it failed with {cuda_error(capture.code).label}."
    return (
        "In the program, it dropped child launches or ran out of heap."
        if capture.lost_work
        else None
    )


def describe_numbers(numbers: Sequence[tuple[str, str]]) -> str:
    """Formats a launch's first few non-buffer arguments as NAME=VALUE."""
    shown = [f"{name}={value}" for name, value in numbers[:_NUMBERS_SHOWN]]
    return "  ".join([*shown, *(["…"] if numbers[_NUMBERS_SHOWN:] else [])])


def render_taken(taken: Taken) -> Text:
    if (capture := taken.capture) is None:
        return Text(f"✗ Nothing was captured. {taken.why_none}", "bold red")
    said = f" ({describe_origin(capture)}) in {taken.path}, {format_size(taken.size)}."
    return Text.assemble("Captured ", (capture.name, "bold"), said)


def render_capture(contents: Contents) -> RenderableType:
    """Draws a capture in full: its kernel, shape, limits, arguments, origin and buffers."""
    capture = contents.capture
    limits = f"; {describe_limits(capture.limits)}" if capture.limits else ""
    shape = f"  {describe_shape(capture.shape)}{limits}"
    return Group(
        Text.assemble((capture.name, "bold"), shape),
        *([Text(describe_numbers(contents.numbers))] if contents.numbers else []),
        render_contents(contents),
    )


def render_contents(contents: Contents) -> RenderableType:
    """Draws where a capture came from, and a table of its buffers.

    Each row gives a buffer's size, its range of values, and how much of it the launch changed.
    """
    capture = contents.capture
    origin = f"Captured from {describe_origin(capture)}, on {capture.gpu}"
    lines = [Text(f"{origin}; {format_size(contents.file_size)}.", "dim")]
    if ending := describe_ending(capture):
        lines.append(Text(ending, "yellow"))
    table = Table.grid(padding=(0, 2))
    for justify in ("left", "right", "left", "left"):
        table.add_column(justify=justify, overflow="fold")
    for each in contents.buffers[:_BUFFERS_SHOWN]:
        size = Text(format_size(each.size))
        table.add_row(Text(each.name, "cyan"), size, _values(each), _changes(each))
    notes = []
    if more := len(contents.buffers[_BUFFERS_SHOWN:]):
        notes.append(f"and {more:,} more buffers")
    if len(capture.parts) > len(capture.blocks):
        notes.append("Buffers share an allocation here, so one may include its neighbours.")
    return Group(*lines, table, *(Text(note, "dim") for note in notes))


def _values(buffer: BufferSummary) -> Text:
    if buffer.type is None:
        return Text("type unknown", "dim")
    low, high = (
        f"{n:.4g}" if isinstance(n, float) else f"{n or 0:,}" for n in (buffer.low, buffer.high)
    )
    values = (
        ""
        if buffer.low is None
        else f" all {low}"
        if buffer.low == buffer.high
        else f" {low} to {high}"
    )
    text = Text.assemble((buffer.type, "dim"), values)
    if buffer.nans:
        text.append(f", {counted(buffer.nans, 'NaN')}", "bold yellow")
    if buffer.infinities:
        text.append(f", {buffer.infinities:,} infinite", "yellow")
    return text


def _changes(buffer: BufferSummary) -> Text:
    if not buffer.changed:
        return Text("" if buffer.changed is None else "unchanged", "dim")
    if buffer.changed == buffer.length:
        return Text("all changed")
    count = f"{buffer.changed:,}" if buffer.type else counted(buffer.changed, "byte")
    return Text(f"{count} changed")
