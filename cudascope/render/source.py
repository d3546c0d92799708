"""Highlights CUDA source code, and numbers its lines."""

from rich.syntax import Syntax
from rich.text import Text


def highlighted(text: str) -> list[Text]:
    """Highlights CUDA source in the terminal's own colours, and splits it into lines."""
    code = text.expandtabs(4).rstrip()
    return list(Syntax(code, "cuda", theme="ansi_dark").highlight(code).split("\n"))


def numbered(lines: list[Text], first: int, marked: int | None, *, wrap: bool) -> Text:
    """Joins `lines`, each prefixed with its line number, counting from `first`.

    The number of line `marked` is drawn in bold.
    """
    width = max(3, len(str(first + len(lines))))
    rows = (
        Text.assemble((f"{number:>{width}} ", "bold cyan" if number == marked else "dim"), line)
        for number, line in enumerate(lines, first)
    )
    return Text("\n", no_wrap=not wrap, overflow="fold" if wrap else "ellipsis").join(rows)
