"""Draws what compute-sanitizer found in a user's program, or in one launch."""

from rich.console import Group, RenderableType
from rich.text import Text

from cudascope.actions.sanitizer import SanitizerReport
from cudascope.diagnosis.runs.accesses import describe_access
from cudascope.model.launches.limits import LIMITS, describe_limits
from cudascope.model.launches.origin import SourceLine

_FINDS = {
    "racecheck": "race in shared memory",
    "initcheck": "read of uninitialised global memory",
    "synccheck": "misuse of a barrier",
}


def render_sanitizer(
    report: SanitizerReport, *, of_a_launch: bool = False, for_races: str = "--tool racecheck"
) -> RenderableType:
    """Draws compute-sanitizer's first error, or says that it found none.

    After a clean memcheck, it suggests racecheck. `for_races` is the flag or key that runs
    racecheck.
    """
    parts = _error(report) if report.error else [_headline(report, of_a_launch=of_a_launch)]
    if report.caveat:
        parts.append(Text(report.caveat, "yellow"))
    if report.ok and report.tool == "memcheck":
        parts.append(Text(f"Races were not checked; {for_races} looks for them.", "yellow"))
    elif report.ok and report.tool == "racecheck":
        parts.append(Text("Races in global memory were not checked: no tool does that.", "yellow"))
    if report.failure:
        parts.append(Text(f"compute-sanitizer failed: {report.failure.rstrip('.')}.", "yellow"))
    if report.failed_calls:
        parts.append(
            Text("Calls also failed that launch and copy nothing, as NCCL's do on purpose:")
        )
        parts += (Text(f"  {call}", "dim") for call in report.failed_calls)
    return Group(*parts, *([] if of_a_launch else _limits(report)))


def _headline(report: SanitizerReport, *, of_a_launch: bool) -> Text:
    said = f"compute-sanitizer found no {_FINDS.get(report.tool, 'error')}"
    ended = "" if report.exit_code is None or of_a_launch else f" Exit code {report.exit_code}."
    if report.failure:
        return Text(
            f"✗ The {'launch' if of_a_launch else 'program'} was not fully checked.{ended}",
            "bold red",
        )
    if report.exit_code is None:
        return Text(f"✗ Stopped. Until then, {said}.", "bold red")
    if report.exit_code:
        return Text(f"✗ The program failed, but {said}.{ended}", "bold red")
    if report.limits_not_set:
        return Text(f"✗ {said}, but at other limits than you asked for.{ended}", "bold red")
    where = " in a kernel, launch or copy" if report.failed_calls else ""
    return Text(f"✓ {said}{where}.{ended}", "green")


def _error(report: SanitizerReport) -> list[Text]:
    parts = [Text("✗ compute-sanitizer's first error:", "bold red"), Text(report.error or "")]
    if report.access:
        place = SourceLine(report.file, report.line or 0) if report.file else None
        said = describe_access(report.access, place)
        parts = [Text(f"✗ T{said[1:]}.", "bold red"), Text(report.error or "", "dim")]
    if report.source:
        at = f"{report.file}:{report.line}: "
        parts.append(Text.assemble((at, "dim"), (report.source, "bold")))
    elif report.file is None:
        parts.append(Text("Build with -lineinfo to see the source line.", "dim"))
    return parts


def _limits(report: SanitizerReport) -> list[Text]:
    lines = []
    if report.limits:
        lines.append(Text(f"It ran with {describe_limits(report.limits)}.", "dim"))
    if report.limits_not_set:
        names = ", ".join(LIMITS[key].label for key in report.limits_not_set)
        why = "The driver refused the value, or CUDA's runtime made no context."
        lines.append(Text(f"Not set: {names}. {why}", "yellow"))
    return lines or [Text("It ran with the program's own limits.", "dim")]
