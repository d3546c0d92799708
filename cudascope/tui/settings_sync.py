"""Loads cudascope.toml into the app's state, and saves the state to it."""

import shlex
from typing import Any

from msgspec.structs import replace

from cudascope.actions import settings
from cudascope.actions.report.targets import STDIN, Targets
from cudascope.model.launches.launch import Launch
from cudascope.model.launches.shape import Shape
from cudascope.model.settings import SETTINGS_FILE, Settings
from cudascope.tui.state import State


def apply_settings(
    saved: Settings, given: Targets, state: State, *, trusted: bool
) -> tuple[Targets, str]:
    """Puts the saved settings in the state, except where the command line overrides them.

    Unless `trusted` is set, it skips the build command, and any nvcc flags or saved launches that
    could run another program.

    Returns the targets to watch, and a question asking the user to allow the skipped settings. The
    question is "" if nothing was skipped.
    """
    held_back: list[str] = []

    def allowed(flags: str) -> bool:
        risky = not trusted and settings.may_run_programs(flags)
        if risky:
            held_back.append(f"nvcc {flags}")
        return not risky

    targets = given
    if given.are_examples:
        targets = replace(given, paths=saved.targets, command=saved.build if trusted else ())
        if saved.build and not trusted:
            held_back.append(shlex.join(saved.build))
    flags = given.flags or (saved.flags if allowed(saved.flags) else "")
    if not targets.are_examples:
        targets = replace(targets, flags=flags)
    program = saved.program
    if program and program.source:
        program = replace(program, source=replace(program.source, flags=flags))
    launches = {name: each for name, each in saved.launches.items() if allowed(each.source.flags)}
    state.update(
        flags=flags,
        sources=targets.sources(),
        launches=state.launches | launches,
        saved_names=frozenset(launches),
        program=program,
        settings=replace(saved, program=program),
    )
    commands = "\n".join(f"  {line}" for line in dict.fromkeys(held_back))
    return targets, commands and f"{SETTINGS_FILE} asks to run:\n\n{commands}\n\nAllow that?"


def save_settings(state: State, targets: Targets) -> str:
    """Saves the user's limits, flags, commands and edited launch. Returns a notice naming them."""
    launch = state.launch
    # A saved launch's own limits are written under that launch, not as the project's limits.
    own = state.launches[launch.name].limits if launch and launch.name in state.saved_names else {}
    project = {key: n for key, n in state.settings.limits.items() if key in own}
    shared = {key: n for key, n in state.limits.items() if key not in own}
    changes: dict[str, Any] = {"limits": project | shared}
    if paths := tuple(path for path in targets.paths if path != STDIN):
        changes["targets"] = paths
    if targets.command:
        changes["build"] = targets.command
    if (state.flags or state.flags_edited) and not targets.are_examples:
        changes["flags"] = state.flags
    if state.program:
        changes["program"] = state.program
    if launch and _worth_saving(launch, state):
        limits = {key: n for key, n in state.limits.items() if key in own}
        changes["launches"] = {launch.name: replace(launch, limits=limits)}
    on_file = settings.load_settings()
    settings.save(**_edits(changes, state.settings, on_file))
    written = changes.get("launches", {})
    state.update(
        launches=state.launches | written,
        saved_names=state.saved_names.union(written),
        settings=replace(
            state.settings, **(changes | {"launches": state.settings.launches | written})
        ),
    )
    named = ", ".join(name for name, value in changes.items() if value or name == "flags")
    return f"Saved to {SETTINGS_FILE}: {named or 'the default limits'}."


def _edits(wanted: dict[str, Any], before: Settings, on_file: Settings) -> dict[str, Any]:
    """Returns the settings to write to cudascope.toml: those that the user changed in the TUI.

    `wanted` holds the TUI's settings, `before` the file's when the TUI read it, and `on_file` the
    file's now. Changed limits are merged with the file's. If the file is now empty or missing, all
    the TUI's settings are returned.
    """
    if on_file == Settings():
        return wanted
    # Writing unchanged settings would undo edits made to the file in the meantime.
    edits = {name: value for name, value in wanted.items() if value != getattr(before, name)}
    limits, was = wanted["limits"], before.limits
    edits["limits"] = {
        key: n for key, n in on_file.limits.items() if limits.get(key) == was.get(key)
    }
    edits["limits"] |= {key: n for key, n in limits.items() if n != was.get(key)}
    launches = wanted.get("launches", {}).items()
    edits["launches"] = {name: each for name, each in launches if each != before.launches.get(name)}
    return edits


def _worth_saving(launch: Launch, state: State) -> bool:
    """Whether the launch should go in cudascope.toml, because it was edited or is already there.

    Examples, temporary captures and kernels with no source are never saved.
    """
    source = launch.source
    if source.bundled or not source.path or state.has_temporary_capture:
        return False
    shape = Shape(block=launch.shape.block) if state.block_is_open else Shape()
    untouched = Launch(launch.name, source, launch.kernel, shape=shape, limits=launch.limits)
    untouched = replace(untouched, defined_in=launch.defined_in)
    # Flags that come from the user's build (`source.nvcc` is set) don't count as an edit.
    has_own_flags = not source.nvcc and source.flags not in ("", state.flags)
    return launch.name in state.saved_names or launch != untouched or has_own_flags
