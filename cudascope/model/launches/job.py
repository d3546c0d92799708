"""Defines the jobs that are sent to the GPU worker, and the outcomes that it sends back."""

from typing import Literal

from msgspec import Struct

from cudascope.model.launches.arguments import Argument
from cudascope.model.launches.capture import CapturedMemory
from cudascope.model.launches.counters import Counters
from cudascope.model.launches.limits import LimitReading, Limits
from cudascope.model.launches.shape import Shape
from cudascope.model.launches.spread import Spread

# The step that failed. "device" is a call made by device code, whose error the host never sees.
Stage = Literal["context", "limit", "load", "allocate", "launch", "synchronize", "device"]


class LoadableCode(Struct, frozen=True):
    """A cubin for the worker to load, with flags that say what to reset between launches."""

    cubin: bytes
    probed: bool = False
    keeps_state: bool = True  # it has variables, so each launch needs a fresh load
    allocates: bool = False  # it may leak device heap, so each launch needs a fresh context


class Reference(Struct, frozen=True):
    """The folder where one launch's output is saved, to be compared with later launches' output.

    The output is kept on disk because a GPU fault ends the worker.
    """

    folder: str
    write: bool  # this launch's output becomes the reference


class Call(Struct, frozen=True):
    image: LoadableCode
    symbol: str
    shape: Shape
    arguments: list[Argument]
    stop_on_loss: bool = False  # don't wait for a slow launch once a limit has run out
    repeat: int = 0  # how many warm launches to time, after the first
    variables: tuple[str, ...] = ()  # the `__device__` variables to restore between launches
    reference: Reference | None = None
    captured: CapturedMemory | None = None  # if set, it gives the arguments and their memory


class Job(Struct, frozen=True):
    device: int
    limits: Limits
    call: Call | None = None  # if None, the worker only sets the limits and reads them back

    @property
    def addresses(self) -> object:
        """Returns a key for the GPU addresses that this job needs, to compare with other jobs'.

        Returns None unless the job replays a capture at the program's original addresses.
        """
        captured = self.call and self.call.captured
        if not captured or captured.move:
            return None
        blocks = (each for each in captured.capture.blocks if each.kind != "variable")
        return self.device, [(each.kind, each.address, each.size) for each in blocks]


class Output(Struct, frozen=True, omit_defaults=True):
    # Long output is cut: a kernel's to its start and end, and a program's to its end.
    text: str = ""
    lines: int = 0
    size: int = 0


class BufferView(Struct, frozen=True, omit_defaults=True):
    name: str
    length: int
    head: tuple[str, ...]
    wrong: int | None = None  # how many elements are not as expected; None with no `expect`
    first_wrong: str | None = None


class Difference(Struct, frozen=True):
    """How a buffer's contents differ between two launches."""

    buffer: str
    count: int
    example: str  # the element that is furthest off
    error: float | None  # relative; None where rounding can't be the cause, as with integers
    rounding: float  # the largest relative error that counts as rounding for this type


class Timing(Spread, frozen=True):
    """The times of a kernel's repeated launches, after a first launch that warms it up.

    Each launch starts from the same buffer contents.
    """

    launches: int
    restored: tuple[str, ...]  # the buffers and variables that the kernel changes
    drift: tuple[Difference, ...]  # how the last launch's output differs from the first's


class Outcome(Struct, frozen=True, omit_defaults=True):
    code: int = 0
    stage: Stage | None = None
    timed_out: bool = False
    cut_short: bool = False  # a slow trial was abandoned because a limit had run out
    kernel_ms: float | None = None  # of the first launch, which is cold
    limits: dict[str, LimitReading] = {}
    free_memory: int | None = None  # measured after setting the limits, before allocating buffers
    output: Output = Output()
    buffers: tuple[BufferView, ...] = ()
    counters: Counters | None = None
    timing: Timing | None = None
    # How the output differs from the saved `Reference`, or in a replay from the program's result.
    differences: tuple[Difference, ...] = ()

    @property
    def granted(self) -> Limits:
        return {key: each.granted for key, each in self.limits.items() if each.granted is not None}

    @property
    def faulted(self) -> bool:
        return self.stage == "synchronize"

    @property
    def completed(self) -> bool:
        return not (self.code or self.timed_out or self.cut_short)
