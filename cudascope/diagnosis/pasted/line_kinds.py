"""Recognises lines that mention an error but don't report a failure."""

import re

from cudascope.diagnosis.pasted.patterns import Spot

_ABOUT_A_TEST = re.compile(r"\b(?:PASS(?:ED)?|OK|ok|RUN)\b|\btest\w*\[[^\]]*\0")
# Matches a compiler's message, up to the quote that opens a name. An error-checking macro may print
# in the same format, so lines with words such as "fail" or "returned" don't match.
_QUOTED_BY_A_COMPILER = re.compile(
    r"[0-9]\)? ?: (?:error|warning|note|remark)\b(?!.*(?:fail|returned|-217))"
    r".*[\"'`‘](?:\w*::)*(?:CUDA_)?$"
)
_IN_A_CALL = re.compile(r"[\"'`’] (?:in|at|from) (?:cu[A-Z]|cuda[A-Z]|line |file )")
_RAISED = re.compile(r"\w(?:Error|Exception): ")
_IN_A_LISTING = re.compile(r" +[0-9]+ \| ")
_UNDERLINED = re.compile(r"[^\n]*\n[ |~]*\^[ ~^]*(?:\n|$)")

_LEVEL = re.compile(
    r"(?<![\w=/.-])(?:(?P<low>INFO|DEBUG|TRACE|I[0-9]{4}(?= [0-9]))"
    r"|WARN(?:ING)?|ERROR|FATAL|CRITICAL|[WEF][0-9]{4}(?= [0-9]))(?![\w=/])"
    r"|(?P<letter>\[I\]|: I (?=\S+:[0-9]+\]))"
    r"|(?P<word>(?i:\[|level\W{1,4})(?i:info|debug|trace)\b)"
)
# Phrases that show that the program carried on. These include "failed to allocate" from TensorFlow
# and XLA, whatever its log level, since their allocator then retries with a smaller size.
_CARRIES_ON = re.compile(
    r"failed to alloc(?:ate)? [^:]{1,60}(?:from device|on host)|this is not a failure"
    r"|retrying|will retry|trying again|falling back"
)
_GIVES_UP = re.compile(r"giving up|gave up|(?:not|after) (?:retrying|trying|falling)")


def only_names_it(spot: Spot) -> bool:
    """Whether the matched error is just source code quoted by a compiler, and so not a failure."""
    before, is_name = spot.before, " " not in spot[0]
    quoted = _QUOTED_BY_A_COMPILER.search(before) and not _IN_A_CALL.match(spot.after)
    listed = is_name and (quoted or _IN_A_LISTING.match(before))
    return bool(listed or _UNDERLINED.match(spot.following))


def is_doubtful(spot: Spot) -> bool:
    """Whether the matched error seems to be in a test runner's listing, and may not be a failure.

    For example, the error may be part of a test's name, or a passing test may have expected it.
    """
    raised = re.search(r"(?i)(?:error|exception): ", spot.before)
    return not raised and bool(_ABOUT_A_TEST.search(f"{spot.before}\0{spot.after}"))


def is_handled(spot: Spot) -> bool:
    """Whether the program seems to have carried on after the error.

    The signs are a log level such as INFO or DEBUG, or words such as "retrying" in the line.
    """
    before = spot.before
    # A job scheduler may log all of a job's output as INFO, even a fatal traceback. So a low log
    # level doesn't count if the line shows an exception.
    if (level := _LEVEL.search(before)) and level.lastgroup and not _RAISED.search(before):
        return True
    line = f"{before}{spot[0]}{spot.after}".lower()
    return bool(_CARRIES_ON.search(line)) and not _GIVES_UP.search(line)
