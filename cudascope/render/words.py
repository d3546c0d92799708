"""Phrases that many views share."""


def counted(count: int, noun: str, plural: str | None = None) -> str:
    """Returns a count with its noun, as in "1 kernel" or "1,024 kernels"."""
    return f"1 {noun}" if count == 1 else f"{count:,} {plural or noun + 's'}"


def percent(fraction: float) -> str:
    """Formats a fraction as a whole percentage. A value between 0 and 1% is shown as "<1%"."""
    return "<1%" if 0 < fraction < 0.01 else f"{fraction:.0%}"
