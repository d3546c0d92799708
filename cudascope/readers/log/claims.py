"""Works out which function a line such as "Used 32 registers" belongs to.

Such lines name no function, and a parallel build interleaves them.
"""

from typing import Generic, TypeVar

Owner = TypeVar("Owner")


class Claims(Generic[Owner]):
    """Pairs each line such as "Used 32 registers" with the function that it describes.

    Call `expect` when the log names a function, and `settle` when a line of figures arrives. A
    parallel build may name several functions before any of their lines, so the pairing is
    ambiguous. Those functions then get figures only if all their lines are equal.
    """

    def __init__(self) -> None:
        self.waiting = 0
        self._owners: dict[Owner, None] = {}  # an ordered set
        self._figures: object = None
        self._agreed = True

    def expect(self, owner: Owner) -> None:
        if self._agreed:
            self._owners[owner] = None
        self.waiting += 1

    def withdraw(self, owner: Owner) -> None:
        """Cancels `expect(owner)`, for a function whose stack-frame line is missing from the log.

        This stops the next function's line from being paired with `owner`. It does nothing unless
        `owner` is the only function still waiting for its line.
        """
        if self.waiting == 1 and self._agreed and len(self._owners) == 1 and owner in self._owners:
            self._reset()

    def settle(self, figures: object) -> list[Owner]:
        """Records one line of figures, and returns the functions that can now be given them.

        Usually that is the one function that was waiting. If several are waiting, it returns []
        until the last of their lines arrives. It then returns them all if the lines were equal, and
        [] if not.
        """
        self._agreed &= self._figures is None or self._figures == figures
        self._figures = figures
        self.waiting -= 1
        if self.waiting:
            return []
        owners = list(self._owners) if self._agreed else []
        self._reset()
        return owners

    def _reset(self) -> None:
        self.waiting, self._owners, self._figures, self._agreed = 0, {}, None, True
