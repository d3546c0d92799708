"""The dialog that tunes the limits of a kernel or a program, and shows each trial as it ends."""

from collections.abc import Callable
from typing import Any

from rich.console import Group, RenderableType
from rich.text import Text
from textual.app import App

from cudascope.actions.launch.predict import predict
from cudascope.actions.launch.subject import KernelSubject
from cudascope.actions.tune import OnTrial, TuneResult, Tuning, tune
from cudascope.model.hardware.gpu import Gpu
from cudascope.model.launches.launch import Launch
from cudascope.model.launches.limits import Limits
from cudascope.model.launches.trial import Trial
from cudascope.render.tuning import render_tuning, trial_line
from cudascope.tui.dialogs.copy import offer_exports
from cudascope.tui.dialogs.task import Show, Task
from cudascope.tui.panes.pane import Pane


def tune_kernel(pane: Pane, launch: Launch, gpu: Gpu) -> None:
    def search(on_trial: OnTrial) -> TuneResult:
        subject = KernelSubject(pane.bench, predict(pane.bench, launch, gpu))
        return tune(subject, Tuning(), on_trial)

    open_tuning(pane.app, launch.name, search, pane.rerun_with)


def open_tuning(
    app: App[Any],
    name: str,
    search: Callable[[OnTrial], TuneResult],
    apply: Callable[[Limits], object],
) -> None:
    """Opens a dialog that runs `search`, and then offers to apply or copy the limits found."""
    lines: list[Text] = []

    def work(show: Show) -> TuneResult:
        def on_trial(trial: Trial) -> None:
            lines.append(trial_line(len(lines) + 1, trial))
            show(Group(*lines, Text("… trying; Esc stops", "yellow")))

        return search(on_trial)

    def draw(result: TuneResult) -> RenderableType:
        answer = render_tuning(
            result, lambda fix: "f" if fix.change and fix.change.limits else None
        )
        return Group(answer, Text("\nTrials", "bold"), *lines)

    def use(result: TuneResult) -> None:
        dialog.dismiss()
        apply(result.search.limits)

    def copy(result: TuneResult) -> None:
        offer_exports(app, result.asked | result.search.limits, result.program)

    dialog = Task(
        f"Tune {name}",
        work,
        draw,
        {"f": ("applies and reruns", use), "y": ("copies", copy)},
        keys_apply=lambda result: bool(result.search.limits),
    )
    app.push_screen(dialog)
