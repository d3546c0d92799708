"""Guesses arguments, so that an ordinary kernel can launch before the user has given any."""

import math
import re
from collections.abc import Mapping, Sequence

from cudascope.model.kernels.parameters import Parameter

_COUNT = re.compile(r"n|n_?elem\w*|num(?:el|_?elem\w*|_?items)?|count|size|len|length|total", re.I)
_DIMENSION = re.compile(
    r"[hkmw]|n[xyz]|width|height|(?:n|num)?_?(?:rows|cols)|ld[abc]?|pitch", re.I
)
_UNNAMED = re.compile(r"arg\d+")
_DEFAULT_DIMENSION = 16
_LARGEST_UNNAMED_LENGTH = 1 << 26  # above this, an integer is more likely a seed


def default_value(parameter: Parameter, parameters: Sequence[Parameter], count: str) -> str:
    """Guesses the value of a scalar `parameter` from its type and name.

    An element count, such as `n` or `size`, gets the value `count`. `parameters` is the kernel's
    whole parameter list.
    """
    if parameter.enumerators:
        return str(parameter.enumerators[0][1])
    if parameter.type == "bool":
        return "false"
    if parameter in _dimensions(parameters):
        return str(_DEFAULT_DIMENSION)
    if _is_integer(parameter) and parameter.name in ("threads", "blocks"):
        return parameter.name  # as a formula, this is the launch's thread or block count
    return count if _is_integer(parameter) and _COUNT.fullmatch(parameter.name) else "1"


def default_length(parameters: Sequence[Parameter], values: Mapping[str, int | float]) -> str:
    """Guesses a formula for a buffer's length, such as `n`, `rows*cols` or `threads`.

    Each plausible formula is evaluated with the scalar arguments' `values`, and the largest wins.
    """
    known = [each for each in parameters if _is_integer(each) and each.name in values]
    lengths = {
        each.name: values[each.name]
        for each in known
        if _COUNT.fullmatch(each.name)
        or (_UNNAMED.fullmatch(each.name) and values[each.name] <= _LARGEST_UNNAMED_LENGTH)
    }
    if sides := sorted((each.name for each in _dimensions(known)), key=lambda name: -values[name]):
        sides = sides[: 3 if "nz" in map(str.lower, sides) else 2]
        lengths["*".join(sides)] = math.prod(values[name] for name in sides)
    lengths["threads"] = values["threads"]
    return max(lengths, key=lengths.__getitem__)


def default_fill(parameter: Parameter) -> str:
    return "range" if parameter.read_only else "zeros"


def _is_integer(parameter: Parameter) -> bool:
    plain = parameter.pointer is False and not parameter.enumerators
    return plain and parameter.type in ("i32", "u32", "i64", "u64")


def _dimensions(parameters: Sequence[Parameter]) -> list[Parameter]:
    """Returns the parameters that are named like dimensions, such as `rows` and `width`.

    Returns [] unless there are at least two.
    """
    integers = list(filter(_is_integer, parameters))
    sides = [each for each in integers if _DIMENSION.fullmatch(each.name)]
    # `n` is a dimension only if there is also an `m`. Alone, it is usually an element count.
    if any(each.name.lower() == "m" for each in sides):
        sides += [each for each in integers if each.name.lower() == "n"]
    return sides if len(sides) > 1 else []
