"""Works out which function a line such as "Used 32 registers" belongs to.

Such lines name no function, and a parallel build interleaves them.
"""

from typing import Generic, TypeVar

Owner = TypeVar("Owner")


class Claims(Generic[Owner]):
    """Pairs each line such as "Used 32 registers" with the function that it describes.

    Call `expect` when the log names a function, and `settle` when a line of figures arrives.

    A parallel build may name several functions before it prints any of their figures. There is then
    no telling which line belongs to which function, so the figures are used only if all those lines
    are the same.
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
        """Stops waiting for the figures of the function `owner`, because the log left them out.

        Otherwise `owner` would be given the next function's figures. This does nothing if other
        functions are waiting too.
        """
        if self.waiting == 1 and self._agreed and len(self._owners) == 1 and owner in self._owners:
            self._reset()

    def settle(self, figures: object) -> list[Owner]:
        """Takes one line of figures, and returns the functions that the figures belong to.

        Usually one function is waiting for its figures, and it is returned. If three are waiting,
        say, the first two calls return []. The third returns all three functions if the three lines
        were the same, and [] if they differed.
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
