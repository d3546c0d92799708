"""Shows an excerpt of a source file, which is read and highlighted off the UI thread."""

from itertools import islice
from pathlib import Path

from rich.text import Text

from cudascope.model.kernels.kernel import Place
from cudascope.tui.latest_task import LatestTask
from cudascope.tui.widgets.rich_view import RichView

_LONGEST_LINE = 400


class SourceView(RichView):
    def __init__(self) -> None:
        super().__init__("kernel-source")
        self._reading = LatestTask(self)
        self._wanted: object = None
        self.display = False

    def show_place(self, place: Place | None, lines: int, version: object) -> None:
        """Shows `lines` lines of source starting at `place`, or hides the view if `place` is None.

        The same lines are read again only when `version` changes.
        """
        self.display = place is not None
        if place and (place, lines, version) != self._wanted:
            self._wanted = place, lines, version
            self._reading.submit(lambda: _excerpt(place, lines), self._read, self._unread)

    def _read(self, excerpt: Text) -> None:
        if self.display:
            self.show(excerpt)
        else:
            self._wanted = None

    def _unread(self, problem: Exception) -> None:
        self._read(Text(f"The source can't be read: {problem}", "dim"))


def _excerpt(place: Place, count: int) -> Text:
    """Returns up to `count` highlighted source lines, starting at `place`.

    It starts one line earlier if that line is a `template` header or a comment.
    """
    from cudascope.render.source import highlighted, numbered  # would delay the first frame

    line = place.line or 1
    with Path(place.file).open(encoding="utf-8-sig", errors="replace") as file:
        # Include the line above if it is a `template` header or a comment.
        above = list(islice(file, line - 1))[-1:]
        above = [each for each in above if each.lstrip().startswith(("template", "//"))]
        lines = [each.rstrip()[:_LONGEST_LINE] for each in (*above, *islice(file, count))]
    return numbered(highlighted("\n".join(lines[:count])), line - len(above), line, wrap=False)
