"""Shares the screen's height between the three rows of panes."""

from typing import Literal

from msgspec import Struct

Focus = Literal["device", "limits", "kernels", "console"]

_BORDERS = 2
_FOCUSED_LIMITS = 13  # every limit, and four lines about the chosen one
_FEWEST = 6  # for the kernels or for pane 4
# The most that pane 4 takes of the height below the top row, by which pane has the focus.
_CONSOLE_SHARES: dict[Focus, float] = {
    "device": 0.5,
    "limits": 0.5,
    "kernels": 0.4,
    "console": 0.65,
}


class Wants(Struct, frozen=True):
    """How many lines each pane needs, without its borders."""

    limits: int  # while the Limits pane lacks the focus
    kernels: int  # for the whole table and its preview
    console: int | None  # for pane 4; None if it can use any number


def share_height(height: int, focus: Focus, wants: Wants) -> tuple[int, int]:
    """Returns the heights of the top row and of pane 4. The kernels get the rest."""
    top = wants.limits + _BORDERS
    if focus == "limits":
        top = _FOCUSED_LIMITS
    elif focus == "device":
        top = max(_FOCUSED_LIMITS, height // 2)
    below = height - top
    console = round(below * _CONSOLE_SHARES[focus])
    if wants.console is not None:
        needed = wants.console + _BORDERS
        console = min(console, needed, needed if focus == "console" else below // 4)
    console = max(console, _FEWEST, below - wants.kernels - _BORDERS)
    return top, min(console, below - _FEWEST)
