"""Works out which function a line such as "Used 32 registers" belongs to.

Such lines name no function, and a parallel build interleaves them.
"""

from typing import Generic, TypeVar

Owner = TypeVar("Owner")


class Claims(Generic[Owner]):
    """Pairs each line such as "Used 32 registers" with the function that it describes.

    Call `expect` when the log names a function, and `settle` when a line of figures arrives.

    A parallel build may name several functions before it prints any figures. The figures can't then
    be matched to the functions, so they are used only if they are the same for all.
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
        """Stops expecting figures for the function `owner`, because the log omitted them.

        It does nothing unless `owner` is the only function whose figures are still expected.
        """
        # If it kept waiting, it would be given the next function's figures.
        if self.waiting == 1 and self._agreed and len(self._owners) == 1 and owner in self._owners:
            self._reset()

    def settle(self, figures: object) -> list[Owner]:
        """Records one line of figures, and returns the functions that those figures describe.

        That is usually one function. In a parallel build, the list is empty until every waiting
        function's line has arrived, and stays empty if those lines differ.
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
