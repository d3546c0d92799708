"""Removes terminal escape sequences and control characters from other programs' text."""

import re

# This pattern is left as a string, so that only the commands that use it pay to compile it.
_ESCAPE = r"\x1b(?:\[[0-9;:?]{0,64}[@-~]|\][^\x07\x1b\n]{0,2048}(?:\x07|\x1b\\)|\([A-Z])"
_CONTROLS = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"


def harmless(text: str) -> str:
    """Removes control characters, which a terminal might treat as commands.

    Tabs and newlines are kept.
    """
    return re.sub(_CONTROLS, "", text)


def without_escapes(text: str) -> str:
    return re.sub(_ESCAPE, "", text) if "\x1b" in text else text
