"""Works out which CUDA errors a number may mean.

CUDA 10.1 renumbered the runtime's errors to match the driver's. So 77 in an old log means today's
error 700.
"""

from msgspec import Struct

from cudascope.diagnosis.errors.codes import ErrorEntry, error_entry, is_known

# Maps each old code to today's. The codes that kept their number are left out.
RENUMBERED = {
    1: 52, 4: 719, 5: 53, 6: 702, 7: 701, 8: 98, 10: 101, 11: 1, 14: 205, 15: 206, 29: 4,
    30: 999, 33: 400, 34: 600, 36: 708, 38: 100, 39: 214, 40: 302, 41: 303, 42: 215, 47: 200,
    48: 209, 50: 704, 51: 705, 54: 216, 55: 5, 56: 6, 57: 7, 58: 8, 59: 710, 60: 711, 61: 712,
    62: 713, 63: 304, 64: 217, 70: 800, 71: 801, 72: 714, 73: 715, 74: 716, 75: 717, 76: 718,
    77: 700, 78: 218, 79: 219, 80: 220, 81: 221, 82: 720, 83: 802, 84: 401,
}  # fmt: skip
# Numbers that more likely come from an old runtime. Today they mean either a profiler error that is
# never returned, or an error too new to be in many logs.
_OLD_MEANING_IS_LIKELIER = frozenset({6, 7, 8, 10, 47})


class Reading(Struct, frozen=True):
    """One interpretation of a text as a CUDA error. An ambiguous text has several."""

    entry: ErrorEntry
    note: str | None = None  # explains the reading, unless it is obvious


def parse_number(digits: str) -> int:
    return int(digits, 16 if digits.lower().startswith("0x") else 10)


def codes_of_number(number: int) -> tuple[int, ...]:
    """Returns the current error codes that a printed number may stand for, likeliest first.

    There may be two, since the number may come from a runtime older than CUDA 10.1.
    """
    today = (number,) if is_known(number) else ()
    old = (RENUMBERED[number],) if number in RENUMBERED else ()
    return old + today if number in _OLD_MEANING_IS_LIKELIER else today + old


def number_readings(number: int) -> list[Reading]:
    """Returns the errors that a bare number may mean, likeliest first.

    That includes the error which had this number before CUDA 10.1.
    """
    rare = f"This is what code {number} means today, but programs rarely return it."
    return [
        Reading(error_entry(code), rare)
        if code == number and number in _OLD_MEANING_IS_LIKELIER
        else worded_reading(code, number)
        for code in codes_of_number(number)
    ]


def worded_reading(code: int, number_beside: int | None) -> Reading:
    """Returns the `Reading` for an error that the text gave by name or message.

    `number_beside` is any number printed with the error. If that number dates from before CUDA
    10.1, the reading gets a note to say so.
    """
    entry = error_entry(code)
    if number_beside is not None and RENUMBERED.get(number_beside) == code:
        return Reading(entry, f"Before CUDA 10.1, this error had the code {number_beside}.")
    return Reading(entry)
