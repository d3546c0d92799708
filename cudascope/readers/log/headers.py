"""Splits a log line into NVIDIA's messages, which each start with a header like `ptxas info :`."""

import re

from msgspec import Struct

from cudascope.readers.log.lines import without_prefix

_TOOL_HEADER = re.compile(
    r"(?:ptxas|nvlink|nvcc|fatbinary)(?:\.exe)?"
    r"(?: (?P<file>[^;]{1,300}?), line (?P<line>[0-9]{1,9});)?"
    r"[ \t]{1,12}(?:(?P<level>info|warning|warn|error|fatal)[ \t]{0,12}:|\.(?=[ \t]))[ \t]*"
)
# nvJitLink and the driver's linker print no tool name, as in "error   : ...". The spaces before the
# colon distinguish their messages from other tools'.
_BARE_HEADER = re.compile(r"(?<!\S)(?P<level>info|warning|error|fatal)(?P<padding> {1,4}): *")
_CUT_HEADER = re.compile(r"(?:^| )((?:ptxas|nvlink)(?: info)?)$")


class Message(Struct, gc=False):
    header: str
    level: str  # info, warning, warn, error or fatal
    text: str
    column: int
    file: str | None = None
    line: int | None = None


def split_messages(line: str) -> tuple[str, list[Message]]:
    """Splits a line into the text before its first header, and the messages that follow.

    A line has several messages if the log's lines were joined or reflowed.
    """
    header = _TOOL_HEADER.search(line)
    if header is None:
        return _split_bare(line)
    before, messages = line[: header.start()], []
    while header:
        (start, end), (file, number, level) = header.span(), header.groups()
        following = _TOOL_HEADER.search(line, end)
        text = line[end : following.start() if following else None].rstrip()
        located = int(number) if number else None
        messages.append(Message(header[0], level or "info", text, start, file, located))
        header = following
    return before, messages


def split_cut_header(line: str) -> tuple[str, str]:
    """Splits off a partial header, such as "ptxas info", from the end of a wrapped line.

    Returns (the text before it, the partial header), or (line, "") if there is none.
    """
    if line.endswith(("ptxas", "nvlink", "info")) and (cut := _CUT_HEADER.search(line)):
        return line[: cut.start()], cut[1]
    return line, ""


def _split_bare(line: str) -> tuple[str, list[Message]]:
    header = _BARE_HEADER.search(line) if " :" in line else None
    if header is None:
        return line, []
    before = line[: header.start()]
    if len(header["padding"]) < 3 and without_prefix(before):
        return line, []
    return before, [Message(header[0], header["level"], line[header.end() :], header.start())]
