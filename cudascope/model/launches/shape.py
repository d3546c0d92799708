"""The geometry of a launch."""

import math
import re

from msgspec import Struct
from msgspec.structs import astuple, replace

from cudascope.model.problems import BadInputError
from cudascope.model.sizes import format_size

Dim3 = tuple[int, int, int]

USUAL_BLOCK = (256, 1, 1)


class Shape(Struct, frozen=True):
    grid: Dim3 = (1, 1, 1)
    block: Dim3 = USUAL_BLOCK
    dynamic_shared: int = 0
    opt_in: bool = False  # cudaFuncAttributeMaxDynamicSharedMemorySize is raised to fit
    cooperative: bool = False
    cluster: Dim3 | None = None

    @property
    def block_threads(self) -> int:
        return math.prod(self.block)

    @property
    def blocks(self) -> int:
        return math.prod(self.grid)


class OpenShape(Shape, frozen=True):
    """A shape for which the user gave no block size, so cudascope picks one for each kernel."""


def with_given_block(shape: Shape, block: Dim3 | None) -> Shape:
    """Returns a copy of `shape` with its block size set to `block`.

    If `block` is None, the copy is an `OpenShape`, for which cudascope picks the block size later.
    """
    kind = Shape if block else OpenShape
    return replace(kind(*astuple(shape)), block=block or USUAL_BLOCK)


def parse_dim3(text: str) -> Dim3:
    """Parses the size of a grid or a block, such as "256", "32,8" or "8,8,4".

    It accepts zero and sizes that no GPU allows, since a user may want such a launch explained.
    """
    parts = re.split(r"\s*[,x×]\s*|\s+", text.strip().removeprefix("(").removesuffix(")").strip())
    if len(parts) > 3 or not all(
        part.isascii() and part.isdigit() and len(part) <= 32 for part in parts
    ):
        raise BadInputError(f"{text!r} is not X, X,Y or X,Y,Z in whole numbers")
    if ",0" in text and re.search(r",0[0-9]{2}\b", text):
        raise BadInputError(
            f"in {text!r} the comma separates X from Y; write thousands without one"
        )
    x, y, z = [*map(int, parts), 1, 1][:3]
    if max(x, y, z) >= 1 << 32:
        raise BadInputError(f"{text!r} does not fit a dim3, whose fields hold 32 bits")
    return x, y, z


def format_dim3(dim: Dim3) -> str:
    """Formats a grid or block size as a user would type it: (32, 8, 1) becomes "32,8"."""
    shown = 3 if dim[2] != 1 else 2 if dim[1] != 1 else 1
    return ",".join(map(str, dim[:shown]))


def describe_dim3(dim: Dim3) -> str:
    """Formats a grid or block size for display: (10, 960, 1) becomes "10x960".

    It avoids commas, because "10,960" would look like a single number.
    """
    return format_dim3(dim).replace(",", "x")


def describe_shape(shape: Shape) -> str:
    parts = [f"grid {describe_dim3(shape.grid)}", f"block {describe_dim3(shape.block)}"]
    if shape.dynamic_shared:
        parts.append(f"shared {format_size(shape.dynamic_shared)}")
    if shape.cluster:
        parts.append(f"cluster {describe_dim3(shape.cluster)}")
    if shape.opt_in:
        parts.append("opt-in")
    if shape.cooperative:
        parts.append("cooperative")
    return "  ".join(parts)
