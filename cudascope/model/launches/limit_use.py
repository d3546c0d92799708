"""Records how much of a CUDA limit, such as the stack or the heap, one run used."""

from typing import Literal

from msgspec import Struct


class LimitUse(Struct, frozen=True, kw_only=True):
    granted: int | None  # the limit's value in that run, which the program may have set itself
    ran_out: bool = False
    need: int | None = None  # in the limit's own unit
    bound: Literal["exactly", "at most", "over"] = "at most"
    calls: int = 0  # calls that draw on this limit, such as malloc for the heap
    refused: int = 0  # child grids that were refused for another reason than this limit
    lost: int = 0  # child grids dropped, NULLs returned or lines lost; 0 if they weren't counted


LimitUses = dict[str, LimitUse | None]  # by Limit.key; None where nothing was measured
