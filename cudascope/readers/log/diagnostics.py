"""Collects a log's errors, warnings and notes. Repeats are dropped, and the count is capped."""

import re
from collections import Counter

from msgspec.structs import replace

from cudascope.diagnosis.errors.compiler_messages import meaning_of
from cudascope.model.kernels.kernel import Diagnostic, Severity
from cudascope.readers.log.headers import Message
from cudascope.readers.log.trails import MOST_PLACES, Trails

# These limits apply to each severity, so that a flood of warnings can't crowd out an error.
MAX_DIAGNOSTICS = 5000
MAX_DIAGNOSTIC_TEXT = 8 << 20
MAX_MESSAGE_LENGTH = 1 << 16

_NOTEWORTHY_INFO = re.compile(r"\(C[0-9]{4}\)|Overriding |Potential Performance Loss|[Ii]gnor")
_LOCATED = re.compile(
    r"(?:\((?P<line>[0-9]{1,9})(?:, ?[0-9]{1,9})?\)|:(?P<gnu_line>[0-9]{1,9})(?::[0-9]{1,9})?) ?: "
    r"(?:catastrophic |fatal |internal )?(?P<level>[Ee]rror|[Ww]arning)"
    r"(?: #[0-9]{1,9}(?:-D)?| [A-Z]{1,4}[0-9]{1,5})? ?:"
)
_UNLOCATED = re.compile(
    r"(?:(?:nvrtc|cc1plus|cc1|gcc|g\+\+|c\+\+|clang|clang\+\+|collect2|<command-line>): "
    r"(?:fatal )?|[Cc]atastrophic |Command-line )(?P<level>error|warning)(?: #[0-9]{1,9})?:"
)
_BEFORE_SYMBOL = re.compile(
    r"(?:(?:[Ff]unction|[Ee]ntry|[Kk]ernel|reference to|definition of|limit [0-9]{1,9} for) ['‘]"
    r"|(?P<unquoted>(?:function|entry|kernel) (?=_Z|__nv_static_)|for entry (?!function )"
    r"|\) in function (?!['‘])))"
)
_AFTER_QUOTED_SYMBOL = re.compile(r"['’](?=$|[ .;]|, [0-9]|, size)")
_AFTER_UNQUOTED_SYMBOL = re.compile(r" is |(?<=\w)[,.]? (?![^(]{0,400}\))|\.?$")


def is_noteworthy(message: Message) -> bool:
    return message.level != "info" or _NOTEWORTHY_INFO.match(message.text) is not None


def tool_diagnostic(message: Message) -> Diagnostic:
    text = message.text[:MAX_MESSAGE_LENGTH]
    symbol = _named_symbol(text)
    severity = _severity(message.level)
    return Diagnostic(
        severity,
        message.header + text,
        _explanation(message.header + text, symbol),
        symbol,
        message.file,
        message.line,
        kind="undefined-reference" if text.startswith("Undefined reference to") else None,
    )


def find_source_message(line: str) -> re.Match[str] | None:
    """Matches an error or warning from nvcc's front end, NVRTC or the host compiler."""
    return _UNLOCATED.match(line) or _LOCATED.search(line, 0, MAX_MESSAGE_LENGTH)


def _source_diagnostic(line: str, found: re.Match[str]) -> Diagnostic:
    severity = _severity(found["level"].lower())
    if "line" not in found.re.groupindex:
        return Diagnostic(severity, line, _explanation(line, None))
    text = line[found.end() :]
    symbol = _named_symbol(text)
    file, number = line[: found.start()], int(found["line"] or found["gnu_line"])
    return Diagnostic(severity, line, _explanation(text, symbol), symbol, file or None, number)


def unsized_stack(message: Message | None) -> str | None:
    """Returns the kernel's symbol if `message` warns that its stack size can't be determined."""
    if message and "cannot be statically determined" in message.text:
        return _named_symbol(message.text[:MAX_MESSAGE_LENGTH])
    return None


class DiagnosticList:
    """Collects a log's distinct messages, up to a limit for each severity.

    Looking up a message's explanation is slow, so that is done only for messages that are kept.
    """

    def __init__(self) -> None:
        self._kept: dict[str, Diagnostic] = {}
        self._counts: Counter[Severity] = Counter()
        self._lengths: Counter[Severity] = Counter()
        self._left_out = 0
        self._trails = Trails()
        self._open: str | None = None  # the message that the next lines may say more about

    def add_from_tool(self, message: Message) -> None:
        if self._admits(message.header + message.text[:MAX_MESSAGE_LENGTH], message.level):
            self._keep(tool_diagnostic(message))

    def add_from_source(self, line: str, found: re.Match[str]) -> None:
        """Adds an error or warning about source code.

        `found` is the match that `find_source_message` returned for `line`.
        """
        line = line[:MAX_MESSAGE_LENGTH]
        trail, self._open = self._trails.take(line[: found.start()]), None
        if self._admits(line, found["level"].lower()):
            self._keep(replace(_source_diagnostic(line, found), reached_from=trail))
            self._open = line

    def add_trail(self, line: str) -> None:
        """Reads a line such as "In file included from a.cu:3", and attaches a.cu:3 to its error.

        Locations outside the user's code are ignored.
        """
        if (place := self._trails.read(line[:MAX_MESSAGE_LENGTH])) and self._open:
            last = self._kept[self._open]
            trail = (*last.reached_from[: MOST_PLACES - 1], place)
            self._kept[self._open] = replace(last, reached_from=trail)

    def listed(self, unfinished: Diagnostic | None) -> list[Diagnostic]:
        """Returns the messages collected so far, with a final note if any were over the limit.

        `unfinished` is the message that the parser is still reading, if any. It is listed too.
        """
        diagnostics = list(self._kept.values())
        if unfinished is not None and unfinished.message not in self._kept:
            diagnostics.append(unfinished)
        if self._left_out:
            note = f"cudascope: {self._left_out:,} more messages are not listed"
            why = f"At most {MAX_DIAGNOSTICS:,} messages of each severity are kept."
            diagnostics.append(Diagnostic("info", note, why))
        return diagnostics

    def _admits(self, message: str, level: str) -> bool:
        """Whether to keep a message: it must be new, and the list must have room for it."""
        if message in self._kept:
            return False
        severity = _severity(level)
        full = (
            self._counts[severity] >= MAX_DIAGNOSTICS
            or self._lengths[severity] >= MAX_DIAGNOSTIC_TEXT
        )
        if full:
            self._left_out += 1  # so that the report can say how many
        return not full

    def _keep(self, diagnostic: Diagnostic) -> None:
        self._kept[diagnostic.message] = diagnostic
        self._counts[diagnostic.severity] += 1
        self._lengths[diagnostic.severity] += len(diagnostic.message)


def _explanation(text: str, symbol: str | None) -> str | None:
    meaning = meaning_of(text, symbol)
    return meaning.sentence if meaning else None


def _severity(level: str) -> Severity:
    return "info" if level == "info" else "warning" if level.startswith("warn") else "error"


def _named_symbol(text: str) -> str | None:
    before = _BEFORE_SYMBOL.search(text)
    if before is None:
        return None
    ending = _AFTER_UNQUOTED_SYMBOL if before["unquoted"] else _AFTER_QUOTED_SYMBOL
    after = ending.search(text, before.end())
    return (text[before.end() : after.start()] or None) if after else None
