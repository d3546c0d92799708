"""The feed that runs the user's build command after each save, and reads its kernels."""

import shlex
import threading
from collections.abc import Iterable, Sequence
from pathlib import Path

from cudascope.actions.report.feeds.feed import STOPPED, Publish, Throttle
from cudascope.builds.compiles import Compile, outputs_of
from cudascope.builds.freshness import Freshness, is_current
from cudascope.builds.history import History
from cudascope.builds.own_binaries import OwnBinaries
from cudascope.builds.products import Products, written_unseen
from cudascope.builds.rows import RecordedRows
from cudascope.builds.running import BuildRun
from cudascope.builds.saves import Saves, written_sources
from cudascope.model.escapes import without_escapes
from cudascope.model.kernels.changes import Baseline
from cudascope.model.kernels.kernel import Diagnostic, Kernel
from cudascope.model.kernels.snapshot import BuildFiles, Snapshot
from cudascope.model.paths import short_path
from cudascope.model.problems import CancelledError, stop_if_cancelled, uncancellable
from cudascope.system.scratch import scratch_folder

_PAUSE_PER_PUBLISH = 50  # the build needs the cores more than the screen does
_QUOTED_LINES = 5
_WHY_STALE = (
    "Its kernels' figures are from the old code. Make it depend on that file, or clean the build. "
    "If the build no longer makes it, delete it."
)
_WHY_UNRECORDED = (
    "Whether they are up to date is unknown. A clean build with this machine's nvcc records that, "
    "unless it clears the environment as SCons and Bazel do."
)
_WHY_UNSEEN = (
    "Whether they are up to date is unknown. The build compiles them in a container, or clears the "
    "environment as SCons and Bazel do. Recording needs LD_PRELOAD and the CUDASCOPE_ variables to "
    "reach nvcc."
)
_WHY_NO_KERNELS = (
    "nvcc compiled none, and no binary of the build has any. If the build is up to date and its "
    "binaries are in another folder, give cudascope that folder."
)
_TRACE_LOST = Diagnostic(
    "warning",
    "cudascope's temporary folder was deleted during the build",
    "What the build did after that is unknown. Set TMPDIR to a folder that it leaves alone.",
    hides_kernels=True,
)


class BuildFeed:
    """Runs a build command, and lists the kernels that it built.

    With `attached`, the build runs in the foreground: it reads the user's stdin, and prints to
    stderr.
    """

    def __init__(self, command: Sequence[str], folder: Path, *, attached: bool = False) -> None:
        self._command, self._folder, self._attached = tuple(command), folder, attached
        self._history = History(folder)
        self._saves = Saves(folder, self._history)
        self._rows: list[tuple[Kernel, list[Compile]]] = []  # of the last good build
        self._only_logged: tuple[Kernel, ...] = ()
        self._shown: tuple[Kernel, ...] = ()
        self._binaries = OwnBinaries()

    def refresh(self, publish: Publish) -> Snapshot:
        publish(Snapshot(kernels=self._shown, activity="building"))
        self._saves.note_start()
        fresh = Freshness()
        with scratch_folder() as scratch:
            run = BuildRun(self._command, self._folder, scratch, attached=self._attached)
            exit_code, compiles = self._build(run, publish)
        try:
            stop_if_cancelled()
            rows, notes = self._read(run, compiles, fresh)
        except CancelledError:
            exit_code, rows, notes = None, [], [STOPPED]
        if exit_code == 0 or not self._rows:
            self._rows = rows
        self._shown = tuple(fresh.marked(self._rows))
        self._saves.note_build(run.trace, run.started_ns, fresh.digests, fresh.outdated)
        if exit_code == 0:
            notes += self._stale_notes(fresh)
            if not rows and not any(each.severity == "error" for each in notes):
                notes.append(Diagnostic("info", "the build has no kernels", _WHY_NO_KERNELS))
        elif not any(each.severity == "error" for each in notes):
            notes.insert(0, self._failure(exit_code, run.tail.text))
        made = [path for each in compiles if each.command == run.name for path in each.outputs]
        made += (str(each.path) for each in self._binaries.files())
        return Snapshot(
            kernels=self._shown,
            diagnostics=tuple(dict.fromkeys(notes)),
            failed=exit_code != 0,
            output=run.tail.text,
            may_be_partial=bool(self._only_logged),
            build=BuildFiles(self._folder, frozenset(made)),
            rebuild_follows=not self._attached and self._saves.came_during_build(),
        )

    def wait(self, wake: threading.Event) -> None:
        self._saves.wait(wake)

    def _build(self, run: BuildRun, publish: Publish) -> tuple[int | None, list[Compile]]:
        """Runs the build, and publishes its kernels as they are compiled.

        Returns the exit code (None if the build was stopped) and every recorded compile, including
        those of earlier builds.
        """
        throttle, shown, had_text = Throttle(_PAUSE_PER_PUBLISH), 0, False

        def take(text: str) -> None:
            nonlocal shown, had_text
            throttle.has_news |= bool(text) or had_text or shown < len(run.compiles)
            shown, had_text = len(run.compiles), bool(text)
            throttle.publish_if_due(publish, lambda: self._so_far(run))

        with self._history.building():
            try:
                exit_code = run.run(take)
            except CancelledError:
                exit_code = None
            finally:  # record even an interrupted build: the next one will skip what it compiled
                inputs = {path for each in run.compiles for path in each.inputs}
                written = written_sources(run.trace, inputs)
                with uncancellable():
                    compiles = self._history.add(run.name, run.compiles, run.trace, written)
        return exit_code, compiles

    def _so_far(self, run: BuildRun) -> Snapshot:
        """Returns a snapshot of the running build: the old rows, updated with its new kernels."""
        printed = run.log.report()
        recorded = (kernel for each in run.compiles for kernel in each.kernels)
        compiled = list(recorded) or printed.kernels
        whole = (k for k in compiled if k.symbol and k.arch and k.registers is not None)
        return Snapshot(
            kernels=_overlaid(self._shown, dict.fromkeys(whole)),
            diagnostics=printed.diagnostics,
            activity="building",
            progress=run.progress,
            output=run.tail.text,
        )

    def _read(
        self, run: BuildRun, compiles: list[Compile], fresh: Freshness
    ) -> tuple[list[tuple[Kernel, list[Compile]]], list[Diagnostic]]:
        """Reads a finished build, and returns its kernels and the messages to show with them.

        Each kernel is paired with a list of the recorded compiles that may have produced it.
        """
        printed, earlier = run.log.report(), self._history.products(run.name)
        binaries, made = self._binaries.read(run, compiles, earlier)
        used = run.trace.used | outputs_of(run.compiles)
        ours = [
            each
            for each in compiles
            if each.command == run.name
            or not used.isdisjoint(map(Path, each.outputs))
            or not made.keys().isdisjoint(each.outputs)
        ]
        if not (binaries.kernels or any(each.sources and not each.is_check for each in ours)):
            binaries = self._binaries.read_folder(self._folder)
        # The outputs of a step that this run skipped still count, as long as its sources exist.
        lasting = outputs_of(each for each in ours if not each.lost_its_sources)
        used |= lasting.intersection(map(Path, made))
        # If nothing was compiled, the build still has the kernels whose object files an earlier run
        # packed and deleted.
        if not run.compiles:
            used |= set(map(Path, earlier.sources))
        files = self._binaries.files()
        recorded = RecordedRows(ours, used, files, printed.kernels)
        products = self._remember(run, made, recorded.in_build, earlier)
        rows = recorded.rows(binaries.kernels)
        for each in recorded.in_build:
            fresh.changed_input(each)

        listed = {kernel.symbol for kernel, _ in rows} | {None}
        logged = _overlaid(self._only_logged, printed.kernels)
        self._only_logged = tuple(kernel for kernel in logged if kernel.symbol not in listed)
        rows += ((kernel, []) for kernel in self._only_logged)

        notes = [
            each
            for each in printed.diagnostics
            if each.kind != "untied-spills" or self._only_logged
        ]
        notes += (note for each in recorded.in_build if is_current(each) for note in each.warnings)
        notes += (
            each
            for each in binaries.diagnostics
            if each.severity != "info" or each.hides_kernels or each.kind == "untied-spills"
        )
        if unrecorded := [kernel for kernel in fresh.marked(rows) if kernel.stale is None]:
            why = _WHY_UNSEEN if products.written_unseen else _WHY_UNRECORDED
            if run.why_untraced:
                why = f"{_WHY_UNRECORDED} {run.why_untraced}"
            notes.append(self._unrecorded_note(unrecorded, why))
        if run.lost_its_trace:
            notes.append(_TRACE_LOST)
        return rows, notes

    def _remember(
        self,
        run: BuildRun,
        made: dict[str, frozenset[str]],
        in_build: list[Compile],
        earlier: Products,
    ) -> Products:
        """Records the build's output files in the history, and returns the new record.

        A later build may skip these files as up to date, but their kernels must stay in the report.
        """
        temporary = (each for each in in_build if each.is_temporary)
        seen = run.trace.written | run.trace.touched | outputs_of(run.compiles)
        products = Products(
            made,
            frozenset(source.path for each in temporary for source in each.sources),
            written_unseen(self._binaries.files(), seen, run.started_ns, earlier),
        )
        self._history.set_products(run.name, products)
        return products

    def _stale_notes(self, fresh: Freshness) -> list[Diagnostic]:
        tool, notes = Path(self._command[0]).name, []
        for made, changed in fresh.stale_compiles():
            output = short_path(next(iter(made.outputs)), self._folder)
            how = "changed" if Path(changed).exists() else "is gone"
            source = short_path(changed, self._folder)
            what = f"{tool} did not rebuild {output}, though {source} {how}"
            notes.append(Diagnostic("warning", what, _WHY_STALE))
        return notes

    def _unrecorded_note(self, kernels: list[Kernel], why: str) -> Diagnostic:
        places = sorted(
            {
                short_path(k.origin, self._folder) if k.origin else "the build's output"
                for k in kernels
            }
        )
        more = f" and {len(places) - 3:,} more" if len(places) > 3 else ""
        what = f"no compile was recorded for kernels in {', '.join(places[:3])}{more}"
        return Diagnostic("info", what, why)

    def _failure(self, exit_code: int | None, output: str) -> Diagnostic:
        how = f"signal {-exit_code}" if exit_code and exit_code < 0 else f"exit code {exit_code}"
        last_lines = without_escapes(output).strip().splitlines()[-_QUOTED_LINES:]
        heading = f"{shlex.join(self._command)} failed with {how}"
        return Diagnostic("error", "\n".join([heading, *(line[:500] for line in last_lines)]))


def _overlaid(last: Sequence[Kernel], logged: Iterable[Kernel]) -> tuple[Kernel, ...]:
    """Returns the kernels in `last`, updated with newer figures from a build's log."""
    rows, fresh = Baseline(last).by_identity, Baseline(logged).by_identity
    for key, kernels in fresh.items():
        # Never replace the linker's figures with ptxas's, which leave out linked callees.
        if any(k.linked for k in kernels) or not any(k.linked for k in rows.get(key, ())):
            rows[key] = kernels
    return tuple(kernel for kernels in rows.values() for kernel in kernels)
