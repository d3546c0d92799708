"""Builds the app, and sets its initial state from the command line and cudascope.toml."""

import os
from pathlib import Path

from msgspec.structs import replace

from cudascope.actions.devices import target_gpu
from cudascope.actions.launch.captured import captured_launches
from cudascope.actions.launch.lookup import known_launches
from cudascope.actions.report.baselines import load_baseline
from cudascope.actions.report.offers import offered_targets
from cudascope.actions.report.targets import Targets
from cudascope.actions.settings import load_settings
from cudascope.actions.workbench import Workbench
from cudascope.model.launches.limits import Limits
from cudascope.model.launches.shape import Dim3, with_given_block
from cudascope.model.problems import ProblemError
from cudascope.tui.app import Cudascope
from cudascope.tui.dialogs.confirm import Confirm
from cudascope.tui.panes.pane import Noticed
from cudascope.tui.runs import KnownCapture
from cudascope.tui.settings_sync import apply_settings
from cudascope.tui.state import State
from cudascope.tui.widgets.bars import PURPOSE


def launch_named(paths: tuple[str, ...]) -> str | None:
    """Returns the example or saved launch that the command line names, or None.

    `paths` are the positional arguments. For `cudascope recursion`, the result is "recursion",
    unless a file of that name exists.
    """
    if len(paths) != 1 or Path(paths[0]).exists():
        return None
    return paths[0] if paths[0] in known_launches() | load_settings().launches else None


def open_app(
    bench: Workbench,
    targets: Targets,
    *,
    gpu: str | None = None,
    device: int | None = None,
    block: Dim3 | None = None,
    baseline: str | None = None,
    limits: Limits | None = None,
    trusted: bool = False,
    ascii_only: bool = False,
) -> Cudascope:
    """Builds the app from the command line's options and cudascope.toml, and returns it."""
    saved, named = load_settings(), launch_named(targets.paths)
    given = replace(targets, paths=()) if named else targets
    if named:
        own = saved.launches.get(named)
        paths = dict.fromkeys([*saved.targets, os.path.relpath(own.source.path)]) if own else ()
        saved = replace(saved, targets=tuple(paths), build=())
    state = State(launches=known_launches(given.flags), limits=saved.limits | (limits or {}))
    targets, question = apply_settings(saved, given, state, trusted=trusted)
    if named in state.launches or targets.are_examples:
        first = next((name for name in (named, *saved.launches) if name in state.launches), None)
        state.choose(first or next(iter(state.launches)))
    if state.program and not named:
        state.tab = "program"
    for launch, symbol in reversed(captured_launches(targets.paths)):
        state.choose_capture(launch, KnownCapture(symbol), [])
    if block:
        state.shape = with_given_block(state.shape, block)
    if gpu is not None or device is not None:
        state.gpu = target_gpu(gpu, device)
    if baseline is not None:
        state.baseline = load_baseline(Path(baseline))
    app = Cudascope(bench, targets, state, ascii_only=ascii_only)

    def trust() -> None:
        try:
            app.follow(apply_settings(saved, given, state, trusted=True)[0])
        except ProblemError as problem:
            app.post_message(Noticed(str(problem)))

    def decline() -> None:
        if named and named not in state.launches:
            without = f"the saved launch {named} and its flags"
        else:
            without = "the saved commands and flags"
        app.post_message(Noticed(f"Opened without {without}. --trust allows them."))

    if question:
        # cudascope.toml has commands that the user has not yet trusted.
        app.opening_dialog = Confirm("Saved commands", question, trust, decline)
    elif targets.are_examples and not (named or state.program) and (offers := offered_targets()):
        # There is nothing to open, so offer the current folder's builds and files.
        app.opening_dialog = app.opener(f"cudascope: {PURPOSE}", offers)
    return app
