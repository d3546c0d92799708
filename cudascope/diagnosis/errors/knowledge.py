"""Loads the TOML tables in this folder. The comments in those files explain the fields."""

from functools import cache
from importlib.resources import files
from typing import Literal, TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace

T = TypeVar("T")


class Record(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Advice(Record, frozen=True):
    """One suggestion for the user: a sentence (`do`), and perhaps some code to copy.

    The suggestion is shown only if its `when` condition is true of the failure.
    """

    do: str
    when: str = ""
    code: str = ""


class Cause(Record, frozen=True):
    summary: str
    evidence: tuple[str, ...]
    kind: str = ""  # from the entry's heading in causes.toml, which is [kind.key]
    asked: str = ""
    build: bool = False
    steps: tuple[Advice, ...] = ()
    like: str = ""


class Rule(Record, frozen=True):
    """A rule from ranking.toml that makes some causes likelier, or rules them out.

    If the `when` condition is true, the causes in `first` go to the top of the list. The causes in
    `never` are removed.
    """

    when: str
    first: tuple[str, ...] = ()
    never: tuple[str, ...] = ()
    only: bool = False
    because: str | None = None


class Ranking(Record, frozen=True):
    rules: tuple[Rule, ...]
    deciders: tuple[Advice, ...]
    usual: dict[str, tuple[str, ...]]
    calls: dict[str, str]
    asserts: dict[str, str]
    kernels: dict[str, str]
    evidence: dict[str, str]
    first_cuda: dict[int, str]

    def usual_for(self, code: int | None) -> tuple[str, ...]:
        return next(
            (keys for codes, keys in self.usual.items() if str(code) in codes.split("|")), ()
        )


class Framework(Record, frozen=True):
    name: str
    packages: str = ""
    prints: str = ""
    kernels: Literal["prebuilt", "run-time"] = "prebuilt"
    program: str = "python SCRIPT.py"
    implies: str = ""
    application: bool = False


def load(package: str, name: str, kind: type[T]) -> T:
    return msgspec.toml.decode(files(package).joinpath(name).read_bytes(), type=kind)


@cache
def causes() -> dict[str, Cause]:
    kinds = load(__package__, "causes.toml", dict[str, dict[str, Cause]])
    return {key: replace(each, kind=kind) for kind in kinds for key, each in kinds[kind].items()}


@cache
def ranking() -> Ranking:
    return load(__package__, "ranking.toml", Ranking)


@cache
def frameworks() -> dict[str, Framework]:
    return load(__package__, "frameworks.toml", dict[str, Framework])


@cache
def runtime_messages() -> dict[str, str]:
    return load(__package__, "runtime_messages.toml", dict[str, str])
