"""What the Output and History tabs keep of each run."""

from __future__ import annotations

from collections.abc import Callable
from datetime import datetime
from typing import TYPE_CHECKING

from msgspec import Struct, field

from cudascope.model.launches.launch import Launch
from cudascope.model.launches.limits import describe_limits
from cudascope.model.launches.shape import describe_shape
from cudascope.model.paths import short_path

if TYPE_CHECKING:
    from cudascope.actions.launch.diagnose import LaunchResult
    from cudascope.actions.program.run import RunResult


class Printed(Struct, frozen=True):
    """What a run printed, for the Output tab."""

    title: str
    text: str
    code_version: int | None  # None for code that no build changes


class PastRun(Struct, frozen=True, eq=False):
    """A row of the History tab. Calling `recall` brings back its result and settings."""

    name: str
    ok: bool
    outcome: str
    detail: str
    took: str
    settings: str
    code_version: int | None
    recall: Callable[[], object]
    ended: datetime = field(default_factory=datetime.now)


def short_title(launch: Launch) -> str:
    """Returns the launch's name, with the path of its file shortened for display."""
    path = launch.source.path
    return launch.name.replace(f" in {path}", f" in {short_path(path)}") if path else launch.name


def past_launch(result: LaunchResult, version: int | None, recall: Callable[[], object]) -> PastRun:
    launch, milliseconds = result.prediction.launch, result.outcome.kernel_ms
    settings = [
        describe_limits(launch.limits) or "default limits",
        describe_shape(launch.shape),
        launch.source.flags,
        f"launch bounds {launch.launch_bounds}" if launch.launch_bounds else "",
    ]
    return PastRun(
        short_title(launch),
        result.ok,
        brief_outcome(result),
        result.error.error.label if result.error else "",
        "" if milliseconds is None else f"{milliseconds:,.3f} ms",
        " · ".join(filter(None, settings)),
        version,
        recall,
    )


def past_program(result: RunResult, version: int, recall: Callable[[], object]) -> PastRun:
    code = result.run.exit_code
    ended = "stopped" if code is None else f"exit code {code}"
    return PastRun(
        result.program.typed,
        result.ok,
        brief_outcome(result, ended if code != 0 else "not observed"),
        result.error.error.label if result.error else ended,
        f"{result.run.seconds:,.2f} s",
        describe_limits(result.run.asked) or "default limits",
        version,
        recall,
    )


def brief_outcome(result: LaunchResult | RunResult, otherwise: str = "failed") -> str:
    """Returns "passed", or a failure's error code and first cause.

    Returns `otherwise` for a failure that has neither.
    """
    if result.ok:
        return "passed"
    code = str(result.error.error.code) if result.error else ""
    cause = result.findings[0].cause if result.findings else ""
    return f"{code} {cause}".strip() or otherwise
