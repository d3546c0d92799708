"""The base class of the dialogs, and a text box for them to use."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import ClassVar

from rich.text import Text
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.screen import ModalScreen
from textual.widget import Widget
from textual.widgets import Input


class Dialog(ModalScreen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "dismiss", "close")]
    HORIZONTAL_BREAKPOINTS = [(0, "narrow"), (110, "wide")]  # noqa: RUF012

    def __init__(self, heading: str) -> None:
        super().__init__()
        self._heading = heading

    @contextmanager
    def frame(self, keys: str, kind: type[Widget] = Vertical) -> Iterator[None]:
        """Draws a box around the widgets composed in the `with` body.

        The dialog's heading goes on the top border, and the key hints `keys` on the bottom border.
        """
        with kind(classes="dialog") as box:
            box.border_title, box.border_subtitle = Text(self._heading), Text(keys)
            yield


def text_box(value: str = "", placeholder: str = "") -> Input:
    box = Input(value, placeholder, compact=True)
    box.cursor_blink = False  # a blinking cursor writes 9 KB/s
    return box
