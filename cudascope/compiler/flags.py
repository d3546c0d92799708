"""Parses and edits nvcc's command-line flags. Flags that it doesn't know pass through."""

import os
import re
import shlex
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from cudascope.model.problems import BadInputError

_LONG_NAMES = {
    "--include-path": "-I",
    "--system-include": "-isystem",
    "--pre-include": "-include",
    "--define-macro": "-D",
    "--undefine-macro": "-U",
    "--std": "-std",
    "--device-debug": "-G",
    "--generate-line-info": "-lineinfo",
    "--relocatable-device-code": "-rdc",
    "--maxrregcount": "-maxrregcount",
    "--gpu-architecture": "-arch",
    "--gpu-code": "-code",
    "--generate-code": "-gencode",
    "--ptxas-options": "-Xptxas",
    "--nvlink-options": "-Xnvlink",
    "--compiler-options": "-Xcompiler",
    "--linker-options": "-Xlinker",
    "--compiler-bindir": "-ccbin",
    "--options-file": "-optf",
    "--optimize": "-O",
    "--output-file": "-o",
    "--compile": "-c",
    "--device-c": "-dc",
    "--x": "-x",
    "--dependency-output": "-MF",
    "--dependency-target-name": "-MT",
    "--output-directory": "-odir",
    "--keep-dir": "-keep-dir",
}
_TAKE_A_VALUE = set(_LONG_NAMES.values()) - {"-G", "-lineinfo", "-c", "-dc"}
_ABOUT_OUTPUT = (
    *("-o", "-c", "-x", "-odir", "-keep-dir", "-MF", "-MT", "-MD", "-MMD", "-MP"),
    *("--generate-dependencies-with-compile", "--generate-nonsystem-dependencies-with-compile"),
    *(
        f"{dashes}{name}"
        for name in ("cubin", "fatbin", "ptx", "lib", "link", "shared", "run", "keep", "save-temps")
        for dashes in ("-", "--")
    ),
)
_NAME_PATHS = ("-I", "-isystem", "-include", "-ccbin", "-o")
_LINKED_SUFFIXES = (".o", ".a", ".so")
_GLUED = ("-I", "-D", "-U", "-O")
_TARGETS = ("-arch", "-code", "-gencode")


class Flag(Struct, frozen=True):
    name: str
    value: str | None = None

    @property
    def words(self) -> list[str]:
        if self.value is None:
            return [self.name]
        return [self.name + self.value] if self.name in _GLUED else [f"{self.name}={self.value}"]


class Flags(Struct, frozen=True):
    """An ordered list of nvcc flags. Long names are shortened, so --include-path becomes -I."""

    given: tuple[Flag, ...] = ()

    @classmethod
    def parse(cls, text: str) -> "Flags":
        try:
            return cls.of(shlex.split(text))
        except ValueError as error:
            raise BadInputError(f"can't read the flags {text!r}: {error}") from None

    @classmethod
    def of(cls, words: Iterable[str]) -> "Flags":
        return cls(tuple(_read(deque(words))))

    def __str__(self) -> str:
        return shlex.join(self.words)

    @property
    def words(self) -> list[str]:
        return [word for flag in self.given for word in flag.words]

    def values(self, *names: str) -> list[str]:
        return [flag.value or "" for flag in self.given if flag.name in names]

    def only(self, *names: str) -> "Flags":
        return Flags(tuple(flag for flag in self.given if flag.name in names))

    def without(self, *names: str) -> "Flags":
        return Flags(tuple(flag for flag in self.given if flag.name not in names))

    def setting(self, name: str, value: str | None = None) -> "Flags":
        """Returns a copy with the flag `name` set to `value`, and its earlier uses removed."""
        return Flags((*self.without(name).given, Flag(name, value)))

    @property
    def relocatable(self) -> bool:
        return self.values("-rdc")[-1:] == ["true"]

    @property
    def architectures(self) -> list[str]:
        named = re.findall(r"(?:sm|compute|lto)_(\d+[af]?)", " ".join(self.values(*_TARGETS)))
        return [f"sm_{number}" for number in dict.fromkeys(named)]

    @property
    def embed_only_cubins(self) -> bool:
        """Whether a build with these flags would embed cubins but no PTX or LTO code."""
        codes = [value.partition("code=")[2] for value in self.values("-gencode")]
        codes += self.values("-code")
        arch_alone = self.values("-arch") and not self.values("-code")
        return bool(codes) and not arch_alone and not re.search("compute_|lto_", " ".join(codes))

    @property
    def for_one_cubin(self) -> "Flags":
        """Returns these flags minus the ones that cudascope sets itself, such as -arch and -o."""
        return self.without(*_TARGETS, "-o", "-c")

    def from_folder(self, folder: Path) -> "Flags":
        """Returns these flags with their relative paths made absolute, starting from `folder`.

        An `-optf FILE` is also replaced by the flags in FILE.
        """
        return Flags(tuple(each for flag in self.given for each in _from_folder(flag, folder)))

    @property
    def files(self) -> list[str]:
        """Returns the input files. Only absolute paths count, so call `from_folder` first."""
        return [flag.name for flag in self.given if flag.name.startswith("/")]

    @property
    def for_device_code(self) -> "Flags":
        """Returns the flags that can affect device code, dropping input files, -o and the like."""
        linked = (flag.name for flag in self.given if flag.name.endswith(_LINKED_SUFFIXES))
        return self.without(*_ABOUT_OUTPUT, *self.files, *linked)


def _from_folder(flag: Flag, folder: Path) -> Iterable[Flag]:
    def anchored(name: str) -> str:
        """Returns `name` as an absolute path if it exists in `folder`, and otherwise unchanged."""
        return str(folder / name) if os.path.lexists(folder / name) else name

    names = (flag.value or "").split(",")
    if flag.name == "-optf":
        with suppress(OSError, BadInputError, RecursionError):  # an options file may include itself
            text = " ".join((folder / name).read_text("utf-8", "replace") for name in names)
            return Flags.parse(text).from_folder(folder).given
    elif flag.name in _NAME_PATHS:
        return [Flag(flag.name, ",".join(map(anchored, names)))]
    elif not flag.name.startswith("-") and os.path.isfile(folder / flag.name):  # noqa: PTH113
        return [Flag(anchored(flag.name))]
    return [flag]


def _read(words: deque[str]) -> Iterator[Flag]:
    """Groups words into flags, accepting `-Ivalue`, `-name=value` and `-name value`."""
    while words:
        word = words.popleft()
        name, equals, value = word.partition("=")
        name = _LONG_NAMES.get(name, name)
        if word.startswith(_GLUED) and name not in (*_GLUED, "-Ofc"):
            yield Flag(word[:2], word[2:])
        elif equals or name not in (*_TAKE_A_VALUE, "-dc"):
            yield Flag(name, value if equals else None)
        elif name == "-dc" or (name == "-rdc" and (not words or words[0].startswith("-"))):
            yield Flag("-rdc", "true")
        elif words:
            yield Flag(name, words.popleft())
        else:
            raise ValueError(f"{word} needs a value")
