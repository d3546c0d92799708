"""Recognises an error from text that is only its number, its name or its message."""

import re
from difflib import get_close_matches

from cudascope.diagnosis.errors.codes import codes_by_name, cuda_error, error_entry
from cudascope.diagnosis.errors.renumbering import (
    Reading,
    number_readings,
    parse_number,
    worded_reading,
)
from cudascope.diagnosis.errors.wordings import (
    FILLER,
    bare_name,
    codes_by_bare_name,
    codes_by_message,
    codes_with_phrase,
    words,
)

_LABEL = r"(?:error|err|code|returned|status|result)[\s=:#(\[]{0,8}"
_ONLY_A_NUMBER = re.compile(
    rf"(?:cuda ?)?(?:{_LABEL}){{0,2}}[#(\[]?(0x[0-9a-f]{{1,16}}|[0-9]{{1,10}})[)\].]?",
    re.IGNORECASE,
)
_PREFIXED_NAME = re.compile(r"\bcuda_?error\w{4,60}", re.IGNORECASE)
_HEADING = re.compile(r"^(?:runtimeerror )?(?:cuda )?(?:error )?")
_MOST_SUGGESTED = 5
_LONGEST_MESSAGE = 200
_LONGEST_MISSPELLING = 80


def recognise(text: str) -> list[Reading]:
    """Looks up an error by its code, name or message, such as "700" or "out of memory".

    Returns the errors that match, likeliest first. The whole text must match, not just a part.
    """
    text = text.strip()
    if len(text) > _LONGEST_MESSAGE:
        return []
    if number := _ONLY_A_NUMBER.fullmatch(text):
        return number_readings(parse_number(number[1]))
    if text in codes_by_name():
        return [worded_reading(codes_by_name()[text], None)]
    codes = codes_by_message().get(words(text)) or codes_by_bare_name().get(bare_name(text), [])
    return [worded_reading(code, None) for code in codes]


def recognise_part(text: str) -> list[Reading]:
    """Looks up an error by a part of its message or name, such as "illegal memory access".

    Returns [] if `text` matches several errors with different messages.
    """
    codes = _codes_with_part(text)
    if len(codes) > 1 and codes not in codes_by_message().values():
        return []
    note = "Read as a part of this error's message or name."
    return [Reading(error_entry(code), note) for code in codes]


def near_miss(text: str) -> str | None:
    """Returns a hint, such as similarly spelt error names, for text that matched no error.

    Returns None if there is nothing to suggest.
    """
    text = text.strip()
    if number := _ONLY_A_NUMBER.fullmatch(text):
        return f"{parse_number(number[1])} is not a CUDA runtime or driver error code"
    if 1 < len(codes := _codes_with_part(text)) <= _MOST_SUGGESTED:
        return f"several errors have those words: {', '.join(cuda_error(c).name for c in codes)}"
    nearest = _nearest_names(text)
    return f"no CUDA error has that name; the nearest: {', '.join(nearest)}" if nearest else None


def _codes_with_part(text: str) -> list[int]:
    """Returns the codes of the errors whose message or name contains `text`.

    Returns [] if `text` has fewer than two words. Fillers such as "the" are not counted.
    """
    if len(text) > _LONGEST_MESSAGE:
        return []
    phrase = _HEADING.sub("", words(text))
    return codes_with_phrase(phrase) if len(set(phrase.split()) - FILLER) > 1 else []


def _nearest_names(text: str) -> list[str]:
    """Returns the error names that are spelt most like the text.

    The names are in the same style as the text: cudaErrorNotReady or CUDA_ERROR_NOT_READY.
    """
    prefixed = _PREFIXED_NAME.search(text)
    attempt = prefixed[0] if prefixed else text
    if len(attempt) > _LONGEST_MISSPELLING or attempt in codes_by_name():
        return []
    names = sorted(codes_by_name(), key=lambda name: ("_" in name) == ("_" in attempt))
    spellings = {bare_name(name): name for name in names}
    bare = bare_name(attempt)
    close = get_close_matches(bare, spellings, cutoff=0.7)
    containing = [each for each in spellings if bare in each] if len(bare) > 3 else []
    found = [spellings[each] for each in dict.fromkeys([*close, *containing])][:_MOST_SUGGESTED]
    messages = get_close_matches(words(attempt), codes_by_message(), n=1, cutoff=0.85)
    codes = [code for message in messages for code in codes_by_message()[message]]
    return found or [cuda_error(code).name for code in codes]
