"""Records of past runs, for the Output and History tabs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from datetime import datetime
from typing import TYPE_CHECKING

from msgspec import Struct, field
from msgspec.structs import replace

from cudascope.actions.program.kernels import launched_kernels
from cudascope.model.kernels.kernel import Kernel, Place
from cudascope.model.kernels.names import short_name
from cudascope.model.launches.launch import Launch
from cudascope.model.launches.limit_use import LimitUses
from cudascope.model.launches.limits import Limits, describe_limits
from cudascope.model.launches.run import LaunchedKernel, ProcessRecord
from cudascope.model.launches.shape import describe_shape
from cudascope.model.paths import short_path

if TYPE_CHECKING:
    from cudascope.actions.launch.diagnose import LaunchResult
    from cudascope.actions.program.run import RunResult


class Printed(Struct, frozen=True):
    """What a run printed, for the Output tab."""

    title: str
    text: str
    code_version: int | None  # None for a bundled example, which never goes out of date


class KnownCapture(Struct, frozen=True):
    """A capture that the TUI took in this session, or that was named on the command line."""

    symbol: str
    # The `State.code_version` that was captured. None if this session didn't take the capture.
    code_version: int | None = None
    place: Place | None = None  # where its kernel is defined

    @property
    def is_temporary(self) -> bool:
        return self.code_version is not None

    def is_of(self, symbol: str | None) -> bool:
        """Whether this capture is of the kernel `symbol`.

        Parameter types are ignored, so the capture still matches after an edit changes them.
        """
        return symbol is not None and short_name(symbol) == short_name(self.symbol)


class PastRun(Struct, frozen=True, eq=False, kw_only=True):
    """A row of the History tab. Calling `recall` brings back its result and settings."""

    name: str
    ok: bool
    outcome: str
    detail: str
    took: str
    settings: str
    code_version: int | None
    recall: Callable[[], object]
    limits: Limits  # as asked for
    limit_uses: LimitUses
    kernels: tuple[Kernel, ...]  # each with its `use`
    launch: Launch | None = None  # None for a program
    is_cold: bool = False  # it was timed once, with no warm-up
    ended: datetime = field(default_factory=datetime.now)

    @property
    def arguments(self) -> dict[str, str]:
        return self.launch.arguments if self.launch else {}


def short_title(launch: Launch) -> str:
    """Returns the launch's name, with the path of its file shortened for display."""
    path = launch.source.path
    return launch.name.replace(f" in {path}", f" in {short_path(path)}") if path else launch.name


def past_launch(result: LaunchResult, version: int | None, recall: Callable[[], object]) -> PastRun:
    from cudascope.actions.limit_use import uses_of_launch  # would delay the first frame

    launch, milliseconds = result.prediction.launch, result.kernel_ms
    settings = [
        describe_limits(launch.limits) or "default limits",
        describe_shape(launch.shape),
        launch.source.flags,
        f"launch bounds {launch.launch_bounds}" if launch.launch_bounds else "",
    ]
    return PastRun(
        name=short_title(launch),
        ok=result.ok,
        outcome=brief_outcome(result, "other output" if result.check == "wrong" else "failed"),
        detail=result.error.error.label if result.error else "",
        took="" if milliseconds is None else f"{milliseconds:,.3f} ms",
        settings=" · ".join(filter(None, settings)),
        code_version=version,
        recall=recall,
        limits=launch.limits,
        limit_uses=uses_of_launch(result),
        kernels=_kernel_of(result),
        launch=launch,
        is_cold=result.timing is None,
    )


def _kernel_of(result: LaunchResult) -> tuple[Kernel, ...]:
    """Returns the launched kernel with its GPU time, or () if the launch was not timed.

    The result is a 1-tuple, so that History can treat it like a program's list of kernels.
    """
    if (milliseconds := result.kernel_ms) is None:
        return ()
    ready = result.prediction
    once = LaunchedKernel(ready.kernel, 1, ((ready.launch.shape, 1),), milliseconds, 1)
    (kernel,) = launched_kernels([ProcessRecord(gpu=ready.gpu, kernels=(once,))])
    return (replace(kernel, use=kernel.use and replace(kernel.use, timing=result.timing)),)


def past_program(
    result: RunResult, launched: tuple[Kernel, ...], version: int, recall: Callable[[], object]
) -> PastRun:
    from cudascope.actions.limit_use import uses_of_program  # would delay the first frame

    code = result.run.exit_code
    ended = "stopped" if code is None else f"exit code {code}"
    return PastRun(
        name=result.program.typed,
        ok=result.ok,
        outcome=brief_outcome(result, ended if code != 0 else "not observed"),
        detail=result.error.error.label if result.error else ended,
        took=f"{result.run.seconds:,.2f} s",
        settings=describe_limits(result.run.asked) or "default limits",
        code_version=version,
        recall=recall,
        limits=result.run.asked,
        limit_uses=uses_of_program(result.run),
        kernels=launched,
    )


def run_before(
    history: Sequence[PastRun], name: str, launch: Launch | None = None
) -> PastRun | None:
    """Returns the latest run in `history` to compare a new run's times with, or None.

    It picks among the runs that have the same name and arguments, and that recorded kernels. Failed
    runs are skipped, since they do less work.
    """
    arguments = launch.arguments if launch else {}
    alike = (run for run in history if (run.name, run.arguments) == (name, arguments))
    return next((run for run in alike if run.ok and run.kernels), None)


def brief_outcome(result: LaunchResult | RunResult, otherwise: str = "failed") -> str:
    """Sums up a result in a few words: "passed", or a failure's error code and first cause.

    If a failure has no error code and no known cause, it returns `otherwise`.
    """
    if result.ok:
        return "passed"
    code = str(result.error.error.code) if result.error else ""
    cause = result.findings[0].cause if result.findings else ""
    return f"{code} {cause}".strip() or otherwise
