"""Finds and reads the binaries that belong to one run of a build."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from msgspec.structs import replace

from cudascope.builds.compiles import Compile, outputs_of
from cudascope.builds.freshness import modified
from cudascope.builds.products import Products, replaced_outputs, still_made
from cudascope.builds.running import BuildRun
from cudascope.model.kernels.kernel import Report
from cudascope.readers.folders.binary_set import BinarySet
from cudascope.readers.folders.copies import BinaryFile
from cudascope.readers.folders.scan import binaries_among


class OwnBinaries:
    """Reads a build's binaries after each run. Unchanged files are not read again."""

    def __init__(self) -> None:
        self._set = BinarySet([])

    def read(
        self, run: BuildRun, compiles: Sequence[Compile], earlier: Products
    ) -> tuple[Report, dict[str, frozenset[str]]]:
        """Reads the build's binaries, both from this run and left over from earlier runs.

        Returns a report of their kernels, and the binaries to remember for the next run (as
        `Products.binaries`).
        """
        recorded = (run.trace.used & outputs_of(compiles)) | outputs_of(run.compiles)
        seen = run.trace.own | recorded
        report = self._read(seen.union(map(Path, earlier.binaries)))
        files = self.files()
        written = recorded | run.trace.written
        new = (
            str(each.path)
            for each in files
            if each.path in written or modified(str(each.path)) >= run.started_ns
        )
        known = dict.fromkeys(new, frozenset[str]()) | earlier.binaries
        replaced = replaced_outputs(compiles, run.compiles)
        made = still_made(known, files, run.trace.used | recorded, replaced)
        if made.keys() != known.keys():
            report = self._read(seen.union(map(Path, made)))
        return report, made

    def read_folder(self, folder: Path) -> Report:
        """Reads every binary under `folder`. Use it if the build's outputs are unknown."""
        self._set.search([folder])
        report = self._set.refresh()
        found = tuple(kernel.with_build(only_found=True) for kernel in report.kernels)
        return replace(report, kernels=found)

    def files(self) -> Sequence[BinaryFile]:
        """Returns the binaries that have device code, as of the last `read` or `read_folder`."""
        return self._set.with_device_code()

    def _read(self, files: Iterable[Path]) -> Report:
        self._set.search(binaries_among(files))
        return self._set.refresh()
