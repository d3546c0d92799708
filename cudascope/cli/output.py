"""Prints text, JSON and errors for the commands, and asks the user to confirm."""

import io
import locale
import os
import select
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from typing import TYPE_CHECKING, TextIO

import click
import msgspec

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer
    from rich.console import Console, RenderableType

JSON_FORMAT = 1
_WIDTH_WHEN_PIPED = 120
_ITEMS_AT_ONCE = 100

ascii_only = False  # set by --ascii


def print_json(**fields: object) -> None:
    """Prints `fields` as one JSON object, whose first key is the "format" version."""
    sys.stdout.buffer.writelines(_json_pieces(fields))
    print_utf8(b"}")


def _json_pieces(fields: dict[str, object]) -> Iterator[bytes]:
    """Yields the JSON object for `fields` in pieces. The caller must add the closing brace.

    A long list is encoded a slice at a time to save memory, since the JSON for a large library's
    kernels can take hundreds of MB.
    """
    yield b'{"format":%d' % JSON_FORMAT
    for key, value in fields.items():
        yield b",%b:" % encoded(key)
        if isinstance(value, list) and value:
            for start in range(0, len(value), _ITEMS_AT_ONCE):
                yield b"," if start else b"["
                yield encoded(value[start : start + _ITEMS_AT_ONCE])[1:-1]
            yield b"]"
        else:
            yield encoded(value)


def encoded(value: object) -> bytes:
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:  # a file name or an argument is not UTF-8
        import json

        return json.dumps(msgspec.to_builtins(value), ensure_ascii=False).encode(errors="replace")


def print_utf8(text: bytes) -> None:
    """Prints UTF-8 bytes and a newline to stdout, whatever the locale.

    It is for JSON and Markdown, which end up in files and web pages.
    """
    sys.stdout.buffer.writelines((text, b"\n"))
    sys.stdout.flush()


def print_lines(lines: Iterable[str], *, stderr: bool = False) -> None:
    """Prints preformatted lines directly, since Rich is too slow for a large table.

    The caller must already have removed unsafe control characters.
    """
    from cudascope.render.glyphs import to_ascii

    lines = map(to_ascii, lines) if needs_ascii() else lines
    (sys.stderr if stderr else sys.stdout).writelines(f"{line.rstrip()}\n" for line in lines)


def console(*, stderr: bool = False) -> "Console":
    from rich.console import Console  # slow to import, and JSON doesn't need it

    class RaisingConsole(Console):
        def on_broken_pipe(self) -> None:
            """Raises BrokenPipeError for the caller to handle.

            Rich's own version discards stdout and exits, even if only stderr was closed.
            """
            raise BrokenPipeError

    stream = sys.stderr if stderr else sys.stdout
    fixed = None if stream.isatty() or "COLUMNS" in os.environ else _WIDTH_WHEN_PIPED
    return RaisingConsole(file=stream, width=fixed, markup=False, highlight=False, emoji=False)


def needs_ascii() -> bool:
    """Whether to draw in ASCII only, because of --ascii or a locale that is not UTF-8."""
    # Python reports UTF-8 for the C locale and for a missing one, so LANG is checked instead.
    asked = os.environ.get("LANG") if sys.flags.utf8_mode and "LC_ALL" not in os.environ else None
    return ascii_only or "utf" not in (asked or locale.getencoding()).lower()


def show(*renderables: "RenderableType", stderr: bool = False, wrap: bool = True) -> None:
    """Prints Rich renderables, without control characters or trailing spaces."""
    from rich.segment import Segment, Segments

    from cudascope.render.glyphs import printable

    target = console(stderr=stderr)
    target.soft_wrap = True  # don't break a long line, which the user may want to copy
    options = target.options.update(no_wrap=not wrap, overflow=None if wrap else "ignore")
    for renderable in renderables:
        segments = printable(target.render(renderable, options), ascii_only=needs_ascii())
        for line in Segment.split_lines(segments):
            while line and not line[-1].text.strip():  # tables pad their lines
                line.pop()
            line[-1:] = [Segment(last.text.rstrip(), last.style) for last in line[-1:]]
            target.print(Segments([*line, Segment.line()]), crop=False)


def note(message: str) -> None:
    show(message, stderr=True, wrap=False)


def save_and_tell(**changes: object) -> None:
    """Saves `changes` to cudascope.toml, and prints which were saved. Empty values are skipped."""
    from cudascope.actions import settings
    from cudascope.model.settings import SETTINGS_FILE

    kept = {name: value for name, value in changes.items() if value}
    settings.save(**kept)
    note(f"Saved to {SETTINGS_FILE}: {', '.join(kept) or 'nothing new'}.")


def confirm(warning: str | None) -> None:
    """Prints `warning` and asks whether to go on. Raises click.Abort if the user says no.

    It does nothing if there is no warning, and asks nothing if there is no terminal.
    """
    if warning:
        note(warning)
        if os.isatty(0) and os.isatty(2):
            click.confirm("Go on?", abort=True, err=True)


def fail(message: str, exit_code: int, *, as_json: bool) -> int:
    """Prints a problem to stderr, and as JSON too if asked. Returns `exit_code`."""
    with suppress(OSError):  # the problem may be stdout itself
        if as_json:
            print_json(problem=message)
        sys.stdout.flush()
    with suppress(OSError):
        note(f"cudascope: {message}")
    return exit_code


def describe(error: Exception) -> str:
    if not isinstance(error, OSError):
        return str(error) or type(error).__name__
    where = f"{error.filename}: " if error.filename else ""
    return f"{where}{error.strerror or error}"


class _LossyFile(io.FileIO):
    """A file that ignores write errors. It drops the data, and stores the exception in `error`."""

    error: OSError | None = None

    def write(self, data: "ReadableBuffer", /) -> int:
        try:
            select.select([], [self], [])  # a program may have left it non-blocking
            return super().write(data) or 0
        except OSError as error:
            self.error = error
            return memoryview(data).nbytes


@contextmanager
def dropping_what_cannot_be_written() -> Iterator[None]:
    """Ignores failed writes to stdout and stderr during the `with` body, in every thread.

    If a write to stdout failed, for example on a full disk, it prints a note on stderr afterwards.
    """
    out, err = (_LossyFile(each.fileno(), "w", closefd=False) for each in (sys.stdout, sys.stderr))
    with _as_text(err, sys.stderr) as stderr, redirect_stderr(stderr):
        with _as_text(out, sys.stdout) as stdout, redirect_stdout(stdout):
            yield
        if out.error:
            note(f"cudascope: can't write to stdout: {describe(out.error)}")


def _as_text(file: io.FileIO, like: TextIO) -> TextIO:
    return io.TextIOWrapper(
        io.BufferedWriter(file), like.encoding, like.errors, line_buffering=True
    )
