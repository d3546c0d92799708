"""Reads compute-sanitizer's log, and picks out the real errors.

The rest of the log reports CUDA calls that failed harmlessly, or failures of the sanitizer itself.
"""

import re

from msgspec import Struct

from cudascope.diagnosis.errors.codes import STICKY_CODES

_MARK = "========="
END_OF_MESSAGE = f"{_MARK} \n"
_SUMMARY = re.compile(r"(?:ERROR|RACECHECK) SUMMARY: (\d+) (?:error|hazard)s?( were not printed)?")
_RACE = re.compile(r"(?:Error|Warning): (?:Race reported|Potential \w+ hazard)", re.I)
_NOT_ABOUT_CUDA = (
    "COMPUTE-SANITIZER",
    "Target application returned an error",
    "Error: process didn't terminate successfully",
)
_OWN_FAILURES = ("Error: ", "Internal Sanitizer ", "Target application", "Unable to find")
_FAILED_CALL = re.compile(r"Program hit .*?error (\d+).*? on CUDA API call(?: to (\w+))?")
_DRIVERS_REASON = "CUDA API "  # from CUDA 12.9 on, this message comes before a failed call
_DOES_WORK = re.compile(r"Launch|Memcpy|Memset")


class SanitizerLog(Struct, frozen=True):
    errors: list[str]  # errors in device code, and failed calls that affect the results
    # Harmless: NCCL and other libraries make these calls on purpose, to see what the GPU supports.
    other_failed_calls: list[str]
    failure: str | None  # why the tool may have missed errors


def read_sanitizer_log(log: str) -> SanitizerLog:
    errors, calls, failures = [], [], []
    summaries, unprinted = 0, 0
    for message in _messages(log):
        heading = message.partition("\n")[0]
        if summary := _SUMMARY.match(heading):
            summaries += 1
            unprinted += int(summary[1]) if summary[2] else 0
        elif heading.startswith((*_NOT_ABOUT_CUDA, _DRIVERS_REASON)):
            continue
        elif heading.startswith(_OWN_FAILURES) and not _RACE.match(heading):
            failures.append(heading.removeprefix("Error: "))
        elif (call := _FAILED_CALL.match(heading)) and not _lost_work(int(call[1]), call[2] or ""):
            calls.append(heading)
        else:
            errors.append(message)
    if unprinted and not errors:
        failures.append(f"It left out {unprinted:,} errors, after too many failed calls")
    if not summaries:
        failures.append("It ended before its summary")
    return SanitizerLog(errors, calls, next(iter(failures), None))


def _lost_work(code: int, call: str) -> bool:
    """Whether a failed CUDA call affects the program's results.

    A failed launch, copy or memset does. So does any sticky error, which ends the context.
    """
    return code in STICKY_CODES or bool(_DOES_WORK.search(call))


def _messages(log: str) -> list[str]:
    """Splits the log into the sanitizer's messages. Each starts with an unindented line."""
    lines = (line[len(_MARK) + 1 :] for line in log.splitlines() if line.startswith(_MARK))
    return [each.rstrip() for each in re.split(r"\n(?=\S)", "\n".join(lines)) if each.strip()]
