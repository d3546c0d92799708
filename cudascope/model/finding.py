"""Defines `Finding`: the cause of a failure, with its evidence and its fixes."""

from typing import Literal

from msgspec import Struct

from cudascope.model.launches.shape import Shape

Confidence = Literal["proved", "possible"]


class CudaError(Struct, frozen=True):
    """A CUDA error's name and code.

    The code is always today's number, even if the error came from a runtime older than CUDA 10.1.
    """

    code: int
    name: str
    sticky: bool  # the process can't use CUDA again

    @property
    def label(self) -> str:
        """Returns the name and number in the form shown everywhere: "cudaErrorInvalidValue (1)"."""
        return f"{self.name} ({self.code})"


class Change(Struct, frozen=True, omit_defaults=True):
    """The edits that apply a `Fix`: new limits, a new shape or new compile options."""

    limits: dict[str, int] = {}
    shape: Shape | None = None
    register_cap: int | None = None
    launch_bounds: int | None = None

    def may_change_results(self, before: Shape) -> bool:
        """Whether the fix changes the block, grid or cluster, which a kernel may rely on.

        `before` is the launch's shape without the fix.
        """
        new = self.shape or before
        return (new.block, new.grid, new.cluster) != (before.block, before.grid, before.cluster)


class Fix(Struct, frozen=True):
    summary: str
    code: str | None = None  # the line or command to copy
    change: Change | None = None


class Step(Fix, frozen=True):
    """A `Fix` that also says who can apply it: anyone, or only someone with the kernel's source."""

    who: Literal["anyone", "author"] = "anyone"


class Finding(Struct, frozen=True):
    cause: str  # such as registers or stack-overflow; docs/scripting.md lists them
    confidence: Confidence
    summary: str
    evidence: tuple[str, ...] = ()
    fixes: tuple[Fix, ...] = ()
