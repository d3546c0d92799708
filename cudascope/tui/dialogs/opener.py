"""The dialog for choosing a build, a file or an example to open. It is also the start screen."""

import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from rich.text import Text
from textual.widgets import Input

from cudascope.actions.report.offers import typed_targets
from cudascope.actions.report.targets import Targets
from cudascope.model.launches.launch import Launch
from cudascope.model.problems import ProblemError
from cudascope.tui.dialogs.dialog import text_box
from cudascope.tui.dialogs.picker import Choice, Picker

_NAME_WIDTH = 12


class Opener(Picker):
    PREVIEW_LINES = 2
    KEYS = "↑↓ move · Enter opens · Esc closes · nothing runs until you pick it"

    def __init__(
        self,
        heading: str,
        offers: Sequence[Targets],
        launches: Sequence[Launch],
        *,
        follow: Callable[[Targets], object],
        choose: Callable[[str], object],
        name_program: Callable[[], object],
    ) -> None:
        self._follow = follow
        program = _line(
            "your program", "…", "Run it unedited, to see what it launches and what fails."
        )
        examples = [
            (
                _line("example" if each.source.bundled else "saved launch", each.name, each.about),
                partial(choose, each.name),
            )
            for each in launches
        ]
        super().__init__(heading, [*map(self._choice, offers), (program, name_program), *examples])

    def _choice(self, targets: Targets) -> Choice:
        kind = "your build" if targets.command else "your file"
        does = "Runs now, and after each save." if targets.command else ""
        return _line(kind, targets.title, does), partial(self._follow, targets)

    def _search_box(self) -> Input:
        return text_box(placeholder="type to filter, or type a file, a folder or a build command")

    def _search(self, query: str) -> Sequence[Choice]:
        found = self._matching(query)
        with suppress(ProblemError, OSError):  # such as a quote that is not closed yet
            typed = typed_targets(self.query_one(Input).value)
            own = self._choice(typed)
            others = [each for each in found if each[0] != own[0]]
            if typed.paths or shutil.which(typed.command[0]):
                return [own, *others]
        return found


def _line(kind: str, name: str, about: str) -> Text:
    style = "bold cyan" if kind.startswith("your") else "cyan"
    return Text.assemble((f"{kind:<14}", style), f"{name:<{_NAME_WIDTH}}  ", (about, "dim"))
