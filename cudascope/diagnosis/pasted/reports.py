"""Loads reports.toml, whose comments explain the fields."""

from functools import cache
from typing import Literal

from cudascope.diagnosis.errors.knowledge import Record, load


class Wording(Record, frozen=True):
    """An entry of reports.toml: a pattern for one tool's message, and what that message means."""

    needs: str
    pattern: str
    read: str = "stated"
    cause: str = ""
    summary: str | None = None
    advice: str = ""
    line: str = ""
    explains: frozenset[int] = frozenset()
    code: int | None = None
    open_causes: int | None = None
    fatal: bool = False
    weak: bool = False
    doubtful: bool = False


class Reports(Record, frozen=True):
    wordings: tuple[Wording, ...]
    signs: dict[Literal["line", "near", "anywhere"], dict[str, str]]
    figures: dict[str, str]
    xids: dict[int, tuple[str, str]]


@cache
def reports() -> Reports:
    return load(__package__, "reports.toml", Reports)
