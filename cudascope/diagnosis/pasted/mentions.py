"""Finds CUDA errors in a text by name, message or number, ignoring other software's errors."""

import re
from functools import cache, lru_cache, partial
from typing import Literal

from msgspec import Struct

from cudascope.diagnosis.errors.codes import codes_by_name
from cudascope.diagnosis.errors.renumbering import codes_of_number, parse_number
from cudascope.diagnosis.errors.wordings import (
    bare_name,
    codes_by_bare_name,
    codes_by_message,
)
from cudascope.diagnosis.pasted.patterns import Pattern, Spot


class Mention(Struct, frozen=True):
    """One reference to a CUDA error in a text: by its name, its message or its number."""

    by: Literal["name", "message", "number"]
    codes: tuple[int, ...]  # the likeliest first, where it can mean several
    number: int | None = None


# Other software prints these messages too, so they count only with a sign that they are CUDA's.
_EVERYDAY = {
    "array is mapped", "context is destroyed", "device not ready", "feature not yet implemented",
    "file not found", "illegal memory access", "initialization error", "integrity checks failed",
    "invalid argument", "invalid device context", "invalid program counter", "launch timeout",
    "operation not permitted", "operation not supported", "out of memory",
    "profiler already started", "profiler already stopped", "resource already acquired",
    "resource already mapped", "resource not mapped", "system not yet initialized",
    "too many resources requested", "unknown error", "wait operation timed out",
}  # fmt: skip
_WORDS_THAT_CHANCE_GIVES = 3

# cuSolver and its like number their errors in their own way.
_CALL = r"cu(?:da)?(?!Blas|Dnn|Fft|File|Rand|Solver|Sparse|Tensor)[A-Z][a-z]\w*"
_A_CALL = re.compile(rf"(?<![\w/.-]){_CALL}")
_OPENING = re.compile(rf"(?i:cuda)|(?<![\w/.-]){_CALL}")
_FROM_CUDA = re.compile(
    rf"(?<![\w/.-]){_CALL}(?![\w/]|\.\w)"
    r"|(?i:(?:cuda|cudart|gpu)[ _]?(?:(?:runtime|driver|api|rt|kernel|safe|last)[ _]?){0,2}"
    r"(?:err|fail|call|assert|check|exception|status|launch|malloc|memcpy|sync|init)"
    r"|check_?cuda|cuda (?:runtime|driver) ?[(:]|(?<![\w/.=-])cuda\W{1,4}$"
    r"|program hit|pycuda\.|thrust::|kernel launch|launch(?:ing)? (?:cuda )?kernel|\(-217\))"
)
_FAILED_IN_CUDA = re.compile(r"(?i)(?:error|fail).*cuda")
_CUDA_SOURCE = re.compile(r"\.cuh?\b['\"]?[ ,:(]{1,3}(?:(?:at |in )?line:? ?)?[0-9]")
_COMPILER_SAYS = re.compile(r"[0-9]\)? ?: (?:fatal )?(?:error|warning|note)\b")
_DIRECTLY_AFTER_CUDA = re.compile(r"(?i)cuda(?: runtime| driver)?(?: error| failure)?\W{1,4}$")
_FROM_ANOTHER_VENDOR = re.compile(r"\b(?:HIP|ROCm|MUSA)\b|\b(?:hip|musa)[A-Z]")
_FIELD_START = re.compile(r"(?:^|[^\w ]|\d|(?i:error|failed|with))\s*$")
_IN_AN_IDENTIFIER = re.compile(r"(?<!\\)[A-Za-z_]$")  # the t of JSON's \t is not a letter
_IN_SOURCE_CODE = re.compile(r"(?:[=!]=|\bcase|\breturn)\s+(?:[\w.:]*[.:])?$")

_NUMBER = (
    r"[ \t=:#(\['\"]{1,6}(?P<key>0x[0-9a-f]{1,8}(?![0-9a-z])|[1-9][0-9]{0,4})"
    # Not the start of a measurement, an address, a time or a count of something.
    r"(?!:[0-9]{2}:| in [0-9]+ |(?:,| -) [0-9]+ times)"
    r"(?=(?:at|in)\b|[^\w.,%/ -]|[.,](?![0-9])|$| +(?:[^a-z0-9 ]|$|"
    r"(?:at|in|on|from|for|while|when|during|after|line|file|occurred|was|and|cuda\w*)\b))"
)
_LABEL = r"(?:error|err|failure|failed|returned|returns|with|code|status|result|number|no|id|is)"
_LAUNCH_CODE = r"(?P<key>7[012][0-9])(?![\w%]|[.,][0-9]| (?:times|[mun]?s|[kmg]i?b|bytes)\b)"
_SOME_LABEL = "err|fail|return|code|status|result"
# Words allowed between "CUDA" and "error". In "CUDA build error 2", the number is not CUDA's.
_STEP = r"(?:runtime|driver|api|rt|call|library|init(?:iali[sz]ation)?|sync(?:hroni[sz]ation)?)"
_IN_WORDS = r"(?P<key>[a-z]{2,40}(?:[ _][a-z]{2,12}){0,5}?)(?= in |[^\w ]| ?$| [(\[])"
_LAST_WORDS = re.compile(r"(?:^|[^\w ]) *([A-Za-z]{2,12}(?:[ _][A-Za-z]{2,12}){1,5})$")


@cache
def mention_patterns() -> list[Pattern[Mention]]:
    """Returns the patterns that find CUDA errors in a log, by name, by message or by number."""
    names = [
        Pattern(ending, rf"{ending}\b", partial(_name, code))
        for name, code in codes_by_name().items()
        if code and (ending := name.lower().removeprefix("cuda_"))
    ]
    messages = [
        Pattern(
            message,
            "[^a-z0-9]{1,40}".join(message.split()) + r"\b",
            partial(_message, message, tuple(codes)),
        )
        for message, codes in codes_by_message().items()
        if codes != [0]
    ]
    return [
        *names,
        *messages,
        Pattern(
            "err|fail|exception",
            r"cu(?:\w{3,60}+ failed|da ?(?:error|exception)(?: at \w{1,60})?): " + _IN_WORDS,
            _name_in_words,
        ),
        Pattern("cudaerror", r"cudaerror::(?P<key>[a-z]{4,40})", _name_as_the_reason),  # Rust
        Pattern("failed to cuda", rf"failed to \w+ cuda \w+ \({_IN_WORDS}", _name_as_the_reason),
        Pattern("in", r" in cu(?<=[a-z]{2} in cu)(?:\w{3,60}+\(|da queue)", _name_before_a_call),
        Pattern(
            _SOME_LABEL,
            rf"cu(?:result|da[ _]?(?:{_STEP}[ _]?){{0,3}}"
            r"(?:error(?:_t| in [a-z]{1,40}(?=: ))?|err|failure|status|result|failed)"
            rf"|da (?:kernel )?(?:launch )?failed)(?:[ :,_]{{1,3}}{_LABEL}){{0,4}}{_NUMBER}",
            _number,
        ),
        Pattern(
            _SOME_LABEL,
            rf"cu\w{{3,60}}+(?:\([^\n]{{0,200}}?\))?(?::? unknown)?"
            r"(?=[ :,(]{1,3}(?:err|fail|return|code|status|result))"
            rf"(?:[ :,(]{{1,3}}{_LABEL}){{1,5}}{_NUMBER}",
            _number_from_call,
        ),
        Pattern("program hit", rf"program hit (?:[\w ]{{1,80}}\()?error{_NUMBER}", _number),
        Pattern("call to results", r"\[(?P<key>[0-9]{1,3})\] call to cu\w+ results in", _number),
        Pattern(  # glog's CHECK_EQ
            "cudasuccess vs",
            r"cudasuccess(?: == \w+)? \((?:0 vs\. )?(?P<key>[1-9][0-9]{0,2})(?: vs\. 0)?\)",
            _number,
        ),
        Pattern("error", rf"error(?: code)?:? \(?{_LAUNCH_CODE}", _launch_error),
        Pattern(
            "launch failed", rf"launch failed(?::| with(?: code)?) {_LAUNCH_CODE}", _launch_error
        ),
        Pattern(
            "cuda code",
            rf"cuda (?:\w+ )?(?:error|failure)\b[^\n\v]{{0,240}}?"
            rf"(?<!exit )(?<!source )\bcode{_NUMBER}",
            _number,
        ),
    ]


def _name(code: int, spot: Spot) -> Mention | None:
    """Returns a Mention for a matched error name.

    Returns None if the match is part of a longer name, is in source code, or is not CUDA's.
    """
    before = spot.before
    if before.lower().endswith("cuda_"):
        before = before[: -len("cuda_")]
    elif not spot[0].lower().startswith("cuda"):
        # CUDA.jl shortens names to ERROR_..., but Windows and NVML have names of that form too.
        shortened = spot[0].isupper() and not re.search(r"\w$", before)
        if not (shortened and (_FROM_CUDA.search(before) or "CuError" in before)):
            return None
    if _IN_AN_IDENTIFIER.search(before[-2:]):
        return None
    return None if _IN_SOURCE_CODE.search(before[-80:]) else Mention("name", (code,))


def _name_in_words(spot: Spot) -> Mention | None:
    """Reads an error name that is spelt as separate words.

    For example, PyCUDA prints CUDA_ERROR_INVALID_VALUE as `cuLaunchKernel failed: invalid value`.
    """
    return _name_as_the_reason(spot) if _OPENING.match(spot.text, spot.match.start()) else None


def _name_as_the_reason(spot: Spot) -> Mention | None:
    return _named(spot.match["key"])


def _name_before_a_call(spot: Spot) -> Mention | None:
    """Reads an error name that comes before a call, as in `Invalid value in cuMemFree(p)`."""
    if not _OPENING.match(spot.text, spot.match.start() + len(" in ")):
        return None
    phrase = _LAST_WORDS.search(spot.before[-80:])
    return _named(phrase[1]) if phrase else None


@lru_cache  # a log may repeat one error a million times
def _named(phrase: str) -> Mention | None:
    codes = codes_by_bare_name().get(bare_name(phrase))
    return Mention("message", tuple(codes)) if codes and codes != [0] else None


def _message(message: str, codes: tuple[int, ...], spot: Spot) -> Mention | None:
    """Returns a Mention for an error's message, or None if other software may have printed it.

    A short or common message, such as "out of memory", needs a sign that it came from CUDA.
    """
    start = spot.match.start()
    lead = spot.text[max(0, start - 40) : start].replace("\\n", "\n")
    # The match must start a word, but it may follow `__`, as in "__global__ function call".
    if lead[-1:].isalpha() or (lead.endswith("_") and not lead.endswith("__")):
        return None
    if message in _EVERYDAY:
        # CUDA's messages are in lower case, and the operating system's start with a capital.
        from_cuda = _is_from_cuda(spot) if spot[0].islower() else _DIRECTLY_AFTER_CUDA.search(lead)
        if not from_cuda:
            return None
    elif message.count(" ") < _WORDS_THAT_CHANCE_GIVES and not _is_from_cuda(spot):
        in_a_sentence = not _FIELD_START.search(lead) or spot.after.startswith(" 0x")
        if in_a_sentence or not spot[0][0].islower():
            return None
    if _FROM_ANOTHER_VENDOR.search(spot.before):
        return None
    # After a HIP error, a message with no sign of CUDA is taken to repeat that error.
    if "HIP error" in spot.preceding and not _is_from_cuda(spot):
        return None
    return Mention("message", codes)


def _is_from_cuda(spot: Spot) -> bool:
    """Whether the match's line seems to come from CUDA.

    The signs are a CUDA call, a phrase such as "CUDA error", or a line number in a .cu file.
    """
    before = spot.before
    if before.strip() in ("", "->") or "what():" in before:
        before = f"{spot.previous_line} {before}"
        if not spot.after.strip(" .") and _FAILED_IN_CUDA.search(spot.previous_line):
            return True
    if _FROM_CUDA.search(before):
        return True
    line = before + spot.after
    return bool(_CUDA_SOURCE.search(line)) and not _COMPILER_SAYS.search(line)


def _number_from_call(spot: Spot) -> Mention | None:
    return _number(spot) if _A_CALL.match(spot.text, spot.match.start()) else None


def _launch_error(spot: Spot) -> Mention | None:
    """Returns a Mention for text such as "error 700", if its line also says "CUDA" or "kernel"."""
    about_gpus = re.search(r"(?i)(?<![\w/-])(?:cuda|kernel)(?![\w/:-])", spot.before + spot.after)
    return _number(spot) if about_gpus else None


def _number(spot: Spot) -> Mention | None:
    number = parse_number(spot["key"])
    codes = codes_of_number(number)
    return Mention("number", codes, number) if number and codes else None
