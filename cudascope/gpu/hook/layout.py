"""Defines the binary layout of the counters file and of capture requests, for both C and Python.

When the hook is compiled, its C types are generated from these classes, with the same names.
"""

from ctypes import Array, Structure, c_uint8, c_uint32, c_uint64
from enum import IntEnum

from cudascope.model.launches.counters import Counters

MOST_REFUSALS, MOST_CONTEXTS, MOST_RUNNING = 256, 64, 2048
MOST_KERNELS, MOST_SHAPES = 8192, 16384
STDERR_KEPT = 65536
WINDOW_BYTES = 8 << 20  # how much memory a capture copies at a time


class WorkKind(IntEnum):
    """The kinds of operation in a CUDA stream. In C, KERNEL is named KERNEL_WORK, and so on."""

    NO = 0  # the driver refused it
    KERNEL = 1
    GRAPH = 2
    COPY = 3
    MEMSET = 4
    WAIT = 5
    # A wait before which the hook failed to record an event. While the stream is blocked in this
    # wait, the hook can't tell whether the previous launch has ended.
    BLIND_WAIT = 6


class RequestKind(IntEnum):
    """The requests that Python can send to a hook that has paused at a launch (c/captures.c).

    In C, PASS is named PASS_REQUEST, and so on.
    """

    NO = 0
    PASS = 1  # go on, and don't offer this kernel again before launch number `address`
    LAUNCH = 2  # make the launch, wait for it, and answer with its error code
    DESCRIBE = 3
    VARIABLE = 4
    COPY = 5  # copy `size` bytes from `address` to the window, a file that both processes map


class Request(Structure):
    _fields_ = (("kind", c_uint64), ("address", c_uint64), ("size", c_uint64))


class Shape(Structure):
    _fields_ = (
        ("grid", c_uint32 * 3),
        ("block", c_uint32 * 3),
        ("shared", c_uint32),
        ("cooperative", c_uint32),
        ("cluster", c_uint32 * 3),  # 0s for no cluster
    )


class Work(Structure):
    """One operation in a CUDA stream, such as a launch or a copy.

    The fields `kernel_or_graph` and `stack` hold ids. The ids start at 1, so 0 means none.
    """

    _fields_ = (
        ("number", c_uint64),  # a launch's number; for other work, the launches so far
        ("bytes", c_uint64),  # of a copy or a memset; 0 if unknown
        ("releases", c_uint64),  # `Totals.releases` when a copy or memset was queued
        ("kind", c_uint32),
        ("kernel_or_graph", c_uint32),
        ("stack", c_uint32),
        ("shape", Shape),
    )


class Running(Structure):
    """A launch or other GPU operation that may have started and is not known to have finished."""

    _fields_ = (
        ("nanoseconds", c_uint64),
        ("device", c_uint32),
        ("node", c_uint32),  # under --locate, the mark of the graph node that started last
        ("work", Work),
    )


class KernelTotals(Structure):
    _fields_ = (
        ("launches", c_uint64),
        ("timed_launches", c_uint64),
        ("gpu_nanoseconds", c_uint64),
        ("first_stack", c_uint64),
    )


class ShapeTotals(Structure):
    _fields_ = (("launches", c_uint64), ("kernel", c_uint32), ("shape", Shape))


class Totals(Structure):
    """The layout of the file in which the hook keeps a process's counters and unfinished work."""

    _fields_ = (
        ("launches", c_uint64),
        ("unfollowed", c_uint64),  # work in streams that the hook could not follow
        ("unpublished", c_uint64),  # 1 if work has been queued since `running` was written
        ("unrecorded", c_uint64),  # events that there was no room for
        ("most_printfs_between_syncs", c_uint64),
        ("shapes_used", c_uint64),
        ("releases", c_uint64),  # calls that freed or unmapped GPU memory
        ("running_used", c_uint64),
        ("running_left_out", c_uint64),
        ("refusals", c_uint64 * MOST_REFUSALS),  # repeat count of each refused launch in the log
        ("counters", c_uint64 * len(Counters.__struct_fields__) * MOST_CONTEXTS),
        ("running", Running * MOST_RUNNING),
        ("kernels", KernelTotals * MOST_KERNELS),  # by the kernel's number
        ("shapes", ShapeTotals * MOST_SHAPES),
        ("stderr_bytes", c_uint64),  # the total that the driver and Python wrote to stderr
        ("stderr_ring", c_uint8 * STDERR_KEPT),  # the last bytes of that
    )


def c_declarations() -> str:
    """Returns this module's constants and structures as one line of C."""
    constants = {
        "MOST_REFUSALS": MOST_REFUSALS,
        "MOST_CONTEXTS": MOST_CONTEXTS,
        "MOST_RUNNING": MOST_RUNNING,
        "MOST_KERNELS": MOST_KERNELS,
        "MOST_SHAPES": MOST_SHAPES,
        "STDERR_KEPT": STDERR_KEPT,
        "WINDOW_BYTES": WINDOW_BYTES,
    }
    constants |= {f"{kind.name}_REQUEST": kind.value for kind in RequestKind}
    constants |= {f"{kind.name}_WORK": kind.value for kind in WorkKind}
    enums = (f"enum {{ {name} = {value} }};" for name, value in constants.items())
    structs = map(_c_struct, (Shape, Work, Running, KernelTotals, ShapeTotals, Totals, Request))
    return " ".join((*enums, *structs))


def _c_struct(record: type[Structure]) -> str:
    fields = " ".join(_c_field(field[0], field[1]) for field in record._fields_)
    return f"typedef struct {{ {fields} }} {record.__name__};"


def _c_field(name: str, kind: type) -> str:
    if issubclass(kind, Array):
        array = kind()
        return _c_field(f"{name}[{len(array)}]", array._type_)
    integers: dict[type, str] = {c_uint8: "uint8_t", c_uint32: "uint32_t", c_uint64: "uint64_t"}
    return f"{integers.get(kind, kind.__name__)} {name};"
