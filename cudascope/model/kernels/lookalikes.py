"""Shortens kernels' names, while keeping similar names distinct."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from msgspec import Struct

from cudascope.model.kernels.names import (
    bare_name,
    cut_name,
    fit_name,
    parameter_list,
    short_name,
    template_name,
)

_WORD = re.compile(r"(-?\w+(?: (?:char|short|int|long|double)\b)*\**)(?=(::)?)")
# Splits a snake_case or camelCase name into its words and the separators between them.
_PART = re.compile(r"[A-Z]*[a-z0-9]+|[A-Z]+|[^A-Za-z0-9]+")
# Matches numbers and C++'s own words, such as `int`, `true` and `const`.
_BUILT_IN = re.compile(
    r"-?\d|(?:(?:un)?signed|char|short|int|long|float|double|bool|void|true|false|const"
    r"|operator|lambda\d*)\b"
)
_SHORTEST_STEM = 6


class _Mention(Struct, frozen=True):
    """One occurrence of a word in a kernel's template arguments.

    In `f<int, int>`, the two occurrences have the same `word` and a different `number`.
    """

    word: str
    number: int


class _Role(Struct, frozen=True):
    """The role of one word in a kernel's template arguments, such as type name or namespace."""

    is_name: bool  # of a type or a function, and not a number, a built-in type or a namespace
    is_namespace: bool
    depth: int  # how deeply a name is nested in angle brackets; 0 unless `is_name`


def fit_names(symbols: Iterable[str | None], width: int) -> dict[str | None, str]:
    """Maps each symbol to a name of at most `width` characters, keeping them distinct if it can.

    Similar names keep the parts in which they differ, as in `apply<…square…>` and `apply<…cube…>`.
    Overloads get as much of their parameter lists as fits.
    """
    fitted = {symbol: fit_name(symbol, width) for symbol in set(symbols)}
    for group in _lookalikes(fitted):
        fitted |= _with_arguments(group, width)
    for group in _lookalikes(fitted):
        parts = {symbol: _PART.findall(template_name(symbol)) for symbol in group}
        shared = set.intersection(*map(set, parts.values()))
        for symbol, own_parts in parts.items():
            if not shared.issuperset(own_parts):
                fitted[symbol] = _without_shared(own_parts, shared, width)
    for symbol, parameters in overloads(fitted).items():
        if len(fitted[symbol]) + len("(x…") <= width:
            fitted[symbol] = cut_name(fitted[symbol] + parameters, width)
    return fitted


def overloads(names: dict[str | None, str]) -> dict[str | None, str]:
    """Finds the kernels that share a name but differ in their parameters.

    `names` maps each symbol to its name. The result maps each such kernel to its parameter list.
    """
    lists = ({symbol: parameter_list(symbol) for symbol in group} for group in _lookalikes(names))
    return {
        symbol: parameters
        for group in lists
        if len(set(group.values())) > 1
        for symbol, parameters in group.items()
    }


def _lookalikes(fitted: dict[str | None, str]) -> list[list[str | None]]:
    """Returns the groups of symbols whose shortened names in `fitted` are identical."""
    alike: dict[str, list[str | None]] = defaultdict(list)
    for symbol, name in fitted.items():
        alike[name].append(symbol)
    return [group for group in alike.values() if len(group) > 1]


def _without_shared(parts: list[str], shared: set[str], width: int) -> str:
    """Shortens a name to `width` characters by replacing some of its words with "…".

    `parts` is the name, split into words and separators. `shared` holds the parts that also occur
    in similar names. Those are replaced, last first. If that is not enough, the end is cut off.
    """
    kept, name = list(parts), "".join(parts)
    for at in reversed(range(len(parts))):
        if len(name) > width and parts[at] in shared:
            kept[at] = "…"
            name = re.sub("…+", "…", "".join(kept))
    return cut_name(name, width)


def _with_arguments(group: list[str | None], width: int) -> dict[str | None, str]:
    """Shortens the names of similar kernels, keeping the template arguments that tell them apart.

    Each symbol in `group` is mapped to a name such as `apply<…long…square…>`.
    """
    words = {symbol: dict(_mentions(short_name(symbol))) for symbol in group}
    if len(set(map(frozenset, words.values()))) < len(group):
        # Some kernels have the same words in another order, so number the words by position.
        words = {
            symbol: {_Mention(m.word, at): role for at, (m, role) in enumerate(own.items())}
            for symbol, own in words.items()
        }
    holders: dict[_Mention, set[str | None]] = defaultdict(set)
    for symbol, own in words.items():
        for mention in own:
            holders[mention].add(symbol)
    stems = {symbol: bare_name(symbol) for symbol in group}
    is_shared, names = len(set(stems.values())) == 1, {}
    for symbol, own in words.items():
        differing = {each: own[each] for each in own if len(holders[each]) < len(group)}
        ranked = _most_telling_first(differing, holders)
        needed, stem = _distinguishing(ranked, holders, set(group)), stems[symbol]
        # If all the kernels have the same function name, shorten it to make room for arguments.
        if is_shared:
            room = max(_SHORTEST_STEM, width - len("<…>") - sum(len(m.word) + 1 for m in needed))
            stem = stem if len(stem) <= room else f"{stem[: room - 1]}…"
        chosen = _fitting([*needed, *ranked], width - len(f"{stem}<…>"))
        if in_order := [mention.word for mention in differing if mention in chosen]:
            names[symbol] = f"{stem}<…{'…'.join(in_order)}…>"
    return names


def _mentions(name: str) -> Iterator[tuple[_Mention, _Role]]:
    """Yields each word in a name's template arguments, with its kind and nesting depth."""
    seen: Counter[str] = Counter()
    arguments, depth, position = name.partition("<")[2], 0, 0
    for found in _WORD.finditer(arguments):
        word, is_namespace = found.groups()
        between, position = arguments[position : found.start()], found.start()
        depth += between.count("<") - between.count(">")
        if not (is_namespace and seen[word]):  # a namespace says nothing more the second time
            is_name = not (is_namespace or _BUILT_IN.match(word))
            yield (
                _Mention(word, seen[word]),
                _Role(is_name, bool(is_namespace), depth if is_name else 0),
            )
        seen[word] += 1


def _most_telling_first(
    roles: dict[_Mention, _Role], holders: dict[_Mention, set[str | None]]
) -> list[_Mention]:
    """Sorts the words in a kernel's template arguments, with the most informative first.

    For example, `MulFunctor` comes first in PyTorch's `AUnaryFunctor<float, MulFunctor<float>>`.
    `holders` maps each word to the kernels that have it, since a rare word says more.
    """

    def rank(mention: _Mention) -> tuple[bool, int, bool, int]:
        role = roles[mention]
        # Prefer names of types and functions, then rare words, non-namespaces and deep nesting.
        return not role.is_name, len(holders[mention]), role.is_namespace, -role.depth

    return sorted(roles, key=rank)


def _distinguishing(
    ranked: list[_Mention], holders: dict[_Mention, set[str | None]], rivals: set[str | None]
) -> list[_Mention]:
    """Picks enough words from `ranked` to tell a kernel apart from similar kernels.

    `ranked` lists words from the kernel's template arguments, best first. `rivals` is the set of
    similar kernels, and `holders` maps each word to the kernels that have it.
    """
    needed = []
    for mention in ranked:
        # Pick a word only if it rules out a rival that the earlier words did not.
        if not rivals <= holders[mention]:
            rivals = rivals & holders[mention]
            needed.append(mention)
    return needed


def _fitting(mentions: list[_Mention], room: int) -> set[_Mention]:
    """Picks the mentions whose words fit in `room` characters, in order, taking each word once."""
    chosen: dict[str, _Mention] = {}
    for mention in mentions:
        if mention.word not in chosen and len(mention.word) < room:
            chosen[mention.word] = mention
            room -= len(mention.word) + 1
    return set(chosen.values())
