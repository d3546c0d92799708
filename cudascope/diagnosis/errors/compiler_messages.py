"""What the common messages of ptxas, nvlink and nvcc mean, from compiler_messages.toml.

Both `report` and `explain` take their wording from here.
"""

import re
from collections.abc import Iterator
from functools import cache

from msgspec.structs import replace

from cudascope.diagnosis.errors.knowledge import Record, load

_LONGEST_READ = 600
_NUMBER = r"(0x[0-9a-fA-F]{1,16}|[0-9]{1,15})"
_OVER = rf"\({_NUMBER} bytes[^,]{{0,40}}, {_NUMBER} max"


class Meaning(Record, frozen=True):
    pattern: str
    what: str
    cause: str = ""
    advice: str = ""
    anywhere: bool = False

    @property
    def sentence(self) -> str:
        return f"{self.what}; {self.advice}." if self.advice else f"{self.what}."


@cache
def meanings() -> list[Meaning]:
    listed = load(__package__, "compiler_messages.toml", dict[str, list[Meaning]])["messages"]
    return [
        replace(each, pattern=each.pattern.replace("OVER", _OVER).replace("NUMBER", _NUMBER))
        for each in listed
    ]


def meaning_of(message: str, symbol: str | None = None) -> Meaning | None:
    """Explains a compiler message, using the numbers in it. Returns None for an unknown message.

    `symbol` is the function that the message names.
    """
    if symbol and len(symbol) > 40:  # a long name could push the rest past _LONGEST_READ
        message = message.replace(symbol, symbol[:40])
    message = " ".join(message[:_LONGEST_READ].split())
    for each in meanings():
        if match := re.search(each.pattern, message):
            fields = [_in_decimal(group) for group in match.groups("")]
            return replace(each, what=each.what.format(*fields), advice=each.advice.format(*fields))
    return None


def quoted_messages(text: str) -> Iterator[str]:
    """Yields the known compiler messages found in `text`, with a few words on either side.

    Only messages marked `anywhere` in compiler_messages.toml are searched for. They are found even
    if they span lines, or lack a prefix such as "ptxas error :".
    """
    text = " ".join(text.split())
    for each in meanings():
        if each.anywhere and (match := re.search(each.pattern, text)):
            yield text[text.rfind(" ", 0, max(0, match.start() - 20)) + 1 : match.end() + 60]


def _in_decimal(field: str) -> str:
    if re.fullmatch(_NUMBER, field):
        return f"{int(field, 16 if field.startswith('0x') else 10):,}"
    return field
