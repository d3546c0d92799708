"""Shares the screen's height between the three rows of panes."""

from typing import Literal

from msgspec import Struct

Focus = Literal["device", "limits", "kernels", "console"]

_BORDERS = 2
_FOCUSED_LIMITS = 13  # every limit, and four lines about the chosen one
_UNFOCUSED_SHARE = 0.28  # pane 4's largest share, unless it has the focus or shows a failure
_FEWEST = 6  # the least height of the Kernels pane, and of pane 4
# Pane 4's largest share of the height below the top row. The key is the pane that has the focus.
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
    console: int | None  # for pane 4; None if it has no maximum
    failure: int = 0  # for pane 4 to show a failure in full, with or without the focus


def share_height(height: int, focus: Focus, wants: Wants) -> tuple[int, int]:
    """Divides `height` between the rows of panes. Returns the top and bottom rows' heights.

    The Kernels pane, in the middle, gets the rest.
    """
    top = wants.limits + _BORDERS
    if focus == "limits":
        top = _FOCUSED_LIMITS
    elif focus == "device":
        top = max(_FOCUSED_LIMITS, height // 2)
    below = height - top
    console = round(below * _CONSOLE_SHARES[focus])
    if wants.console is not None:
        needed = wants.console + _BORDERS
        usual = needed if focus == "console" else min(needed, round(below * _UNFOCUSED_SHARE))
        console = min(console, max(usual, wants.failure + _BORDERS))
    console = max(console, _FEWEST, below - wants.kernels - _BORDERS)
    return top, min(console, below - _FEWEST)
