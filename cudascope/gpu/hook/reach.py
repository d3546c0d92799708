"""Finds the memory that a paused launch can reach, by following every possible pointer."""

from collections import deque
from collections.abc import Mapping, Sequence

import numpy as np
from msgspec import Struct
from xxhash import xxh3_64_intdigest

from cudascope.gpu.hook.held_launch import Allocation, HeldLaunches

_HIGH_HALF = np.uint64(32)


class Reached(Struct):
    name: str  # of the argument or variable that leads to it
    digests: list[int] = []  # of each piece, to tell later whether the launch changed it
    points_into: set[Allocation] = set()


def reachable_memory(
    held: HeldLaunches,
    allocations: Sequence[Allocation],
    arguments: Mapping[int, str],
    variables: Mapping[Allocation, str],
) -> dict[Allocation, Reached]:
    """Returns the memory that a capture must save, found by following pointers.

    The search starts from the launch's `arguments` and the module's device `variables`. `arguments`
    maps each possible pointer to its parameter's name.

    Any aligned 8-byte word whose value lies inside an allocation counts as a pointer. Mistaking a
    number for a pointer only makes the capture larger.
    """
    targets = _Targets([*allocations, *variables])
    reached = {each: Reached(symbol) for each, symbol in variables.items()}
    for word, name in arguments.items():
        for each in targets.pointed_at(np.array([word], np.uint64)):
            reached.setdefault(each, Reached(name))
    waiting = deque(reached)
    while waiting:
        found = reached[memory := waiting.popleft()]
        for piece in held.read(memory) if memory.kind != "managed" else ():
            found.digests.append(xxh3_64_intdigest(piece))
            found.points_into |= targets.pointed_at(
                np.frombuffer(piece, np.uint64, len(piece) // 8)
            )
        for each in sorted(found.points_into - reached.keys(), key=lambda each: each.address):
            reached[each] = Reached(found.name)
            waiting.append(each)
    return reached


class _Targets:
    """Treats 64-bit words as pointers, and finds the allocations that they point into.

    It uses NumPy, to check millions of words at once.
    """

    def __init__(self, allocations: list[Allocation]) -> None:
        self._allocations = sorted(allocations, key=lambda each: each.address)
        self._starts = np.array([each.address for each in self._allocations], np.uint64)
        self._ends = self._starts + np.array([each.size for each in self._allocations], np.uint64)
        # The 4 GiB ranges that hold an allocation, to reject most non-pointers before the search.
        self._in_use = np.zeros((int(self._ends.max(initial=0)) >> 32) + 1, bool)
        for each in allocations:
            self._in_use[each.address >> 32 : ((each.address + each.size) >> 32) + 1] = True

    def pointed_at(
        self, words: "np.ndarray[tuple[int, ...], np.dtype[np.uint64]]"
    ) -> set[Allocation]:
        if not self._allocations:
            return set()
        words = words[(words >= self._starts[0]) & (words < self._ends[-1])]
        words = words[self._in_use[words >> _HIGH_HALF]]
        places = np.searchsorted(self._starts, words, "right") - 1
        return {self._allocations[at] for at in np.unique(places[words < self._ends[places]])}
