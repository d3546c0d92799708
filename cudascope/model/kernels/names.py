"""Demangles kernels' symbols, and shortens the names to fit."""

import re
from collections.abc import Iterator

from pycxxfilt import itanium_demangle

UNNAMED = "(unnamed)"
NAME_WIDTH = 60  # of a kernel's name in a sentence or a heading

# The demangler recurses in C, so a longer symbol could overflow the process's stack.
_LONGEST_DEMANGLED = 16_384

_STATIC_PREFIX = re.compile(r"__nv_static_([0-9]{1,4})_")
# Some patterns are left as strings, so that only the commands that use them pay to compile them.
_INTERNAL_SCOPE = r"\b_INTERNAL_\w{1,400}::"
_ANONYMOUS_SCOPES = ("(anonymous namespace)::", "<unnamed>::", "{anonymous}::")
_CLONE_SUFFIX = r" (?:\(\.|\[clone )[\w.]{1,100}[)\]]$"
# Text such as `operator<` or `->`, whose brackets and spaces must not be read as brackets or as the
# end of a return type.
_LOOKALIKE = (
    r"operator(?:\(\)|\[\]|<=>|<<=?|>>=?|[<>]=?|->|\"\" | [\w *&]{1,100})|->| <[<=]? | const::"
)
_BRACKET = rf"{_LOOKALIKE}|[<>(){{}}]"
_PRIVATE_SCOPE = r"(?P<length>[0-9]{0,4})(?P<kind>_GLOBAL__N_|_INTERNAL)(?=_)"
# A translation unit's id: a hash of its path, its file's name, then more hashes.
_UNIT = re.compile(r"_(?:[0-9a-f]{8}_)?(?P<length>[0-9]{1,3})_")
_TEMPORARY_FILE = r"^tmpxft_[0-9a-f]+_[0-9a-f]+_[0-9]+_"
_WORD = re.compile(r"\w*")


def full_name(symbol: str | None) -> str:
    """The demangled name with its parameters. Anything that isn't mangled passes through."""
    if symbol is None:
        return UNNAMED
    name = _demangle(_without_prefix(symbol))
    return re.sub(_INTERNAL_SCOPE, "", name) if "_INTERNAL_" in name else name


def short_name(symbol: str | None) -> str:
    """The name as source code spells it, such as `img::blur<float, 5>`."""
    if symbol is None:
        return UNNAMED
    name = full_name(symbol)
    for scope in _ANONYMOUS_SCOPES:
        name = name.replace(scope, "")
    if "." in name:
        name = re.sub(_CLONE_SUFFIX, "", name)
    # A shortcut that works for most kernels, and avoids parsing what may be thousands of brackets.
    head = _without_parameters(name)
    if head and not head.endswith("operator") and (head.startswith("void ") or " " not in head):
        return head.removeprefix("void ") or name
    outline = _outline(name)
    end = outline.rfind("(")
    if end <= 0 or "::" in outline[end:]:
        end = len(name)
    return name[outline.rfind(" ", 0, end) + 1 : end] or name


def template_name(symbol: str | None) -> str:
    """Returns the kernel's name without template arguments or parameters, such as `img::blur`."""
    name = short_name(symbol)
    if name.endswith(">") and ">::" not in name:
        head = name.partition("<")[0]
        if "(" not in head and "operator" not in head:
            return head
    return _collapse(name, _template_arguments(name), depth=0, filler="")


def bare_name(symbol: str | None) -> str:
    """Returns the function's name without its namespaces or template arguments."""
    return template_name(symbol).rpartition("::")[2]


def parameter_list(symbol: str | None) -> str:
    """A kernel's parameters, such as `(float*, int)`, or "" if its symbol doesn't give them."""
    name = full_name(symbol)
    return name.removeprefix(_without_parameters(name) or name)


def fit_name(symbol: str | None, width: int = NAME_WIDTH) -> str:
    """Shortens a kernel's name to at most `width` characters.

    Template arguments are dropped first, and then namespaces. If need be, the rest is cut short.
    """
    name = ""
    for name in _shorter_and_shorter(short_name(symbol)):
        if len(name) <= width:
            return name
    return cut_name(name, width)


def cut_name(name: str, width: int) -> str:
    """Cuts a name to at most `width` characters, the last of which is then "…"."""
    if len(name) <= width:
        return name
    return name[: width - 1] + "…" if width > 0 else ""


def stable_symbol(symbol: str) -> str:
    """Returns the symbol without nvcc's hashes, so that it is the same in every build.

    nvcc adds a hash and the file's name to static kernels and anonymous namespaces. The file's name
    is kept, since two files may have static kernels of the same name.
    """
    prefix = ""
    if static := _STATIC_PREFIX.match(symbol):
        end = static.end() + int(static[1])
        unit = _unit_name(symbol[static.end() : end])
        prefix, symbol = f"__nv_static_{len(unit)}_{unit}", symbol[end:]
    if "_GLOBAL__N_" not in symbol and "_INTERNAL_" not in symbol:
        return prefix + symbol
    parts, position = [prefix], 0
    for scope in re.finditer(_PRIVATE_SCOPE, symbol):
        if scope.start() >= position and (span := _private_scope_span(symbol, scope)):
            start, end = span
            name = scope["kind"] + _unit_name(symbol[scope.end() : end])
            parts += [symbol[position:start], f"{len(name)}{name}" if scope["length"] else name]
            position = end
    return "".join(parts) + symbol[position:]


def _without_prefix(symbol: str) -> str:
    if symbol.startswith("$"):  # $kernel$callee is the kernel's own copy of the callee
        symbol = symbol[1:].partition("$")[2] or symbol
    if static := _STATIC_PREFIX.match(symbol):
        return symbol[static.end() + int(static[1]) + 1 :] or symbol
    return symbol


def _demangle(symbol: str) -> str:
    if not symbol.startswith("_Z") or len(symbol) > _LONGEST_DEMANGLED:
        return symbol
    try:
        return itanium_demangle(symbol) or symbol
    except ValueError:
        return symbol


def _without_parameters(name: str) -> str | None:
    """Strips the parameter list from the end of `name`. Returns None if it has none."""
    depth, end = 0, len(name)
    while name.endswith(")") and (start := name.rfind("(", 0, end)) >= 0:
        depth += name.count(")", start, end) - 1
        if depth == 0:
            return name[:start]
        end = start
    return None


def _brackets(name: str) -> Iterator[tuple[int, int, int]]:
    """Yields (start, end, depth) for each bracketed part of a C++ name, such as `<int, 4>`.

    A nested part comes before the part that contains it.
    """
    opened: list[int] = []
    parentheses = 0  # inside them, < and > may be comparisons
    for token in re.finditer(_BRACKET, name):
        sign = token[0]
        if sign in ("(", "{"):
            parentheses += 1
            if parentheses == 1:
                opened.append(token.start())
        elif parentheses:
            parentheses -= sign in (")", "}")
            if not parentheses:
                yield opened.pop(), token.end(), len(opened)
        elif sign == "<":
            opened.append(token.start())
        elif sign == ">" and opened:
            yield opened.pop(), token.end(), len(opened)
        elif len(sign) > 1 and not opened and sign != " const::":
            yield token.start(), token.end(), 0


def _outline(name: str) -> str:
    """Overwrites each bracketed group in `name` with "_", so that a search skips its contents.

    Positions don't change: `a::f<b::c>` becomes `a::f<_____`.
    """
    parts, position = [], 0
    for start, end, depth in _brackets(name):
        if depth == 0:
            parts += [name[position : start + 1], "_" * (end - start - 1)]
            position = end
    return ("".join(parts) + name[position:]).replace(" const::", "_const::")


def _template_arguments(name: str) -> list[tuple[int, int, int]]:
    return [group for group in _brackets(name) if name[group[0]] == "<"]


def _collapse(name: str, groups: list[tuple[int, int, int]], depth: int, filler: str) -> str:
    """Replaces the bracketed parts of `name` that are at the given nesting depth with `filler`.

    `groups` holds the (start, end, depth) of every bracketed part, as `_brackets` yields them.
    """
    parts, position = [], 0
    for start, end, group_depth in groups:
        if group_depth == depth:
            parts += [name[position:start], filler]
            position = end
    return "".join(parts) + name[position:]


def _shorter_and_shorter(name: str) -> Iterator[str]:
    """Yields ever shorter forms of a name, dropping template arguments and then namespaces."""
    yield name
    groups = _template_arguments(name)
    deepest = max((depth for _, _, depth in groups), default=0)
    for depth in range(min(deepest, 16), 0, -1):
        yield _collapse(name, groups, depth, "<…>")
    name = _collapse(name, groups, 0, "<…>")
    yield name
    own = 0
    for separator in re.finditer("::", _outline(name)):
        own = separator.end()
        yield "…::" + name[own:]
    name = name[own:]
    yield name
    yield name.removesuffix("<…>")


def _unit_name(unit: str) -> str:
    """Removes the hashes from the id that nvcc gives a source file, leaving the file's name."""
    match = _UNIT.match(unit)
    if match is None:
        return unit
    file = re.sub(_TEMPORARY_FILE, "", unit[match.end() : match.end() + int(match["length"])])
    return f"_{len(file)}_{file}"


def _private_scope_span(symbol: str, scope: re.Match[str]) -> tuple[int, int] | None:
    """Returns the (start, end) of an anonymous or internal namespace's name in `symbol`.

    `scope` is the regex match that found the namespace. The span includes the length prefix of a
    mangled name. Returns None if the name can't be parsed.
    """
    unit = _UNIT.match(symbol, scope.end())
    if unit is None:
        return None
    start, digits = scope.start("kind"), scope["length"]
    if not digits:  # already demangled
        word = _WORD.match(symbol, start)
        return word.span() if word else None
    # Not all of `digits` need be the length prefix, since the previous name may end in a digit. So
    # take the fewest trailing digits that give a long enough length.
    least = unit.end() + int(unit["length"]) - start
    for count in range(1, len(digits) + 1):
        if (length := int(digits[-count:])) >= least:
            return start - count, start + length
    return None
