"""The "what if" and "largest value" dialogs, which measure a kernel on the GPU.

"What if" times the kernel with other block sizes and launch bounds. "Largest value" finds how large
an integer argument can be before the launch fails.
"""

from collections.abc import Callable, Sequence
from functools import partial

from rich.console import Group, RenderableType
from rich.text import Text

from cudascope.actions.kernel.what_if import WhatIf
from cudascope.actions.launch.arguments import edited
from cudascope.actions.launch.largest import Largest, find_largest, whole_number_arguments
from cudascope.actions.launch.predict import Prediction, predict
from cudascope.actions.launch.sweep import Sweep, sweep
from cudascope.actions.tune import Tuning
from cudascope.actions.workbench import Workbench
from cudascope.model.hardware.gpu import Gpu
from cudascope.model.launches.launch import Launch
from cudascope.model.launches.trial import Trial
from cudascope.model.problems import BadInputError, stop_if_cancelled
from cudascope.render.charts import bar
from cudascope.render.kernel.what_if import render_what_if
from cudascope.render.launch.largest import render_largest, value_line
from cudascope.render.launch.result import render_setup
from cudascope.render.launch.sweep import describe_variant, render_sweep
from cudascope.render.times import duration
from cudascope.tui.dialogs.copy import offer_exports
from cudascope.tui.dialogs.picker import Picker
from cudascope.tui.dialogs.prompt import Prompt
from cudascope.tui.dialogs.task import Show, Task
from cudascope.tui.latest_task import LatestTask
from cudascope.tui.panes.pane import Pane

# The result of `try_variants`: the timings (or an error message), and the compile-only figures.
Tried = tuple[Sweep | str | None, WhatIf | None]


class WhatIfDialog(Task[Tried]):
    """The "what if" dialog, which compares a kernel at different register caps and block sizes.

    Pressing `y` copies a variant's code. Pressing `a` lets the user replace any guessed arguments.
    """

    def __init__(
        self,
        heading: str,
        work: Callable[[Show], Tried],
        copy: Callable[[Tried], object],
        sweep_again: Callable[[dict[str, str]], object],
    ) -> None:
        super().__init__(heading, work, render_tried)
        self._copy, self._sweep_again = copy, sweep_again

    def keys_for(self, result: Tried) -> dict[str, tuple[str, Callable[[Tried], object]]]:
        keys: dict[str, tuple[str, Callable[[Tried], object]]] = {}
        if lines_to_copy(result):
            keys["y"] = "copies a line", self._copy
        if isinstance(timed := result[0], Sweep) and (names := timed.assumed_numbers):
            keys["a"] = "sets the arguments", lambda _: self._ask(timed, timed.own.launch, names)
        return keys

    def _ask(self, timed: Sweep, launch: Launch, names: Sequence[str]) -> None:
        """Prompts for the value of each argument in `names`, and then sweeps again with them."""
        if not names:
            self.dismiss()
            self._sweep_again(launch.arguments)
            return

        def accept(text: str) -> None:
            if not text.strip():
                raise BadInputError("it needs a value")
            changed = edited(launch, timed.own.binding, names[0], text)
            self.app.call_later(self._ask, timed, changed, names[1:])

        hint = "the value that your program passes, such as 1920 or 1<<20"
        self.app.push_screen(Prompt(f"Value of {names[0]}", "", accept, hint))


def try_variants(
    bench: Workbench,
    on_gpu: tuple[Launch, Gpu] | None,
    compile_only: Callable[[Callable[[int, int], None]], WhatIf],
    show: Show,
) -> Tried:
    """Times a kernel with other block sizes and launch bounds.

    If the variants can't be timed, it calls `compile_only` to get just their registers and spills.

    Returns (the sweep, the compile-only figures), where either may be None. If bad input prevented
    the sweep, the first item is the error message instead.
    """

    def progress(doing: str, done: int, total: int) -> None:
        stop_if_cancelled()
        show(Text.assemble(f"{doing} ", bar(done / total, 20), f" {done} of {total}"))

    if on_gpu is None:
        return None, compile_only(partial(progress, "compiling"))
    timed: Sweep | str
    try:
        timed = sweep(bench, predict(bench, *on_gpu), None, progress)
    except BadInputError as problem:  # such as an argument that can't be made
        timed = str(problem)
    if isinstance(timed, Sweep) and (timed.ok or timed.own.build.module is None):
        return timed, None
    return timed, compile_only(partial(progress, "compiling"))


def render_tried(tried: Tried) -> RenderableType:
    timed, compiled = tried
    parts: list[RenderableType] = [render_what_if(compiled)] if compiled else []
    if timed and compiled:
        parts.append(Text())
    if isinstance(timed, str):
        parts.append(Text(f"Not timed: {timed}", "yellow"))
    elif timed:
        parts.append(render_sweep(timed, "Press a to give the real values and sweep again."))
        if not timed.own.launch.source.bundled:
            parts += [render_setup(timed.own), Text("The Launch pane sets the arguments.", "dim")]
    return Group(*parts)


def lines_to_copy(tried: Tried) -> list[tuple[str, str]]:
    """Returns a label and the code to copy for each usable variant.

    If the variants were timed, only those with correct output are listed, best first.
    """
    timed, compiled = tried
    if compiled:
        return [(each.line, each.line) for each in compiled.variants if each.row]
    if not isinstance(timed, Sweep) or timed.best is None:
        return []
    rows = sorted(timed.rows, key=lambda row: row is not timed.best)
    return [
        (
            f"{duration(row.timing.median_ms):>9}  {describe_variant(row.variant)}",
            "\n".join(row.variant.lines),
        )
        for row in rows
        if row.agrees and row.timing and row.variant.lines
    ]


def open_largest(pane: Pane, launch: Launch, gpu: Gpu) -> None:
    """Asks the user to pick an integer argument, and finds its largest value that passes."""

    def ask(ready: Prediction) -> None:
        choices = [
            (Text(f"{name}, now {value:,}"), partial(_find_largest, pane, ready, name))
            for name, value in whole_number_arguments(ready).items()
        ]
        if choices:
            pane.app.push_screen(Picker("Find the largest value of", choices))
        else:
            pane.tell(f"{launch.name} has no whole-number argument.")

    LatestTask(pane).submit(lambda: predict(pane.bench, launch, gpu), ask, pane.tell)


def _find_largest(pane: Pane, ready: Prediction, name: str) -> None:
    lines: list[Text] = []

    def work(show: Show) -> Largest:
        def on_trial(value: int, trial: Trial) -> None:
            lines.append(value_line(len(lines) + 1, name, value, trial))
            show(Group(*lines, Text("… trying; Esc stops", "yellow")))

        return find_largest(pane.bench, ready, name, Tuning(), on_trial)

    def copy(result: Largest) -> None:
        offer_exports(pane.app, ready.launch.limits | result.raised, None)

    pane.app.push_screen(
        Task(
            f"Largest {name}: {ready.launch.name}",
            work,
            lambda result: Group(render_largest(result), Text("\nTrials", "bold"), *lines),
            {"y": ("copies the limits", copy)},
            lambda result: bool(result.raised),
        )
    )
