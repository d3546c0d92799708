"""Parses the files that the hook writes for one process. The process may still be running."""

import time
from collections import defaultdict
from ctypes import sizeof
from functools import cache
from pathlib import Path
from typing import cast

from msgspec import Struct

from cudascope.gpu.hook import layout
from cudascope.gpu.hook.arguments import Passed
from cudascope.gpu.hook.stacks import Stacks
from cudascope.model.hardware.catalogue import gpu_from_attributes
from cudascope.model.hardware.gpu import Gpu
from cudascope.model.kernels.kernel import DeviceCall
from cudascope.model.launches.counters import Counters
from cudascope.model.launches.limits import LIMITS, Limits
from cudascope.model.launches.run import FailedCall
from cudascope.model.launches.shape import Dim3, Shape, parse_dim3
from cudascope.model.problems import BadInputError

LIMIT_KEYS = {str(limit.number): key for key, limit in LIMITS.items()}


class Running(Struct, frozen=True):
    """A launch or other GPU operation that may have started and is not known to have finished."""

    shape: Shape
    nanoseconds: int
    device: int
    node_mark: int  # under --locate, the mark of the graph node that started last
    number: int
    size: int
    # A copy's or memset's value of `Totals.releases` (a count of frees) when it was queued.
    releases: int
    kind: int
    kernel_or_graph: int
    stack: int


class Totals:
    """A snapshot of the file in which the hook keeps a process's counters and unfinished work."""

    def __init__(self, data: bytes) -> None:
        self.moment = time.monotonic_ns()  # on the hook's clock
        self._file = file = layout.Totals.from_buffer_copy(data)
        self.launches: int = file.launches
        self.unfollowed: int = file.unfollowed
        self.unpublished: int = file.unpublished
        self.unrecorded: int = file.unrecorded
        self.most_printfs_between_syncs: int = file.most_printfs_between_syncs
        self.releases: int = file.releases
        self.running_left_out: int = file.running_left_out
        self.repeats_of_refusals: list[int] = file.refusals[:]

    @classmethod
    def read(cls, path: Path) -> "Totals | None":
        data = path.read_bytes() if path.exists() else b""
        return cls(data) if len(data) == sizeof(layout.Totals) else None

    @property
    def counters(self) -> Counters:
        return Counters.total([Counters(*slots) for slots in self._file.counters])

    @property
    def running(self) -> list[Running]:
        """Returns the unfinished work, the earliest first."""
        used = self._file.running[: self._file.running_used]
        return sorted(map(_running, used), key=lambda each: each.number)

    @property
    def shapes(self) -> dict[int, list[tuple[Shape, int]]]:
        """Maps each kernel's id to the shapes that it was launched with, and a count for each."""
        shapes: dict[int, list[tuple[Shape, int]]] = defaultdict(list)
        for each in self._file.shapes[: self._file.shapes_used]:
            shapes[each.kernel].append((_shape(each.shape), each.launches))
        return shapes

    @property
    def error_output(self) -> str:
        """Returns the most recent text that the driver and Python wrote to stderr.

        If older text was overwritten, the result starts at the first whole line.
        """
        ring, size = bytes(self._file.stderr_ring), self._file.stderr_bytes
        end = size % len(ring)
        kept = ring[:size] if size <= len(ring) else (ring[end:] + ring[:end]).partition(b"\n")[2]
        return kept.decode("utf-8", "replace")

    def use_of(self, kernel: int) -> layout.KernelTotals:
        return cast(layout.KernelTotals, self._file.kernels[kernel])


class Figures(Struct, frozen=True):
    """The driver's attributes for a loaded kernel. Each is -1 if the driver did not give it."""

    registers: int
    shared: int
    stack_frame: int
    most_threads: int
    most_dynamic_shared: int
    cluster_x: int
    cluster_y: int
    cluster_z: int
    allows_wide_clusters: int


class LoadedKernel(Struct, frozen=True):
    symbol: str | None
    figures: Figures
    device: int
    cubins_before: int  # how many cubins the process had loaded by this kernel's first launch


class Node(Struct, frozen=True):
    kind: int
    releases: int
    kernel: int
    mark: int  # under --locate, the id that the GPU writes just before this node runs; else 0
    stack: int
    shape: Shape


class Refusal(Struct, frozen=True):
    index: int  # into `Totals.repeats_of_refusals`
    code: int
    number: int
    moment: int
    stack: int
    kernel: LoadedKernel
    shape: Shape


class Device(Struct):
    gpu: Gpu
    free_memory: int
    granted: Limits = {}


class Log:
    """The hook's parsed log for one process, and that process's host stacks.

    The log has a line for each rare event, such as a module load, a refused launch or a fault.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.pid, self.rank, self.executable = 0, "", ""
        self.broken: str | None = None
        self.devices: dict[int, Device] = {}  # the most recently initialised device comes last
        self.refused_limits: dict[str, int] = {}
        self.own_limits: Limits = {}
        self.refused_own_limits: dict[str, int] = {}
        self.grown_stack = 0
        self.has_probes = False
        # Why probed code was not loaded: a CUDA error, or 0 if it changed the maximum block size.
        self.unswapped_with: int | None = None
        self.unprobed_calls: set[DeviceCall] = set()
        self.why_unmarked: str | None = None
        self.has_own_profiler = False
        self.has_textures = False
        self.cubins: list[Path] = []
        self.kernels: dict[int, LoadedKernel] = {}
        self.nodes: dict[int, list[Node]] = defaultdict(list)  # by the number of their graph
        self.refusals: list[Refusal] = []
        self.failed_calls: list[tuple[FailedCall, int]] = []  # with the number of its stack
        self.fault_code, self.fault_moment, self.fault_call = 0, 0, ""
        self.refused_arguments: dict[int, Passed] = {}  # by the refusal's index
        self.has_several_streams = False
        # (time, stack number) each time Python blocked, and (time, 0) when it moved on.
        self.rests: list[tuple[int, int]] = []
        self.unreadable_lines = 0
        # A process that was killed may have left half a line.
        for line in path.read_text("utf-8", "replace").split("\n")[:-1]:
            try:
                self._read_line(line)
            except (ValueError, TypeError, LookupError, ArithmeticError, BadInputError):
                self.unreadable_lines += 1  # a full disk can cut a line and join it to the next
        self.stacks = Stacks(path.with_suffix(".stacks"), self.executable)

    def _read_line(self, line: str) -> None:
        match line.split("\t"):
            case ["process", pid, rank, *executable]:
                self.pid, self.rank, self.executable = int(pid), rank, "\t".join(executable)
            case ["broken", why]:
                self.broken = why
            case ["context", device, name, memory, free, attributes]:
                gpu = gpu_from_attributes(
                    name, int(memory), _attributes_by_name(attributes), None, None
                )
                self.devices.pop(int(device), None)
                self.devices[int(device)] = Device(gpu, int(free))
            case ["limit", number, value, device] if number in LIMIT_KEYS:
                self.devices[int(device)].granted[LIMIT_KEYS[number]] = int(value)
            case ["refused-limit", number, code] if number in LIMIT_KEYS:
                self.refused_limits[LIMIT_KEYS[number]] = int(code)
            case ["own-limit", number, value, code, launches] if number in LIMIT_KEYS:
                key = LIMIT_KEYS[number]
                self.own_limits[key] = int(value)
                self.refused_own_limits.pop(key, None)
                if code != "0":
                    self.refused_own_limits[key] = int(code)
                    call = FailedCall(int(code), "cudaDeviceSetLimit", int(launches))
                    self.failed_calls.append((call, 0))
            case ["stack", value]:
                self.grown_stack = max(self.grown_stack, int(value))
            case ["unswapped", code]:
                self.unswapped_with = int(code)
            case ["unmarked", why]:
                self.why_unmarked = why
            case ["several-streams"]:
                self.has_several_streams = True
            case ["resting", moment, stack]:
                self.rests.append((int(moment), int(stack)))
            case ["arguments", index, *fields]:
                self.refused_arguments[int(index)] = Passed.parse(*fields)
            case ["profiler"]:
                self.has_own_profiler = True
            case ["textures"]:
                self.has_textures = True
            case ["probes"]:
                self.has_probes = True
            case ["calls", *calls]:
                self.unprobed_calls |= cast(set[DeviceCall], set(calls) - {""})
            case ["module", number]:
                self.cubins.append(self.path.with_suffix("").with_suffix(f".{number}.cubin"))
            case ["failed", code, name, launches, asked, free, to, source, stack]:
                sizes = int(asked), int(free), int(to), int(source)
                call = FailedCall(int(code), name, int(launches), *sizes)
                self.failed_calls.append((call, int(stack)))
            case ["fault", code, moment]:
                self.fault_code, self.fault_moment = int(code), int(moment)
            case ["fault-call", name]:
                self.fault_call = name
            case ["kernel", number, device, figures, symbol]:
                self.kernels[int(number)] = self._kernel(device, figures, symbol)
            case ["node", graph, kind, releases, kernel, mark, stack, *shape]:
                numbers = int(kind), int(releases), int(kernel), int(mark), int(stack)
                self.nodes[int(graph)].append(Node(*numbers, parse_shape(*shape)))
            case ["refused", index, code, number, moment, stack, device, figures, symbol, *shape]:
                numbers = int(index), int(code), int(number), int(moment), int(stack)
                loaded = self._kernel(device, figures, symbol)
                self.refusals.append(Refusal(*numbers, loaded, parse_shape(*shape)))

    def _kernel(self, device: str, figures: str, symbol: str) -> LoadedKernel:
        parsed = Figures(*map(int, figures.split()))
        return LoadedKernel(symbol or None, parsed, int(device), len(self.cubins))


def _running(raw: layout.Running) -> Running:
    work = raw.work
    return Running(
        shape=_shape(work.shape),
        nanoseconds=raw.nanoseconds,
        device=raw.device,
        node_mark=raw.node,
        number=work.number,
        size=work.bytes,
        releases=work.releases,
        kind=work.kind,
        kernel_or_graph=work.kernel_or_graph,
        stack=work.stack,
    )


def _shape(raw: layout.Shape) -> Shape:
    grid, block, cluster = tuple(raw.grid), tuple(raw.block), unless_empty(tuple(raw.cluster))
    return Shape(grid, block, raw.shared, cooperative=bool(raw.cooperative), cluster=cluster)


def parse_shape(grid: str, block: str, shared: str, cooperative: str, cluster: str) -> Shape:
    sizes = parse_dim3(grid), parse_dim3(block), int(shared), int(cooperative), parse_dim3(cluster)
    return _shape(layout.Shape(*sizes))


def unless_empty(dim: Dim3) -> Dim3 | None:
    return dim if min(dim) > 0 else None


@cache
def _attributes_by_name(attributes: str) -> dict[str, int]:
    from cudascope.gpu.devices import attribute_names  # loads cuda.bindings, which is slow

    names = attribute_names()
    pairs = (map(int, pair.split("=")) for pair in attributes.split())
    return {names[number]: value for number, value in pairs if number in names}
