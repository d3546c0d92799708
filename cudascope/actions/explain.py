"""Explain an error from its code, its name or its message, or from a log of any size."""

import io
import os
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import TextIO

from cudascope.diagnosis.errors.recognition import near_miss, recognise, recognise_part
from cudascope.diagnosis.pasted.account import Explanation, account, bare_error, guess
from cudascope.diagnosis.pasted.context import Given
from cudascope.diagnosis.pasted.patterns import SOFT_BREAK
from cudascope.diagnosis.pasted.scanner import TextScanner
from cudascope.diagnosis.pasted.wrapping import unwrapped
from cudascope.model.hardware.catalogue import find_gpu
from cudascope.model.kernels.kernel import Report
from cudascope.model.launches.shape import Dim3
from cudascope.model.problems import BadInputError
from cudascope.model.sizes import KIB
from cudascope.readers.log import LogParser
from cudascope.readers.log.lines import LineBuffer

__all__ = ["Explanation", "NoneFoundError", "explain", "explain_file", "explain_words"]

_LIKE_A_PATH = re.compile(r"[^\s:]*(?:/[^\s:]*|\.[a-z]{2,4})")
_NOTHING = Given()
_PIECE = 256 * KIB
_COMPILER_WORDS = (
    "ptxas",
    "nvlink",
    " registers",
    "REG:",
    "nvcc fatal",
    "nvrtc:",
    "): error",
    "): Error",
)
_SAMPLE = 4 * KIB
_CONTROL_RUN = re.compile(r"[\x00-\x06\x10-\x1a\x1c-\x1f]+")  # not in ordinary terminal output
_HOW_TO_GET_TEXT = (
    "If it is a compressed log: zcat FILE | cudascope explain. "
    "If it is UTF-16: iconv -f utf-16 -t utf-8 FILE | cudascope explain"
)
_WHAT_TO_GIVE = (
    "paste the whole output, with the lines above the traceback, or give a code (701) or a name. "
    "If the program prints no error, this finds the calls that fail: cudascope run -- PROGRAM"
)


class NoneFoundError(BadInputError):
    """Raised when the text holds no CUDA failure to explain."""


def explain(text: str, given: Given = _NOTHING) -> Explanation:
    """Explains the first CUDA failure in `text`, or raises NoneFoundError."""
    # A terminal pastes line ends as carriage returns, which StringIO translates.
    return _explain(_pieces(io.StringIO(text, newline=None)), "the text", given)


def explain_words(words: tuple[str, ...], gpu_name: str | None, block: Dim3 | None) -> Explanation:
    """Explains the arguments of `cudascope explain`: a code, a name, a message or a path.

    With no words, or "-", it reads standard input.
    """
    given = Given(find_gpu(gpu_name) if gpu_name else None, block)
    if not words and os.isatty(0):
        raise BadInputError("give a code, a name, a message or a file, or - and then paste")
    if words in ((), ("-",)):
        return explain_file(None, given)
    text = os.fsencode(" ".join(words)).decode(errors="replace")
    # A number is always an error code, even if a job's folder or output file has that name.
    if not text.isdigit() and all(map(os.path.exists, words)):
        if len(words) > 1:
            raise BadInputError(
                "explain reads one file; for several: cat FILES | cudascope explain"
            )
        return explain_file(Path(words[0]), given)
    try:
        return explain(text, given)
    except NoneFoundError:
        if _LIKE_A_PATH.fullmatch(text):
            raise BadInputError(f"can't read {text}: No such file or directory") from None
        raise


def explain_file(path: Path | None, given: Given = _NOTHING) -> Explanation:
    """Explains the log at `path`, or standard input if that is None."""
    name = str(path or "standard input")
    try:
        if path and (path.is_char_device() or path.is_block_device()):
            raise BadInputError(f"{name} is not a file or a pipe")
        with open(
            path or 0, encoding="utf-8-sig", errors="replace", newline="\n", closefd=bool(path)
        ) as file:
            sample = file.read(_SAMPLE)
            if _is_binary(sample):
                raise BadInputError(f"{name} is not UTF-8 text. {_HOW_TO_GET_TEXT}")
            return _explain(_pieces(file, sample), name, given)
    except OSError as error:
        raise BadInputError(f"can't read {name}: {error.strerror}") from None


def _is_binary(sample: str) -> bool:
    """Whether the start of a file has too many control characters to be text."""
    # Allow a few, since a log that was truncated may have stray NULs.
    return len(_CONTROL_RUN.findall(sample)) > 2 + len(sample) // 100 + sample.count("\0\n")


def _explain(pieces: Iterator[str], name: str, given: Given) -> Explanation:
    """Explains the text in `pieces`, which may be a log or just an error's code, name or message.

    Raises NoneFoundError if there is nothing to explain. That error refers to the text as `name`.
    """
    opening = next(pieces, "")
    # Try each way of reading the text, starting with a bare error code, name or message.
    if readings := recognise(opening):
        return bare_error(readings, given)
    scanner, build = _scan(chain([opening], pieces))
    if explanation := account(scanner, build, given):
        return explanation
    # The text may be a log whose lines a terminal has wrapped.
    if explanation := account(*_scan([unwrapped(opening, on_trust=True)]), given):
        return explanation
    if readings := recognise_part(opening):
        return bare_error(readings, given)
    if why := near_miss(opening):
        raise NoneFoundError(f"none found: {why}")
    # As a last resort, search the known causes for the text's words.
    if explanation := guess(scanner.excerpt, given):
        return explanation
    advice = "cudascope report shows its kernels" if build.kernels else _WHAT_TO_GIVE
    raise NoneFoundError(f"none found: {name} has no CUDA error; {advice}")


def _scan(pieces: Iterable[str]) -> tuple[TextScanner, Report]:
    """Reads a log in one pass, looking for both run-time errors and compiler output.

    Returns the scanner, which holds the errors, and a report of the compiler output.
    """
    scanner, compiler = TextScanner(), LogParser()
    for number, piece in enumerate(pieces):
        scanner.feed(unwrapped(piece))
        if not number or any(word in piece for word in _COMPILER_WORDS):
            compiler.feed(piece.replace(SOFT_BREAK, "\n"))
    scanner.finish()
    compiler.finish()
    return scanner, compiler.report()


def _pieces(file: TextIO, already_read: str = "") -> Iterator[str]:
    """Yields the file's text in large pieces of whole lines, without terminal escapes."""
    while piece := already_read + file.read(_PIECE) + file.readline(_PIECE):
        piece, already_read = piece.replace("\0", ""), ""
        # A lone carriage return doesn't start a new line, so that line numbers match `grep -n`.
        if "\r" in piece:
            piece = piece.replace("\r\n", "\n").replace("\r", SOFT_BREAK if "\n" in piece else "\n")
        yield "\n".join(LineBuffer().blocks(piece + "\n"))
