"""The state that the panes share. When one pane changes it, the others are told."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Unpack

from msgspec.structs import replace

from cudascope.model.hardware.gpu import Gpu, Machine
from cudascope.model.kernels.changes import Baseline
from cudascope.model.kernels.kernel import Kernel
from cudascope.model.kernels.snapshot import Snapshot
from cudascope.model.launches.launch import Launch, Source
from cudascope.model.launches.limits import LimitReading, Limits
from cudascope.model.launches.program import Program
from cudascope.model.launches.run import ProcessRecord
from cudascope.model.launches.shape import Dim3, OpenShape, Shape, with_given_block
from cudascope.model.settings import Settings
from cudascope.tui.runs import KnownCapture, PastRun, Printed
from cudascope.tui.state_changes import Changed, RunnerTab, Tab, Values

if TYPE_CHECKING:
    from cudascope.actions.program.run import RunResult

_RUNS_KEPT = 200


@dataclass
class State:
    """The state that all panes share.

    Change it only through `update` or another method, so that the listeners are told.
    """

    # The GPU
    machine: Machine | None = None  # None until the driver has answered
    gpu: Gpu | None = None  # the target; None checks each kernel on its own architecture

    # The report, and the builds that make it
    flags: str = ""
    flags_edited: bool = False
    sources: list[Source] = field(default_factory=list)
    report: Snapshot = field(default_factory=Snapshot)
    finished_reports: int = 0  # counts new reports, whether from a build, a log or a binary
    building: bool = False  # a compiler or the user's build command is running, or about to
    code_version: int = 0  # goes up when a build of the user's code starts, or the code is edited
    built_version: int = 0  # catches up with `code_version` when that build passes or fails
    build_seconds: float | None = None  # how long the last build took
    built_at: float | None = None  # when it ended, by time.monotonic()
    reruns: bool = False  # whether to run again after each good build
    baseline: Baseline | None = None  # for the ▲▼ marks; if None, they use the previous build

    # The launches
    launches: dict[str, Launch] = field(default_factory=dict)  # by name, with the user's edits
    saved_names: frozenset[str] = frozenset()  # the launches that cudascope.toml holds
    settings: Settings = field(default_factory=Settings)  # that file, as last read or written
    captures: dict[str, KnownCapture] = field(default_factory=dict)  # by their launches' names
    chosen: str | None = None  # the name of the launch in the Launch tab
    shape: Shape = field(default_factory=OpenShape)  # an OpenShape if the user set no block size

    # The limits
    limits: Limits = field(default_factory=dict)  # what the next run asks for
    readings: dict[str, LimitReading] = field(default_factory=dict)  # the driver's last answers
    applied: Limits | None = None  # the limits that `readings` are the answers to
    approved_limits: Limits = field(default_factory=dict)  # the user accepted their memory cost

    # The user's program
    program: Program | None = None  # the last one that the user named
    program_started: float | None = None  # by time.monotonic(), while it runs
    program_purpose: str | None = None  # why it is being rerun, such as "to locate the failure"
    processes: Sequence[ProcessRecord] = ()  # the running program's processes, as last read
    launched: tuple[Kernel, ...] = ()  # the kernels that the program's latest run launched
    launched_version: int = 0  # the `code_version` that launched them
    program_result: "RunResult | None" = None

    # Pane 4
    tab: Tab = "launch"
    last_ran: RunnerTab | None = None
    history: tuple[PastRun, ...] = ()  # newest first
    last_run: PastRun | None = None  # the newest run, or the one recalled from History
    outputs: dict[RunnerTab, Printed] = field(default_factory=dict)  # newest last
    # The symbol of the Launch tab's kernel, if the driver is predicted to refuse its launch.
    predicted_to_fail: str | None = None

    all_panes_shown: bool = True  # if so, a pane doesn't repeat what another pane shows

    listeners: list[Callable[[Changed], None]] = field(default_factory=list)
    # The limits as they were before the chosen launch's saved limits replaced them. They are
    # restored when another launch is chosen.
    _overridden: dict[str, dict[str, int | None]] = field(default_factory=dict)
    # The grid and block that the table's rows share. They are kept here while `shape` holds those
    # of a saved or captured launch.
    _shape_of_rows: Shape = field(default_factory=OpenShape)

    def update(self, **values: Unpack[Values]) -> None:
        """Sets the given fields, and tells the listeners which ones changed, if any did."""
        new = {name: value for name, value in values.items() if getattr(self, name) != value}
        for name, value in new.items():
            setattr(self, name, value)
        if new:
            changed = Changed(new)
            for listener in list(self.listeners):
                listener(changed)

    def note_report(
        self, report: Snapshot, *, building: bool, new_builds: int, seconds: float | None
    ) -> None:
        """Stores the latest report.

        `new_builds` is how many builds have started since the previous report.
        """
        version, finished = self.code_version + new_builds, self.finished_reports
        if report.activity is None and report != self.report:
            finished += 1
        self.update(
            report=report,
            finished_reports=finished,
            building=building,
            code_version=version,
            built_version=self.built_version if building else version,
            build_seconds=seconds,
            built_at=self.built_at if finished == self.finished_reports else time.monotonic(),
        )

    def note_edit(self) -> None:
        """Marks earlier results as out of date, after an edit that triggers no build."""
        version = self.code_version + 1
        self.update(
            code_version=version, built_version=self.built_version if self.building else version
        )

    def note_readings(self, readings: dict[str, LimitReading], asked: Limits) -> None:
        """Stores the requested limits (`asked`), and the driver's response to each (`readings`).

        If no CUDA context could be created, `readings` is empty and no limit counts as applied.
        """
        self.update(readings=readings, applied=asked if readings else None)

    def note_run(self, run: PastRun) -> None:
        self.update(history=(run, *self.history[: _RUNS_KEPT - 1]), last_run=run)

    def note_output(self, tab: RunnerTab, printed: Printed) -> None:
        others = {name: each for name, each in self.outputs.items() if name != tab}
        self.update(outputs=others | {tab: printed})

    def open_sources(self, sources: list[Source]) -> None:
        """Switches to other source files, and clears the kernel table and the Launch tab."""
        self._leave_own_limits()
        self._shape_of_rows = OpenShape()
        self.update(
            sources=sources,
            report=Snapshot(),
            building=False,
            built_version=self.code_version,
            chosen=None,
            shape=OpenShape(),
            launched=(),
        )

    @property
    def has_own_code(self) -> bool:
        """Whether the user's own files or build are open, and not the bundled examples."""
        return not (self.sources and all(source.bundled for source in self.sources))

    @property
    def runner_tab(self) -> RunnerTab:
        """Returns which tab the Enter key would run: "launch" or "program".

        That is the visible tab. While the Output or History tab is visible, it is whichever of the
        two ran last.
        """
        if self.tab in ("launch", "program"):
            return "launch" if self.tab == "launch" else "program"
        return self.last_ran or "launch"

    @property
    def hides_examples(self) -> bool:
        """Whether the kernel table shows the program's kernels instead of the bundled examples.

        That is so when the user has named a program, but opened no files or build. Opening an
        example in the Launch tab brings the examples back.
        """
        if self.has_own_code or self.program is None:
            return False
        launch = self.launch
        return not (self.runner_tab == "launch" and launch and launch.source.bundled)

    @property
    def launched_rows(self) -> tuple[Kernel, ...]:
        """Returns the kernels that the program launched, or () while the table lists examples."""
        return self.launched if self.has_own_code or self.hides_examples else ()

    def is_old(self, version: int | None) -> bool:
        """Whether a result is out of date, given the `code_version` that produced it.

        After a failed build, every result is out of date. If `version` is None, it returns False.
        """
        return version is not None and (version != self.code_version or self.report.failed)

    @property
    def last_run_is_old(self) -> bool:
        """Whether `last_run` is outdated by a change to the code, limits, launch or command."""
        if (run := self.last_run) is None:
            return False
        command = self.program and self.program.typed
        is_edited = run.launch != self.launch if run.launch else run.name != command
        return is_edited or self.is_old(run.code_version) or run.limits != self.limits

    @property
    def program_running(self) -> bool:
        return self.program_started is not None

    @property
    def local_gpu(self) -> Gpu | None:
        """Returns the target GPU if it is in this machine, or None for a catalogue GPU."""
        return self.gpu if self.gpu and self.gpu.ordinal is not None else None

    @property
    def why_no_launch(self) -> str:
        if self.machine is None:
            return "Still looking for a GPU."
        if self.machine.gpus:
            return "That GPU is not in this machine. Press d to switch to a local GPU."
        return f"Launching needs a GPU. {self.machine.why_none}"

    @property
    def launch(self) -> Launch | None:
        """Returns the launch chosen in the Launch tab, with the current grid, block and limits.

        Returns None if no launch is chosen.
        """
        if self.chosen is None:
            return None
        shape = with_given_block(self.shape, self.shape.block)
        return replace(self.launches[self.chosen], shape=shape, limits=self.limits)

    @property
    def block_is_open(self) -> bool:
        """Whether the user has set no block size, so that each kernel gets its own default."""
        return isinstance(self.shape, OpenShape)

    def choose(self, name: str) -> None:
        """Opens the launch called `name` in the Launch tab, and shows that tab.

        Any limits saved with the launch override the current limits until another launch is opened.
        """
        self.update(tab="launch")
        if name != self.chosen:
            self._leave_own_limits()
            launch = self.launches[name]
            self.set_launch(replace(launch, limits=self._with_own_limits(launch)))

    def choose_row(self, fresh: Launch, left: Launch | None, own_block: Dim3) -> None:
        """Loads the Launch tab with the kernel that is under the table's cursor.

        The arguments `fresh` and `left` are the default launches of that kernel and of the
        previously selected one. `own_block` is the block size to use if the user has set none.
        """
        moving = fresh.name != self.chosen
        if moving:
            self._leave_own_limits()
        launches, shape, limits = dict(self.launches), self.shape, self.limits
        # All rows share one grid and block, except that a saved or captured launch has its own.
        if self.chosen is None or not self._has_own_shape(launches[self.chosen]):
            self._shape_of_rows = shape
        elif moving:
            launches[self.chosen] = replace(launches[self.chosen], shape=shape)
            shape = self._shape_of_rows
        # Forget the previous row's launch unless it was edited. Otherwise scrolling through a
        # library would add every kernel to `launches`.
        was = launches.get(left.name) if left and not self._has_own_shape(left) else None
        if left and was and replace(was, shape=left.shape) == left:
            del launches[left.name]
        launch = launches.get(fresh.name, fresh)
        if not self._has_own_shape(launch):
            launches[fresh.name] = replace(launch, source=fresh.source)
        elif moving:
            launches[fresh.name] = launch
            shape, limits = launch.shape, self._with_own_limits(launch)
        if isinstance(shape, OpenShape):
            shape = replace(shape, block=own_block)
        self.update(launches=launches, chosen=fresh.name, shape=shape, limits=limits)

    def choose_capture(self, launch: Launch, known: KnownCapture, replacing: list[str]) -> None:
        """Stores a captured launch and opens it in the Launch tab.

        The `known` record describes the capture. Older captures named in the `replacing` list are
        removed.
        """
        self._leave_own_limits()
        launches = {name: each for name, each in self.launches.items() if name not in replacing}
        captures = {name: each for name, each in self.captures.items() if name not in replacing}
        self.update(
            launches=launches | {launch.name: launch},
            captures=captures | {launch.name: known},
            chosen=launch.name,
            tab="launch",
            shape=launch.shape,
            limits=self._with_own_limits(launch),
        )

    def capture_for(self, kernel: Kernel) -> Launch | None:
        """Returns the captured launch of `kernel`, or None if it has not been captured."""
        names = (name for name, each in self.captures.items() if each.is_of(kernel.symbol))
        return next((self.launches[name] for name in names), None)

    @property
    def has_temporary_capture(self) -> bool:
        """Whether the Launch tab holds a capture from this session, which is deleted on exit."""
        known = self.captures.get(self.chosen or "")
        return known is not None and known.is_temporary

    def _has_own_shape(self, launch: Launch) -> bool:
        return launch.name in self.saved_names or launch.capture is not None

    def _with_own_limits(self, launch: Launch) -> Limits:
        """Returns the current limits, overridden by the limits saved with `launch`.

        It remembers the overridden values, for `_leave_own_limits` to restore.
        """
        self._overridden = {launch.name: {key: self.limits.get(key) for key in launch.limits}}
        return self.limits | launch.limits

    def _leave_own_limits(self) -> None:
        """Restores the limits that the current launch overrode.

        Call it before opening another launch.
        """
        if self.chosen and (previous := self._overridden.pop(self.chosen, None)):
            # Keep the user's edits to these limits in the launch, for when it is reopened.
            own = {key: n for key, n in self.limits.items() if key in previous}
            left = {self.chosen: replace(self.launches[self.chosen], limits=own)}
            limits = {key: n for key, n in (self.limits | previous).items() if n is not None}
            self.update(launches=self.launches | left, limits=limits)

    def set_launch(self, launch: Launch) -> None:
        """Stores a new or edited launch, and puts it in the Launch tab.

        Its grid, block and limits become the current ones.
        """
        launches = dict(self.launches)
        if self.chosen is not None:
            launches[self.chosen] = replace(launches[self.chosen], shape=self.shape)
        own_limits = launches.get(launch.name, Launch("", launch.source)).limits
        launches[launch.name] = replace(launch, limits=own_limits)
        path, shape = launch.source.path, launch.shape
        if self.block_is_open and (launch.name, shape.block) == (self.chosen, self.shape.block):
            # The block size wasn't edited, so keep choosing it for each kernel.
            shape = replace(with_given_block(shape, None), block=shape.block)
        self.update(
            launches=launches,
            chosen=launch.name,
            tab=self.tab if launch.name == self.chosen else "launch",
            shape=shape,
            limits=launch.limits,
            sources=[launch.source if each.path == path else each for each in self.sources],
        )

    def set_flags(self, flags: str) -> None:
        """Sets the compiler flags for the open source files, and for their kernels' launches."""
        paths = {source.path for source in self.sources}
        launches = {
            name: replace(launch, source=replace(launch.source, flags=flags))
            for name, launch in self.launches.items()
            if launch.source.path in paths
        }
        sources = [replace(source, flags=flags) for source in self.sources]
        self.update(
            flags=flags, flags_edited=True, sources=sources, launches=self.launches | launches
        )
