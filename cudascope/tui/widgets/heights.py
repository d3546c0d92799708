"""Shares the screen's height between the three rows of panes."""

from typing import Literal

from msgspec import Struct

Focus = Literal["device", "limits", "kernels", "console"]

_BORDERS = 2
_FOCUSED_LIMITS = 12  # every limit, and three lines about the chosen one
_FEWEST = 6  # for the kernels or for pane 4
# Pane 4's share of the height below the top row: usually, and while it has much to show.
_CONSOLE_SHARES: dict[Focus, tuple[float, float]] = {
    "device": (0.3, 0.5),
    "limits": (0.3, 0.5),
    "kernels": (0.25, 0.4),
    "console": (0.36, 0.65),
}


class Wants(Struct, frozen=True):
    """What the panes have to show."""

    limits: int  # lines, while the Limits pane lacks the focus
    kernels: int  # lines for the whole table and its preview
    has_much_in_console: bool


def share_height(height: int, focus: Focus, wants: Wants) -> tuple[int, int]:
    """Returns the heights of the top row and of pane 4. The kernels get the rest."""
    top = wants.limits + _BORDERS
    if focus == "limits":
        top = _FOCUSED_LIMITS
    elif focus == "device":
        top = max(_FOCUSED_LIMITS, height // 2)
    below = height - top
    console = round(below * _CONSOLE_SHARES[focus][wants.has_much_in_console])
    console = max(console, _FEWEST, below - wants.kernels - _BORDERS)
    return top, min(console, below - _FEWEST)
