"""The records in a cubin's .nv.info and .nv.compat sections."""

import struct
from collections.abc import Container, Iterator
from itertools import compress

# Attribute codes in .nv.info. Each record holds a function's symbol index, then the figure.
FRAME_SIZE = 0x11
STACK_SIZE = 0x12
REGISTER_COUNT = 0x2F
# In a kernel's own .nv.info.NAME.
MAX_THREADS = 0x05
REQUIRED_THREADS = 0x10
PARAMETER = 0x17
PARAMETER_BYTES = 0x19
CUDA_VERSION = 0x37
CLUSTER_SHAPE = 0x3D
EXPLICIT_CLUSTER = 0x3E
MAX_CLUSTER_BLOCKS = 0x3F
LARGE_PARAMETER = 0x45
BARRIER_COUNT = 0x4C
ANNOTATIONS = 0x55
LANGUAGE = 0x66
# In .nv.compat.
ARCHITECTURE_SPECIFIC = 0x09

# The first byte of a record that holds a length and then the value. Others hold a 2-byte value.
_SIZED = 4
_FIGURES = (FRAME_SIZE, STACK_SIZE, REGISTER_COUNT)
_FIGURE = struct.Struct("<II")
_FIGURE_RECORD = struct.Struct("<xB2xII")


def figures(data: bytes) -> Iterator[tuple[int, int, int]]:
    """Yields the functions' frame sizes, stack sizes and register counts from a .nv.info section.

    Each item is (attribute code, the function's symbol index, value), such as (REGISTER_COUNT, 7,
    32).
    """
    size = _FIGURE_RECORD.size
    count = len(data) // size
    headers = data[::size] + data[2::size] + data[3::size]
    if headers == bytes([_SIZED]) * count + bytes([_FIGURE.size]) * count + bytes(count):
        # Usually all the records have the same size, so they can be unpacked in one call.
        return compress(_FIGURE_RECORD.iter_unpack(data), map(_FIGURES.__contains__, data[1::size]))
    found = ((code, _FIGURE.unpack(value)) for code, value in records(data, _FIGURES))
    return ((code, symbol, figure) for code, (symbol, figure) in found)


def records(data: bytes, wanted: Container[int]) -> Iterator[tuple[int, bytes]]:
    """Yields (attribute code, value) for each record with a code in `wanted`.

    `data` is a .nv.info or .nv.compat section.
    """
    position, end = 0, len(data)
    while position < end:
        code, start = data[position + 1], position + 2
        if data[position] == _SIZED:
            position += 4 + data[start] + (data[start + 1] << 8)
            start += 2
        else:
            position += 4
        if code in wanted:
            yield code, data[start:position]
