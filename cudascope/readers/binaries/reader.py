"""Reads all the cubins in a binary into one report."""

import os
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from pathlib import Path

from msgspec.structs import replace

from cudascope.model.hardware.versions import Version
from cudascope.model.kernels.kernel import Diagnostic, Kernel, Report
from cudascope.model.problems import BadInputError, stop_if_cancelled
from cudascope.readers.binaries.calls import BinaryReport, CallGraph, Unit
from cudascope.readers.binaries.captures import is_capture, read_capture
from cudascope.readers.binaries.containers import Stage, images, naming, stage_of
from cudascope.readers.binaries.cubin import Cubin
from cudascope.readers.binaries.fatbin import Image
from cudascope.readers.binaries.offers import (
    PTX_ENTRY,
    Contents,
    offers,
    toolkit_of,
    translation_units,
)
from cudascope.readers.linker_additions import is_device_runtime_kernel
from cudascope.readers.untied_spills import untied_spills

Progress = Callable[[list[Kernel], float], None]
# A cubin's kernels, its calls if it awaits a link, whether it is relocatable, and its toolkit.
_Reading = tuple[list[Kernel], Unit | None, bool, Version | None] | BadInputError

_MOST_THREADS = 3  # only unpacking runs in parallel, and more threads would slow the UI
MIN_BYTES_FOR_THREADS = 8 << 20
MIN_BYTES_TO_CACHE = 16 << 20


def read_binary(path: Path, progress: Progress | None = None) -> Report:
    """Reads the kernels of any kind of binary.

    `progress` is called with a list of the kernels read so far, and the fraction done. The list
    keeps growing, so copy it before storing it.
    """
    found = read_each_cubin(path, progress)
    return tie_callees(found.report, found.unlinked)


def tie_callees(report: Report, unlinked: Sequence[Unit]) -> Report:
    """Fills in each kernel's callees by following calls between the `unlinked` (-rdc) cubins.

    The returned report also notes any device function that may spill and has no known caller.
    """
    if not unlinked:
        return report
    graph, notes = CallGraph(unlinked), report.diagnostics
    if untied := graph.untied(report.kernels):
        notes += tuple(untied_spills(untied))
    return Report(graph.with_callees(report.kernels), notes)


def read_each_cubin(path: Path, progress: Progress | None = None) -> BinaryReport:
    """Reads a binary's kernels, treating each cubin separately.

    Calls from one cubin into another are not followed. A large binary's result is cached on disk.
    """
    if _size_of(path) < MIN_BYTES_TO_CACHE:
        return _read(path, progress)
    # Importing the cache would add 8 ms to the report of a small binary.
    from cudascope.readers.binaries.saved import saved_report

    return saved_report(path, lambda: _read(path, progress))


def _read(path: Path, progress: Progress | None) -> BinaryReport:
    found: list[Image] = []
    damage: list[BadInputError] = []
    try:
        found.extend(images(path))
    except BadInputError as error:
        damage.append(error)
    cubins = [image for image in found if image.kind == "cubin"]
    total, done = sum(image.stored.size for image in cubins) or 1, 0
    rows, contents = _Rows(), dict[int, Contents]()
    only = read_capture(path).symbol if cubins and is_capture(path) else None
    with closing(_readings(cubins, path)) as readings:
        for image, reading in zip(cubins, readings, strict=True):
            stop_if_cancelled()
            if isinstance(reading, BadInputError):
                damage.append(reading)
            else:
                kernels, unlinked, relocatable, cuda = reading
                kernels = [each for each in kernels if each.symbol == only] if only else kernels
                rows.add(kernels, unlinked, relocatable)
                contents[id(image)] = Contents({kernel.symbol for kernel in kernels}, cuda)
            done += image.stored.size
            if progress is not None:
                progress(rows.kernels, done / total)
    if damage and not rows.kernels:
        raise damage[0]
    units = (unit for unit in translation_units(found) if any(id(i) in contents for i in unit))
    offered = offers(path, units, contents)
    listed = tuple(replace(each, binary=offered[each.symbol]) for each in rows.settled())
    report = Report(listed, tuple(_notes(path, found, damage, rows.kernels)))
    # A linked program still holds its unlinked cubins. Leave out their call graphs, since no other
    # file can call into them.
    is_linked = bool(listed) and all(each.linked for each in listed)
    return BinaryReport(report, () if is_linked else tuple(rows.unlinked))


def _size_of(path: Path) -> int:
    try:
        return path.stat().st_size
    except OSError:
        return 0  # the error is reported when the file is read


def no_device_code(path: Path) -> Diagnostic:
    why = "It holds no cubin or PTX. Its kernels may be in a library that it loads."
    return Diagnostic("info", f"{path} has no device code", why)


def only_lto(path: Path) -> Diagnostic:
    why = "Its figures are known only after the device link. Open the linked program instead."
    what = f"{path} has code that awaits link-time optimisation"
    return Diagnostic("info", what, why, hides_kernels=True)


class _Rows:
    """Collects a binary's kernels, dropping identical copies from different translation units."""

    def __init__(self) -> None:
        self.kernels: list[Kernel] = []
        self.unlinked: list[Unit] = []
        self._finished: set[Kernel] = set()
        self._relocatable: set[Kernel] = set()

    def add(self, kernels: list[Kernel], unit: Unit | None, relocatable: bool) -> None:
        if unit:
            self.unlinked.append(unit)
        seen = self._relocatable if relocatable else self._finished
        for kernel in kernels:
            known = len(seen)
            seen.add(kernel)  # hashing a kernel is slow, and `in` would do it a second time
            if len(seen) > known:
                self.kernels.append(kernel)

    def settled(self) -> tuple[Kernel, ...]:
        """Returns the final list of kernels. A linked kernel replaces its unlinked version.

        A program holds both versions, because it keeps the cubins that it was linked from.
        """
        if not self._relocatable:
            return tuple(self.kernels)
        linked = {(kernel.symbol, kernel.arch) for kernel in self._finished if kernel.linked}
        return tuple(
            # The linker dropped this kernel as unused, so no link is still to come.
            replace(kernel, awaits_link=False) if linked and kernel.awaits_link else kernel
            for kernel in dict.fromkeys(self.kernels)
            if kernel in self._finished or (kernel.symbol, kernel.arch) not in linked
        )


def _readings(cubins: list[Image], path: Path) -> Generator[_Reading, None, None]:
    """Yields the result of reading each cubin, in order. Uses threads if the cubins are large.

    For a damaged cubin, the BadInputError is yielded instead of raised.
    """

    def read(image: Image) -> _Reading:
        try:
            with naming(path):
                cubin = Cubin(data := image.read(), image.arch)
                return *cubin.contents(str(path)), cubin.relocatable, toolkit_of(data)
        except BadInputError as error:
            # A new error has no traceback, which would keep the image's bytes in memory.
            return BadInputError(str(error))

    if sum(image.unpacked_size for image in cubins) < MIN_BYTES_FOR_THREADS:
        yield from map(read, cubins)
        return
    from concurrent.futures import ThreadPoolExecutor  # would add 4 ms for a small binary

    with ThreadPoolExecutor(min(_MOST_THREADS, len(os.sched_getaffinity(0)))) as pool:
        yield from pool.map(read, cubins)


def _notes(
    path: Path, found: list[Image], damage: list[BadInputError], kernels: list[Kernel]
) -> Iterator[Diagnostic]:
    """Yields diagnostics that say why a binary has no kernels, or why some can't be listed."""
    kinds = {image.kind for image in found}
    if damage:
        more = f" (and {len(damage) - 1} more)" if len(damage) > 1 else ""
        why = "Part of the file is damaged, so some of its kernels may be missing."
        yield Diagnostic("warning", f"{damage[0]}{more}", why, hides_kernels=True)
    if "unknown" in kinds:
        why = "Any kernels in it are not listed. It may come from a newer CUDA toolkit."
        what = f"{path} holds device code of an unknown kind"
        yield Diagnostic("info", what, why, hides_kernels=True)
    if _without_cubins(found, "tile"):
        why = "The driver compiles it at load time, so there are no figures yet. Use -arch=sm_XX."
        yield Diagnostic("info", f"{path} has kernels only as Tile IR", why, hides_kernels=True)
    if not found:
        yield no_device_code(path)
    elif _without_cubins(found, "lto") and not (kernels and stage_of(path) is Stage.PROGRAM):
        yield only_lto(path)
    elif unassembled := _ptx_with_unlisted_kernels(found, kernels):
        listed = ", ".join(dict.fromkeys(image.arch for image in unassembled))
        what = "some kernels only as PTX" if "cubin" in kinds else "only PTX"
        why = (
            "The driver compiles PTX at load time, so there are no figures yet. "
            "Build with -arch=sm_XX, or -gencode with code=sm_XX."
        )
        yield Diagnostic("info", f"{path} has {what}, for {listed}", why, hides_kernels=True)
    elif not kernels and kinds.isdisjoint(("unknown", "tile")):
        yield Diagnostic("info", f"{path} has device code, but no kernels")


def _without_cubins(found: list[Image], kind: str) -> list[Image]:
    """Returns the images of this `kind`, such as "ptx", that come from fatbins with no cubin."""
    assembled = {image.unit for image in found if image.kind == "cubin"}
    return [image for image in found if image.kind == kind and image.unit not in assembled]


def _ptx_with_unlisted_kernels(found: list[Image], kernels: list[Kernel]) -> list[Image]:
    alone = _without_cubins(found, "ptx")
    listed = {kernel.symbol for kernel in kernels} if alone else set()

    def has_unlisted(image: Image) -> bool:
        try:
            names = PTX_ENTRY.findall(image.read().decode("utf-8", "replace"))
        except BadInputError:
            return True
        return any(name not in listed and not is_device_runtime_kernel(name) for name in names)

    return list(filter(has_unlisted, alone))
