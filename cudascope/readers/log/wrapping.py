"""Rejoins output lines from ptxas, nvlink and cuobjdump that a terminal has wrapped.

A terminal may break a line in the middle of a word, and text copied from it may gain or lose spaces
at the break. But these tools always print the same phrases. Matching those phrases shows which
lines belong together, and where the spaces go.
"""

import re
from functools import cache

_LONGEST_STATEMENT = 1 << 17
_STARTS = ("ptxas", "nvlink", " Function ")
_MARGIN = 2000
# The most that one of a tool's lines can span: opening words, a name of any length, and figures.
_REACH = re.compile(rf".{{0,200}}[^ ]*+.{{0,{_MARGIN}}}", re.DOTALL)
_MAY_CONTINUE_A_LINE = re.compile(r"\n(?!ptxas |nvlink |info   |    [0-9]+ bytes|\n|$)")

_MARKS = r">#|/│"  # line prefixes from a quotation or a comment that the log was pasted into
_GAP = rf"[\s{_MARKS}]*+"
_BREAK = re.compile(rf" *\n(?:[{_MARKS}]+ )?")
_NUMBER = rf"(?:[0-9]{_GAP}){{1,15}}"
_UNITS = "barriers|smem|lmem|cumulative stack size|stack|textures|surfaces|samplers"
_WORD = re.compile(
    r"(?:[Uu]sed|registers|bytes|barriers|[sgl]mem|cmem\[[0-9]+\]|cumulative|stack|size|frame"
    r"|spill|stores|loads|textures|surfaces|samplers|Compile|time|arch|=|\(target:|sm_\w+\)?"
    r"|[A-Z]+(?:\[[0-9]+\])?:(?:[0-9]+|UNKNOWN)|[0-9]+),?"
)


class Unwrapper:
    """Rejoins wrapped lines of ptxas, nvlink and cuobjdump output as a log streams in.

    Pass each chunk to `take`, which returns the repaired text. It may hold back the chunk's last
    line, so call `release` at the end.
    """

    def __init__(self) -> None:
        self._held = ""

    def take(self, lines: str) -> str:
        text = f"{self._held}\n{lines}" if self._held else lines
        last = max(map(text.rfind, _STARTS))
        if last < 0 or min(_end_of(text, last), last + _LONGEST_STATEMENT) < len(text):
            self._held = ""
            return _mended(text)
        start = text.rfind("\n", 0, last) + 1
        self._held = text[start:]
        return _mended(text[:start])

    def release(self) -> str:
        text, self._held = self._held, ""
        return _mended(text)


def _end_of(text: str, statement: int) -> int:
    reach = _REACH.match(text, statement)
    return reach.end() if reach else len(text)


def _mended(text: str) -> str:
    """Returns `text` with every wrapped line of ptxas, nvlink or cuobjdump output rejoined.

    The regex is slow, so any text before or after those tools' output is not searched.
    """
    start, end = 0, len(text)
    if firsts := [at for at in map(text.find, _STARTS) if at >= 0]:
        start, end = max(0, min(firsts) - _MARGIN), _end_of(text, max(map(text.rfind, _STARTS)))
    elif " registers" not in text:
        return text
    if not _MAY_CONTINUE_A_LINE.search(text, start, end):
        return text
    stretch = re.sub("\n\n+", "\n", text[start:end])  # CRLF has left empty lines
    return text[:start] + _statements().sub(_mend, stretch) + text[end:]


def _mend(found: re.Match[str]) -> str:
    """Rejoins one wrapped line of a tool's output, and returns it as the tool printed it."""
    statement = found[0].rstrip(f" \n{_MARKS}")
    after = found[0][len(statement) :]
    if "\n" not in statement:
        return found[0]
    parts = {name: _BREAK.sub("", text) for name, text in found.groupdict().items() if text}
    if "entry" in parts:
        return f"Compiling entry function '{parts['entry']}' for '{_spaced(parts['arch'])}'"
    if "linked" in parts:
        target = _spaced(parts.get("target", ""))
        return f"Function properties for '{parts['linked']}': {target}{after}"
    if "function" in parts:
        return f"Function properties for {parts['function']}"
    if "dumped" in parts:
        return f"Function {parts['dumped']}:"
    indent = " " if statement.startswith(" ") else ""
    return indent + _spaced(statement) + after


def _spaced(text: str) -> str:
    """Restores the spacing of a wrapped line from ptxas, nvlink or cuobjdump.

    It keeps only the words and numbers that `_WORD` matches, with one space between them.
    """
    return " ".join(_WORD.findall(re.sub(rf"[\s{_MARKS}]", "", text)))


def _loose(*phrases: str) -> str:
    """Returns a regex that matches any of the given phrases, even with line breaks inside."""
    letters = (phrase.replace(" ", "") for phrase in phrases)
    return f"(?:{'|'.join(''.join(re.escape(c) + _GAP for c in each) for each in letters)})"


@cache
def _statements() -> re.Pattern[str]:
    """Returns a regex that matches each kind of line in the CUDA tools' resource reports.

    It also matches a line that was wrapped onto several lines.
    """
    size = _NUMBER + _loose("bytes")
    arch = rf"{_loose('sm_')}[0-9](?:{_GAP}[0-9]){{1,2}}(?:{_GAP}[af])?"
    target = rf"{_loose('(target:')}{arch}{_GAP}\)"
    item = (
        rf",{_GAP}{_loose('used')}?{_NUMBER}{_loose('bytes')}?"
        rf"(?:{_loose(*_UNITS.split('|'))}|{_loose('cmem[')}{_NUMBER}\]{_GAP})"
    )
    # A wrapped name continues on the next line only if that line holds nothing else.
    name = r"[\w$.]++(?: *\n[\w$.]++(?= *$))*+"
    quoted = r"(?:[^'\n]++|\n(?!ptxas|nvlink))++"
    dumped_figure = r"(?:[A-Z\[\]0-9:]| *\n| (?=[A-Z]))"
    statements = (
        rf"C{_GAP}{_loose('ompiling entry function')}'(?P<entry>{quoted})'{_GAP}"
        rf"{_loose('for')}'{_GAP}(?P<arch>{arch}){_GAP}'",
        rf"C{_GAP}{_loose('ompile time =')}",
        rf"F{_GAP}{_loose('unction')}(?:{_loose('properties for')}"
        rf"(?:'(?P<linked>{quoted})'{_GAP}:(?:{_GAP}(?P<target>{target}))?"
        rf"|(?P<function>{name}))|(?P<dumped>(?:[\w$.]| *\n)++):(?= *$))",
        # Match a trailing comma too, since it shows that the line is cut short.
        *(
            rf"{u}{_GAP}{_loose('sed')}{_NUMBER}{_loose('registers')}(?:{item})*+(?:{target}|,)?"
            for u in "Uu"
        ),
        rf"    [0-9](?:(?: *\n)?[0-9]){{0,14}}{_GAP}{_loose('bytes stack frame,')}"
        rf"{size}{_loose('spill stores,')}{size}{_loose('spill loads')}",
        rf"b{_GAP}{_loose('ytes gmem')}",
        rf"a{_GAP}{_loose('rch =')}{arch}(?= *$)",
        rf"R{_GAP}{_loose('EG:')}{dumped_figure}{{1,400}}(?<=[0-9])(?= *$)",
    )
    return re.compile("|".join(statements), re.MULTILINE)
