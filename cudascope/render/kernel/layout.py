"""Fits the kernel table's columns to a width, and draws its heading and rows."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace
from rich.text import Text

from cudascope.actions.kernel.verdict import Row
from cudascope.model.kernels.kernel import Kernel
from cudascope.render.kernel.columns import (
    COLUMNS,
    DYNAMIC_SHARED,
    FILL,
    USE_COLUMNS,
    Cell,
    Column,
    change_cell,
    verdict_mark,
)
from cudascope.render.kernel.launched import fit_label

# These replace the short titles, in this order, as far as there is room.
_FULL_TITLES = {
    "max_threads": "max block",
    "limiter": "limited by",
    "barriers": "barriers",
    "registers": "registers",
    "occupancy": "occupancy",
    "constant": "constant",
    "spills": "spills",
}
_DROPPED_FIRST = ("constant", "barriers", "limiter", "shared", "stack", "spills")
_DROPPED_FIRST_OF_LAUNCHED = (
    *("constant", "barriers", "arch", "max_threads", "limiter", "total", "dynamic", "grid"),
    *("stack", "shared", "share_bar", "occupancy", "spills", "block", "launches", "fill"),
)
# A column with ▲▼ marks is dropped last: after the unmarked columns above, and then after these.
_DROPPED_FOR_A_CHANGE = ("arch", "max_threads", "occupancy", "time")
_LESSER = ("constant", "barriers", "limiter")  # dropped before any name is shortened
_NARROWEST_NAME = 16
_CHANGE_WIDTH = 6


class Layout:
    """Chooses which of the kernel table's columns fit in `width`, and draws the table's lines.

    `changed` names the figures that need room for a ▲ or ▼ mark, such as "registers". Their columns
    are the last to be dropped.
    """

    def __init__(
        self,
        width: int,
        *,
        show_arch: bool,
        changed: Iterable[str] = (),
        launched: bool = False,
        longest_name: int = _NARROWEST_NAME,
    ) -> None:
        self._changed = set(changed)
        self.columns = [column for column in COLUMNS if show_arch or column.key != "arch"]
        order: Sequence[str] = _DROPPED_FIRST
        if launched:
            self.columns = [*USE_COLUMNS, *self.columns]
            self._insert(DYNAMIC_SHARED, after="shared")
            self._insert(FILL, after="occupancy")
            order = _DROPPED_FIRST_OF_LAUNCHED
        roomy = max(_NARROWEST_NAME, min(longest_name, width // 3))
        marked = {column.key for column in self.columns if column.figure in self._changed}
        for key in (key for key in order if key not in marked):
            self._drop_if_wider(
                key, width - (max(roomy, longest_name) if key in _LESSER else roomy)
            )
        if marked:
            for key in (*_DROPPED_FOR_A_CHANGE, *(key for key in order if key in marked)):
                self._drop_if_wider(key, width - _NARROWEST_NAME)
        self.name_width = max(4, width - self._figures_width)

    def _insert(self, column: Column, after: str) -> None:
        self.columns.insert([each.key for each in self.columns].index(after) + 1, column)

    def _drop_if_wider(self, key: str, room: int) -> None:
        """Drops the column `key` if all the columns together are over `room` characters wide."""
        if self._figures_width > room:
            self.columns = [column for column in self.columns if column.key != key]

    def make_room_for_titles(self, longest_name: int) -> None:
        """Drops minor columns, such as "barriers", to fit the full titles and kernel names.

        If dropping them all would not be enough, it drops none.
        """
        for count in range(len(_LESSER) + 1):
            kept = [each for each in self.columns if each.key not in _LESSER[:count]]
            freed = sum(each.width + 1 for each in self.columns if each not in kept)
            short = (c for c in kept if c.key in _FULL_TITLES and c.figure not in self._changed)
            extra = sum(len(_FULL_TITLES[c.key]) - c.width for c in short)
            if self.name_width + freed - extra >= longest_name:
                self.columns, self.name_width = kept, self.name_width + freed
                return

    def spell_out_titles(self, longest_name: int) -> None:
        """Expands abbreviated column titles, as long as the longest kernel name still fits."""
        columns = {column.key: column for column in self.columns}
        for key, title in _FULL_TITLES.items():
            if (column := columns.get(key)) and column.figure not in self._changed:
                extra = len(title) - column.width
                if self.name_width - extra < max(longest_name, len("kernel")):
                    break
                columns[key] = replace(column, title=title, width=len(title))
                self.name_width -= extra
        self.columns = list(columns.values())

    @property
    def _figures_width(self) -> int:
        changes = sum(_CHANGE_WIDTH for column in self.columns if column.figure in self._changed)
        return 2 + changes + sum(column.width + 1 for column in self.columns)

    def heading(self, sorted_by: str | None = None) -> Text:
        def title(key: str, text: str) -> Cell:
            return text, "bold underline" if key == sorted_by else "bold"

        line = self._start((" ", ""), Text(*title("name", "kernel")))
        for column in self.columns:
            text, width = column.title, column.width
            if column.figure in self._changed:  # the room for the ▲▼ marks fits the full title
                text, width = _FULL_TITLES.get(column.key, text), width + _CHANGE_WIDTH
            before = max(0, column.width - len(text))
            line.append(" " * (1 + before)).append(*title(column.key, text))
            line.append(" " * (width - before - len(text)))
        return line

    def line(self, row: Row, label: str | None = None, *, failed: bool = False) -> Text:
        """Draws a row. Set `failed` if the kernel launched but then faulted or hung."""
        suffix, style = remark(row.kernel, is_new=row.is_new)
        suffix = suffix[: self.name_width // 2]
        label = label or fit_label(row.kernel, self.name_width - len(suffix))
        mark = verdict_mark(False if failed else row.verdict.launchable)
        line = self._start(mark, Text(label).append(suffix, style))
        for column in self.columns:
            text, style = column.cell(row)
            line.append(" " * (column.width + 1 - len(text))).append(text, style)
            if column.figure in self._changed:
                text, style = change_cell(row, column.figure)
                line.append(f" {text}".ljust(_CHANGE_WIDTH), style)
        return line

    def _start(self, mark: Cell, name: Text) -> Text:
        name.truncate(self.name_width, overflow="ellipsis", pad=True)
        return Text.assemble(mark, " ", name, no_wrap=True)


def remark(kernel: Kernel, *, is_new: bool) -> Cell:
    """Returns the note after a kernel's name: "stale", "from PTX", "new", "in FILE" or ""."""
    if kernel.stale:
        return " stale", "yellow"
    if kernel.use and kernel.use.from_ptx:
        return " from PTX", "yellow"
    # This binary was only found in the build's folder, so the build may not have made it.
    if kernel.build.only_found and kernel.origin:
        return f" in {kernel.origin.rpartition('/')[2]}", "dim"
    return " new" if is_new else "", "cyan"
