"""Rebuilds a capture's memory on the GPU, at the addresses that it had in the program."""

import mmap
from collections.abc import Iterable
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from cudascope.gpu.buffers import Array
from cudascope.gpu.driver import checked, cu
from cudascope.gpu.messages import AddressesTakenError
from cudascope.gpu.worker.memory import Region, allocate
from cudascope.model.kernels.parameters import POINTER_SIZE
from cudascope.model.launches.arguments import CAPTURED, TYPES, Buffer
from cudascope.model.launches.capture import Blob, Block, Capture, CapturedMemory, Part
from cudascope.model.problems import BadInputError
from cudascope.model.sizes import MIB, format_size

_PAGE = 2 * MIB
_RESERVED_UNIT = 32 * MIB  # the driver ignores a wanted address that is less aligned

_Ranges = tuple[tuple[int, int], ...]  # each a start and a size


def reserve_addresses(capture: Capture) -> None:
    """Reserves the GPU addresses that a capture's memory had in the original program.

    Call it before creating a CUDA context, which could take those addresses. The reservation lasts
    until this process ends.
    """
    _reserve(_ranges((each for each in capture.blocks if each.kind != "variable"), _RESERVED_UNIT))


@cache
def _reserve(ranges: _Ranges) -> None:
    for start, size in ranges:
        status, given = cu.cuMemAddressReserve(size, 0, start, 0)
        if status or int(given) != start:
            raise AddressesTakenError(
                f"This launch can't be replayed here: the address {start:#x} is in use."
            )


def _ranges(blocks: Iterable[Block], unit: int) -> _Ranges:
    """Returns (start, size) ranges that cover the memory blocks, aligned to `unit` bytes."""
    bounds: list[list[int]] = []
    for block in blocks:
        start, end = block.address // unit * unit, -(-(block.address + block.size) // unit) * unit
        if bounds and start <= bounds[-1][1]:
            bounds[-1][1] = end
        else:
            bounds.append([start, end])
    return tuple((start, end - start) for start, end in bounds)


@cache
def _map(ranges: _Ranges, device: int, *, on_host: bool) -> None:
    """Allocates GPU or pinned host memory, and maps it permanently at the reserved `ranges`."""
    if not on_host:
        _require_room(sum(size for _, size in ranges))
    places = cu.CUmemLocationType
    kind, access = cu.CUmemAllocationProp(), cu.CUmemAccessDesc()
    kind.type = cu.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
    kind.location.type = access.location.type = places.CU_MEM_LOCATION_TYPE_DEVICE
    kind.location.id = access.location.id = device
    access.flags = cu.CUmemAccess_flags.CU_MEM_ACCESS_FLAGS_PROT_READWRITE
    accesses = [access]
    if on_host:
        kind.location.type, kind.location.id = places.CU_MEM_LOCATION_TYPE_HOST_NUMA, 0
        accesses.append(by_host := cu.CUmemAccessDesc())
        by_host.location.type, by_host.flags = kind.location.type, access.flags
    for start, size in ranges:
        handle = checked(cu.cuMemCreate(size, kind, 0))
        checked(cu.cuMemMap(start, size, 0, handle, 0))
        checked(cu.cuMemRelease(handle))
        checked(cu.cuMemSetAccess(start, size, accesses, len(accesses)))


def _require_room(size: int) -> None:
    if size > (free := checked(cu.cuMemGetInfo())[0]):
        raise BadInputError(
            f"The capture needs {format_size(size)} of GPU memory, and {format_size(free)} is free."
        )


class Replayed:
    """A capture's memory, restored on the GPU as it was just before the original launch."""

    def __init__(self, given: CapturedMemory, module: Any, device: int, cleanup: ExitStack) -> None:
        self._capture = capture = given.capture
        with Path(given.path).open("rb") as file:
            self._file = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        self.addresses = {  # each restored block's GPU address, by the block's index
            at: int(checked(cu.cuModuleGetGlobal(module, symbol.encode()))[0])
            for at, symbol in given.variables.items()
        }
        allocations = {
            at: each for at, each in enumerate(capture.blocks) if each.kind != "variable"
        }
        if given.move:
            _require_room(capture.memory_size)
            self.addresses |= {at: allocate(each.size, cleanup) for at, each in allocations.items()}
        else:
            for kind in ("device", "pinned"):
                blocks = (each for each in allocations.values() if each.kind == kind)
                _map(_ranges(blocks, _PAGE), device, on_host=kind == "pinned")
            self.addresses |= {at: each.address for at, each in allocations.items()}
        for at, address in self.addresses.items():
            # If the program never set a variable, keep the initial value from the replayed code.
            if not (block := capture.blocks[at]).is_as_compiled:
                stored = np.frombuffer(self._file, np.uint8, block.size, block.before.offset)
                checked(cu.cuMemcpy(address, stored.ctypes.data, block.size))
        self._parts = {
            self._region(part): part for part in given.parts if part.block in self.addresses
        }
        self.regions = list(self._parts)
        self.values = self._values(given.arguments)

    def expected(self, region: Region) -> Array | None:
        """Returns a buffer's contents after the original launch, as saved in the capture.

        Returns None if that launch changed nothing in the allocation that holds the buffer.
        """
        part = self._parts[region]
        after = self._capture.blocks[part.block].after
        return self._stored(after, part, region.buffer) if after else None

    def is_worth_showing(self, region: Region) -> bool:
        return self._parts[region].is_argument or self.expected(region) is not None

    def _region(self, part: Part) -> Region:
        block, kind = self._capture.blocks[part.block], part.type or "u8"
        buffer = Buffer(part.name, kind, part.length, CAPTURED)
        region = Region(buffer, self.addresses[part.block] + part.offset)
        if block.is_as_compiled:
            region.before = region.download()
        else:
            region.before = self._stored(block.before, part, buffer)
        return region

    def _stored(self, blob: Blob, part: Part, buffer: Buffer) -> Array:
        kind = TYPES[buffer.type]
        return np.frombuffer(self._file, kind, buffer.length, blob.offset + part.offset)

    def _values(self, arguments: bytes) -> list[bytes]:
        """Splits the captured argument bytes into one value for each parameter.

        A pointer is adjusted if its memory has a different address in this replay.
        """
        capture, data = self._capture, bytearray(arguments)
        for offset in range(0, len(data) - POINTER_SIZE + 1, POINTER_SIZE):
            word = int.from_bytes(data[offset : offset + POINTER_SIZE], "little")
            if (at := capture.block_at(word)) is not None and at in self.addresses:
                word += self.addresses[at] - capture.blocks[at].address
                data[offset : offset + POINTER_SIZE] = word.to_bytes(POINTER_SIZE, "little")
        return [bytes(data[offset : offset + size]) for offset, size in capture.places]
