"""The dialog that runs compute-sanitizer, and offers its other tools."""

from collections.abc import Callable
from functools import partial

from cudascope.actions.launch.predict import predict
from cudascope.actions.launch.sanitize import sanitize_launch
from cudascope.actions.sanitizer import SanitizerReport
from cudascope.model.hardware.gpu import Gpu
from cudascope.model.kernels.kernel import Place
from cudascope.model.launches.launch import Launch
from cudascope.model.launches.origin import Tool
from cudascope.render.program.sanitizer import render_sanitizer
from cudascope.tui.dialogs.task import Task
from cudascope.tui.editor import edit_one_of
from cudascope.tui.panes.pane import Pane

_KEYS: dict[Tool, str] = {"memcheck": "m", "racecheck": "r", "synccheck": "s", "initcheck": "i"}


def sanitize_kernel(pane: Pane, launch: Launch, gpu: Gpu) -> None:
    def check(tool: Tool) -> SanitizerReport:
        return sanitize_launch(pane.bench, predict(pane.bench, launch, gpu), tool)

    open_sanitizer(pane, check, of_a_launch=True)


def open_sanitizer(
    pane: Pane,
    check: Callable[[Tool], SanitizerReport],
    *,
    of_a_launch: bool,
    tool: Tool = "memcheck",
) -> None:
    """Opens a dialog that runs compute-sanitizer by calling `check(tool)`, and shows the report.

    The user can then press a key to run another sanitizer tool, such as racecheck. `of_a_launch` is
    True when checking a single launch, and False for a whole program.
    """

    def switch(other: Tool, _: SanitizerReport) -> None:
        task.dismiss()
        open_sanitizer(pane, check, of_a_launch=of_a_launch, tool=other)

    def edit(report: SanitizerReport) -> None:
        edit_one_of(pane, {Place(report.file, report.line): "the error"} if report.file else {})

    others = [each for each in _KEYS if each != tool and not (of_a_launch and each == "initcheck")]
    keys = {_KEYS[each]: (each, partial(switch, each)) for each in others}
    task: Task[SanitizerReport] = Task(
        f"compute-sanitizer: {tool}",
        lambda _: check(tool),
        partial(render_sanitizer, of_a_launch=of_a_launch, for_races="r"),
        {**keys, "E": ("edits", edit)},
    )
    pane.app.push_screen(task)
