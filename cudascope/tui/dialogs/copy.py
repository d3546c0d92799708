"""Copies text to the clipboard. It can also print or save it, for terminals with no clipboard."""

from functools import partial
from pathlib import Path
from typing import Any, ClassVar

from rich.text import Text
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll

from cudascope.model.launches.limits import Limits
from cudascope.model.launches.program import Program
from cudascope.model.problems import BadInputError
from cudascope.render.snippets import FORMS, export
from cudascope.tui.dialogs.dialog import Dialog
from cudascope.tui.dialogs.picker import Picker
from cudascope.tui.dialogs.prompt import Prompt
from cudascope.tui.terminal.session import print_bare
from cudascope.tui.widgets.rich_view import RichView

_ADVICE = (
    "Sent to the clipboard (in tmux, that needs: set -g set-clipboard on).\n"
    "p prints it for selecting by mouse. s saves it to a file. Esc closes."
)


class Copy(Dialog):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("p", "print"),
        Binding("s", "save"),
        Binding("q,enter", "dismiss"),
    ]

    def __init__(self, text: str, file_name: str = "cudascope-limits.inc") -> None:
        super().__init__("Copy")
        self._text, self._file_name = text, file_name

    def compose(self) -> ComposeResult:
        with VerticalScroll():
            yield RichView("bare-text")
        yield RichView("copy-advice")

    def on_mount(self) -> None:
        self.app.copy_to_clipboard(self._text + "\n")
        self.query_one("#bare-text", RichView).show(Text(self._text, overflow="fold"))
        self.query_one("#copy-advice", RichView).show(Text(_ADVICE, "dim"))

    def action_print(self) -> None:
        print_bare(self.app, self._text)

    def action_save(self) -> None:
        self.app.push_screen(Prompt("Save as", self._file_name, self._save, "a new file's name"))

    def _save(self, name: str) -> None:
        try:
            with Path(name).expanduser().open("x", encoding="utf-8") as file:
                file.write(self._text + "\n")
        except (OSError, ValueError, RuntimeError) as error:
            raise BadInputError(f"can't save {name}: {getattr(error, 'strerror', error)}") from None
        self.query_one("#copy-advice", RichView).show(
            Text(f"Saved to {name}. Esc closes.", "green")
        )


def offer_exports(app: App[Any], limits: Limits, program: Program | None) -> None:
    """Lets the user pick a format for the limits, such as C++, and copies them in that format."""

    def copy(form: str) -> None:
        app.push_screen(Copy(export(limits, form, program), f"cudascope-limits.{FORMS[form][1]}"))

    choices = [(Text(title), partial(copy, form)) for form, (title, _) in FORMS.items()]
    app.push_screen(Picker("Copy the limits as", choices))
