"""Reads and saves cudascope.toml, which holds a project's targets, flags, limits and launches."""

import os
import shlex
from collections.abc import Mapping, MutableMapping
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from cudascope.compiler.flags import Flags
from cudascope.model.launches.launch import SOURCE_SUFFIXES, Launch
from cudascope.model.launches.program import Program, split_command
from cudascope.model.problems import BadInputError
from cudascope.model.settings import SETTINGS_FILE, Settings
from cudascope.model.sizes import MIB
from cudascope.project.launches import SavedLaunch, read_limits, written_limits
from cudascope.system.storage import read_at_most, write_atomically

FORMAT = 1
LARGEST_FILE = MIB


class _Written(Struct, forbid_unknown_fields=True, omit_defaults=True):
    """The contents of cudascope.toml as plain TOML values, before they are parsed into Settings."""

    format: int = FORMAT
    targets: str | tuple[str, ...] = ()
    flags: str = ""
    build: str = ""
    program: str = ""
    # These entries are parsed one at a time, so that an error message can name the bad one.
    limits: dict[str, Any] = {}
    launches: dict[str, Any] = {}


def read_settings(folder: Path) -> Settings:
    return _parse(_text(folder / SETTINGS_FILE), folder)


def save_settings(folder: Path, changes: Mapping[str, Any]) -> None:
    """Saves `changes` to the folder's cudascope.toml, keeping the user's formatting.

    The keys are fields of `Settings`. Launches are added to those in the file, and any other field
    is replaced.
    """
    import tomlkit  # slow to import, and only saving needs it

    path = folder / SETTINGS_FILE
    text = _text(path)
    old = _parse(text, folder)
    new = msgspec.structs.replace(old, **changes)
    new = msgspec.structs.replace(new, launches=old.launches | new.launches)
    document = tomlkit.parse(text.replace("\r\n", "\n"))
    document.setdefault("format", FORMAT)
    _update(document, _as_written(old, folder, old.flags), _as_written(new, folder, old.flags))
    edited = tomlkit.dumps(document).replace("\n", "\r\n" if "\r\n" in text else "\n")
    _parse(edited, folder)  # never leave a file that would not open
    write_atomically(path, edited.encode())


def _text(path: Path) -> str:
    if not os.path.lexists(path):
        return ""
    if not path.is_file():
        raise BadInputError(f"can't read {SETTINGS_FILE}: it is not a file, or a link to one")
    try:
        return read_at_most(path, LARGEST_FILE, SETTINGS_FILE).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise BadInputError(f"{SETTINGS_FILE} is not UTF-8 text") from None


def _parse(text: str, folder: Path) -> Settings:
    try:
        table = msgspec.toml.decode(text)
        if (found := table.get("format", FORMAT)) != FORMAT:
            is_newer = isinstance(found, int) and found > FORMAT
            cure = "upgrade cudascope" if is_newer else f"write format = {FORMAT}"
            raise BadInputError(
                f"it has format {found!r}, and this cudascope reads format {FORMAT}; {cure}"
            )
        if "\\x00" in repr(table).replace("\\\\", ""):
            raise BadInputError("it holds a NUL character")
        written = msgspec.convert(table, _Written)
        Flags.parse(written.flags)
        targets = [written.targets] if isinstance(written.targets, str) else written.targets
        return Settings(
            tuple(map(os.path.expanduser, targets)),
            written.flags,
            split_command(written.build),
            Program.parse(written.program, written.flags) if written.program else None,
            read_limits(written.limits),
            {
                name: _launch(name, each, folder, written.flags)
                for name, each in written.launches.items()
            },
        )
    except (ValueError, RecursionError, msgspec.DecodeError, BadInputError) as error:
        raise BadInputError(f"{SETTINGS_FILE}: {error}") from None


def _launch(name: str, table: object, folder: Path, project_flags: str) -> Launch:
    try:
        saved = msgspec.convert(table, SavedLaunch)
        Flags.parse(saved.flags)
        if not saved.flags and saved.file.endswith(SOURCE_SUFFIXES):
            saved.flags = project_flags
        return saved.to_launch(name, folder)
    except (msgspec.ValidationError, BadInputError) as error:
        raise BadInputError(f"launch {name}: {error}") from None


def _as_written(settings: Settings, folder: Path, flags_before: str) -> dict[str, Any]:
    launches = {name: SavedLaunch.of(each, folder) for name, each in settings.launches.items()}
    for launch in launches.values():
        if launch.flags in (settings.flags, flags_before):  # so it inherits the project's flags
            launch.flags = ""
    written = _Written(
        FORMAT,
        settings.targets,
        settings.flags,
        shlex.join(settings.build),
        str(settings.program or ""),
        written_limits(settings.limits),
        launches,
    )
    try:
        table: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(written))
    except UnicodeEncodeError:
        raise BadInputError(f"{SETTINGS_FILE} can't hold a name that is not UTF-8") from None
    return table


def _update(
    table: MutableMapping[str, Any], old: Mapping[str, Any], new: Mapping[str, Any]
) -> None:
    """Edits a TOML table in place, from the `old` values to the `new` ones.

    Unchanged keys keep their comments and formatting.
    """
    for key in {**old, **new}:
        before, after = old.get(key), new.get(key)
        if before == after:
            continue
        if isinstance(table.get(key), MutableMapping):
            _update(table[key], before or {}, after or {})
        elif isinstance(table.get(key), list) and isinstance(after, list):
            _update_list(table[key], before or [], after)
        elif after is None:
            table.pop(key, None)
        else:
            table[key] = after


def _update_list(items: list[Any], old: list[Any], new: list[Any]) -> None:
    """Edits a TOML list in place, so that the comments between its lines stay."""
    for at in reversed(range(len(old))):
        if old[at] not in new:
            del items[at]
    for at, each in enumerate(new):
        if at == len(items):
            items.append(each)
        elif items[at] != each:
            items.insert(at, each)
    del items[len(new) :]
