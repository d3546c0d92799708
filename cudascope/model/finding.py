"""A cause, the evidence for it, and what to do about it."""

from typing import Literal

from msgspec import Struct

from cudascope.model.launches.shape import Shape

Confidence = Literal["proved", "possible"]


class CudaError(Struct, frozen=True):
    """A CUDA error, with the number that current CUDA runtimes give it."""

    code: int
    name: str
    sticky: bool  # the process can't use CUDA again

    @property
    def label(self) -> str:
        """Returns the name and number in the form shown everywhere: "cudaErrorInvalidValue (1)"."""
        return f"{self.name} ({self.code})"


class Change(Struct, frozen=True, omit_defaults=True):
    """The part of a fix that cudascope can apply to a launch."""

    limits: dict[str, int] = {}
    shape: Shape | None = None
    register_cap: int | None = None
    launch_bounds: int | None = None

    def may_change_results(self, before: Shape) -> bool:
        """Whether the fix changes the block, grid or cluster, which a kernel may rely on."""
        new = self.shape or before
        return (new.block, new.grid, new.cluster) != (before.block, before.grid, before.cluster)


class Fix(Struct, frozen=True):
    summary: str
    code: str | None = None  # the line or command to copy
    change: Change | None = None


class Step(Fix, frozen=True):
    """A fix that says who can apply it: anyone, or only the author of the kernel's CUDA C++."""

    who: Literal["anyone", "author"] = "anyone"


class Finding(Struct, frozen=True):
    cause: str  # such as registers or stack-overflow; docs/scripting.md lists them
    confidence: Confidence
    summary: str
    evidence: tuple[str, ...] = ()
    fixes: tuple[Fix, ...] = ()
