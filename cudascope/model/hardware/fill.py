"""Works out whether a grid has enough blocks to fill all of the GPU's SMs."""

from msgspec import Struct

from cudascope.model.hardware.gpu import Gpu
from cudascope.model.hardware.occupancy import Occupancy
from cudascope.model.launches.shape import Shape


class Fill(Struct, frozen=True):
    blocks: int
    sm_count: int
    wave: int  # how many of these blocks the GPU holds at once

    @property
    def fraction(self) -> float:
        return min(1, self.blocks / self.wave)

    @property
    def leaves_sms_idle(self) -> bool:
        return self.blocks < self.sm_count


def grid_fill(shape: Shape, gpu: Gpu | None, found: Occupancy | None) -> Fill | None:
    """Compares the grid's block count with the number of blocks that the GPU can run at once.

    Returns None if the SM count, occupancy or grid is unknown. Child grids and other streams'
    kernels are not counted.
    """
    if not (gpu and gpu.sm_count and found and found.blocks_per_sm and shape.blocks):
        return None
    return Fill(shape.blocks, gpu.sm_count, found.blocks_per_sm * gpu.sm_count)
