"""Draws a launch's prediction and its real result."""

from __future__ import annotations

from typing import TYPE_CHECKING

from msgspec import Struct
from rich.console import Group, RenderableType
from rich.text import Text

from cudascope.actions.kernel.verdict import fill_of
from cudascope.diagnosis.errors.codes import ErrorEntry, cuda_error
from cudascope.model.kernels.names import fit_name
from cudascope.model.launches.arguments import Spec
from cudascope.model.launches.job import BufferView, Outcome, Output, Stage, Timing
from cudascope.model.launches.shape import describe_shape
from cudascope.model.paths import short_path
from cudascope.render.findings import KeyFor, indented, render_findings
from cudascope.render.kernel.launched import fill_line
from cudascope.render.kernel.verdicts import describe_verdict
from cudascope.render.launch.capture import describe_numbers
from cudascope.render.times import duration, speed_words
from cudascope.render.words import counted

if TYPE_CHECKING:
    from cudascope.actions.launch.diagnose import LaunchResult
    from cudascope.actions.launch.predict import Prediction

_STAGES: dict[Stage, str] = {
    "context": "while creating a context",
    "limit": "at cudaDeviceSetLimit",
    "load": "while loading the code",
    "allocate": "while allocating buffers",
    "launch": "at launch",
    "synchronize": "at synchronize",
    "device": "on the device side",
}
_NO_CONTEXT = {
    2: "the GPU has no free memory",
    46: "the GPU is in exclusive mode and another process has it, or in prohibited mode",
}
_OUTPUT_LINES_SHOWN = 6


def render_setup(prediction: Prediction) -> Text:
    """Describes a launch: its kernel, its shape, and which arguments were given or assumed.

    For a capture, it shows only the scalar arguments.
    """
    binding, built, launch = prediction.binding, prediction.build, prediction.launch
    code = built.arch if built.module is None else f"{built.compiler.title}, {built.arch}"
    name, shape = fit_name(prediction.kernel.symbol, 60), describe_shape(prediction.launch.shape)
    lines = [Text.assemble((name, "bold"), f"  {shape}  ", (code, "dim"))]
    lines += [
        Text(each.message, "dim") for each in built.report.diagnostics if each.kind == "rdc-added"
    ]
    if launch.capture:
        specs = ((name, Spec.parse(text)) for name, text in binding.specs.items())
        numbers = describe_numbers([(k, spec.value) for k, spec in specs if spec.length is None])
        own = (
            f"with the code of {short_path(launch.source.path)}"
            if launch.source.path != launch.capture
            else ""
        )
        lines += (Text(line) for line in (numbers, own) if line)
        return Text("\n").join(lines)
    for title, assumed in (("Given", False), ("Assumed", True)):
        pairs = [f"{k}={v}" for k, v in binding.specs.items() if (k in binding.assumed) == assumed]
        if pairs:
            lines.append(Text.assemble((f"{title}: ", "dim"), "  ".join(pairs)))
    return Text("\n").join(lines)


class View(Struct, frozen=True):
    """Options for how much of a launch's result to draw. The defaults draw all of it."""

    key_for: KeyFor | None = None
    brief: bool = False  # start with the verdict, and shorten the evidence
    beside_panes: bool = False  # other panes show the occupancy and the limits' use


_WHOLE = View()


def _fill_lines(prediction: Prediction) -> list[Text]:
    """Returns a line that says how much of the GPU the grid fills, or [] if it fills the GPU."""
    fill = fill_of(prediction.verdict, prediction.launch.shape, prediction.gpu)
    return [fill_line(fill)] if fill and fill.fraction < 1 else []


def render_prediction(prediction: Prediction, view: View = _WHOLE) -> RenderableType:
    said = describe_verdict(prediction.verdict, with_occupancy=not view.beside_panes)
    line = Text(f"Predicted, not launched: {said}.", "italic")
    findings = render_findings(prediction.verdict.findings, view.key_for, brief=view.brief)
    return Group(line, *_fill_lines(prediction), findings)


def error_lines(entry: ErrorEntry, where: str, *, brief: bool = False) -> Text:
    head = Text(f"✗ {entry.error.label}, {where}", "bold red")
    if brief:
        return head
    said = f'"{entry.message}"' if entry.message else ""
    sticky = " Sticky: the process must restart." if entry.error.sticky else ""
    return Text.assemble(head, "\n  ", (f"{said}{sticky}".strip(), "not bold default"))


def why_no_context(code: int) -> str:
    why = _NO_CONTEXT.get(code, f"creating a context failed with {cuda_error(code).label}")
    return f"Nothing ran: {why}. See nvidia-smi, then try again."


def failure(outcome: Outcome) -> str:
    return "timed out" if outcome.timed_out else f"failed with {cuda_error(outcome.code).label}"


def sharing_warning(others: int | None) -> list[Text]:
    """Returns a warning that other processes were using the GPU, or [] if none were.

    `others` is the number of those processes.
    """
    if not others:
        return []
    who = "Another process was" if others == 1 else f"{others:,} other processes were"
    return [Text(f"{who} using this GPU, so times may be too long.", "yellow")]


def _timing_lines(timing: Timing) -> list[Text]:
    launches = counted(timing.launches, "warm launch", "warm launches")
    spread = f"80% took {duration(timing.low_ms)} to {duration(timing.high_ms)}"
    median = (f"  Kernel time {duration(timing.median_ms)}", "bold")
    lines = [Text.assemble(median, f", the median of {launches}; {spread}.")]
    if timing.restored:
        lines.append(Text(f"  Restored before each launch: {', '.join(timing.restored)}.", "dim"))
    varying = "  The output varies between launches: {0.buffer}{0.example}."
    return lines + [Text(varying.format(each), "yellow") for each in timing.drift]


def headline(result: LaunchResult, *, brief: bool = False) -> Text:
    milliseconds = None if result.repeated else result.outcome.kernel_ms
    took = "" if milliseconds is None else f" One cold launch took {duration(milliseconds)}."
    if result.repeated and not result.timing:
        return Text(f"✗ It passed once, but {failure(result.repeated)} when repeated.", "bold red")
    if result.error and result.stage:
        seen = "\n  The host got no error." + took if result.stage == "device" else ""
        if result.stage == "context":
            seen = f"\n  {why_no_context(result.outcome.code)}"
        lines = error_lines(result.error, _STAGES[result.stage], brief=brief)
        return lines.append(seen, "not bold default")
    if result.outcome.timed_out:
        return Text("✗ Timed out, and was stopped.", "bold red")
    if result.activity:
        return Text(f"No error on the host.{took}")
    if result.replay and (result.check or result.ok):
        return _comparison(result)
    if not result.ok:
        return Text.assemble(("✗ Failed, with no error code.", "bold red"), took)
    checked = any(buffer.wrong == 0 for buffer in result.outcome.buffers)
    return Text.assemble(("✓ Passed", "bold green"), ", results checked." if checked else ".", took)


def _comparison(result: LaunchResult) -> Text:
    """Says whether a replay's output matches the program's, and if not, where and by how much."""
    found = result.difference
    if result.check == "same":
        return Text("✓ Same output as the program's.", "bold green")
    if result.check == "rounding" and found:
        error = f" Floats differ by a relative error of at most {found.error:.1e}."
        return Text.assemble(
            ("✓ Same output as the program's, up to rounding.", "bold green"), error
        )
    if result.check == "wrong" and found:
        spec = Spec.parse(result.prediction.binding.specs.get(found.buffer, "u8[]"))
        unit = "byte" if spec.type == "u8" else "element"
        said = f" {counted(found.count, unit)} of {found.buffer} differ{'s' * (found.count == 1)}."
        worst = f" The worst: {found.buffer}{found.example}."
        return Text.assemble(("✗ The output is not the program's.", "bold red"), said, worst)
    if found:
        why = f"{found.buffer} differs even between two launches of the captured code"
    elif result.check:
        why = "the program's launch changed no memory"
    else:
        why = "the program passed other arguments, or got no result"
    return Text.assemble(("? Passed, with its output unchecked: ", "bold yellow"), f"{why}.")


def describe_change(now: Timing, then: Timing, what: str) -> Text:
    """Compares two times, as in "19x slower than the captured code (47.7 us)"."""
    earlier = f"{what} ({duration(then.median_ms)})"
    if not now.differs_from(then):
        return Text(f"as fast as {earlier}")
    slowdown = max(1e-6, now.median_ms) / max(1e-6, then.median_ms)
    return Text.assemble(speed_words(slowdown), f" than {earlier}")


def _replay_lines(result: LaunchResult, before: LaunchResult | None) -> list[Text]:
    """Reports a replay's time, as in "4.25 us, 2x faster than the captured launch (8.50 us)".

    `before` is the replay that preceded the user's last edit. If given, its time is compared too.
    """
    timing, replay, launch = result.timing, result.replay, result.prediction.launch
    if not (timing and replay):
        return []
    parts = [Text(duration(timing.median_ms), "bold")]
    if before and before.timing and before.timing != replay.timing:
        parts.append(describe_change(timing, before.timing, "before the last edit"))
    if replay.timing and not result.is_as_captured:
        parts.append(describe_change(timing, replay.timing, "the captured launch"))
    spread = (
        f"80% of {timing.launches:,} took {duration(timing.low_ms)} to {duration(timing.high_ms)}"
    )
    lines = [
        Text.assemble(
            "  ", Text(", ").join(parts), (f"; {spread}." if not parts[1:] else ".", "dim")
        )
    ]
    # Warn if the edited kernel spills and the captured one did not.
    spills = result.prediction.kernel.spill_stores
    if spills and launch.source.path != launch.capture and not replay.spill_stores:
        lines.append(Text(f"  It now spills {spills:,} bytes per thread.", "yellow"))
    return lines


def render_result(
    result: LaunchResult, view: View = _WHOLE, before: LaunchResult | None = None
) -> RenderableType:
    """Draws a launch's result. `before` is an earlier replay of the same capture, if any."""
    if result.replay and not result.replay.faithful:
        reason = f" {result.replay.reason}"
        return Text.assemble(("✗ This launch can't be replayed.", "bold red"), reason)
    parts: list[RenderableType] = [headline(result, brief=view.brief)]
    if not (result.replay or view.brief):
        parts.insert(0, Text(f"Predicted: {describe_verdict(result.prediction.verdict)}", "dim"))
    if result.replay:
        parts += _replay_lines(result, before)
    elif result.timing:
        parts += _timing_lines(result.timing)
    if result.ok and not result.activity:
        parts += map(indented, _fill_lines(result.prediction))
    parts += sharing_warning(result.other_processes)
    if result.activity:
        parts.append(Text(f"… {result.activity}; Esc stops", "yellow"))
    if result.findings:
        parts.append(render_findings(result.findings, view.key_for, brief=view.brief))
    elif result.ok and not view.beside_panes and (counts := _counts(result)):
        parts.append(Text(f"  Measured: {counts}.", "dim"))
    if result.unchecked:
        why = f" {result.why_unchecked}" if result.why_unchecked else ""
        parts.append(Text(f"Not checked: {', '.join(result.unchecked)}.{why}", "yellow"))
    parts += map(_buffer, () if result.replay else result.outcome.buffers)
    if result.outcome.output.size:
        parts.append(render_output(result.outcome.output))
    return Group(*parts)


def _counts(result: LaunchResult) -> str:
    """Summarises what the probes counted in a launch that passed. Returns "" if they didn't run."""
    counters, said = result.counters, []
    if counters is None:
        return ""
    if counters.launches:
        said.append(f"{counters.launches:,} child grids, none dropped")
    if counters.mallocs:
        said.append(f"{counters.mallocs:,} mallocs, none returned NULL")
    if counters.printfs and "printf-fifo" not in result.unchecked:
        said.append(f"{counters.printfs:,} printf calls, nothing lost")
    if counters.stack_used:
        said.append(f"{counters.stack_used:,} bytes of stack per thread")
    return "; ".join(said)


def _buffer(view: BufferView) -> Text:
    more = " …" if view.length > len(view.head) else ""
    line = Text.assemble((f"{view.name}[{view.length:,}] ", "dim"), " ".join(view.head) + more)
    if view.wrong:
        line.append(f"  ✗ {view.wrong:,} wrong: {view.first_wrong}", "red")
    return line


def render_output(output: Output) -> Text:
    lines = output.text.splitlines()
    shown = [line[:400] for line in lines[:_OUTPUT_LINES_SHOWN]]
    more = ["…"] if len(lines) > len(shown) else []
    title = f"Output, {counted(max(1, output.lines), 'line')}:\n"
    return Text.assemble((title, "dim"), "\n".join(shown + more))
