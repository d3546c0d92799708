"""Works out which function a line such as "Used 32 registers" belongs to.

Such lines name no function, and a parallel build interleaves them.
"""

from typing import Generic, TypeVar

Owner = TypeVar("Owner")


class Claims(Generic[Owner]):
    """Pairs each line such as "Used 32 registers" with the function that it describes.

    Call `expect` when the log names a function, and `settle` when a line of figures arrives.

    A parallel build may name several functions before printing any figures. Those functions get
    figures only if all their lines are identical, since the lines can't be told apart.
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
        """Stops waiting for a function whose figures the log left out.

        Does nothing unless that function, `owner`, is the only one waiting.
        """
        # If it kept waiting, it would be given the next function's figures.
        if self.waiting == 1 and self._agreed and len(self._owners) == 1 and owner in self._owners:
            self._reset()

    def settle(self, figures: object) -> list[Owner]:
        """Takes one line of figures, and returns the functions that the figures belong to.

        Usually that is a single function. The list is empty while more lines are due, or if
        interleaved lines disagree.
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
