"""Filters, sorts and groups a report's kernels, fast enough for a library of 130,000."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache, cached_property
from typing import Any

from msgspec import Struct

from cudascope.actions.kernel.verdict import report_row, shape_for
from cudascope.model.hardware.catalogue import gpu_of_arch
from cudascope.model.hardware.compatibility import kernels_for
from cudascope.model.hardware.gpu import Gpu, plain_arch
from cudascope.model.hardware.occupancy import largest_block, occupancy
from cudascope.model.kernels.changes import spilled
from cudascope.model.kernels.kernel import Kernel, LaunchBounds
from cudascope.model.kernels.names import full_name, template_name
from cudascope.model.launches.shape import OpenShape, Shape, with_given_block

_UNKNOWN_LAST = float("inf")
_MOST_FIRST: dict[str, Callable[[Kernel], int | None]] = {
    "registers": lambda kernel: kernel.registers,
    "stack": lambda k: 1 << 40 if k.unbounded_stack else k.cumulative_stack or k.stack_frame,
    "spills": lambda kernel: (spilled(kernel) or (None,))[0],
    "shared": lambda kernel: kernel.shared,
}
SORT_KEYS = ("name", *_MOST_FIRST, "max_threads", "occupancy")
LAUNCHED_SORT_KEYS = ("time", "launches")


class TableOptions(Struct, frozen=True):
    query: str = ""  # a kernel's full name must contain all of these words
    sort: str | None = None  # a sort key, the worst first; None keeps the build's order
    reverse: bool = False
    arch: str | None = None
    group: bool = False  # one row for each template: its instantiation with the most registers
    expanded: frozenset[str] = frozenset()  # the templates that are not grouped


class Selection(Struct, frozen=True):
    kernels: Sequence[Kernel] = ()
    labels: dict[int, str] = {}  # by row index, for the rows that represent a group


class KernelListing:
    """Sorts and filters a report's kernels, caching the demangled names and the last sort order."""

    def __init__(
        self, kernels: Sequence[Kernel] = (), previous: "KernelListing | None" = None
    ) -> None:
        """Lists `kernels`. Names that the `previous` listing already demangled are reused."""
        self.kernels = kernels
        self._known_texts: dict[str | None, str] = previous._known_texts if previous else {}
        self._sorted: tuple[object, Sequence[int]] = (None, ())
        self._built_elsewhere: dict[tuple[str, str], set[int]] = {}

    @cached_property
    def architectures(self) -> list[str]:
        found = filter(None, {k.arch for k in self.kernels if not (k.use and k.only_launched)})
        return sorted(found, key=lambda arch: (len(plain_arch(arch)), arch))

    @cached_property
    def _texts(self) -> list[str]:
        known = self._known_texts
        symbols = [kernel.symbol for kernel in self.kernels]
        self._known_texts = {s: known.get(s) or full_name(s).lower() for s in set(symbols)}
        return list(map(self._known_texts.__getitem__, symbols))

    def prepared(self) -> "KernelListing":
        """Demangles the names now, so that filtering won't stall the UI thread. Returns self."""
        _ = self._texts, self.architectures
        return self

    def select(self, view: TableOptions, gpu: Gpu | None, shape: Shape) -> Selection:
        """Returns the rows to show: sorted, filtered and grouped as `view` says."""
        kernels, rows = self.kernels, self._order(view.sort, gpu, shape)
        if view.arch is not None:
            others = self.built_elsewhere(view.arch, gpu)
            rows = [
                r for r in rows if kernels[r].arch == view.arch or r in others or kernels[r].use
            ]
        for word in view.query.lower().split():
            texts = self._texts
            if word.startswith("_z"):
                rows = [row for row in rows if word in (kernels[row].symbol or "").lower()]
            else:
                rows = [row for row in rows if word in texts[row]]
        chosen = list(map(kernels.__getitem__, reversed(rows) if view.reverse else rows))
        return _grouped(chosen, view) if view.group else Selection(chosen)

    def built_elsewhere(self, arch: str | None, gpu: Gpu | None) -> set[int]:
        """Returns one row number for each kernel that was built only for other architectures.

        A table that is filtered to `arch` shows these rows too, so that no kernel disappears.
        """
        if arch is None or gpu is None:
            return set()
        if (key := (arch, gpu.arch.name)) not in self._built_elsewhere:
            built = {each.symbol for each in self.kernels if each.arch == arch}
            rows = {id(k): row for row, k in enumerate(self.kernels) if k.symbol not in built}
            # If a kernel has several builds, take the one that best suits the GPU.
            nearest = kernels_for([self.kernels[row] for row in rows.values()], gpu.arch)
            self._built_elsewhere[key] = {rows[id(each)] for each in nearest}
        return self._built_elsewhere[key]

    def _order(self, sort: str | None, gpu: Gpu | None, shape: Shape) -> Sequence[int]:
        """Returns the row numbers, sorted by the column `sort`. The last result is cached."""
        rows = range(len(self.kernels))
        if sort is None:
            return rows
        wanted = sort, gpu, with_given_block(shape, None) if isinstance(shape, OpenShape) else shape
        if self._sorted[0] != wanted:
            ranks: list[Any]
            if sort == "name":
                ranks = [
                    text.removeprefix("void ").removeprefix("(anonymous namespace)::")
                    for text in self._texts
                ]
            else:
                ranks = list(map(_ranking(sort, gpu, shape), self.kernels))
            self._sorted = wanted, sorted(rows, key=ranks.__getitem__)
        return self._sorted[1]


def _ranking(sort: str, gpu: Gpu | None, shape: Shape) -> Callable[[Kernel], Any]:
    """Returns the key function for sorting by column `sort`, with the worst kernels first."""
    if sort == "time":
        return _by_time
    if sort == "launches":
        return lambda k: -(k.use.launches + k.use.refused) if k.use else _UNKNOWN_LAST
    if figure := _MOST_FIRST.get(sort):
        return lambda kernel: _UNKNOWN_LAST if (n := figure(kernel)) is None else -n

    @cache
    def rank(
        arch: str | None,
        registers: int | None,
        shared: int | None,
        barriers: int | None,
        bounds: LaunchBounds | None,
    ) -> float:
        target = gpu or gpu_of_arch(arch)
        if target is None or registers is None:
            return _UNKNOWN_LAST
        kernel = Kernel(None, registers=registers, bounds=bounds)
        most = largest_block(kernel, target.arch) or 0
        threads = shape_for(kernel, target, shape).block_threads
        if sort == "max_threads" or most < threads:
            return most if sort == "max_threads" else 0
        if shared is None:
            return _UNKNOWN_LAST
        shared += shape.dynamic_shared
        return occupancy(target.arch, threads, registers, shared, barriers).fraction

    def as_launched(kernel: Kernel) -> float:
        verdict = report_row(kernel, gpu, shape, None).verdict
        fraction = verdict.occupancy.fraction if verdict.occupancy else None
        figure = verdict.max_threads if sort == "max_threads" else fraction
        return _UNKNOWN_LAST if figure is None else figure

    return lambda k: (
        as_launched(k) if k.use else rank(k.arch, k.registers, k.shared, k.barriers, k.bounds)
    )


def _by_time(kernel: Kernel) -> float:
    """Returns a sort key that puts the kernels with the most GPU time first.

    Kernels with a refused launch go above all others, and kernels that were never launched go last.
    """
    if kernel.use is None:
        return _UNKNOWN_LAST
    return -_UNKNOWN_LAST if kernel.use.refused else -kernel.use.all_launches_ms


def _grouped(kernels: list[Kernel], view: TableOptions) -> Selection:
    """Collapses each template's instantiations into one row."""
    by_figure = view.sort not in (None, "name")
    template = cache(template_name)
    groups: dict[object, Kernel] = {}
    sizes: Counter[object] = Counter()
    for row, kernel in enumerate(kernels):
        name = template(kernel.symbol)
        key = row if name in view.expanded else (name, kernel.arch)
        sizes[key] += 1
        best = groups.setdefault(key, kernel)
        # Show the instantiation that sorts first. If no figure is sorted on, show the one with the
        # most registers.
        if not by_figure and (kernel.registers or 0) > (best.registers or 0):
            groups[key] = kernel
    labels = {
        row: f"▸ {sizes[key]:,}× {template(kernel.symbol)}"
        for row, (key, kernel) in enumerate(groups.items())
        if sizes[key] > 1
    }
    return Selection(list(groups.values()), labels)
