"""Carries each new list of kernels (a `Snapshot`) from the watching thread to the UI."""

import time
from collections.abc import Callable, Set
from functools import partial

from msgspec import Struct
from msgspec.structs import replace
from textual.message_pump import MessagePump

from cudascope.actions.program.kernels import from_older_code, with_launched
from cudascope.actions.report.listing import KernelListing
from cudascope.actions.report.live import LiveReport
from cudascope.actions.report.targets import Targets
from cudascope.actions.workbench import Workbench
from cudascope.model.kernels.changes import Baseline, growth
from cudascope.model.kernels.kernel import Kernel
from cudascope.model.kernels.snapshot import Snapshot
from cudascope.tui.latest_task import LatestTask, crash
from cudascope.tui.state import State

_BUILD_ACTIVITIES = ("building", "compiling")  # unlike "reading" a log or a binary


class Update(Struct, frozen=True):
    """One version of the kernel report, prepared for the kernel table to draw."""

    snapshot: Snapshot
    listing: KernelListing
    baseline: Baseline | None
    changed: Set[str]  # the figures that differ from `baseline` in some row
    builds: int = 0  # how many builds have started so far
    same_build: bool = False  # only what the program launched has changed


class ReportUpdates:
    """Watches the user's files or build, and sends each new kernel report to the UI.

    `show` is called with the kernel table's new rows, including any kernels that the user's program
    launched.
    """

    def __init__(
        self,
        owner: MessagePump,
        state: State,
        bench: Workbench,
        targets: Targets,
        show: Callable[[Update], None],
    ) -> None:
        self._owner, self._state, self._show = owner, state, show
        self.live = LiveReport(bench, targets, self._prepare, partial(crash, owner))
        self._bench, self._closed = bench, False
        self._builds = self._build_started_ns = 0
        self._build_seconds: float | None = None
        self._runs_builds = False  # False if it only reads logs and binaries
        self._last_build: tuple[Kernel, ...] = ()
        self._build_before: Baseline | None = None
        self._compared_with: Baseline | None = None
        self._newest = Update(Snapshot(), KernelListing(), None, set())  # the last one prepared
        self._delivered = self._newest  # the last one put in the state
        self._shown = self._newest  # the last one given to the table
        self._examples_hidden = False  # `State.hides_examples` at the last merge
        self._merging, self._merged = LatestTask(owner), KernelListing()

    def retarget(self) -> None:
        """Tells the background compile thread which source files and GPU architecture to use.

        The first call also starts that thread.
        """
        gpu = self._state.gpu
        self.live.retarget(gpu.target if gpu else None, self._state.sources)

    def file_saved(self, saved_ns: int) -> None:
        """Starts a rebuild after a save in the editor, unless that save has already started one.

        If there is nothing to rebuild, it only marks earlier results as old.
        """
        state = self._state
        if saved_ns > self._build_started_ns and not (state.has_own_code and self.live.rebuild()):
            state.note_edit()

    def close(self) -> None:
        self._closed = True
        self._bench.kept_builds.clear()
        self.live.close()

    def _prepare(self, snapshot: Snapshot) -> None:
        """Turns a snapshot into rows for the kernel table, and sends them to the UI thread.

        It runs in the background, because demangling a large library's 130,000 names would freeze
        the UI.
        """
        kernels, newest = snapshot.kernels, self._newest
        is_good = not (snapshot.activity or snapshot.failed or self._closed)
        has_new_code = is_good and self._bench.kept_builds.note(kernels)
        self._count_build(newest.snapshot, snapshot, has_new_code=has_new_code)
        if is_good:
            self._note_build(snapshot)
        baseline = self._state.baseline or self._build_before
        if newest.snapshot.kernels == kernels and self._compared_with is baseline:
            update = Update(snapshot, newest.listing, newest.baseline, newest.changed)
        else:
            self._compared_with, baseline = baseline, baseline and baseline.facing(kernels)
            pairs = ((baseline.counterpart(new), new) for new in kernels) if baseline else ()
            changed = {figure for old, new in pairs if old for figure in growth(old, new)}
            update = Update(
                snapshot, KernelListing(kernels, newest.listing).prepared(), baseline, changed
            )
        self._newest = update = replace(update, builds=self._builds)
        self._owner.call_later(self._deliver, update)
        if is_good:
            self._bench.kept_builds.copy_binaries()

    def _count_build(self, last: Snapshot, snapshot: Snapshot, *, has_new_code: bool) -> None:
        """Updates the count of builds when one starts, and records the duration when one ends.

        `last` is the previous snapshot. `has_new_code` says whether the kernels' compiled code has
        changed.
        """
        if not self._state.has_own_code:
            return
        self._runs_builds |= snapshot.activity in _BUILD_ACTIVITIES
        if last.activity and not snapshot.activity and self._runs_builds:
            self._build_seconds = (time.time_ns() - self._build_started_ns) / 1e9
        elif not last.activity and (
            has_new_code or snapshot.activity or snapshot.kernels != last.kernels
        ):
            # A change to a watched binary or log counts as a build too. A binary's code can change
            # while its figures stay the same.
            self._builds += 1
            self._build_started_ns = time.time_ns()

    def _note_build(self, snapshot: Snapshot) -> None:
        """Remembers a finished build, so that the table's ▲▼ marks can show what it changed."""
        last, kernels = self._last_build, snapshot.kernels
        # If no figure changed, keep the old baseline so that the marks don't vanish.
        if last and last != kernels and not snapshot.continues:
            retargeted = kernels and not {k.arch for k in last} & {k.arch for k in kernels}
            self._build_before = None if retargeted else Baseline(last)
        self._last_build = kernels

    def _deliver(self, update: Update) -> None:
        """Stores an update in the shared state and shows it, unless a newer one is on its way."""
        if update is self._newest and not self._closed:
            new_builds, self._delivered = update.builds - self._delivered.builds, update
            snapshot = update.snapshot
            self._state.note_report(
                snapshot,
                building=snapshot.activity in _BUILD_ACTIVITIES or snapshot.rebuild_follows,
                new_builds=new_builds,
                seconds=self._build_seconds,
            )
            if self._state.launched_rows or self._state.hides_examples:
                self.add_launched()
            else:
                self._show_merged(update, update.listing)

    def follow_tab(self) -> None:
        """Makes the table list the examples or the program's kernels, to suit the open tab."""
        if self._state.hides_examples != self._examples_hidden:
            self._shown = Update(Snapshot(), KernelListing(), None, set())
            self.add_launched()

    def add_launched(self) -> None:
        """Adds the kernels that the program launched to the report's rows, and shows the result.

        The merging runs in a thread.
        """
        update, launched = self._delivered, self._state.launched_rows
        self._examples_hidden = self._state.hides_examples
        rows = () if self._examples_hidden else update.snapshot.kernels
        is_old = self._state.is_old(self._state.launched_version)

        def merge() -> KernelListing:
            kernels = with_launched(rows, from_older_code(launched, rows) if is_old else launched)
            named = self._merged if self._merged.kernels else update.listing
            self._merged = KernelListing(kernels, named).prepared()
            return self._merged

        self._merging.submit(merge, partial(self._show_merged, update), partial(crash, self._owner))

    def _show_merged(self, update: Update, listing: KernelListing) -> None:
        if update is self._delivered and not self._closed:
            same_build, self._shown = update is self._shown, update
            self._show(replace(update, listing=listing, same_build=same_build))
