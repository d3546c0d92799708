"""Uploads a kernel's buffers, finds which ones a launch changed, and resets them between launches.

A `Region` is one buffer or device variable in GPU memory.
"""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import Struct

from cudascope.gpu.buffers import Array, difference, initial_contents, same_bytes
from cudascope.gpu.driver import checked, cu
from cudascope.model.codes import NOT_FOUND
from cudascope.model.launches.arguments import TYPES, Buffer
from cudascope.model.launches.job import Difference
from cudascope.model.problems import BadInputError

_PIECE = np.empty(4 << 20, np.uint8)


class Region(Struct, eq=False):
    buffer: Buffer
    address: int
    before: Array | None = None  # its contents before the first launch, if they were saved

    @property
    def initial(self) -> Array:
        return initial_contents(self.buffer) if self.before is None else self.before

    def download(self, length: int | None = None) -> Array:
        contents = np.empty(
            self.buffer.length if length is None else length, TYPES[self.buffer.type]
        )
        checked(cu.cuMemcpy(contents.ctypes.data, self.address, contents.nbytes))
        return contents

    def contents(self, *likely: Array | None) -> Array:
        """Returns the region's current contents on the GPU.

        `likely` lists arrays that the contents may equal, such as the initial array. If one
        matches, that array is returned, since comparing is several times faster than downloading.
        """
        equal = [each for each in likely if each is not None]
        for start in range(0, self.buffer.size, _PIECE.nbytes):
            piece = _PIECE[: self.buffer.size - start]
            checked(cu.cuMemcpy(piece.ctypes.data, self.address + start, piece.nbytes))
            equal = [
                e for e in equal if same_bytes(piece, e.view(np.uint8)[start : start + len(piece)])
            ]
            if not equal:
                return self.download()
        return equal[0]


Contents = dict[Region, Array]
Expected = Callable[[Region], Array | None]  # gives None for a region that should be unchanged


def upload(buffer: Buffer, cleanup: ExitStack, *, remember: bool) -> Region:
    address = allocate(buffer.size, cleanup)
    if buffer.fill == "zeros":
        checked(cu.cuMemsetD8(address, 0, buffer.size))
        return Region(buffer, address)
    contents = initial_contents(buffer)
    checked(cu.cuMemcpyHtoD(address, contents.ctypes.data, buffer.size))
    return Region(buffer, address, contents if remember else None)


def variables(module: Any, names: Sequence[str]) -> list[Region]:
    regions = []
    for name in names:
        status, address, size = cu.cuModuleGetGlobal(module, name.encode())
        if status != NOT_FOUND:  # the compiler drops variables that nothing uses
            checked((status,))
            regions.append(region := Region(Buffer(name, "u8", size, "zeros"), int(address)))
            region.before = region.download()
    return regions


def changed(regions: Sequence[Region], expected: Expected = lambda _: None) -> Contents:
    """Returns the contents of each region that a launch has changed."""
    found = {}
    for region in regions:
        initial = region.initial
        if (now := region.contents(initial, expected(region))) is not initial:
            found[region] = now
    return found


def restorer(region: Region, cleanup: ExitStack) -> Callable[[], object]:
    """Returns a function that asynchronously resets the region to its initial contents."""
    size = region.buffer.size
    if region.before is None:
        return lambda: checked(cu.cuMemsetD8Async(region.address, 0, size, 0))
    copy = allocate(size, cleanup)
    checked(cu.cuMemcpyHtoD(copy, region.before.ctypes.data, size))
    return lambda: checked(cu.cuMemcpyAsync(region.address, copy, size, 0))


def keep(outputs: Contents, folder: str) -> None:
    try:
        for region, contents in outputs.items():
            np.save(_file(region, folder), contents)
    except OSError as error:
        raise BadInputError(
            f"can't keep the output in {folder}: {error.strerror or error}. "
            "Set TMPDIR to a folder with more room."
        ) from None


def kept_in(folder: str) -> Expected:
    """Returns a function that loads a region's expected contents from `folder`.

    The folder holds an earlier launch's output, as saved by `keep`. A region with no file there
    loads as None.
    """

    def load(region: Region) -> Array | None:
        file = _file(region, folder)
        return np.load(file, mmap_mode="r") if file.exists() else None

    return load


def compare(
    buffers: Sequence[Region], outputs: Contents, expected: Expected
) -> tuple[Difference, ...]:
    """Returns the differences between this launch's output and a reference launch's.

    `outputs` has the contents of the buffers that this launch changed. `expected(buffer)` returns
    what the reference launch left in that buffer, or None if it didn't change it.
    """
    found = []
    for region in buffers:
        theirs = expected(region)
        if theirs is not None or region in outputs:
            initial = region.initial
            ours = outputs.get(region, initial)
            reference = initial if theirs is None else theirs
            found.append(difference(region.buffer, ours, reference, initial))
    return tuple(filter(None, found))


def drift(outputs: Contents) -> tuple[Difference, ...]:
    """Compares the GPU's buffers with `outputs`, the first launch's results.

    Returns the differences. A difference shows that the kernel's output varies from launch to
    launch.
    """
    found = (
        difference(region.buffer, now, first, region.initial)
        for region, first in outputs.items()
        if (now := region.contents(first)) is not first
    )
    return tuple(filter(None, found))


def _file(region: Region, folder: str) -> Path:
    return Path(folder, f"{region.buffer.name.replace('/', '_')}.npy")


def allocate(size: int, cleanup: ExitStack) -> int:
    address = checked(cu.cuMemAlloc(max(1, size)))
    cleanup.callback(cu.cuMemFree, address)
    return int(address)
