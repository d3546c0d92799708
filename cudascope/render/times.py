"""Formats times, and how they changed."""

from rich.text import Text


def duration(milliseconds: float) -> str:
    """Formats a measured time with enough digits to compare two close variants."""
    if milliseconds >= 1:
        return f"{milliseconds:,.2f} ms"
    return f"{milliseconds * 1000:.{2 if milliseconds < 0.01 else 1}f} us"


def short_time(milliseconds: float) -> str:
    """Formats a time for a narrow column: about three digits and a unit, in seven characters."""
    amount, unit = milliseconds * 1000, "us"
    for larger in ("ms", "s"):
        if amount >= 999.5:
            amount, unit = amount / 1000, larger
    return f"{amount:.1f} {unit}" if amount < 99.95 else f"{amount:.0f} {unit}"


def _factor(slowdown: float) -> float:
    return max(slowdown, 1 / slowdown)


def speed_mark(slowdown: float | None) -> tuple[str, str]:
    """Returns the text and style of a mark such as ▲19x for slower, or ▼1.4x for faster.

    `slowdown` is the new time divided by the old time. If it is None, the mark is empty.
    """
    if slowdown is None:
        return "", ""
    factor = _factor(slowdown)
    times = f"{factor:.1f}x" if factor < 9.95 else f"{factor:.0f}x"
    if len(times) > len("999x"):  # the column has no more room
        times = f"{min(factor / 1000, 99):.0f}Kx"
    return (f"▲{times}", "bold red") if slowdown > 1 else (f"▼{times}", "bold green")


def speed_words(slowdown: float) -> Text:
    """Returns words such as "19x slower" for a `slowdown` of 19, or "1.25x faster" for 0.8."""
    factor = _factor(slowdown)
    times = f"{factor:.{0 if factor >= 10 else 2 if factor < 2 else 1}f}x"
    if slowdown > 1:
        return Text.styled(f"{times} slower", "bold red")
    return Text.styled(f"{times} faster", "bold green")


def change_words(slowdown: float | None) -> Text:
    """Returns words such as "19x slower than", or "about the same as" if `slowdown` is None."""
    return Text.assemble(speed_words(slowdown), " than") if slowdown else Text("about the same as")
