"""Reads the fault reports of compute-sanitizer, cuda-gdb, dmesg and failed device asserts."""

import re
from itertools import takewhile

from msgspec.structs import replace

from cudascope.diagnosis.errors.facts import Facts
from cudascope.diagnosis.errors.knowledge import ranking
from cudascope.diagnosis.pasted.patterns import Pattern, Spot, clipped
from cudascope.diagnosis.pasted.reports import reports
from cudascope.diagnosis.pasted.symptom import FAULTS, Symptom, proved

# Maps the wording of a GPU exception to its key in causes.toml. compute-sanitizer, cuda-gdb and
# dmesg use similar words. The first pattern that matches wins.
_EXCEPTIONS = {
    "stack overflow|stack error": "stack-overflow",
    "stack canary": "local-overrun",
    "misaligned (?:addr|shared|or)|is misaligned": "misaligned",
    "invalid address space": "address-space",
    "(?:invalid|misaligned) pc": "bad-call",
    "illegal instr": "instruction-misuse",
    "assert": "assertion",
    "tensor memory leak": "tensor-memory",
    "trace/breakpoint trap": "trap",
    "malloc/free error": "bad-free",
    "out.of.range (?:shared|addr)": "shared-or-local-address",
    "illegal address|mmu fault|out.of.bounds|invalid __|block not present": "wild-address",
}
_SANITIZER_CHECKS = {
    "race reported|hazard detected": "race",
    "uninitialized __": "uninitialized",
    "barrier error": "barrier",
    "leaked [0-9]": "leak",
}
_ANY_REPORT = "|".join([*_EXCEPTIONS, *_SANITIZER_CHECKS])
_SANITIZER_DETAIL = re.compile(r"={9} {2,}(?!Saved host|Host Frame|Device Frame)(\S.*)")
_GDB_DETAIL = re.compile(r"The exception was triggered.*|(?<=\[)Switching focus to CUDA[^\]\n]*")
_JUST_OUTSIDE = re.compile(r"is [0-9,]{1,6} bytes (?:after|before) the nearest allocation")
_MOST_DETAILS = 4
_ROOT_UNKNOWN = ("wild-address", "kernel-exception", "shared-or-local-address")

_XIDS_THAT_END_A_PROGRAM = frozenset({8, 13, 31, 43, 48, 79, 94, 95, 109})
_HARDWARE_CODES = frozenset({*FAULTS, 46, 100, 214, 220, 226, 702, 999})


def _cause_in(text: str, table: dict[str, str]) -> str | None:
    return next((key for words, key in table.items() if re.search(words, text.lower())), None)


def _fault(key: str, evidence: list[str], summary: str | None = None) -> Symptom:
    finding = proved(key, summary, evidence)
    if key == "assertion":
        return Symptom(finding, frozenset({710}), 710, fatal=True, open_causes=710, key=key)
    open_causes = 700 if key in _ROOT_UNKNOWN else None
    return Symptom(finding, FAULTS | {721}, fatal=True, open_causes=open_causes, key=key)


def _sanitizer(spot: Spot) -> Symptom | None:
    if spot.before.endswith("=") or spot.after.rstrip().endswith("=="):  # a banner
        return None
    later = spot.following.splitlines()[1 : 1 + _MOST_DETAILS]
    details = [clipped(m[1]) for m in takewhile(bool, map(_SANITIZER_DETAIL.search, later)) if m]
    heading = clipped(spot[0].lstrip("= "), spot.after)
    if key := _cause_in(heading, _SANITIZER_CHECKS):
        return Symptom(proved(key, evidence=details), key=key, weak=key == "leak")
    misaligned = any("is misaligned" in line for line in details)
    key = "misaligned" if misaligned else _cause_in(heading, _EXCEPTIONS)
    if key == "wild-address" and re.search("__(?:shared|local)__", heading):
        key = "shared-or-local-address"
    elif key == "wild-address" and _JUST_OUTSIDE.search(" ".join(details)):
        key = "out-of-bounds"
    return _fault(key or "kernel-exception", details)


def _debugger(spot: Spot) -> Symptom:
    details = [clipped(each) for each in _GDB_DETAIL.findall(spot.following)[:2]]
    key = _cause_in(spot["key"].replace("_", " "), _EXCEPTIONS)
    return _fault(key or "kernel-exception", details)


def _xid(spot: Spot) -> Symptom | None:
    rest = spot.before + spot.after
    if rest.strip() and not re.search("NVRM|GPU|PCI", rest + spot[0]):
        return None  # databases and X11 have XIDs too
    number = int(spot["key"])
    meaning, key = reports().xids.get(number, ("the driver reported an error", "xid"))
    summary = f"Xid {number}: {meaning}."
    if number == 13 and (named := _cause_in(spot.after, _EXCEPTIONS)):
        return _fault(named, [summary])
    if key in ("wild-address", "kernel-exception"):
        null = re.search(r"faulted @ 0x0_0000[0-9a-f]{4}\b", spot.after)
        fault = _fault(key, ["The address is at or near NULL."] if null else [], summary)
        return replace(fault, weak=key == "kernel-exception")
    fatal = number in _XIDS_THAT_END_A_PROGRAM
    return Symptom(proved(key, summary), _HARDWARE_CODES, fatal=fatal, key=key, weak=number == 45)


def _assertion(spot: Spot) -> Symptom:
    place = re.search(r"[^\s/\\:]+:[0-9]+(?=: )", spot.before)
    at = f" at {place[0]}" if place else ""
    where = f"It failed{at}, in thread ({spot['thread']}) of block ({spot['block']})."
    fault = _fault("assertion", [])
    summary = f"An assert in a kernel failed: {clipped(spot['condition'])}"
    finding = replace(fault.finding, summary=summary, evidence=(where,))
    return replace(fault, finding=finding, assertion=f"{spot.before} {spot['condition']}")


def _quoted_assertion(spot: Spot) -> Symptom | None:
    """Makes a Symptom from an "Assertion ... failed" message that has no block or thread number.

    Returns None unless the condition is one of the known device asserts in ranking.toml.
    """
    if not Facts(assertion=spot["condition"]).hold("|".join(ranking().asserts)):
        return None
    finding = proved("assertion", f"An assert failed: {clipped(spot['condition'])}")
    return Symptom(
        finding, open_causes=710, key="assertion", assertion=spot["condition"], weak=True
    )


PATTERNS = (
    Pattern(
        "assertion failed", r"assertion .(?P<condition>[^\n]{1,200}?). failed", _quoted_assertion
    ),
    Pattern(
        "",
        r"========= (?:(?:error|warning|fatal|hardware exception): )?"
        rf"(?:(?:potential \w+|warp|lane|device|hardware|user) ){{0,2}}(?P<key>{_ANY_REPORT})",
        _sanitizer,
    ),
    Pattern(
        "cuda exception",
        r"cuda(?: exception:|_exception_[0-9]+,) "
        r"(?P<key>(?:warp|lane|device|cluster) [a-z -]{3,40})",
        _debugger,
    ),
    Pattern(
        "exception|warp|lane",  # as people and other debuggers quote it
        r"(?:exception(?: =|:) |(?:warp|lane) (?:user )?)"
        r"(?P<key>(?:out.of.range|illegal|misaligned) address|(?<=user )stack overflow)",
        _debugger,
    ),
    Pattern(  # a core dump's progress
        "detected cudbg",
        r"detected an exception of type cudbg_exception_(?P<key>\w{5,60})",
        _debugger,
    ),
    Pattern(
        "xid",
        r"xid(?<!\wxid)(?: \((?:pci:)?[0-9a-f:.]{4,16}(?: [^)\n]{1,30})?\))?:? "
        r"(?P<key>[0-9]{1,3})\b",
        _xid,
    ),
    Pattern(
        "block thread assertion failed",
        r"block: \[(?P<block>[0-9, ]{5,32})\], thread: \[(?P<thread>[0-9, ]{5,32})\],? "
        r"assertion .(?P<condition>[^\n]{1,1000}?). failed",
        _assertion,
    ),
)
