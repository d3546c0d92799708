"""Turns chunks of text into whole lines, and strips escape codes, timestamps and tags."""

import re
from collections.abc import Iterator

from cudascope.model.escapes import without_escapes

# The longest real lines, which name CUTLASS kernels, are some tens of thousands of characters.
MAX_LINE_LENGTH = 1 << 20
_BLOCK_LENGTH = 1 << 16

_PREFIX = re.compile(
    r"(?:\s*+(?:"
    r"\[?\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d[\d.,]*+(?:Z|[+-]\d\d:?\d\d)?\]?"  # CI
    r"|(?:[^\t]{1,100}+\t){2}(?=\d{4}-)"  # the job and step in GitHub's downloaded logs
    r"|\[?\d\d:\d\d:\d\d[\d.]*+\]?"
    r"|#\d++ \d++\.\d++|\d++\.\d++(?= )"  # BuildKit, running and in its summary of a failure
    r"|\d++>"  # MSBuild
    r"|##\[\w++\]|\[[\w .:/%-]{1,40}\](?= )|\([\w =]{1,60}\)(?= )"  # [build], (worker pid=7)
    r"|(?:#|//|>|\||│)(?=\s|ptxas|nvlink)"  # pasted into a comment or a quotation
    r")){0,6}\s*"
)


def without_prefix(line: str) -> str:
    """Strips the timestamps and tags that CI systems and build tools put at a line's start."""
    prefix = _PREFIX.match(line)
    return line[prefix.end() :] if prefix else line


class LineBuffer:
    """Splits a stream of text into whole lines, and drops any line over MAX_LINE_LENGTH."""

    def __init__(self) -> None:
        self.dropped = 0
        self._pieces: list[str] = []
        self._length = 0

    def blocks(self, text: str) -> Iterator[str]:
        """Takes the next chunk of text, and yields strings that each hold many whole lines.

        An unfinished last line is kept for the next call. A CRLF gives an extra empty line, which
        the readers ignore.
        """
        for start in range(0, len(text), _BLOCK_LENGTH):
            # Logs from NVRTC and nvJitLink end in a NUL.
            block = text[start : start + _BLOCK_LENGTH].replace("\r", "\n").replace("\0", "\n")
            first, last = block.find("\n"), block.rfind("\n")
            if first < 0:
                self._hold(block)
                continue
            self._hold(block[:first])
            whole = self._release() + block[first:last]
            self._hold(block[last + 1 :])
            # Text that was copied from a web page has no-break spaces.
            yield without_escapes(whole).replace("\ufeff", "").replace("\xa0", " ")

    def _hold(self, piece: str) -> None:
        self._length += len(piece)
        if self._length <= MAX_LINE_LENGTH:
            self._pieces.append(piece)

    def _release(self) -> str:
        too_long = self._length > MAX_LINE_LENGTH
        line = "" if too_long else "".join(self._pieces)
        if too_long:
            self.dropped += 1
        self._pieces, self._length = [], 0
        return line
