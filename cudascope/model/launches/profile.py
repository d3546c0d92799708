"""What Nsight Compute measured for one launch."""

from msgspec import Struct

from cudascope.model.launches.origin import SourceLine


class Stall(Struct, frozen=True):
    reason: str  # NVIDIA's name, such as long_scoreboard
    share: float  # of all the cycles that warps spent between issuing instructions


class HotSpot(Struct, frozen=True):
    """A source line where warps spent much time. Without line information, it is an instruction."""

    share: float  # of the samples
    source: SourceLine | None
    instruction: str  # the one with the most samples there


class Profile(Struct, frozen=True, kw_only=True):
    """Nsight Compute's main measurements for one launch.

    Throughputs and occupancies are fractions from 0 to 1. A field is None if it was not reported.
    """

    compute: float | None  # the busiest unit of the SMs, against its peak
    memory: float | None  # the busiest unit of the memory system, against its peak
    dram: float | None
    occupancy: float | None  # achieved
    possible_occupancy: float | None
    waves: float | None  # the grid, in multiples of the blocks that the GPU holds at once
    stall: Stall | None  # the main one
    hottest: tuple[HotSpot, ...]
    samples: int
    report: str | None = None  # the .ncu-rep file, for NVIDIA's viewer
