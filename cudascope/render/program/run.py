"""Draws the result of running the user's program: the verdict, failing kernel and findings."""

from collections.abc import Sequence
from signal import Signals

from rich.console import Group, RenderableType
from rich.text import Text

from cudascope.actions.program.run import RunResult
from cudascope.diagnosis.runs.audience import frameworks_of
from cudascope.diagnosis.runs.judge import ProcessReport
from cudascope.diagnosis.runs.naming import describe_launch, name_of
from cudascope.diagnosis.runs.pointers import describe_pointee
from cudascope.diagnosis.runs.shortages import LIMIT_CAUSES
from cudascope.model.kernels.names import fit_name
from cudascope.model.launches.limits import describe_limits
from cudascope.model.launches.origin import Origin, PassedArgument, SourceLine
from cudascope.model.launches.run import ProcessRecord, SeenLaunch
from cudascope.model.launches.shape import describe_shape
from cudascope.model.paths import package_path, short_path
from cudascope.render.findings import KeyFor, indented, labelled, render_findings
from cudascope.render.launch.capture import render_taken
from cudascope.render.words import counted

_SUSPECTS_LISTED, _SUSPECTS_IN_BRIEF = 6, 2
_ARGUMENTS_LISTED = 10
_CULPRIT_WIDTH = 100
_LABEL_WIDTH = len("launched at")
_BLOCK_IT = "Run it again with CUDA_LAUNCH_BLOCKING=1."


def render_run(result: RunResult) -> RenderableType:
    parts: list[RenderableType] = [_headline(result)]
    for process in result.processes:
        record, who = process.record, _who(result, process.record)
        parts += _counts(result, record)
        if record.fault or record.stopped:
            parts.append(render_running(record, who))
        parts += _notes(result, process)
    return Group(*parts, render_findings(result.findings), *_last_lines(result))


def render_run_briefly(
    result: RunResult, key_for: KeyFor, times: Sequence[Text] = ()
) -> RenderableType:
    """Draws a short form of a run's result, for the TUI.

    `times` are lines about GPU time, to show under the verdict.
    """
    parts: list[RenderableType] = [_headline(result), *map(indented, times)]
    # Name kernels only for the first process, which is the likeliest to have failed first.
    for record in (each.record for each in result.processes[:1]):
        if record.fault or record.stopped:
            parts += map(indented, _running(record, _who(result, record), _SUSPECTS_IN_BRIEF))
        elif record.culprit:
            parts += map(indented, _refused(record.culprit, _who(result, record)))
    is_refusal = bool(result.culprit and result.culprit.code)
    parts.append(render_findings(result.findings, key_for, brief=True, is_placed=is_refusal))
    for process in result.processes:
        parts += [] if result.findings else _counts(result, process.record)
        parts += _notes(result, process)
    return Group(*parts, *_last_lines(result))


def _refused(seen: SeenLaunch, who: str) -> list[RenderableType]:
    """Returns lines that describe a refused launch: its kernel, its shape and its call site."""
    name, times = name_of(seen, _CULPRIT_WIDTH), f" {seen.count:,} times" if seen.count > 1 else ""
    said = Text.assemble(
        who, (name, "bold"), f" was refused{times}{_where(seen, describe_shape(seen.shape))}."
    )
    return [said, *map(indented, _origin_lines(seen.origin, "launched at"))]


def _who(result: RunResult, record: ProcessRecord) -> str:
    return f"{record.label}: " if result.processes[1:] or record.rank else ""


def _counts(result: RunResult, record: ProcessRecord) -> list[RenderableType]:
    """Returns a line with a process's launch count and the limits that matter to this run.

    A limit matters if the user or the program set it, or if a finding blames it.
    """
    if not record.gpu:
        return []
    causes = {each.cause for each in result.findings}
    blamed = [key for key, cause in LIMIT_CAUSES.items() if cause in causes]
    matter = {*result.run.asked, *record.limits.own, *blamed}
    shown = {key: n for key, n in record.limits.granted.items() if key in matter}
    launches = counted(record.launches, "launch", "launches")
    refused = sum(each.count for each in record.refusals)
    counts = f"{launches} accepted, {refused:,} refused" if refused else launches
    limits = f"; {describe_limits(shown)}" if shown else ""
    return [indented(Text(f"{_who(result, record)}{counts}{limits}", "dim"))]


def _notes(result: RunResult, process: ProcessReport) -> list[RenderableType]:
    who = _who(result, process.record)
    return [indented(Text(f"{who}{note}", "yellow")) for note in process.notes]


def _last_lines(result: RunResult) -> list[Text]:
    lines = []
    if result.unchecked and not result.run.why_unobserved:
        unchecked = ", ".join(result.unchecked)
        lines.append(Text(f"Not checked: {unchecked}.{_how_to_check(result)}", "yellow"))
    return [*lines, render_taken(result.taken)] if result.taken else lines


def render_running(process: ProcessRecord, who: str = "") -> RenderableType:
    """Names the kernels that were running in a process, as at a fault or a timeout."""
    return Group(*map(indented, _running(process, who, _SUSPECTS_LISTED)))


def _running(process: ProcessRecord, who: str, most: int) -> list[RenderableType]:
    suspects = process.suspects
    if not suspects:
        if process.unobserved.work:
            return [Text(f"{who}Which kernel was running is unknown. {_BLOCK_IT}", "yellow")]
        resting = map(indented, _origin_lines(process.resting_at, "waiting at"))
        return [Text(f"{who}No kernel was running."), *resting] if process.gpu else []
    if seen := process.sole_suspect:
        did = "faulted" if process.fault else f"had been running for {seen.seconds:,.1f} s"
        name = name_of(seen, _CULPRIT_WIDTH)
        where = _where(seen, None if seen.transfer else describe_shape(seen.shape))
        return [Text.assemble(who, (name, "bold"), f" {did}{where}."), *_lines(seen, process)]
    if process.fault:
        heading = "One of these faulted"
    else:
        heading = f"These had been running for up to {max(s.seconds for s in suspects):,.1f} s"
    lines: list[RenderableType] = []
    for seen in suspects[:most]:
        lines.append(Text(describe_launch(seen) + _where(seen)))
        lines += _lines(seen, process)
    if more := suspects[most:]:
        lines.append(Text(f"and {len(more):,} more"))
    unfollowed = ", or one that was not followed" if process.unobserved.work else ""
    return [Text(f"{who}{heading}{unfollowed}:"), *map(indented, lines)]


def _where(seen: SeenLaunch, shape: str | None = None) -> str:
    """Returns a note that identifies a launch, such as " (launch 34, on GPU 1)", or ""."""
    said = []
    if seen.last_number:
        said.append(f"among launches {seen.number:,} to {seen.last_number:,}")
    elif seen.number:
        said.append(f"launch {seen.number:,}")
    if seen.in_graph:
        said.append("a graph")
    if seen.device is not None:
        said.append(f"on GPU {seen.device}")
    whole = "; ".join(filter(None, [", ".join(said), shape]))
    return f" ({whole})" if whole else ""


def render_progress(processes: Sequence[ProcessRecord]) -> list[Text]:
    """Returns a line for each process that uses a GPU: its launch count and its current kernel."""
    lines = []
    on_gpu = [each for each in processes if each.gpu]
    for process in on_gpu:
        who = f"{process.label}: " if process.rank or on_gpu[1:] else ""
        line = Text(f"  {who}{counted(process.launches, 'launch', 'launches')}")
        if refused := sum(each.count for each in process.refusals):
            line.append(f", {refused:,} refused", "bold red")
        if process.fault:
            symbol = process.culprit and process.culprit.kernel.symbol
            where = f" in {fit_name(symbol)}" if symbol else ""
            line.append(f", then a fault{where}", "bold red")
        elif process.suspects:
            seen, *others = process.suspects
            name = "a graph" if seen.in_graph and others else fit_name(seen.kernel.symbol)
            line.append("; in ").append(name, "bold")
            if seen.seconds >= 1:
                line.append(f" for {seen.seconds:,.0f} s")
            if others and not seen.in_graph:
                line.append(f", and {len(others):,} more")
        lines.append(line)
    return lines


def _lines(seen: SeenLaunch, process: ProcessRecord) -> list[RenderableType]:
    """Draws a launch's "launched at" and "faulted at" source lines, and its arguments.

    A missing source line may be replaced by a hint, such as "build it with -lineinfo".
    """
    lines = _origin_lines(seen.origin, "queued at" if seen.transfer else "launched at")
    is_own = not frameworks_of(seen.host, seen.origin)
    is_only_one = seen is process.sole_suspect
    if is_only_one and is_own and seen.arguments and not seen.origin.operation:
        lines.append(labelled(Text("with".ljust(_LABEL_WIDTH)), _arguments(seen.arguments)))
    if seen.source:
        lines.append(_source_line("faulted at", seen.source))
    if is_only_one and seen.host.native and not (seen.host.python or seen.origin.frames):
        lines.append(Text("For the line that launched it, build the host code with -g.", "dim"))
    wants_a_line = process.located and process.fault and not process.passed_one_at_a_time
    if wants_a_line and not (seen.source or seen.transfer) and (is_own or seen.has_lines):
        needs = "put compute-sanitizer on PATH" if seen.has_lines else "build it with -lineinfo"
        lines.append(Text(f"For the line inside the kernel, {needs}.", "dim"))
    return list(map(indented, lines))


def _origin_lines(origin: Origin, verb: str) -> list[RenderableType]:
    known = [(verb, each) for each in origin.users_lines]
    known += [("through", origin.library_line)] if origin.library_line else []
    known += [("in backward", origin.backward_line)] if origin.backward_line else []
    return [_source_line(label, each) for label, each in known]


def _source_line(label: str, line: SourceLine) -> RenderableType:
    text = Text.assemble((_place(line), "cyan"), f"  {line.text or ''}".rstrip())
    return labelled(Text(label.ljust(_LABEL_WIDTH)), text)


def _place(line: SourceLine) -> str:
    """Returns FILE:LINE. An installed package's path is given relative to site-packages."""
    return f"{package_path(line.file) or short_path(line.file)}:{line.line}"


def _arguments(arguments: Sequence[PassedArgument]) -> Text:
    said = []
    for each in [each for each in arguments if each.value is not None]:
        if each.points_to is None:
            said.append(f"{each.name} = {each.value}")
        elif each.points_to.kind == "null":
            said.append(f"{each.name} = NULL")
        else:
            said.append(f"{each.name} → {describe_pointee(each.points_to)}")
    more = ["…"] if said[_ARGUMENTS_LISTED:] else []
    return Text(", ".join(said[:_ARGUMENTS_LISTED] + more))


def render_stack(seen: SeenLaunch) -> list[RenderableType]:
    """Lists every frame of the host's stack at a launch, the innermost first."""
    frames = (
        Text.assemble(
            "  ",
            (_place(each), "cyan"),
            f"  {each.function or ''}",
            no_wrap=True,
            overflow="ellipsis",
        )
        for each in seen.origin.frames
    )
    return [Text("The host's stack at that launch", "dim"), *frames] if seen.origin.frames else []


def render_located(first: RunResult, located: RunResult) -> RenderableType:
    """Draws what the `--locate` rerun found, leaving out what the first run already showed."""
    process, before = located.processes[0], first.processes[0]
    who = _who(located, process.record)
    notes = (indented(Text(note, "yellow")) for note in process.notes if note not in before.notes)
    shown = [(each.summary, each.evidence) for each in first.findings]
    new = [each for each in located.findings if (each.summary, each.evidence) not in shown]
    changed = (
        [render_running(process.record, who)]
        if process.record.suspects != before.record.suspects or not new
        else []
    )
    return Group(*changed, *notes, render_findings(new))


def _headline(result: RunResult) -> Text:
    run = result.run
    ended = "It was stopped." if run.exit_code is None else f"Exit code {run.exit_code}."
    if (number := (run.exit_code or 0) - 128) in list(Signals):
        ended = f"Exit code {run.exit_code}, which usually means {Signals(number).name}."
    if run.why_unobserved:
        unset = " The limits were not set." if run.asked else ""
        return Text.assemble((f"✗ {run.why_unobserved}", "bold red"), f"{unset} {ended}")
    if result.error:
        then = f", then {result.later_fault.label}" if result.later_fault else ""
        return Text.assemble((f"✗ {result.error.error.label}{then}.", "bold red"), f" {ended}")
    if run.exit_code is None or any(each.stopped for each in run.processes):
        code = "" if run.exit_code is None else f" {ended}"
        return Text.assemble((f"✗ Stopped after {run.seconds:,.1f} s.", "bold red"), code)
    if not result.ok:
        return Text.assemble(("✗ Failed, but no launch gave an error.", "bold red"), f" {ended}")
    passed = "No failure was seen." if result.unchecked else "No launch failed."
    return Text.assemble((f"✓ {passed}", "bold green"), f" {ended}")


def _how_to_check(result: RunResult) -> str:
    unobserved = [process.record.unobserved for process in result.processes]
    if blind := next((each for each in unobserved if each.can_lose_work), None):
        return f" {blind.why_unprobed}" if blind.why_unprobed else " That code has no probes."
    return " cudascope tune looks for lost lines." if any(each.calls for each in unobserved) else ""
