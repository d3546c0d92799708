"""Opens dialogs that show more about the selected kernel, such as where it spills."""

import os
import shlex
from collections.abc import Sequence
from functools import partial

from msgspec.structs import replace
from rich.text import Text

from cudascope.actions.kernel.other_gpus import on_other_gpus
from cudascope.actions.kernel.spills import SpillSite, spill_sites
from cudascope.actions.kernel.verdict import Row
from cudascope.actions.kernel.what_if import what_if
from cudascope.actions.launch.edits import current_code
from cudascope.actions.launch.lookup import launch_among, launch_of_row
from cudascope.actions.report import baselines
from cudascope.model.kernels.kernel import Kernel, Place
from cudascope.model.kernels.names import fit_name, short_name
from cudascope.model.launches.launch import Launch
from cudascope.model.launches.shape import with_given_block
from cudascope.render.kernel.other_gpus import render_other_gpus
from cudascope.render.kernel.spills import render_spills
from cudascope.tui.dialogs.copy import Copy
from cudascope.tui.dialogs.measuring import (
    Tried,
    WhatIfDialog,
    lines_to_copy,
    open_largest,
    try_variants,
)
from cudascope.tui.dialogs.picker import Choice, Picker
from cudascope.tui.dialogs.prompt import Prompt
from cudascope.tui.dialogs.sass import SassDialog
from cudascope.tui.dialogs.task import Task
from cudascope.tui.editor import edit_one_of
from cudascope.tui.panes.launch_form import KERNEL_HINT
from cudascope.tui.panes.pane import Pane
from cudascope.tui.state import State


def try_register_caps(pane: Pane, row: Row, captured: Launch | None = None) -> None:
    """Opens the "what if" dialog, which tries this kernel with different register caps.

    Each variant is timed if this machine can launch it, and is otherwise only compiled. Pass a
    `captured` launch to time the variants on real data.
    """
    state = pane.state
    launch, gpu = _launch_of(state, row), state.local_gpu
    # Use the kernel's source if it is known, since trying launch bounds needs a recompile.
    if captured:
        code = current_code(captured, state.report.kernels, state.sources, state.program)
        launch = replace(captured, source=code or captured.source)
    on_gpu = (launch, gpu) if gpu and launch.source.path and not state.program_running else None
    compile_only = partial(what_if, pane.bench, row.kernel, state.sources, row.gpu, row.shape)

    def copy(tried: Tried) -> None:
        copying = [
            (Text(label), partial(pane.app.push_screen, Copy(code, "launch-bounds.inc")))
            for label, code in lines_to_copy(tried)
        ]
        _choose(pane, "Copy which line?", copying)

    def sweep_again(arguments: dict[str, str]) -> None:
        kept = replace(state.launches.get(launch.name, launch), arguments=arguments)
        state.update(launches=state.launches | {launch.name: kept})
        try_register_caps(pane, row)

    def start() -> None:
        work = partial(try_variants, pane.bench, on_gpu, compile_only)
        heading = f"What if: {fit_name(row.kernel.symbol)}"
        pane.app.push_screen(WhatIfDialog(heading, work, copy, sweep_again))

    if on_gpu:
        pane.confirm_memory_use(start)
    else:
        start()


def _launch_of(state: State, row: Row) -> Launch:
    """Returns a launch of the row's kernel, with the row's grid and block and the current limits.

    Any arguments that the user set in the Launch tab are kept. A captured launch keeps its own grid
    and block.
    """
    fresh = launch_of_row(row.kernel, state.report.kernels, state.sources)
    launch = state.launches.get(fresh.name, fresh)
    if launch.capture:
        return state.launch if state.launch and state.chosen == launch.name else launch
    if fresh.source.bundled:
        examples = [*filter(None, [state.launch]), *state.launches.values()]
        launch = next((e for e in examples if e.source.path == fresh.source.path), launch)
    return replace(launch, shape=with_given_block(row.shape, row.shape.block), limits=state.limits)


def find_largest_value(pane: Pane, _: Row) -> None:
    launch, gpu = pane.state.launch, pane.state.local_gpu
    if launch and gpu:
        pane.confirm_memory_use(partial(open_largest, pane, launch, gpu))
    else:
        pane.tell(pane.state.why_no_launch if launch else "Press x to pick an example.")


def find_spills(pane: Pane, row: Row) -> None:
    sources = pane.state.sources

    def edit(sites: list[SpillSite]) -> None:
        edit_one_of(pane, {Place(s.file, s.line): s.text for s in sites if s.file and s.text})

    pane.app.push_screen(
        Task(
            f"Where it spills: {fit_name(row.kernel.symbol)}",
            lambda *_: spill_sites(pane.bench, row.kernel, sources),
            render_spills,
            {"E e": ("opens $EDITOR at a line", edit)},
            lambda sites: any(site.text is not None for site in sites),
        )
    )


def show_sass(pane: Pane, row: Row) -> None:
    pane.app.push_screen(SassDialog(pane, row.kernel))


def compare_gpus(pane: Pane, row: Row) -> None:
    kernels, sources, gpu = pane.state.report.kernels, pane.state.sources, pane.state.gpu
    pane.app.push_screen(
        Task(
            f"On other GPUs: {fit_name(row.kernel.symbol)}",
            lambda *_: on_other_gpus(pane.bench, row.kernel, kernels, sources, row.shape, also=gpu),
            render_other_gpus,
        )
    )


def name_kernel(pane: Pane, row: Kernel | None) -> None:
    """Asks for a kernel name or a template instantiation, and opens it in the Launch tab."""
    state = pane.state
    sources = [each for each in state.sources if not each.bundled]
    if not sources:
        pane.tell("To instantiate a template, open its source: cudascope FILE.cu")
        return
    sources.sort(key=lambda source: source.path != (row and row.origin))

    def accept(text: str) -> None:
        launch = launch_among(sources, text)
        launch = state.launches.get(launch.name, launch)
        state.set_launch(replace(launch, shape=state.shape, limits=state.limits))
        pane.app.call_later(pane.app.run_action, "go('launch')")

    name = short_name(row.symbol) if row else ""
    pane.app.push_screen(Prompt("Kernel", name if "<" in name else "", accept, KERNEL_HINT))


def save_baseline(pane: Pane) -> None:
    def accept(name: str) -> None:
        baselines.save_baseline(os.path.expanduser(name), pane.state.report)  # noqa: PTH111
        pane.tell(f"Saved. To compare with it: --baseline {shlex.quote(name)}")

    hint = "overwrites an earlier baseline, but never another kind of file"
    pane.app.push_screen(Prompt("Save a baseline as", "cudascope-baseline.json", accept, hint))


def _choose(pane: Pane, heading: str, choices: Sequence[Choice]) -> None:
    """Lets the user pick one of `choices`. A sole choice is taken without asking."""
    if len(choices) == 1:
        choices[0][1]()
    elif choices:
        pane.app.push_screen(Picker(heading, choices))
