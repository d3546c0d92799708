"""Finds the kernel that a user means by a name."""

import re
from collections.abc import Callable, Sequence

from cudascope.model.kernels.kernel import Kernel
from cudascope.model.kernels.names import full_name, short_name, template_name
from cudascope.model.problems import BadInputError

_NAMES_LISTED = 8
_INSTANCE = re.compile(r"(?:::)?(\w+(?:::\w+)*) *<(?:[\w:<>,.*&+\-()\[\] ]|'\w')*>", re.A)
_INTEGER_SUFFIX = re.compile(r"(?<=[<,])(-?\d+)[ul]+(?=[,>])")

_SPELLINGS: tuple[Callable[[str | None], str], ...] = (
    lambda symbol: symbol or "",
    full_name,
    lambda symbol: full_name(symbol).removeprefix("void "),
    short_name,
    template_name,
)


def matching_kernels(kernels: Sequence[Kernel], name: str) -> list[Kernel]:
    """Returns the kernels that a user may mean by `name`.

    `name` can be a mangled symbol, or a C++ name with or without its parameters and template
    arguments. If nothing matches exactly, namespaces may be left off: `blur` finds `img::blur`.
    """
    wanted = _squeezed(name)
    for exact in (True, False):
        for spell in _SPELLINGS:
            spelt = ((kernel, _squeezed(spell(kernel.symbol))) for kernel in kernels)
            found = [k for k, s in spelt if (s == wanted if exact else s.endswith(f"::{wanted}"))]
            if found:
                return found
    return []


def select_kernel(kernels: Sequence[Kernel], name: str | None, where: str) -> Kernel:
    """Returns the kernel that `name` refers to, or the only kernel if `name` is None.

    Unless exactly one matches, it raises BadInputError with a list of the choices. `where` names
    the kernels' file in that message.
    """
    found = list(kernels) if name is None else matching_kernels(kernels, name)
    if len({kernel.symbol for kernel in found}) == 1:
        return found[0]
    if not kernels:
        raise BadInputError(f"{where} has no kernels")
    if not found:
        raise BadInputError(f"{where} has no kernel {name!r}. It has: {_listing(kernels)}")
    raise BadInputError(f"choose one kernel in {where} with --kernel: {_listing(found)}")


def template_of(instance: str) -> str:
    """Returns the template's name: `blur` for `blur<float,5>`.

    Raises BadInputError unless `instance` has that form. The check is strict because the text is
    later compiled as C++.
    """
    found = _INSTANCE.fullmatch(instance)
    if found is None:
        raise BadInputError(f"{instance!r} is not a template with its arguments, as blur<float,5>")
    return found[1]


def _squeezed(name: str) -> str:
    """Normalises a name for comparison, by dropping spaces and integer suffixes (the u of 5u)."""
    name = name.replace(" ", "")
    return _INTEGER_SUFFIX.sub(r"\1", name) if "<" in name else name


def _listing(kernels: Sequence[Kernel]) -> str:
    symbols = list(dict.fromkeys(kernel.symbol for kernel in kernels))
    shown = symbols[:_NAMES_LISTED]
    overloaded = len(set(map(short_name, shown))) < len(shown)
    names = "; ".join(map(full_name if overloaded else short_name, shown))
    return names + (f"; and {len(symbols) - len(shown):,} more" if shown != symbols else "")
