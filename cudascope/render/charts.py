"""Bars and charts made of block characters."""

from collections.abc import Callable, Sequence
from itertools import groupby

from rich.text import Text

CLIFF_MARK = "│"

_LEVELS = " ▁▂▃▄▅▆▇█"


def bar(fraction: float, width: int) -> Text:
    filled = min(width, max(int(fraction > 0), round(fraction * width)))
    return Text.assemble(("━" * filled, "bold cyan"), ("·" * (width - filled), "dim"))


def _column(fraction: float, row: int, height: int) -> str:
    """Returns one character of a vertical bar: the one in `row`, counting from 0 at the bottom.

    The bar fills `fraction` of `height` rows. A fraction of 0 is drawn as a cross.
    """
    eighths = max(1, round(fraction * height * 8)) - row * 8
    if fraction <= 0:
        return "×" if row == 0 else " "
    return _LEVELS[min(8, max(0, eighths))]


def _chart_row(values: Sequence[float], here: int | None, row: int, height: int, wide: int) -> Text:
    line = Text(no_wrap=True)
    for index, value in enumerate(values):
        style = "bold yellow" if index == here else "cyan" if value > 0 else "dim"
        line.append(_column(value, row, height) * wide, style)
    return line


def history_chart(samples: Sequence[float | None], width: int, height: int = 1) -> list[Text]:
    """Charts the last `width` samples, each from 0 to 1, with the newest at the right.

    Samples near 0 are drawn as a flat line, so that an idle GPU causes no redraws.
    """
    padding = None if samples[0] is None else 0.0
    recent = [*[padding] * (width - len(samples)), *samples[-width:]]
    rows = []
    for row in reversed(range(height)):
        line = Text(no_wrap=True)
        for (glyph, style), run in groupby(_sample(each, row, height) for each in recent):
            line.append(glyph * len(list(run)), style)
        rows.append(line)
    return rows


def _sample(fraction: float | None, row: int, height: int) -> tuple[str, str]:
    """Returns the character and style for one cell of a history chart.

    A sample of None is blank.
    """
    if fraction is None or fraction < 0.005:
        return " " if row or fraction is None else "▁", "dim"
    # Stop short of a full cell, so that a sparkline doesn't touch the one above it.
    shown = fraction * 7 / 8 if height == 1 else fraction
    return _column(shown, row, height), "yellow" if fraction >= 0.9 else "cyan"


def sparkline(values: Sequence[float], here: int | None) -> Text:
    """Draws a one-line chart, with brackets around the value at index `here`."""
    line = _chart_row(values, here, 0, 1, 1)
    if here is None:
        return line
    return Text.assemble(line[:here], "[", line[here : here + 1], "]", line[here + 1 :])


def chart(
    xs: Sequence[int],
    values: Sequence[float],
    here: int | None,
    label: Callable[[int], str] = "{:,}".format,
    height: int = 4,
    cliff: int | None = None,
) -> Text:
    """Draws a bar chart of occupancy (`values`, from 0 to 1) against `xs`, such as block sizes.

    A refused launch has the value 0, and is drawn as a cross. Two bars can be marked, by index:
    `here` for the kernel's current setting, and `cliff` for the nearest change in occupancy.
    """
    wide = 2 if len(xs) <= 32 else 1
    top = max(values) or 1
    scaled = [value / top for value in values]
    rows = []
    for row in reversed(range(height)):
        axis = f"{top:>4.0%} " if row == height - 1 else "  0% " if row == 0 else "     "
        rows.append(Text.assemble((axis, "dim"), _chart_row(scaled, here, row, height, wide)))
    ticks = ""
    for index in (0, *range(len(xs) // 4 - 1, len(xs), max(1, len(xs) // 4))):
        text = label(xs[index])
        if (start := max(0, (index + 1) * wide - len(text))) > len(ticks) or not ticks:
            ticks = ticks.ljust(start) + text
    rows.append(Text(f"     {ticks}", "dim"))
    if here is not None:
        marks = Text()
        for index in sorted({here, here if cliff is None else cliff}):
            marks.pad_right(5 + index * wide - len(marks))
            marks.append(*(("▲", "bold yellow") if index == here else (CLIFF_MARK, "bold")))
        rows.insert(-1, marks)
    return Text("\n", no_wrap=True).join(rows)
