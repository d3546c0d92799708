"""Reads a framework's out-of-memory message, and works out where the memory went."""

import re

from cudascope.diagnosis.pasted.patterns import SIZE, Spot
from cudascope.diagnosis.pasted.reports import Wording
from cudascope.diagnosis.pasted.symptom import Symptom
from cudascope.model.codes import OUT_OF_MEMORY
from cudascope.model.finding import Confidence, Finding
from cudascope.model.sizes import format_size, parse_size

# PyTorch's figures, most of which it has worded in two ways.
_FIGURES = {
    "total": rf"total capac\w+ of ({SIZE})|({SIZE}) total capacity",
    "free": rf"({SIZE})(?: bytes)? (?:is )?free",
    "allocated": rf"({SIZE})(?: bytes)? (?:is allocated by|already allocated)",
    "idle": rf"({SIZE})(?: bytes)? (?:is reserved by pytorch but unallocated|cached\))",
    "own": rf"this process has ({SIZE})(?: bytes)? memory in use",
    "reserved": rf"({SIZE})(?: bytes)? reserved in total",
}


def _allocation(wording: Wording, spot: Spot) -> Symptom:
    asked, line = parse_size(spot["asked"]), spot.following.lower()[:800]
    found = {name: re.search(source, line) for name, source in _FIGURES.items()}
    figures = {name: parse_size(m[m.lastindex or 1]) for name, m in found.items() if m}
    summary = f"An allocation of {format_size(asked)} did not fit on the GPU."
    key, evidence = _likely_cause(asked, figures) if "total" in figures else ("memory-full", ())
    confidence: Confidence = "possible" if wording.doubtful else "proved"
    finding = Finding("device-memory", confidence, summary, evidence)
    return Symptom(finding, frozenset({OUT_OF_MEMORY}), wording.code, key=key)


def _likely_cause(asked: int, figures: dict[str, int]) -> tuple[str, tuple[str, ...]]:
    """Picks the cause of an out-of-memory error from the figures in PyTorch's message.

    Returns the cause's key in causes.toml, and lines of evidence.
    """
    total, free, allocated = figures["total"], figures.get("free"), figures.get("allocated")
    if asked > total:
        return "huge-tensor", (f"Freeing memory can't help: the GPU has {format_size(total)}.",)
    if free is None or allocated is None:
        return "memory-full", (f"The GPU has {format_size(total)}.",)
    idle = figures.get("idle", max(0, figures.get("reserved", 0) - allocated))
    others = max(0, total - free - allocated - idle)
    evidence = (
        f"{format_size(free)} of {format_size(total)} was free.",
        f"Tensors hold {format_size(allocated)} and PyTorch's cache {format_size(idle)}; "
        f"contexts and other processes hold the other {format_size(others)}.",
    )
    own = figures.get("own", allocated + idle)
    if total - free - own > max(own, asked):
        return "gpu-occupied", (*evidence, "Most of the memory in use is not this process's.")
    if idle >= max(asked, total // 20):  # any full GPU has a little idle cache
        return "fragmented", (*evidence, "The cache has enough memory, but it is fragmented.")
    return "memory-full", evidence


READERS = {"allocation": _allocation}
