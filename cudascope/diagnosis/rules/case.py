"""The input of a launch rule (`Case`), and its possible results (`Breach` and `Unchecked`)."""

from collections.abc import Callable, Iterable, Iterator
from math import prod

from msgspec import Struct

from cudascope.model.finding import Finding, Fix
from cudascope.model.hardware.compatibility import compiles_again
from cudascope.model.hardware.gpu import Gpu
from cudascope.model.hardware.occupancy import Occupancy, occupancy
from cudascope.model.kernels.kernel import Kernel, LaunchBounds
from cudascope.model.launches.conditions import USUAL, Conditions
from cudascope.model.launches.shape import Dim3, Shape

_NO_BOUNDS = LaunchBounds()
# CU_LAUNCH_KERNEL_REQUIRED_BLOCK_DIM. Given this block, the driver uses the block size that the
# kernel was compiled to require.
REQUIRED_BLOCK: Dim3 = (1, 1, 1)


class Case(Struct, frozen=True):
    """One launch to judge: a kernel, a GPU and a shape."""

    kernel: Kernel
    gpu: Gpu
    shape: Shape
    name: str  # the kernel's name, as written at the start of a sentence
    conditions: Conditions = USUAL
    grid_is_known: bool = True  # if False, `shape.grid` is a placeholder that no fix may build on

    @property
    def inner_name(self) -> str:
        """The kernel's name for use in mid-sentence, or "the kernel" if it has no symbol."""
        return self.name if self.kernel.symbol else "the kernel"

    @property
    def code_name(self) -> str:
        """The kernel's name for use in a C++ snippet, or "kernel" if it has no symbol."""
        return self.name if self.kernel.symbol else "kernel"

    @property
    def bounds(self) -> LaunchBounds:
        """Returns the kernel's launch bounds, or empty bounds if they are unknown."""
        return self.kernel.bounds or _NO_BOUNDS

    @property
    def block(self) -> Dim3:
        """Returns the block dimensions that the driver would really use.

        This is normally the block that was asked for. Tile kernels and `__block_size__` kernels are
        launched with (1, 1, 1), and then run with their own fixed block size.
        """
        asked = self.shape.block
        return (self.bounds.required_block or asked) if asked == REQUIRED_BLOCK else asked

    @property
    def is_compiled_again(self) -> bool:
        """Whether the driver would JIT-compile the kernel, which may change its registers."""
        given = self.conditions
        return compiles_again(self.kernel, given.binary, self.gpu.arch, given.driver)

    @property
    def figures_may_change(self) -> bool:
        return self.kernel.awaits_link or self.is_compiled_again

    @property
    def cluster(self) -> Dim3 | None:
        return self.bounds.cluster or self.shape.cluster

    @property
    def occupancy(self) -> Occupancy | None:
        kernel, shape = self.kernel, self.shape
        if kernel.registers is None or kernel.shared is None:
            return None
        shared = kernel.shared + shape.dynamic_shared
        return occupancy(self.gpu.arch, prod(self.block), kernel.registers, shared, kernel.barriers)


class Breach(Struct, frozen=True):
    """A broken rule, with the error that the driver gives for it."""

    code: int | None  # None where the compiler refuses first
    finding: Finding


class Unchecked(Struct, frozen=True):
    """A rule that can't be judged, because a figure that it needs is unknown."""

    cause: str


Results = Iterator[Breach | Unchecked]
Rule = Callable[[Case], Results]


def breach(
    code: int | None, cause: str, summary: str, evidence: Iterable[str], fixes: Iterable[Fix]
) -> Breach:
    return Breach(code, Finding(cause, "proved", summary, tuple(evidence), tuple(fixes)))
