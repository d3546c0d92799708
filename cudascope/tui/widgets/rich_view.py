"""A widget that shows a Rich renderable, and redraws only when it really changed."""

from rich.console import Group, RenderableType
from rich.text import Text
from textual.widgets import Static

_COMPARED_AT_WIDTH = 200


class RichView(Static):
    def __init__(self, id: str | None = None) -> None:
        super().__init__(Text(), id=id, markup=False)
        self._drawn: object = None

    def show(self, renderable: RenderableType | None) -> None:
        """Shows `renderable`, or hides the widget if it is None.

        Unchanged content is skipped, because Textual would send it to the terminal again.
        """
        self.display = renderable is not None
        if renderable is None:
            return
        console = self.app.console
        drawn = list(console.render(renderable, console.options.update_width(_COMPARED_AT_WIDTH)))
        if drawn != self._drawn:
            self._drawn = drawn
            # The Group makes Rich draw it. Textual would convert a bare Text's ANSI colours.
            self.update(Group(renderable))
