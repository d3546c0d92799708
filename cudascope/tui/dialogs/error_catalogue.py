"""Lists every error code, with a search by number, name or words."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import ClassVar

from rich.text import Text
from textual import events
from textual.widgets import Input

from cudascope.actions.error_catalogue import CatalogueRow, listings, search
from cudascope.tui.dialogs.explained import Explained
from cudascope.tui.dialogs.picker import Choice, Picker
from cudascope.tui.widgets.rows import Rows


class _SearchBox(Input):
    """A search box that also accepts a pasted log, and passes the log to `explain`."""

    def __init__(self, explain: Callable[[str], None]) -> None:
        super().__init__(placeholder="a number, a name or words; or paste a log", compact=True)
        self.cursor_blink = False
        self._explain = explain

    def on_paste(self, event: events.Paste) -> None:
        event.stop()
        event.prevent_default()
        # Treat a paste of several words as a log. A plain Input would keep only its first line.
        if len(event.text.split()) > 1:
            self._explain(event.text)
        else:
            self.replace(event.text.strip(), *self.selection)


class ErrorCatalogue(Picker):
    KEYS: ClassVar[str] = "▸ has an example · ↑↓ move · Enter explains · Esc closes"
    PREVIEW_LINES: ClassVar[int] = 4

    def __init__(self, launch_example: Callable[[str], None], code: int | None) -> None:
        self._by_code: dict[int, Choice] = {
            code: (_row(listing), partial(self._explain, f"Error {code}", listing.entry.error.name))
            for code, listing in listings().items()
        }
        super().__init__("CUDA errors", list(self._by_code.values()))
        self._launch_example, self._start = launch_example, code

    def on_mount(self) -> None:
        if self._start in self._by_code:
            row = list(self._by_code).index(self._start)
            self.call_after_refresh(self.query_one(Rows).go_to, row)

    def _search_box(self) -> Input:
        return _SearchBox(partial(self._explain, "Pasted text"))

    def _search(self, query: str) -> Sequence[Choice]:
        return [self._by_code[code] for code in search(query)]

    def _submit(self, choice: Choice | None, typed: str) -> None:
        """Explains the chosen error, or else the typed text.

        The catalogue stays open under the explanation, so that Esc returns to it.
        """
        if choice:
            choice[1]()
        else:
            self._explain("Typed text", typed)

    def _preview(self, choice: Choice | None) -> Text:
        if choice is None:
            return Text("Nothing matches. Enter reads it as a line from a log.", "dim")
        listing = next(listings()[code] for code, each in self._by_code.items() if each is choice)
        entry = listing.entry
        title = Text(entry.message or entry.error.name, "bold")
        if entry.error.sticky:
            title.append(" (sticky: the process must restart)", "red")
        causes = " ".join(f"({n}) {each.summary}" for n, each in enumerate(listing.causes, 1))
        about = f"Possible causes: {causes}" if causes else entry.description or ""
        return Text.assemble(title, "\n", about)

    def _explain(self, heading: str, text: str) -> None:
        self.app.push_screen(Explained(heading, text, self._launch_example))


def _row(listing: CatalogueRow) -> Text:
    error, mark = listing.entry.error, "▸" if listing.examples else " "
    return Text.assemble(
        f"{error.code:>5} ",
        (mark, "cyan"),
        f" {error.name}  ",
        (listing.entry.message or "", "dim"),
    )
