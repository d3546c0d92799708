"""Finds the program that a user names, or the one saved in cudascope.toml."""

import os

from cudascope.actions.options import ProjectOptions
from cudascope.actions.settings import Notify, allow_saved_command, load_settings, with_saved
from cudascope.model.launches.launch import Source
from cudascope.model.launches.program import Program, join_command
from cudascope.model.problems import BadInputError


def find_program(
    file: str | None,
    command: tuple[str, ...],
    given: ProjectOptions,
    notify: Notify,
) -> tuple[Program, ProjectOptions]:
    """Returns the program to run and its options.

    Whatever the user left out comes from cudascope.toml: the program, the flags or the limits.
    """
    saved = load_settings()
    if file is None and not command:
        if saved.program is None:
            raise BadInputError("name a program after --, as in: -- ./app args; or a FILE.cu")
        allow_saved_command(str(saved.program), notify, trust=given.trust)
        command, source = saved.program.command, saved.program.source
        file = source.path if source else None
    given = with_saved(given, saved, notify, compiles=file is not None)
    if file is None:
        return Program(command), given
    if not file.endswith(".cu"):
        example = join_command(["--", file])
        raise BadInputError(f"{file} is not a .cu file. A program goes after --, as in: {example}")
    if not os.path.isfile(file):  # noqa: PTH113 (Path.is_file raises for an overlong name)
        raise BadInputError(f"{file}: {'not a' if os.path.exists(file) else 'no such'} file")  # noqa: PTH110
    return Program(command, Source(file, given.flags)), given
