"""Works out which function a line such as "Used 32 registers" belongs to.

Such lines name no function, and a parallel build interleaves them.
"""

from typing import Generic, TypeVar

Owner = TypeVar("Owner")


class Claims(Generic[Owner]):
    """Tracks the functions that a log has named, but whose line of figures has not come yet.

    While several are waiting, a line could belong to any of them. They are then given figures only
    if all of their lines turn out to be equal.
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
        """Stops waiting for `owner`'s line, which the log lacks, so that later lines still match.

        Does nothing unless `owner` is the only function waiting.
        """
        if self.waiting == 1 and self._agreed and len(self._owners) == 1 and owner in self._owners:
            self._reset()

    def settle(self, figures: object) -> list[Owner]:
        """Takes one line's figures, and returns the functions that they certainly belong to.

        The list is empty while more lines are awaited, and if the lines disagreed.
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
