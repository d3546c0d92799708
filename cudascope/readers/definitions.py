"""Finds the file and line where each kernel is defined, by searching its source files."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

from cudascope.model.kernels.kernel import Place
from cudascope.model.kernels.names import bare_name
from cudascope.model.kernels.parameters import listed_parameters
from cudascope.system import watch

# Strings are matched too, so that the /* in "data/*.bin" doesn't start a comment.
_COMMENT_OR_STRING = re.compile(r"""//.*|/\*(?s:.*?)\*/|('\\?"'|"(?:\\.|[^"\\\n])*")""")
# From __global__ to the body's brace. A declaration ends in a semicolon, and so is left out.
_HEAD = re.compile(r"\b__global__\b([^;{}]*)\{")
_CALLED = re.compile(r"(\w+)\s*(?:<[^()]*>\s*)?\(")
_PARAMETER_NAME = re.compile(r"[\s*&>](\w+)\s*(?:\[[^]]*\]\s*)*$")


class Definitions:
    """An index of the __global__ functions that some source files define."""

    def __init__(self, files: Iterable[Path]) -> None:
        self._places: dict[str, list[Place]] = defaultdict(list)
        self._heads: dict[str, list[str]] = defaultdict(list)
        for file in {Path(os.path.realpath(each)): each for each in sorted(files)}.values():
            for name, line, head in _defined_in(file, watch.stamp(file)):
                self._places[name].append(Place(str(file), line))
                self._heads[name].append(head)

    def of(self, symbol: str | None, source: str) -> Place:
        """Finds the file and line where a kernel is defined, by the kernel's name.

        If the name has several definitions, or none, the result has no line. Its file is then the
        one that holds all the definitions, or `source` if there is no such file.
        """
        places = self._places.get(bare_name(symbol), [])
        if len(places) == 1:
            return places[0]
        files = {place.file for place in places}
        return Place(files.pop() if len(files) == 1 else source)

    def parameter_names(self, symbol: str, count: int) -> list[str] | None:
        """Returns a kernel's parameter names, as its definition in the source gives them.

        Returns None unless exactly one definition has `count` parameters, all of them named.
        """
        heads = self._heads.get(bare_name(symbol), [])
        fitting = [listed for head in heads if len(listed := listed_parameters(head)) == count]
        if len(fitting) != 1:
            return None
        found = (_PARAMETER_NAME.search(each.partition("=")[0]) for each in fitting[0])
        names = [each[1] for each in found if each]
        return names if len(set(names)) == count else None


@lru_cache(maxsize=8192)
def _defined_in(file: Path, _: watch.Stamp) -> list[tuple[str, int, str]]:
    """Lists the name, line and signature of each kernel that a file defines.

    The second argument only serves as a cache key, so that a changed file is read again.
    """
    try:
        text = file.read_text("utf-8", "replace")
    except OSError:
        return []
    if "__global__" not in text:
        return []
    # Strings are kept, since one may hold a kernel for NVRTC.
    text = _COMMENT_OR_STRING.sub(lambda found: found[1] or "\n" * found[0].count("\n"), text)
    found, line, counted = [], 1, 0
    for head in _HEAD.finditer(text):
        line += text.count("\n", counted, counted := head.start())
        found += [(name, line, head[1].strip()) for name in dict.fromkeys(_CALLED.findall(head[1]))]
    return found
