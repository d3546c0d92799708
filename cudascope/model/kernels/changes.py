"""Matches kernels with their counterparts in an earlier build."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence

from cudascope.model.kernels.kernel import Callee, Kernel
from cudascope.model.kernels.names import short_name, stable_symbol

FIGURES = ("registers", "stack_frame", "spill_stores", "spill_loads", "shared")
CALLEE_SPILLS = "callee_spill_stores"

Identity = tuple[str, str | None]
# Returns a key to match kernels by, or None if the kernel has no such key.
Trait = Callable[[Kernel], Hashable]


def identity(kernel: Kernel) -> Identity:
    """Returns the key that matches a kernel across builds: (symbol without hashes, arch)."""
    return stable_symbol(kernel.symbol or ""), kernel.arch


class Baseline:
    """An earlier build's kernels, indexed for finding the old version of a new kernel."""

    def __init__(self, kernels: Iterable[Kernel]) -> None:
        self.by_identity: dict[Identity, list[Kernel]] = {}
        for kernel in kernels:
            self.by_identity.setdefault(identity(kernel), []).append(kernel)
        self._was_called: dict[Identity, Identity] = {}
        self._paired: dict[Hashable, list[Kernel]] = {}

    def facing(self, kernels: Sequence[Kernel], *traits: Trait) -> "Baseline":
        """Returns a copy of this baseline, ready to compare with a new build's `kernels`.

        The copy can match a kernel whose parameters changed, and tell apart kernels that share a
        symbol. `traits` are extra key functions for telling such kernels apart.
        """
        identities = list(map(identity, kernels))
        now = set(identities)
        # A kernel whose parameters changed has a new symbol, so match it by name.
        gone = _by_sole_name(self.by_identity.keys() - now)
        new = _by_sole_name(now - self.by_identity.keys()) if gone else {}
        faced = Baseline(())
        faced.by_identity = self.by_identity
        faced._was_called = {new[name]: gone[name] for name in new.keys() & gone.keys()}
        # Kernels that share a symbol are matched by file, then by resource use, then by `traits`.
        namesakes: dict[Identity, list[Kernel]] = {}
        for own, kernel in zip(identities, kernels, strict=True):
            if len(self.by_identity.get(key := faced._was_called.get(own, own), ())) > 1:
                namesakes.setdefault(key, []).append(kernel)
        for key, news in namesakes.items():
            paired = _pair_off(self.by_identity[key], news, traits)
            faced._paired.update(zip(map(_key_in_build, news), paired, strict=True))
        return faced

    def candidates(self, kernel: Kernel) -> list[Kernel]:
        """Returns the old kernels that may be earlier builds of `kernel`, likeliest first."""
        own = identity(kernel)
        found = self.by_identity.get(self._was_called.get(own, own), [])
        if len(found) < 2:
            return found
        return self._paired.get(_key_in_build(kernel)) or _pair_off(found, [kernel], ())[0]

    def counterpart(self, kernel: Kernel) -> Kernel | None:
        return next(iter(self.candidates(kernel)), None)

    def gone(self, kernels: Iterable[Kernel]) -> list[Kernel]:
        """Returns the baseline's kernels that match none of the new build's `kernels`."""
        kept: set[int] = set()
        for kernel in kernels:
            found = self.candidates(kernel)
            # A log merges same-named kernels with equal figures into one row, even if they are from
            # different files. So one new row can stand for several old kernels.
            twins = (old for old in found[1:] if _figures(old) == _figures(kernel))
            kept.update(map(id, (*found[:1], *twins)))
        return [old for found in self.by_identity.values() for old in found if id(old) not in kept]


def _pair_off(
    olds: list[Kernel], news: list[Kernel], traits: Iterable[Trait]
) -> list[list[Kernel]]:
    """Matches old kernels with new ones. All the kernels must have the same name.

    Returns one list for each kernel in `news`: its possible old versions, the likeliest first.
    """
    file = _file_matcher(olds)
    # Compare spills only if all are known, or an unchanged kernel could look different.
    figures = _figures if all(map(spilled, (*olds, *news))) else _resources
    matched: dict[int, list[Kernel]] = {}
    free = olds
    for trait in (lambda k: file(k) and (file(k), figures(k)), file, figures, *traits):
        groups: dict[Hashable, list[Kernel]] = {}
        for old in free:
            groups.setdefault(trait(old), []).append(old)
        groups.pop(None, None)
        values = {i: trait(new) for i, new in enumerate(news) if i not in matched}
        matched |= {i: groups[value] for i, value in values.items() if value in groups}
        taken = {id(old) for value in groups.keys() & values.values() for old in groups[value]}
        free = [old for old in free if id(old) not in taken]
    sharers = Counter(map(id, matched.values()))
    some_seem_gone = len(free) > len(news) - len(matched)
    claimed: set[int] = set()
    candidates = []
    for i, new in enumerate(news):
        group = matched.get(i) or free or olds
        found = sorted(group, key=lambda old: (id(old) in claimed, _distance(old, new)))
        claimed.add(id(found[0]))
        # An unmatched old kernel may not be gone. If its figures now equal another kernel's, a log
        # gives the two one row. So offer the unmatched kernels as candidates too.
        may_be_twin = some_seem_gone and sharers[id(group)] > len(group)
        candidates.append(found + free if may_be_twin else found)
    return candidates


def _file_matcher(olds: list[Kernel]) -> Trait:
    """Returns a function that gives the path that a new kernel's file had in the old build.

    Paths are matched by their endings, so /ci/src/a.cu may match /home/me/src/a.cu. The function
    returns None if no old path matches, or if several match equally well.
    """
    files: dict[str, set[str]] = {}
    for old in olds:
        for tail in _path_suffixes(old):
            files.setdefault(tail, set()).add(old.origin or "")

    def file(kernel: Kernel) -> str | None:
        found = next((files[tail] for tail in _path_suffixes(kernel) if tail in files), set())
        return kernel.origin if kernel.origin in found else min(found) if len(found) == 1 else None

    return file


def _path_suffixes(kernel: Kernel) -> list[str]:
    """Returns the suffixes of the path of the kernel's file: a/b/c.cu, b/c.cu, then c.cu."""
    parts = kernel.origin.split("/") if kernel.origin else []
    return ["/".join(parts[start:]) for start in range(len(parts))]


def _resources(kernel: Kernel) -> Hashable:
    return kernel.registers, kernel.stack_frame, kernel.shared


def _figures(kernel: Kernel) -> Hashable:
    return _resources(kernel), spilled(kernel)


def _key_in_build(kernel: Kernel) -> Hashable:
    """Returns a key that is unique to a kernel within one build."""
    return kernel.symbol, kernel.arch, kernel.origin, _figures(kernel)


def growth(old: Kernel, new: Kernel) -> dict[str, int]:
    """Returns new minus old for each figure, such as registers or spills, that has changed.

    A figure is left out if it is unknown for either kernel, or can't be compared.
    """
    pairs = ((name, getattr(old, name), getattr(new, name)) for name in FIGURES)
    grown = {name: now - was for name, was, now in pairs if None not in (was, now) and was != now}
    for name in incomparable(old, new) if grown else ():
        grown.pop(name, None)
    return grown


def spilled(kernel: Kernel) -> tuple[int, int] | None:
    """Returns (spill stores, spill loads) in bytes, summed over a kernel and its callees.

    The sum is needed because ptxas reports each function's spills separately. Returns None if any
    function's spills are unknown.
    """
    functions: tuple[Kernel | Callee, ...] = (kernel, *kernel.callees)
    if any(each.spill_stores is None for each in functions):
        return None
    return (
        sum(each.spill_stores or 0 for each in functions),
        sum(each.spill_loads or 0 for each in functions),
    )


def incomparable(old: Kernel, new: Kernel) -> list[str]:
    """Returns the names of the figures that can't be compared between two builds of a kernel.

    The list is empty unless one build was read from a log and the other from a binary.
    """
    if (old.bounds is None) == (new.bounds is None):  # only a kernel from a log has no bounds
        return []
    figures = []
    if new.callees_apart:
        # For -rdc or -G code, a log omits the spills of the functions that the kernel calls.
        figures.append(CALLEE_SPILLS)
    if new.linked:
        # A linker's log adds the called functions' stack frames to the kernel's frame.
        figures.append("stack_frame")
    return figures


def _by_sole_name(identities: Iterable[Identity]) -> dict[Identity, Identity]:
    """Maps (function name, arch) to (symbol, arch), leaving out overloaded functions."""
    named: dict[Identity, list[Identity]] = {}
    for symbol, arch in identities:
        named.setdefault((short_name(symbol), arch), []).append((symbol, arch))
    return {name: found[0] for name, found in named.items() if len(found) == 1}


def _distance(one: Kernel, other: Kernel) -> int:
    return sum(map(abs, growth(one, other).values()))
