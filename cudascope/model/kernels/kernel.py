"""Defines `Kernel`, the facts about a kernel from a compiler, a log or a binary.

A field that is None is unknown.
"""

from collections.abc import Callable, Hashable, Iterable
from typing import Literal, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from cudascope.model.hardware.gpu import Gpu
from cudascope.model.launches.conditions import Binary, Conditions
from cudascope.model.launches.launch import Source
from cudascope.model.launches.shape import Shape
from cudascope.model.launches.spread import Spread
from cudascope.model.paths import short_path

Severity = Literal["error", "warning", "info"]
StackHazard = Literal["recursion", "indirect calls", "alloca"]
DeviceCall = Literal["launch", "malloc", "printf"]

# "untied-spills": a device function spills, and it is unknown which kernels call it.
DiagnosticKind = Literal["untied-spills", "rdc-added", "undefined-reference"]
_Node = TypeVar("_Node", bound=Hashable)


class Place(Struct, frozen=True):
    file: str
    line: int | None = None

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file

    @property
    def short(self) -> str:
        """Returns "file:line" with a relative path.

        A file outside the current folder is given by its name alone.
        """
        path = short_path(self.file)
        is_outside = path.startswith(("../", "/"))
        return str(Place(path.rpartition("/")[2] if is_outside else path, self.line))


class Diagnostic(Struct, frozen=True):
    severity: Severity
    message: str  # as the tool printed it
    explanation: str | None = None
    symbol: str | None = None  # the function that it names
    file: str | None = None
    line: int | None = None
    hides_kernels: bool = False  # some kernels may be missing from the report because of it
    kind: DiagnosticKind | None = None  # set only for the diagnostics that cudascope acts on
    # The user's lines that led here through a template, a macro or an #include, innermost first.
    reached_from: tuple[Place, ...] = ()


class Callee(Struct, frozen=True):
    """A device function that was not inlined."""

    symbol: str
    stack_frame: int | None = None
    spill_stores: int | None = None
    spill_loads: int | None = None
    recursive: bool | None = None


class LaunchBounds(Struct, frozen=True, cache_hash=True):
    """The block and cluster size limits compiled into a kernel. A field is None if it is unset."""

    max_threads: int | None = None
    required_block: tuple[int, int, int] | None = None
    cluster: tuple[int, int, int] | None = None
    max_cluster_blocks: int | None = None


class Behaviour(Struct, frozen=True):
    """What a kernel's code can do, such as recurse or call malloc.

    It covers the functions that the kernel calls, and the child grids that it launches.
    """

    stack_hazards: tuple[StackHazard, ...] = ()
    device_calls: tuple[DeviceCall, ...] = ()
    parameter_sizes: tuple[int, ...] = ()
    extern_shared: bool = False  # the kernel uses dynamic shared memory; child grids don't count


class Use(Struct, frozen=True, kw_only=True):
    """How one run of a program used a kernel: its launch counts, shapes and GPU time."""

    gpu: Gpu
    # The launch shape to judge the kernel by: the first refused one, or else one with the commonest
    # block size.
    shape: Shape | None
    conditions: Conditions
    # The driver's error code for `shape`, or 0 if it launched. None if the run was of another build
    # of the kernel.
    code: int | None
    launches: int  # that the driver accepted
    refused: int
    # (shape, accepted launches), the commonest first. Only a limited number of shapes are recorded
    # in full; the rest have a grid of 0.
    shapes: tuple[tuple[Shape, int], ...]
    gpu_ms: float | None  # of the timed launches
    timed_launches: int
    title: str | None = None  # shown in place of a library kernel's name: "for_each at main.cu:48"
    share: float | None = None  # this kernel's fraction of the GPU time of all the run's kernels
    before: "Kernel | None" = None  # the same kernel, as an earlier run last launched it
    timing: Spread | None = None  # for a single launch that was repeated
    from_ptx: bool = False  # the driver compiled it from PTX, so the figures are the driver's

    @property
    def is_old(self) -> bool:
        """Whether the kernel has changed since this run, which makes the run's figures outdated."""
        return self.code is None

    @property
    def launch_ms(self) -> float | None:
        """Returns the mean time of a launch, or None if none was timed."""
        if self.gpu_ms is None or not self.timed_launches:
            return None
        return self.gpu_ms / self.timed_launches

    @property
    def all_launches_ms(self) -> float:
        """Estimates the GPU time of all the kernel's launches, from the mean of the timed ones."""
        launches = self.timed_launches if self.is_old else self.launches
        return (self.launch_ms or 0) * launches


class BuildFacts(Struct, frozen=True, cache_hash=True):
    """How a kernel was built, and whether its figures are still current."""

    source: Source | None = None  # what the kernel was compiled from, and how
    defined_at: Place | None = None  # in that source, or in a header that it includes
    # Its file is in the build's folder, but the build may not have made it.
    only_found: bool = False
    changed_input: str | None = None  # a file that has changed since the kernel was compiled
    inputs_unknown: bool = False  # some of its code is from a compile that was not recorded


class Kernel(Struct, frozen=True, gc=False):
    """One kernel, as compiled for one architecture."""

    symbol: str | None  # mangled; None for a lone "Used ..." line
    arch: str | None = None  # such as sm_90 or sm_90a

    # Its figures
    registers: int | None = None
    stack_frame: int | None = None
    cumulative_stack: int | None = None  # with its callees' frames
    spill_stores: int | None = None
    spill_loads: int | None = None
    shared: int | None = None  # the kernel's own static bytes, without the driver's reserve
    constant: int | None = None
    barriers: int | None = None
    linked: bool = False  # the figures are the linker's
    awaits_link: bool = False  # the link will raise its registers to those of its largest callee
    stack_undetermined: bool = False  # a tool or the cubin shows that the stack can't be sized
    log: str = ""  # the tools' own lines about it

    # What it needs of a launch
    bounds: LaunchBounds | None = None
    explicit_cluster: bool = False  # it must be launched in clusters, even if it sets no size
    parameter_bytes: int | None = None
    is_tile: bool = False  # its cubin says that it is a CUDA Tile kernel
    binary: Binary | None = None  # the cubins and PTX that its file offers the driver

    # What it calls
    behaviour: Behaviour | None = None
    callees: tuple[Callee, ...] = ()
    callees_apart: bool = False  # callees are compiled separately (-rdc, -G), so a log omits them

    # Where it came from, and what a program did with it
    origin: str | None = None  # the binary or source file that it was read from
    build: BuildFacts = BuildFacts()
    use: Use | None = None  # set only for a kernel that a program has launched

    def with_build(self, **changes: object) -> "Kernel":
        """Returns a copy of the kernel, with the given fields of `self.build` replaced."""
        return replace(self, build=replace(self.build, **changes))

    @property
    def only_launched(self) -> bool:
        """Whether the kernel is known only from a program's run, with no source or binary file."""
        return self.use is not None and self.origin is None

    @property
    def title(self) -> str | None:
        return self.use.title if self.use else None

    @property
    def stale(self) -> bool | None:
        """Whether a source file or header has changed since the kernel was compiled.

        Returns None if the compile's inputs were not recorded.
        """
        if self.build.changed_input is not None:
            return True
        return None if self.build.source is None or self.build.inputs_unknown else False

    @property
    def unbounded_stack(self) -> bool | None:
        """Whether the kernel's stack use has no fixed bound, as with recursion. None if unknown."""
        if self.stack_undetermined:
            return True
        return None if self.behaviour is None else bool(self.behaviour.stack_hazards)

    @property
    def why_stack_is_unbounded(self) -> str:
        """Names what makes the stack unbounded, such as "recursion" or "alloca".

        If that is unknown, it returns "recursion or indirect calls".
        """
        hazards = self.behaviour.stack_hazards if self.behaviour else ()
        return " and ".join(hazards) or "recursion or indirect calls"


class Report(Struct, frozen=True):
    kernels: tuple[Kernel, ...] = ()
    diagnostics: tuple[Diagnostic, ...] = ()

    @property
    def errors(self) -> list[Diagnostic]:
        return [each for each in self.diagnostics if each.severity == "error"]


def hiding_note(diagnostics: tuple[Diagnostic, ...]) -> Diagnostic | None:
    """Returns the first diagnostic that says kernels may be missing from the report, or None."""
    return next((each for each in diagnostics if each.hides_kernels), None)


def reachable(start: _Node, following: Callable[[_Node], Iterable[_Node]]) -> set[_Node]:
    """Returns every node reachable from `start`, where `following` gives a node's successors.

    `start` itself is included only if it is part of a cycle.
    """
    reached: set[_Node] = set()
    waiting = [start]
    while waiting:
        fresh = set(following(waiting.pop())) - reached
        waiting += fresh
        reached |= fresh
    return reached
