"""Draws the title bar, welcome line, tab bar and key hints."""

import time
from collections.abc import Sequence
from itertools import starmap

from rich.text import Text
from textual.widgets import Input

from cudascope.render.charts import bar
from cudascope.tui.keys import key_name
from cudascope.tui.panes.pane import FilterablePane
from cudascope.tui.state import State
from cudascope.tui.widgets.pane_layout import PaneLayout

_ALWAYS = ("help", "quit")
_URGENT = ("stop", "fix", "locate", "launch")
# These hints are shown only when a pane asks for them, in `next_steps` or `first_hints`.
_STEPS = (*_URGENT, "copy", "tune", "capture", "keep", "profile", "sanitizer", "SASS", "spills")
_NAME = (" cudascope ", "bold reverse cyan")
_WIDEST_COMMAND = 28
PURPOSE = "See why a CUDA launch fails, try the fix, and measure it."


def title_bar(state: State, watching: str, width: int) -> Text:
    """Draws the top line: the GPU, the status of the build and the program, and tool versions."""
    gpu, report = state.gpu, state.report
    facts = [Text(gpu.name.removeprefix("NVIDIA "))] if gpu else []
    build = None if state.hides_examples else _build_status(state, watching)
    facts += filter(None, [build, _program_status(state)])
    if state.reruns:
        facts.append(Text("auto-rerun on", "cyan"))
    driver = state.machine and state.machine.cuda_driver
    versions = [] if state.hides_examples else list(report.tools)
    versions += ["driver {}.{}".format(*driver)] if driver else []
    extras = [*filter(None, [_replay_status(state)]), *(Text(each, "dim") for each in versions)]
    room = width - len(_NAME[0]) - 1 - _dotted(facts).cell_len
    # The capture's name and the versions are shown only if they fit.
    for extra in extras:
        room -= len(" · ") + extra.cell_len
        if room >= 0:
            facts.append(extra)
    return Text.assemble(_NAME, " ", _dotted(facts), no_wrap=True, overflow="ellipsis")


def _dotted(facts: Sequence[Text]) -> Text:
    return Text(" · ", "dim").join(Text.assemble(each, style="not dim") for each in facts)


def _build_status(state: State, watching: str) -> Text:
    report, line = state.report, _clipped(watching)
    if report.activity:
        line.append(f" {report.activity}", "yellow")
        if report.progress is not None:
            line.append(" ").append(bar(report.progress, 10)).append(f" {report.progress:.0%}")
    elif report.failed:
        line.append(" ✗ failed", "bold red")
    elif state.build_seconds is not None:
        line.append(f" ✓ {state.build_seconds:,.1f} s", "green").append(_ago(state.built_at), "dim")
    return line


def _ago(then: float | None) -> str:
    """Returns how long ago the monotonic time `then` was, as in ", 5 min ago".

    It returns "" for under a minute. Seconds are left out, so that the title bar seldom needs
    redrawing.
    """
    minutes = 0 if then is None else int(time.monotonic() - then) // 60
    if not minutes:
        return ""
    return f", {minutes} min ago" if minutes < 60 else f", {minutes // 60} h ago"


def _replay_status(state: State) -> Text | None:
    """Returns "captured NAME" or "replaying NAME" for the title bar, or None.

    The text appears only when Enter would replay a capture that was taken in this session.
    """
    launch = state.launch
    if not (launch and state.has_temporary_capture and state.runner_tab == "launch"):
        return None
    is_replayed = state.last_run and state.last_run.name == launch.name
    return Text("replaying " if is_replayed else "captured ").append(_clipped(launch.name))


def _program_status(state: State) -> Text | None:
    if state.program is None:
        return None
    line, result = _clipped(state.program.typed), state.program_result
    if state.program_running:
        return line.append(" running", "yellow")
    if result is None:
        return line
    mark = "✓" if result.ok else f"✗ {result.error.error.code}" if result.error else "✗"
    if state.is_old(state.launched_version):
        return line.append(f" {mark} old", "yellow")
    return line.append(f" {mark}", "green" if result.ok else "bold red")


def _clipped(command: str) -> Text:
    line = Text(command)
    line.truncate(_WIDEST_COMMAND, overflow="ellipsis")
    return line


def welcome(width: int) -> Text:
    """Draws the line for a new user: what cudascope is for, and three keys to start with."""
    ways = {"x": "a failing example", "O": "your build", "P": "your program"}
    keys = Text().join(starmap(_hint, ways.items()))
    gap = "  " if len(PURPOSE) + keys.cell_len + 3 <= width else "\n"
    return Text.assemble(f" {PURPOSE}{gap}", keys, no_wrap=True)


def tab_bar(labels: Sequence[str], active: str) -> Text:
    """Draws the panes' names as tabs, for when only one pane is on the screen."""
    tabs = []
    for number, label in enumerate(labels, 1):
        tab = Text(f"[{number} {label}]", "bold cyan") if label == active else None
        tabs.append(tab or Text(f" {number} {label} "))
        tabs[-1].apply_meta({"place": number - 1})
    return Text.assemble(" ", *tabs, no_wrap=True)


def hint_bar(layout: PaneLayout, width: int) -> Text:
    """Draws the bottom line: as many key hints as fit, always including help and quit."""
    pane, runner = layout.active, layout.runner
    if isinstance(pane, FilterablePane) and isinstance(layout.screen.focused, Input):
        return Text().join(starmap(_hint, pane.filter_keys.items()))
    hints: dict[str, Text] = {}
    bound = sorted(layout.screen.active_bindings.values(), key=lambda each: each.node is layout.app)
    for _, binding, enabled, _ in bound:
        if binding.show and enabled and binding.description not in hints:
            key = binding.key_display or key_name(binding.key)
            hints[binding.description] = _hint(key, binding.description)
    last = Text().join(hints.pop(name) for name in _ALWAYS if name in hints)
    steps = runner.next_steps
    if pane.state.program_running or (pane is layout.kernels and pane.state.building):
        steps = ["stop", *steps]
    urgent = [step for step in steps if step in _URGENT or pane is runner]
    if pane.state.report.failed:
        urgent.append("editor")
    order = [*urgent, *pane.first_hints, *steps, *(name for name in hints if name not in _STEPS)]
    line = Text(no_wrap=True)
    for name in dict.fromkeys(order):
        if name in hints and line.cell_len + hints[name].cell_len + last.cell_len <= width:
            line.append(hints[name])
    return line.append(last)


def _hint(key: str, meaning: str) -> Text:
    return Text.assemble(" ", (key, "bold cyan"), f" {meaning} ")
