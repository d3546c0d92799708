"""Finds a kernel template's namespace in the source, so that users need not type it."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from cudascope.compiler.build import Build
from cudascope.model.kernels.selection import template_of
from cudascope.model.problems import BadInputError

_NOT_CODE = re.compile(r'"(?:\\.|[^"\\\n])*"|\'\\?.\'|//[^\n]*|/\*.*?\*/', re.S)


@lru_cache(maxsize=32)
def qualified(instance: str, base: Build) -> str:
    """Adds any missing namespaces to a template instance: blur<5> becomes filters::blur<5>."""
    template = template_of(instance)
    *given, name = template.split("::")
    found: set[str] = set()
    for path in {Path(base.source.path), *base.sources}:
        with suppress(OSError):
            for scopes in _namespaces_around(name, path.read_text("utf-8-sig", "replace")):
                if scopes[len(scopes) - len(given) :] == given:
                    found.add("::".join([*scopes, name]))
    if template in found or not found:
        return instance
    if len(found) > 1:
        raise BadInputError(
            f"{template} is in several namespaces; name one of: {', '.join(sorted(found))}"
        )
    return found.pop() + instance[instance.index("<") :]


def _namespaces_around(kernel: str, text: str) -> Iterator[list[str]]:
    """Yields the enclosing namespaces of each __global__ function called `kernel` in `text`."""
    opened: list[str] = []
    tokens = rf"\bnamespace\s+([\w:]+)\s*\{{|[{{}}]|\b__global__\b[^{{}};]*?\b{kernel}\s*\("
    for token in re.finditer(tokens, _NOT_CODE.sub("", text) if kernel in text else ""):
        if token[0].endswith("("):
            yield [name for each in opened for name in each.split("::") if name]
        else:
            opened = opened[:-1] if token[0] == "}" else [*opened, token[1] or ""]
