"""Finds the names of GPUs in a log."""

from contextlib import suppress

from cudascope.diagnosis.pasted.patterns import Pattern, Spot
from cudascope.model.hardware.catalogue import find_gpu
from cudascope.model.hardware.gpu import Gpu
from cudascope.model.problems import BadInputError


def gpu_named(text: str) -> Gpu | None:
    """Returns the GPU named at the start of `text`, or None. The longest matching name wins."""
    words = text.replace("-", " ").split()
    for count in range(len(words), 0, -1):
        with suppress(BadInputError):
            return find_gpu(" ".join(words[:count]))
    return None


def _gpu(spot: Spot) -> Gpu | None:
    # "The minimum capability is 7.5" is about a build, not about the reader's card.
    required = any(word in spot.before[-40:].lower() for word in ("minim", "requir", "support"))
    return None if required and spot[0].lower().startswith("cap") else gpu_named(spot["key"])


PATTERNS = (
    *(
        Pattern(brand, rf"{brand} (?P<key>(?:[a-z]{{3,8}} ){{0,2}}{model}(?:[ -]\w+){{0,3}})", _gpu)
        for brand, model in (
            ("nvidia", r"[a-z]{0,2}[0-9]{1,4}[a-z]?\b"),
            ("geforce", r"[0-9]{3,4}\b"),
            ("tesla", r"[a-z][0-9]{1,3}\b"),
            ("jetson", r"(?:nano|tx2|xavier|orin|thor)\b"),
        )
    ),
    Pattern("capability", r"capability:? (?P<key>[0-9]{1,2}\.[0-9]|sm_[0-9]{2,3})\b", _gpu),
)
