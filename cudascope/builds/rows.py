"""Works out which run of nvcc produced each kernel in a build's binaries."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence, Set
from functools import cache
from itertools import chain
from pathlib import Path

from msgspec.structs import replace

from cudascope.builds.compiles import Compile
from cudascope.builds.freshness import is_current
from cudascope.model.kernels.changes import identity
from cudascope.model.kernels.kernel import Callee, Kernel
from cudascope.readers.definitions import Definitions
from cudascope.readers.folders.copies import BinaryFile

_Key = tuple[str | None, str | None]


class RecordedRows:
    """Matches each kernel of a build with the compiles that made it.

    `compiles` includes those of earlier builds. `used` is the set of files that this build
    accessed, and `logged` lists the kernels that ptxas reported in its log.
    """

    def __init__(
        self,
        compiles: Sequence[Compile],
        used: Set[Path],
        binaries: Sequence[BinaryFile],
        logged: Sequence[Kernel],
    ) -> None:
        self._logged = _by_name(logged)
        self._makers: dict[_Key, list[tuple[Compile, Kernel]]] = defaultdict(list)
        self._reports: dict[Compile, dict[_Key, list[Kernel]]] = {}
        self._functions: dict[object, set[Callee]] = defaultdict(set)
        self._definitions = cache(lambda made: Definitions(map(Path, made.inputs)))
        names = set(map(str, used))
        self.in_build = [each for each in compiles if _is_part_of_build(each, names)]
        self._in_build = set(self.in_build)
        self._rebuilt = {made for made in compiles if not is_current(made)}
        kernels_by_file = {str(each.path): each.kernels for each in binaries}
        self._homes = _compiles_by_function(self.in_build, binaries)
        for made in compiles:
            overwritten = made in self._rebuilt
            for kernel in _compiled_by(made, kernels_by_file, overwritten=overwritten):
                self._makers[kernel.symbol, kernel.arch].append((made, kernel))
            self._reports[made] = _by_name(() if overwritten else made.logged)
            for callee in () if overwritten else made.logged_functions:
                self._functions[callee.symbol, callee.stack_frame].add(callee)

    def rows(self, in_binaries: Sequence[Kernel]) -> list[tuple[Kernel, list[Compile]]]:
        """Returns a (kernel, compiles) pair for each kernel in the build.

        The compiles are those that produced the kernel and the functions that it calls.
        """
        rows: dict[object, tuple[Kernel, list[Compile]]] = {}
        for kernel in (*in_binaries, *self._only_compiled(in_binaries)):
            found = self._makers_of(kernel)
            makers = list(dict.fromkeys(made for made, _ in found))
            if makers and not any(map(self._is_still_built, makers)):
                # Its source was deleted. The program still has it only because make didn't relink.
                continue
            row = self._completed(kernel, found)
            # A kernel from one compile gets one row, even if it is linked into several programs.
            key = (makers[0], replace(row, origin=None)) if makers else row
            rows.setdefault(key, self._with_compiles(row, makers) if makers else (row, []))
        return list(rows.values())

    def _with_compiles(self, row: Kernel, makers: list[Compile]) -> tuple[Kernel, list[Compile]]:
        """Returns the kernel `row`, paired with the compiles that its figures depend on.

        Those are `makers`, which compiled the kernel itself, and any that compiled its -rdc
        callees. The row is marked `inputs_unknown` if the compiles can't show whether it is stale.
        """
        homes = [self._homes[each.symbol] for each in row.callees if each.symbol in self._homes]
        compiles = list(dict.fromkeys(chain(makers, *homes)))
        # Staleness can't be judged if a callee's compile wasn't recorded, or if an output has been
        # overwritten.
        if not all(homes) or not self._rebuilt.isdisjoint(compiles):
            row = row.with_build(inputs_unknown=True)
        return row, compiles

    def _is_still_built(self, made: Compile) -> bool:
        return made in self._in_build or not made.lost_its_sources

    def _only_compiled(self, in_binaries: Sequence[Kernel]) -> list[Kernel]:
        """Lists the kernels whose object files the build deleted, except any in `in_binaries`."""
        temporary = [made for made in self.in_build if made.is_temporary]
        listed = set(map(identity, in_binaries)) if temporary else ()
        compiled = (kernel for made in temporary for kernel in made.kernels)
        return [kernel for kernel in compiled if identity(kernel) not in listed]

    def _makers_of(self, kernel: Kernel) -> list[tuple[Compile, Kernel]]:
        """Finds the compiles that most likely produced `kernel`.

        Returns (compile, the kernel's figures from that compile) for each.
        """
        found = [
            (made, compiled)
            for made, compiled in self._makers.get((kernel.symbol, kernel.arch), ())
            if _may_be(compiled, kernel)
        ]
        # Prefer a compile that wrote the file the kernel was read from, then any in this build.
        own = [each for each in found if kernel.origin in each[0].outputs]
        return own or [each for each in found if each[0] in self._in_build] or found

    def _completed(self, kernel: Kernel, found: list[tuple[Compile, Kernel]]) -> Kernel:
        """Returns the kernel with its source file, defining line and ptxas log filled in.

        `found` lists the compiles that probably produced the kernel, as `_makers_of` returns them.
        """
        key = kernel.symbol, kernel.arch
        own = [each for made, _ in found for each in self._reports[made].get(key, [])]
        reports = [each for each in own or self._logged.get(key, []) if _may_be(each, kernel)]
        if len({(each.spill_stores, each.spill_loads) for each in reports}) == 1:
            kernel = _with_report(kernel, reports[0])
        callees = tuple(map(self._with_spills, kernel.callees))
        made, source = next(((m, k.build.source) for m, k in found if k.build.source), (None, None))
        place = source and self._definitions(made).of(kernel.symbol, source.path)
        return replace(kernel, callees=callees).with_build(source=source, defined_at=place)

    def _with_spills(self, callee: Callee) -> Callee:
        """Fills in a callee's missing spill counts from ptxas's logs, unless the logs conflict."""
        reports = self._functions.get((callee.symbol, callee.stack_frame), ())
        if callee.spill_stores is not None or len(reports) != 1:
            return callee
        [report] = reports
        return replace(callee, spill_stores=report.spill_stores, spill_loads=report.spill_loads)


def _is_part_of_build(made: Compile, used: Set[str]) -> bool:
    files = (each.path for each in made.sources) if made.is_temporary else made.outputs
    return not made.is_check and not used.isdisjoint(files)


def _compiles_by_function(
    compiles: Iterable[Compile], binaries: Iterable[BinaryFile]
) -> dict[str, list[Compile]]:
    """Maps each exported (-rdc) device function to the compiles that define it.

    A function gets an empty list if its compile was not recorded.
    """
    defined = {str(each.path): each.defines for each in binaries}
    homes: dict[str, list[Compile]] = {name: [] for each in defined.values() for name in each}
    for made in compiles:
        in_outputs = (defined.get(output, ()) for output in made.outputs if made.sources)
        for name in made.defines.union(*in_outputs):
            homes.setdefault(name, []).append(made)
    return homes


def _compiled_by(
    made: Compile, kernels_by_file: Mapping[str, Sequence[Kernel]], *, overwritten: bool
) -> list[Kernel]:
    """Lists the kernels that one recorded compile produced."""
    if made.kernels and not overwritten:
        return list(made.kernels)
    # The saved cubins are missing, as after a ccache hit, or out of date. So use the kernels that
    # are now in the compile's output file.
    source = made.sources[0] if len(made.sources) == 1 else None
    kernels = kernels_by_file.get(next(iter(made.outputs)), ()) if made.sources else ()
    return [kernel.with_build(source=source) for kernel in kernels]


def _by_name(kernels: Iterable[Kernel]) -> dict[_Key, list[Kernel]]:
    named: dict[_Key, list[Kernel]] = defaultdict(list)
    for kernel in kernels:
        named[kernel.symbol, kernel.arch].append(kernel)
    return named


def _may_be(compiled: Kernel, kernel: Kernel) -> bool:
    """Whether two kernels' figures agree, so that they could be the same code."""
    # For a linked kernel, skip registers and shared memory, since linking can change them.
    figures = ["stack_frame"] if kernel.linked else ["stack_frame", "registers", "shared"]
    return all(getattr(compiled, name) in (None, getattr(kernel, name)) for name in figures)


def _with_report(kernel: Kernel, report: Kernel) -> Kernel:
    """Returns `kernel` with details added from `report`, ptxas's description of the same kernel.

    The log is always copied. Spill counts and callees are copied only if `kernel` lacks them.
    """
    # Before CUDA 12.6, cubins don't record spills.
    if kernel.spill_stores is None:
        kernel = replace(kernel, spill_stores=report.spill_stores, spill_loads=report.spill_loads)
    return replace(kernel, log=report.log, callees=kernel.callees or report.callees)
