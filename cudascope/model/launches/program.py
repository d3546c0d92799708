"""Defines `Program`, and converts between a command's list of words and its shell text."""

import os
import re
import shlex
from collections.abc import Iterable

from msgspec import Struct

from cudascope.model.launches.launch import Source
from cudascope.model.launches.limits import LIMITS, Limits
from cudascope.model.problems import BadInputError

_SHELL = ("bash", "-c")
_LITERAL = re.compile(r"""\\.|'[^']*'|"((?:\\.|[^"\\])*)\"""", re.S)
_SHELL_SYNTAX = re.compile(r"[|&;<>()$`*?\[{\n]|(?:^|\s)[~#]|^\s*\w+=")


def split_command(text: str) -> tuple[str, ...]:
    """Splits a command into words. Quotes work as in a shell, but nothing is expanded."""
    try:
        return tuple(shlex.split(text))
    except ValueError as error:
        raise BadInputError(f"can't read the command {text!r}: {error}") from None


def _needs_shell(text: str) -> bool:
    def unquoted(quoted: re.Match[str]) -> str:
        expands = re.search(r"[$`]", quoted[1] or "")
        return "$" if expands else "."

    return bool(_SHELL_SYNTAX.search(_LITERAL.sub(unquoted, text)))


def typed_command(text: str) -> tuple[str, ...]:
    """Splits a line typed at a prompt into words, wrapping it in `bash -c` if it needs a shell."""
    words = split_command(text)
    return (*_SHELL, text.strip()) if _needs_shell(text) else words


def as_typed(words: tuple[str, ...]) -> str:
    """Turns a command's words back into the line that a user would type.

    For example, ("bash", "-c", "a | b") becomes `a | b`. This is the inverse of `typed_command`.
    """
    return words[-1] if words[:-1] == _SHELL and _needs_shell(words[-1]) else shlex.join(words)


def join_command(words: Iterable[str]) -> str:
    """Joins words into a shell command, writing unprintable characters as $'...' escapes."""

    def quote(word: str) -> str:
        if word.isprintable():
            return shlex.quote(word)
        plain = set(range(32, 127)) - set(b"'\\")
        spelled = (chr(byte) if byte in plain else f"\\{byte:03o}" for byte in os.fsencode(word))
        return f"$'{''.join(spelled)}'"

    return " ".join(map(quote, words))


class Program(Struct, frozen=True):
    command: tuple[str, ...]  # with a `source`, only its arguments
    source: Source | None = None  # a .cu file with a main, to build with the probes

    @classmethod
    def parse(cls, text: str, flags: str) -> "Program":
        words = split_command(text)
        if not words:
            raise BadInputError("name a program, such as ./app, or a .cu file with a main")
        return cls(words[1:], Source(words[0], flags)) if words[0].endswith(".cu") else cls(words)

    @classmethod
    def from_typed(cls, text: str, flags: str) -> "Program":
        """Parses a command typed at a prompt, which may use shell syntax such as pipes."""
        program = cls.parse(text, flags)
        if not _needs_shell(text):
            return program
        if program.source:
            raise BadInputError("a .cu file takes plain arguments only; build it to use a shell")
        return cls(typed_command(text))

    @property
    def typed(self) -> str:
        return str(self) if self.source else as_typed(self.command)

    def __str__(self) -> str:
        return shlex.join((self.source.path, *self.command) if self.source else self.command)

    def command_line(self, verb: str, limits: Limits, *options: str) -> str:
        """Returns the command line for `cudascope VERB` on this program, with these limits."""
        words = ["cudascope", verb, *options]
        for key, value in limits.items():
            words += [LIMITS[key].flag, str(value)]
        if self.source:
            if self.source.flags:
                words.append(f"--nvcc-flags={self.source.flags}")
            path = self.source.path
            words.append(f"./{path}" if path.startswith("-") else path)
        return join_command(words + (["--", *self.command] if self.command else []))
