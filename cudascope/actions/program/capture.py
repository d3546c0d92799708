"""Captures one launch of a user's program."""

import os
import re
import shutil
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from cudascope.actions.program.runner import Attached, Captured, Watching, run_once
from cudascope.actions.workbench import Workbench
from cudascope.gpu.hook.capturing import Capturing, Wanted
from cudascope.model.launches.capture import Capture
from cudascope.model.launches.limits import Limits
from cudascope.model.launches.program import Program
from cudascope.model.launches.run import ProcessRecord, Run
from cudascope.model.problems import BadInputError, ProblemError
from cudascope.readers.binaries.captures import is_capture
from cudascope.system.storage import check_writable, commit, draft_of, require_room

__all__ = ["Wanted"]

_MOST_RETRIES = 8
_LEAST_HANG_SECONDS = 1.0


class Taken(Struct, frozen=True):
    """The result of trying to capture a launch: the saved capture, or why there is none."""

    path: Path
    capture: Capture | None
    size: int = 0  # of the file
    why_none: str | None = None


def wanted_launch(text: str, path: str) -> Wanted:
    """Parses the value of `--capture`, KERNEL[@N], into a request to save that launch at `path`.

    Raises if the text is malformed, or if a capture can't be written to `path`.
    """
    kernel, _, count = text.strip().rpartition("@") if "@" in text else (text.strip(), "", "1")
    if not kernel or not re.fullmatch(r"[1-9][0-9]{0,17}", count):
        raise BadInputError(f"--capture {text}: write KERNEL, or KERNEL@N with N from 1")
    check_destination(Path(path))
    return Wanted(kernel=kernel, path=Path(path), nth=int(count))


def check_destination(path: Path) -> None:
    check_writable(path)
    if path.exists() and path.stat().st_size and not is_capture(path):
        raise BadInputError(f"{path} is not a capture, so it won't be replaced")


def culprit_launch(process: ProcessRecord, path: Path) -> Wanted | None:
    """Returns a request to capture the failed launch when the program is rerun.

    Returns None if that launch is unknown or can't be captured, as with a copy or a graph.
    """
    seen = process.culprit
    if seen is None or seen.in_graph or seen.transfer or not seen.kernel.symbol:
        return None
    return Wanted(
        kernel=seen.kernel.symbol,
        path=path,
        from_launch=seen.number or 0,
        rank=process.rank,
        retries=0 if seen.code else min(_MOST_RETRIES, seen.count - 1),
        timeout=max(_LEAST_HANG_SECONDS, seen.seconds) if process.stopped else None,
    )


def run_capturing(
    bench: Workbench,
    program: Program,
    limits: Limits,
    streams: Attached | Captured,
    wanted: Wanted,
    *,
    kernels: bool = False,
) -> tuple[Run, Taken]:
    """Runs the program once, and captures the wanted launch on the way."""
    sources = (*wanted.sources, *([Path(program.source.path)] if program.source else []))
    capturing = Capturing(replace(wanted, sources=sources), program.typed)
    run = run_once(bench, program, limits, streams, Watching(kernels=kernels), capturing)
    if capturing.saved is None:
        return run, Taken(wanted.path, None, why_none=run.why_unobserved or capturing.why_none)
    return run, Taken(wanted.path, capturing.saved, os.path.getsize(wanted.path))  # noqa: PTH202


def take_capture(
    bench: Workbench, program: Program, limits: Limits, streams: Captured, wanted: Wanted
) -> Capture:
    """Runs the program until the wanted launch is captured, and returns the capture.

    Raises ProblemError if nothing was captured.
    """
    _, taken = run_capturing(bench, program, limits, streams, replace(wanted, stop=True))
    if taken.capture is None:
        raise ProblemError(taken.why_none)
    return taken.capture


def keep_capture(temporary: Path, path: Path) -> None:
    """Copies a temporary capture to `path` atomically, so that no partial file appears there."""
    check_destination(path)
    with draft_of(path, private=True) as (file, real):
        require_room(real, temporary.stat().st_size)
        with temporary.open("rb") as source:
            shutil.copyfileobj(source, file)
        commit(file, real)
