"""Asks for one line of text."""

from collections.abc import Callable

from rich.text import Text
from textual.app import ComposeResult
from textual.widgets import Input

from cudascope.model.problems import ProblemError
from cudascope.tui.dialogs.dialog import Dialog, text_box
from cudascope.tui.widgets.rich_view import RichView


class Prompt(Dialog):
    """A dialog that asks for a line of text, and calls `accept` with it.

    If `accept` raises a ProblemError, the dialog shows the message and stays open.
    """

    def __init__(
        self, heading: str, value: str, accept: Callable[[str], object], hint: str
    ) -> None:
        super().__init__(heading)
        self._value, self._accept, self._hint = value, accept, hint

    def compose(self) -> ComposeResult:
        with self.frame("Enter accepts · Esc cancels"):
            yield text_box(self._value)
            yield RichView()

    def on_mount(self) -> None:
        self.query_one(RichView).show(Text(self._hint, "dim"))

    def on_input_submitted(self, event: Input.Submitted) -> None:
        try:
            self._accept(event.value)
        except ProblemError as problem:
            self.query_one(RichView).show(Text(f"✗ {problem}", "red"))
        else:
            self.dismiss()
