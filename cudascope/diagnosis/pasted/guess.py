"""Guesses the likely causes for a text that has no known error or message."""

import re

from cudascope.diagnosis.errors.search import Match, closest_causes
from cudascope.diagnosis.errors.wordings import FILLER, words_in

_MOST_GUESSES = 3
_LONGEST_QUESTION = 6000  # characters
_MOST_LINES = 10
_FILLER_IN_PROSE = 0.35  # a text with a larger share of words like "the" is prose, not a log
_NEARLY_AS_CLOSE = 0.5  # a guess must score at least this fraction of the best score
# For any error from these tools, also guess the cause behind most of that tool's errors.
_TOOL_ERRORS = {
    "link-mismatch": r"nvlink (?:error|fatal)",
    "bad-ptx": r"ptxas\b.*(?:error|fatal) +:",
}
_ABOUT_GPUS = re.compile(
    r"cuda|gpu(?!-)|nvidia|nvcc|ptx|nvlink|nccl|nvml|cublas|cudnn|\bcu_|\.cuh?\b|\bsm_?[0-9]{2}|\bwarps?\b"
    r"|__(?:global|device|shared|constant|launch_bounds)__|<<<|dynamic parallelism|\bcdp|\brdc\b"
    r"|threads? (?:per )?block|(?<!linux )(?<!jupyter )\bkernels?\b(?!:| module| panic)"
    r"|\bdevice\b.{0,30}\b(?:code|heap|function|memory)|shared memory.{0,30}\b(?:block|device)",
    re.I,
)
_A_PERSON = re.compile(r"\w ?\?(?:\s|$)|\b(?:I|[Ww]e)(?:'\w+)? [a-z]+ \w+ |\b[Mm]y [a-z]+ ")
_A_TOPIC = re.compile(r"(?:wh\w+|how) [^\n]*|\w+\??", re.I)  # a short question, or one word
_A_FEW_WORDS = re.compile(r"[a-z_]+(?:,? [a-z_'=-]+){0,15}", re.I)
_LOG_LINE = re.compile(r"^.{0,40}?(?:[0-9]:[0-9]{2}:[0-9]{2}|INFO|DEBUG)", re.M)
_INFORMATION = re.compile(r"\b(?:INFO|DEBUG)\b")
_TROUBLE = re.compile(
    r"error(?!s?\W+(?:0|none)\b)|fail|fatal|abort|crash|exceed|invalid|illegal|undefined|misaligned"
    r"|insufficient|out of|too (?:m\w+|large|small|big)|can(?:not|'t)|unable|requires\b.*\bbut",
    re.I,
)


def guessed_causes(text: str) -> list[str]:
    """Returns the keys in causes.toml that best match `text`, which is a question or a log.

    From a log, only the error lines that are about GPUs are used. Returns [] if nothing matches
    closely.
    """
    text = text.strip()
    if len(text) <= _LONGEST_QUESTION and _is_by_a_person(text):
        query = text
    else:
        complaints = [line for line in text.splitlines() if _TROUBLE.search(line)]
        complaints = [line for line in complaints if not _INFORMATION.search(line)]
        query = "\n".join(list(filter(_ABOUT_GPUS.search, complaints))[-_MOST_LINES:])
    close = [each for each in closest_causes(query) if _is_close(each, query)]
    best = [each.key for each in close if each.score >= _NEARLY_AS_CLOSE * close[0].score]
    of_a_tool = [key for key, error in _TOOL_ERRORS.items() if re.search(error, text)]
    return list(dict.fromkeys([*best[:1], *of_a_tool, *best]))[:_MOST_GUESSES]


def _is_by_a_person(text: str) -> bool:
    if len(_LOG_LINE.findall(text)) > text.count("\n") / 2:
        return False
    words = words_in(text)
    filler = sum(word in FILLER and len(word) > 1 for word in words)
    is_prose = filler > _FILLER_IN_PROSE * len(words) or _A_PERSON.search(text)
    return bool(is_prose or _A_FEW_WORDS.fullmatch(text))


def _is_close(match: Match, query: str) -> bool:
    """Whether a search result shares enough words with the query to be worth showing."""
    fewest = 1 if _A_TOPIC.fullmatch(query) else 2
    if match.has_every_word and match.shared_words >= fewest:
        return True
    # Be stricter if the cause lacks some of the query's words. A missing word may be the real
    # subject, as "Java" is in "the heap size in Java".
    fewest = 2 if match.shares_a_phrase else 3
    return match.shared_words >= fewest and bool(_ABOUT_GPUS.search(query))
