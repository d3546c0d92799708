"""Looks up error codes by name or message, ignoring case and punctuation."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cache

from cudascope.diagnosis.errors.codes import all_errors, codes_by_name

# Other wordings of errors' messages: from older runtimes, from PyCUDA, or shortened by people.
_OTHER_MESSAGES = {
    "unload of CUDA runtime failed": 4,
    "all CUDA-capable devices are busy or unavailable": 46,
    "no CUDA-capable device is available": 100,
    "no binary for gpu": 209,
    "launch out of resources": 701,
    "launch timeout": 702,
    "no kernel image is available": 209,
    "illegal memory access": 700,
    "too many resources requested": 701,
    "device-side assert": 710,
}
# Words that say nothing about an error.
FILLER = frozenset(
    """a about after all also always am an and any anyone are as at be been but by can could cuda d
    did do does doesn don due error for from get gets getting give gives got had has have help here
    how i if in into is it its just know like ll m me my no not of on only or our possible please re
    s should so some t than that the their them then there these they this to try trying up use used
    uses using ve want was way we were what when where whether which while why will with would you
    your""".split()  # noqa: SIM905
)
_PREFIX = re.compile(r"^(?:cuda(?!rt))?(?:error)?")  # CudartUnloading has no prefix
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")


def words(text: str) -> str:
    """Returns the text as lower-case words with single spaces between them, and no punctuation."""
    return " ".join(re.findall(r"[a-z0-9]+", text.lower()))


def words_in(text: str) -> list[str]:
    """The text's words in lower case. A camelCase name such as cudaLimitStackSize is split up."""
    return words(_HUMP.sub(" ", text)).split()


def bare_name(text: str) -> str:
    """Normalises an error name: cudaErrorNotReady and CUDA_ERROR_NOT_READY give "notready"."""
    return _PREFIX.sub("", words(text).replace(" ", ""))


@cache
def codes_by_bare_name() -> dict[str, list[int]]:
    return _grouped((bare_name(name), code) for name, code in codes_by_name().items())


@cache
def codes_by_message() -> dict[str, list[int]]:
    """Maps each error message, normalised by `words()`, to the codes that have that message."""
    current = [(entry.message, entry.error.code) for entry in all_errors() if entry.message]
    return _grouped((words(text), code) for text, code in [*current, *_OTHER_MESSAGES.items()])


def codes_with_phrase(phrase: str) -> list[int]:
    """Returns the codes of the errors whose message or name contains `phrase`.

    `phrase` must be in lower case with no punctuation, as the function `words` returns it.
    """
    names = [(" ".join(words_in(name)), [code]) for name, code in codes_by_name().items()]
    wordings = [*codes_by_message().items(), *names]
    return sorted(
        {code for text, codes in wordings if f" {phrase} " in f" {text} " for code in codes}
    )


def _grouped(pairs: Iterable[tuple[str, int]]) -> dict[str, list[int]]:
    groups: defaultdict[str, set[int]] = defaultdict(set)
    for key, code in pairs:
        groups[key].add(code)
    return {key: sorted(codes) for key, codes in groups.items()}
