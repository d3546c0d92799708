"""Opens the user's editor at a line."""

import os
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from rich.text import Text
from textual.message import Message

from cudascope.model.kernels.kernel import Place
from cudascope.tui.dialogs.picker import Picker
from cudascope.tui.panes.pane import Pane
from cudascope.tui.terminal.session import hand_over


class Edited(Message):
    """Posted when the editor closes, if the user saved the file."""

    def __init__(self, saved_ns: int) -> None:
        super().__init__()
        self.saved_ns = saved_ns


def edit_one_of(pane: Pane, places: Mapping[Place, str]) -> None:
    """Opens the editor at a source line, letting the user pick if there are several.

    `places` maps each line to a label, such as "where it faulted".
    """
    choices = [
        (
            Text.assemble((place.short, "cyan"), f"  {what}"),
            partial(pane.app.call_later, open_editor, pane, place),
        )
        for place, what in places.items()
    ]
    if len(choices) > 1:
        pane.app.push_screen(Picker("Edit which line?", choices))
    elif choices:
        open_editor(pane, *places)
    else:
        pane.tell("There is no source to edit. Select a kernel from a .cu file or from your build.")


def open_editor(pane: Pane, place: Place) -> None:
    """Runs $VISUAL or $EDITOR at `place`, and posts `Edited` if the file was saved."""
    path = Path(place.file).absolute()
    if (before := _saved_ns(path)) is None:
        pane.tell(f"{place.file} is not on this machine.")
        return
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    # Use a shell, as git does, because $EDITOR may include flags. "$@" keeps the path in one piece.
    command = ["/bin/sh", "-c", f'exec {editor} "$@"', editor, f"+{place.line or 1}", str(path)]
    if not hand_over(pane.app, command, pane.bench.off_the_gpu):
        pane.tell(f"{editor} could not open {place.short}. Check $VISUAL or $EDITOR.")
    if (after := _saved_ns(path)) and after != before:
        pane.post_message(Edited(after))


def _saved_ns(path: Path) -> int | None:
    """Returns the file's modification time in nanoseconds, or None if it can't be read."""
    try:
        return path.stat().st_mtime_ns
    except OSError:
        return None
