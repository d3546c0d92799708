"""Types that let mypy check the names of `State` fields, in updates and in listeners.

A field that panes react to must be listed in both `Values` and `FieldName`.
"""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Literal, TypedDict

from cudascope.model.hardware.gpu import Gpu, Machine
from cudascope.model.kernels.kernel import Kernel
from cudascope.model.kernels.snapshot import Snapshot
from cudascope.model.launches.launch import Launch, Source
from cudascope.model.launches.limits import LimitReading, Limits
from cudascope.model.launches.program import Program
from cudascope.model.launches.run import ProcessRecord
from cudascope.model.launches.shape import Shape
from cudascope.model.settings import Settings
from cudascope.tui.runs import KnownCapture, PastRun, Printed

if TYPE_CHECKING:
    from cudascope.actions.program.run import RunResult

RunnerTab = Literal["launch", "program"]
Tab = Literal[RunnerTab, "output", "history"]


class Values(TypedDict, total=False):
    """The keyword arguments that `State.update` accepts. They are documented in `State`."""

    machine: Machine | None
    gpu: Gpu | None
    flags: str
    flags_edited: bool
    sources: list[Source]
    report: Snapshot
    finished_reports: int
    building: bool
    code_version: int
    built_version: int
    build_seconds: float | None
    built_at: float | None
    reruns: bool
    launches: dict[str, Launch]
    saved_names: frozenset[str]
    settings: Settings
    captures: dict[str, KnownCapture]
    chosen: str | None
    shape: Shape
    limits: Limits
    readings: dict[str, LimitReading]
    applied: Limits | None
    program: Program | None
    program_started: float | None
    program_purpose: str | None
    processes: Sequence[ProcessRecord]
    launched: tuple[Kernel, ...]
    launched_version: int
    program_result: "RunResult | None"
    tab: Tab
    last_ran: RunnerTab | None
    history: tuple[PastRun, ...]
    last_run: PastRun | None
    outputs: dict[RunnerTab, Printed]
    predicted_to_fail: str | None
    all_panes_shown: bool


FieldName = Literal[
    "machine", "gpu",
    "flags", "flags_edited", "sources", "report", "finished_reports",
    "building", "code_version", "built_version", "build_seconds", "built_at", "reruns",
    "launches", "saved_names", "settings", "captures", "chosen", "shape",
    "limits", "readings", "applied",
    "program", "program_started", "program_purpose", "processes",
    "launched", "launched_version", "program_result",
    "tab", "last_ran", "history", "last_run", "outputs", "predicted_to_fail",
    "all_panes_shown",
]  # fmt: skip


class Changed:
    """The names of the `State` fields that one update changed."""

    def __init__(self, names: Iterable[str] = ()) -> None:
        self._names = frozenset(names)

    def any_of(self, *names: FieldName) -> bool:
        return not self._names.isdisjoint(names)

    def any_except(self, *names: FieldName) -> bool:
        return not self._names.issubset(names)
