"""The feed that reads kernels from one binary, or from every binary in a build folder."""

import threading
from pathlib import Path

from cudascope.actions.report.feeds.feed import Publish
from cudascope.model.kernels.kernel import Diagnostic, Report
from cudascope.model.kernels.snapshot import Snapshot
from cudascope.model.problems import BadInputError, CancelledError
from cudascope.readers.folders.binary_set import BinarySet


class BinaryFeed:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._products = BinarySet([path])

    def refresh(self, publish: Publish) -> Snapshot:
        def show(report: Report, fraction: float) -> None:
            publish(
                Snapshot(
                    kernels=report.kernels,
                    diagnostics=report.diagnostics,
                    activity="reading",
                    progress=fraction,
                )
            )

        try:
            report = self._products.refresh(show)
        except CancelledError:
            return Snapshot()
        diagnostics = report.diagnostics if report.kernels else self._why_no_rows(report)
        return Snapshot(kernels=report.kernels, diagnostics=diagnostics)

    def wait(self, wake: threading.Event) -> None:
        self._products.wait(wake)

    def _why_no_rows(self, report: Report) -> tuple[Diagnostic, ...]:
        """Returns the notes to show when the file or folder has no kernels.

        Raises if the target is a single file that can't be read.
        """
        if self._path.is_dir():
            why = "No object, library, program or cubin in it has any. Build the project first."
            return (*report.diagnostics, Diagnostic("info", f"{self._path} has no kernels", why))
        for each in report.diagnostics:
            if each.severity == "warning":
                raise BadInputError(each.message)
        return report.diagnostics
