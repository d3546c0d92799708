"""Loads, applies and saves the current folder's cudascope.toml.

The file may come from a cloned repository, so nothing in it runs without the user's consent.
"""

import os
import re
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from cudascope.actions.options import ProjectOptions
from cudascope.compiler.flags import Flags
from cudascope.model.launches.limits import LIMITS, describe_limits
from cudascope.model.problems import BadInputError
from cudascope.model.settings import SETTINGS_FILE, Settings

Notify = Callable[[str], object]  # shows the user one line

# The nvcc flags that are safe without --trust. Any other flag may name a program to run, or reach
# the shell that nvcc runs its steps in.
_HARMLESS_FLAG = (
    r"-I[\w .,/+-]+"
    r"|-(?:[DUO]|(?:isystem|include|std|rdc|maxrregcount|arch|code|gencode)=)[\w.,/+=-]+"
    r"|--?(?:default-stream|ftz|fmad|prec-div|prec-sqrt)=[\w-]+"
    r"|--?(?:[gGw]|lineinfo|use_fast_math|expt-[\w-]+|extended-lambda)"
    r"|-Xptxas=-(?:v|O\d)|-Xcompiler=-(?:fPIC|fopenmp|Wall|Wextra)"
)


def load_settings() -> Settings:
    if not os.path.lexists(SETTINGS_FILE):
        return Settings()
    from cudascope.project.config import read_settings  # 4 ms, needed only with the file

    return read_settings(Path())


def save(**changes: Any) -> None:
    from cudascope.project.config import save_settings  # as in load_settings

    save_settings(Path(), changes)


def with_saved(
    given: ProjectOptions,
    saved: Settings,
    notify: Notify,
    *,
    compiles: bool,
    limit_keys: Collection[str] = LIMITS,
) -> ProjectOptions:
    """Fills in the flags and limits that the user left out, using the values in cudascope.toml.

    Flags are taken only if `compiles` is true, and limits only if they are in `limit_keys`. The
    user is told which values were taken.

    Raises if a saved flag would make nvcc run another program, unless --trust was given.
    """
    used = []
    if compiles and saved.flags and not given.flags:
        given = replace(given, flags=trusted_flags(saved.flags, trust=given.trust))
        used.append(saved.flags)
    limits = {k: n for k, n in saved.limits.items() if k in limit_keys and k not in given.limits}
    if limits:
        both = given.limits | limits
        given = replace(given, limits={key: both[key] for key in LIMITS if key in both})
        used.append(describe_limits(limits))
    if used:
        notify(f"From {SETTINGS_FILE}: {'; '.join(used)}")
    return given


def trusted_flags(flags: str, *, trust: bool) -> str:
    """Returns `flags` unchanged, but raises if they may run a program and --trust was not given."""
    if may_run_programs(flags) and not trust:
        raise BadInputError(
            f"{SETTINGS_FILE} has flags that may run a program: {flags}. --trust allows them"
        )
    return flags


def allow_saved_command(command: str, notify: Notify, *, trust: bool) -> None:
    """Tells the user that a command from cudascope.toml will run. Raises unless `trust` is set."""
    if not trust:
        raise BadInputError(f"{SETTINGS_FILE} says to run: {command}. --trust allows that")
    notify(f"From {SETTINGS_FILE}: {command}")


def may_run_programs(flags: str) -> bool:
    return not all(re.fullmatch(_HARMLESS_FLAG, word) for word in Flags.parse(flags).words)
