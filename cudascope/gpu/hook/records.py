"""Reads the files that the hook writes for each process, during its run or after it."""

import re
import struct
from collections import defaultdict
from functools import cache
from pathlib import Path
from typing import NamedTuple, cast

from msgspec.structs import replace

from cudascope.diagnosis.errors.codes import cuda_error
from cudascope.model.hardware.catalogue import gpu_from_attributes
from cudascope.model.hardware.occupancy import max_threads
from cudascope.model.kernels.kernel import DeviceCall, Kernel, LaunchBounds
from cudascope.model.launches.conditions import Conditions
from cudascope.model.launches.counters import COUNTERS_SIZE, Counters
from cudascope.model.launches.limits import LIMITS
from cudascope.model.launches.program import (
    FailedCall,
    HostStack,
    LaunchedKernel,
    ProcessRecord,
    SeenLaunch,
    SourceLine,
)
from cudascope.model.launches.shape import Dim3, Shape, parse_dim3
from cudascope.model.problems import BadInputError

# The parts of `Totals` in c/hook.h, in order.
_HEAD = struct.Struct("<6Q256Q")
_RUNNING, _STREAMS = struct.Struct("<2Q6I11II"), 256
_KERNEL, _KERNELS = struct.Struct("<3Q"), 8192
_SHAPE, _SHAPES = struct.Struct("<QI11I"), 16384
_RUNNING_AT = _HEAD.size + COUNTERS_SIZE
_KERNELS_AT = _RUNNING_AT + _RUNNING.size * _STREAMS
_SHAPES_AT = _KERNELS_AT + _KERNEL.size * _KERNELS
TOTALS_SIZE = _SHAPES_AT + _SHAPE.size * _SHAPES
_IDLE, _IN_KERNEL, _IN_GRAPH, _LOST_TRACK, _WAITING = range(5)
_NON_BLOCKING, _BLOCKING, _LEGACY = range(3)

_LIMIT_KEYS = {str(limit.number): key for key, limit in LIMITS.items()}
_NATIVE_FRAME = re.compile(r"^native\t([0-9a-f]+)\t(.*)", re.M)
_PYTHON_FRAME = re.compile(r'^  File "(.*)", line (\d+) in ', re.M)


class _Running(NamedTuple):
    number: int
    nanoseconds: int
    state: int
    stream_kind: int
    context: int
    kernel_or_graph: int
    node_mark: int
    stack: int
    thread: int


def read_records(folder: Path, *, probed: bool) -> list[ProcessRecord]:
    records = [_Reader(log).read(probed) for log in folder.glob("*.log")]
    return sorted(records, key=lambda each: (len(each.rank or ""), each.rank or "", each.pid))


def read_counters(folder: Path) -> list[Counters]:
    """The probes' counts so far, while the program runs."""
    totals = (path.read_bytes() for path in folder.glob("*.totals"))
    return [_counters(each) for each in totals if len(each) == TOTALS_SIZE]


def has_fault(folder: Path) -> bool:
    """Whether a process has finished recording a fault."""
    return (folder / "fault").exists()


def _counters(totals: bytes) -> Counters:
    return Counters.unpack(totals[_HEAD.size : _RUNNING_AT])


class _Reader:
    def __init__(self, log: Path) -> None:
        self._log = log
        self._record = ProcessRecord()
        self._has_probes = False
        self._repeats: list[int] = []
        self._kernels: dict[int, SeenLaunch] = {}  # by number, with no shape yet
        self._nodes: dict[int, list[tuple[int, SeenLaunch]]] = defaultdict(list)  # with their marks
        self._stacks: dict[int, str] = {}

    def read(self, probed: bool) -> ProcessRecord:
        record, path = self._record, self._log.with_suffix(".totals")
        totals = path.read_bytes() if path.exists() else b""
        if len(totals) != TOTALS_SIZE:
            record.broken = "it could not write its records; is the temporary folder full?"
            return record
        record.launches, unmarked, unpublished, record.unrecorded, *rest = _HEAD.unpack_from(totals)
        record.most_printfs_between_syncs, shapes_used, *self._repeats = rest
        record.built_with_probes = self._has_probes = probed
        if (stacks := self._log.with_suffix(".stacks")).exists():
            parts = re.split(r"\nstack\t(\d+)\n", stacks.read_text("utf-8", "surrogateescape"))
            self._stacks = dict(zip(map(int, parts[1::2]), parts[2::2], strict=True))
        # A process that was killed may have left half a line.
        for line in self._log.read_text("utf-8", "replace").split("\n")[:-1]:
            try:
                self._read_line(line)
            except (ValueError, TypeError, LookupError, ArithmeticError, BadInputError):
                record.unrecorded += 1  # a full disk cut it short, and the next one ran into it
        if record.fault:  # it may have come after the totals were read
            totals = path.read_bytes()
        record.counters = _counters(totals) if self._has_probes else None
        self._read_running(totals[_RUNNING_AT:_KERNELS_AT])
        record.lost_track |= bool(unmarked)
        record.unfinished = bool(record.suspects or unpublished)
        record.kernels = self._launched(totals, shapes_used)
        return record

    def _read_line(self, line: str) -> None:
        record = self._record
        match line.split("\t"):
            case ["process", pid, rank, *executable]:
                record.pid, record.rank = int(pid), rank or None
                record.executable = "\t".join(executable)
            case ["broken", why]:
                record.broken = why
            case ["context", name, memory, free, attributes]:
                record.gpu = gpu_from_attributes(name, int(memory), _named(attributes), None, None)
                record.free_memory = int(free)
            case ["limit", number, value] if number in _LIMIT_KEYS:
                record.granted[_LIMIT_KEYS[number]] = int(value)
            case ["refused-limit", number, code] if number in _LIMIT_KEYS:
                record.refused_limits[_LIMIT_KEYS[number]] = int(code)
            case ["own-limit", number, value, code, launches] if number in _LIMIT_KEYS:
                key = _LIMIT_KEYS[number]
                record.own_limits[key] = int(value)
                record.refused_own_limits.pop(key, None)
                if code != "0":
                    record.refused_own_limits[key] = int(code)
                    call = FailedCall(int(code), "cudaDeviceSetLimit", int(launches))
                    record.failed_calls.append(call)
            case ["stack", value]:
                record.grown_stack = max(record.grown_stack, int(value))
            case ["unswapped", "0"]:
                record.why_unprobed = "With probes, a kernel would allow another block size."
            case ["unswapped", code]:
                record.why_unprobed = (
                    f"Loading probed code failed with {cuda_error(int(code)).label}."
                )
            case ["probes"]:
                self._has_probes = True
            case ["calls", *calls]:
                record.device_calls |= cast(set[DeviceCall], set(calls) - {""})
            case ["module", number]:
                record.cubins.append(self._log.with_suffix("").with_suffix(f".{number}.cubin"))
            case ["failed", code, call, *figures]:
                record.failed_calls.append(FailedCall(int(code), call, *map(int, figures)))
            case ["fault", code, moment, call]:
                record.fault = FailedCall(int(code), call)
                record.failed_at = int(moment)
            case ["kernel", number, figures, symbol]:
                seen = SeenLaunch(Kernel(symbol or None), Shape(), cubins_loaded=len(record.cubins))
                self._kernels[int(number)] = self._with_figures(seen, figures)
            case ["node", graph, kernel, mark, stack, *shape]:
                seen = self._launch_of(int(kernel), _parse_shape(*shape), int(stack))
                self._nodes[int(graph)].append((int(mark), replace(seen, in_graph=True)))
            case ["refused", index, code, number, moment, stack, figures, symbol, *shape]:
                seen = SeenLaunch(
                    Kernel(symbol or None),
                    _parse_shape(*shape),
                    self._repeats[int(index)],
                    int(code),
                    number=int(number),
                    stack=self._stack(int(stack)),
                    cubins_loaded=len(record.cubins),
                )
                record.refusals.append(self._with_figures(seen, figures))
                record.failed_at = record.failed_at or int(moment)

    def _launch_of(self, kernel: int, shape: Shape, stack: int) -> SeenLaunch:
        known = self._kernels.get(kernel) or SeenLaunch(Kernel(None), shape)
        return replace(known, shape=shape, stack=self._stack(stack))

    def _read_running(self, data: bytes) -> None:
        slots = [
            (_Running._make((*each[:8], each[-1])), each[8:-1])
            for each in _RUNNING.iter_unpack(data)
        ]
        busy = [(running, shape) for running, shape in slots if running.state != _IDLE]
        for running, shape in sorted(busy, key=lambda each: each[0].number):
            if running.state == _WAITING or any(_must_wait(running, each) for each, _ in busy):
                continue
            found: list[SeenLaunch] = []
            if running.state == _IN_KERNEL:
                found = [self._launch_of(running.kernel_or_graph, _shape(*shape), running.stack)]
            elif running.state == _IN_GRAPH:
                found = self._running_nodes(running)
            self._record.lost_track |= not found
            seconds = running.nanoseconds / 1e9
            self._record.suspects += (
                replace(each, number=running.number, seconds=seconds) for each in found
            )

    def _running_nodes(self, running: _Running) -> list[SeenLaunch]:
        """Under --locate a mark says which node started last. Otherwise any of them may have."""
        nodes = self._nodes[running.kernel_or_graph]
        # A node that was swapped in later has no mark.
        marked = [seen for mark, seen in nodes if mark in (running.node_mark, 0)]
        alike: dict[object, list[SeenLaunch]] = defaultdict(list)
        for seen in marked or [seen for _, seen in nodes]:
            alike[seen.kernel, seen.shape].append(seen)
        launch = self._stack(running.stack)
        return [
            replace(same[0], count=len(same), stack=(not same[1:] and same[0].stack) or launch)
            for same in alike.values()
        ]

    def _launched(self, totals: bytes, shapes_used: int) -> list[LaunchedKernel]:
        shapes: dict[int, list[tuple[Shape, int]]] = defaultdict(list)
        used = totals[_SHAPES_AT : _SHAPES_AT + _SHAPE.size * shapes_used]
        for launches, number, *shape in _SHAPE.iter_unpack(used):
            shapes[number].append((_shape(*shape), launches))
        launched = []
        for number, seen in self._kernels.items():
            launches, timed, time = _KERNEL.unpack_from(totals, _KERNELS_AT + number * _KERNEL.size)
            commonest_first = tuple(sorted(shapes[number], key=lambda each: -each[1]))
            gpu_ms = time / 1e6 if timed else None
            if launches:
                launched.append(
                    LaunchedKernel(
                        seen.kernel, launches, commonest_first, gpu_ms, timed, seen.cubins_loaded
                    )
                )
        return launched

    def _stack(self, number: int) -> HostStack | None:
        if (text := self._stacks.get(number)) is None:
            return None
        own = self._record.executable
        native = ((path or own, int(offset, 16)) for offset, path in _NATIVE_FRAME.findall(text))
        python = (SourceLine(_unescaped(file), int(n)) for file, n in _PYTHON_FRAME.findall(text))
        return HostStack(tuple(native), tuple(python))

    def _with_figures(self, seen: SeenLaunch, figures: str) -> SeenLaunch:
        registers, shared, local, threads, most_dynamic, x, y, z, wide = map(int, figures.split())
        if registers < 0 or self._record.gpu is None:
            return seen
        arch = self._record.gpu.arch
        # The driver gives one maximum. What the registers don't explain is the kernel's own bound.
        bound = threads if threads < max_threads(arch, registers) else None
        bounds = LaunchBounds(bound, cluster=_unless_empty((x, y, z)))
        kernel = replace(
            seen.kernel, registers=registers, shared=shared, stack_frame=local, bounds=bounds
        )
        is_raised = shared + most_dynamic > arch.shared_per_block
        shape = replace(seen.shape, opt_in=is_raised and seen.shape.dynamic_shared <= most_dynamic)
        changed = shared + most_dynamic != arch.shared_per_block
        conditions = Conditions(
            non_portable_cluster=wide > 0, dynamic_shared_limit=most_dynamic if changed else None
        )
        return replace(seen, kernel=kernel, shape=shape, conditions=conditions)


def _must_wait(launch: _Running, earlier: _Running) -> bool:
    """The legacy default stream and the blocking streams of its context wait for each other."""
    kinds = {launch.stream_kind, earlier.stream_kind}
    in_order = earlier.context == launch.context and earlier.number < launch.number
    # Another thread's launch may have come between a launch and its mark.
    return in_order and earlier.thread == launch.thread and kinds == {_BLOCKING, _LEGACY}


def _shape(*words: int) -> Shape:
    grid, block, cluster = (cast(Dim3, words[at : at + 3]) for at in (0, 3, 8))
    return Shape(grid, block, words[6], cooperative=bool(words[7]), cluster=_unless_empty(cluster))


def _parse_shape(grid: str, block: str, shared: str, cooperative: str, cluster: str) -> Shape:
    sizes = *parse_dim3(grid), *parse_dim3(block), int(shared), int(cooperative)
    return _shape(*sizes, *parse_dim3(cluster))


def _unless_empty(dim: Dim3) -> Dim3 | None:
    return dim if min(dim) > 0 else None


def _unescaped(name: str) -> str:
    """Python's own dump of a traceback escapes every character that is not ASCII."""
    return name.encode().decode("unicode_escape", "replace")


@cache
def _named(attributes: str) -> dict[str, int]:
    from cudascope.gpu.devices import attribute_names  # loads NVIDIA's bindings, which is slow

    names = attribute_names()
    pairs = (map(int, pair.split("=")) for pair in attributes.split())
    return {names[number]: value for number, value in pairs if number in names}
