"""The files, folders or build command that a report covers, and the feeds that read them."""

import os
import shlex
import stat
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from cudascope.actions.options import ProjectOptions
from cudascope.actions.report.feeds.feed import Feed
from cudascope.actions.settings import (
    Notify,
    allow_saved_command,
    load_settings,
    may_run_programs,
    with_saved,
)
from cudascope.actions.workbench import Workbench
from cudascope.compiler.flags import Flags
from cudascope.model.launches.launch import SOURCE_SUFFIXES, Launch, Source
from cudascope.model.launches.program import as_typed
from cudascope.model.problems import BadInputError
from cudascope.readers.binaries import is_binary

if TYPE_CHECKING:
    from cudascope.actions.report.feeds.sources import SourceFeed

STDIN = "-"


class Targets(Struct, frozen=True):
    """The files, folders and build command to report on. With none, the examples are used."""

    paths: tuple[str, ...] = ()
    flags: str = ""
    command: tuple[str, ...] = ()  # a build to run
    stdin: int = 0  # the descriptor that "-" stands for

    @property
    def are_examples(self) -> bool:
        return not (self.paths or self.command)

    @property
    def title(self) -> str:
        names = ["standard input" if path == STDIN else path for path in self.paths]
        names += [as_typed(self.command)] if self.command else []
        return "examples" if self.are_examples else ", ".join(names)

    def sources(self) -> list[Source]:
        """Returns the source files and examples among the targets.

        Raises if any target is missing.
        """
        Flags.parse(self.flags)
        if self.are_examples:
            return [each.source for each in self._launches().values() if each.source.bundled]
        return [source for path in dict.fromkeys(self.paths) if (source := self.source_at(path))]

    def source_at(self, path: str) -> Source | None:
        """Returns the source file or example that `path` names, or None for any other target."""
        if path != STDIN and not os.path.lexists(path) and (example := self._launches().get(path)):
            return example.source
        is_source = stat.S_ISREG(_mode(path)) and path.endswith(SOURCE_SUFFIXES)
        return Source(path, self.flags) if is_source else None

    def _launches(self) -> Mapping[str, Launch]:
        from cudascope.actions.launch.lookup import known_launches  # would add 5 ms to each report

        return known_launches(self.flags)


def resolve_targets(
    paths: tuple[str, ...],
    build: tuple[str, ...],
    given: ProjectOptions,
    notify: Notify,
    limit_keys: Collection[str] = (),
) -> tuple[Targets, ProjectOptions]:
    """Returns the targets and options to use, with defaults from cudascope.toml.

    `limit_keys` names the limits, such as "stack", that may be taken from that file.
    """
    saved = load_settings()
    if not (paths or build):
        paths, build = saved.targets, saved.build
        if build:
            allow_saved_command(shlex.join(build), notify, trust=given.trust)
    compiles = any(path.endswith(SOURCE_SUFFIXES) for path in paths)
    given = with_saved(given, saved, notify, compiles=compiles, limit_keys=limit_keys)
    return Targets(paths, given.flags, build), given


class Feeds(Struct, frozen=True):
    sources: "SourceFeed | None"
    files: list[Feed]  # logs, pipes, binaries and folders
    build: Feed | None

    @property
    def all(self) -> list[Feed]:
        return [feed for feed in (self.sources, *self.files, self.build) if feed]


def open_feeds(
    bench: Workbench, targets: Targets, arch: str | None, *, attached: bool = False
) -> Feeds:
    """Makes the feeds that read the targets. Sources are compiled for `arch`."""
    # Import each feed only if needed. Importing all would double the time of a report on a cubin.
    source_feed = build_feed = None
    if sources := targets.sources():
        from cudascope.actions.report.feeds.sources import SourceFeed

        source_feed = SourceFeed(bench, sources, arch)
    others = (path for path in dict.fromkeys(targets.paths) if not targets.source_at(path))
    files = [_feed_of(path, targets.stdin) for path in others]
    if targets.command:
        from cudascope.actions.report.feeds.builds import BuildFeed

        build_feed = BuildFeed(targets.command, Path.cwd(), attached=attached)
    return Feeds(source_feed, files, build_feed)


def _mode(path: str) -> int:
    """Returns the file's `st_mode`, treating "-" as a pipe. Raises if there is no such file."""
    try:
        return stat.S_IFIFO if path == STDIN else os.stat(path).st_mode  # noqa: PTH116 (Path("") is ".")
    except OSError as error:
        _refuse_saved_launch(path)
        raise BadInputError(
            f"{path or repr(path)}: {(error.strerror or 'unreadable').lower()}"
        ) from None


def _refuse_saved_launch(name: str) -> None:
    """Raises with a hint if the user gave a saved launch's name where a file is needed."""
    if launch := load_settings().launches.get(name):
        flags, command = launch.source.flags, shlex.join(["cudascope", "launch", name])
        if may_run_programs(flags):
            command += f" --trust, which allows its flags although they may run a program: {flags}"
        raise BadInputError(
            f"{name} is a saved launch, and a file is needed here, such as {launch.source.path}. "
            f"To launch it, run {command}"
        )


def _feed_of(name: str, stdin: int) -> Feed:
    """Returns the feed for a target that needs no compiling: a pipe, folder, binary or log."""
    path, mode = Path(name), _mode(name)
    try:
        if stat.S_ISFIFO(mode):
            from cudascope.actions.report.feeds.logs import PipeFeed

            if name == STDIN:
                return PipeFeed(stdin, "standard input")
            return PipeFeed(os.open(path, os.O_RDONLY | os.O_NONBLOCK), name)
        if not (stat.S_ISDIR(mode) or stat.S_ISREG(mode)):
            raise BadInputError(f"{name} is not a file, a folder or a pipe")
        if stat.S_ISREG(mode) and name.lower().endswith(SOURCE_SUFFIXES):
            raise BadInputError(f"{name}: a source file's suffix must be in lower case")
        if stat.S_ISDIR(mode) or is_binary(path):
            from cudascope.actions.report.feeds.binaries import BinaryFeed

            return BinaryFeed(path)
    except OSError as error:
        raise BadInputError(f"can't read {name}: {error.strerror}") from None
    from cudascope.actions.report.feeds.logs import LogFeed

    return LogFeed(path)
