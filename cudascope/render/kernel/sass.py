"""Draws a kernel's SASS beside its source lines, and sums up its mix of instructions."""

from collections import Counter
from collections.abc import Iterable
from functools import cache
from pathlib import PurePath

from rich.text import Text

from cudascope.actions.kernel.sass import Sass
from cudascope.model.kernels.kernel import Place
from cudascope.model.kernels.names import fit_name
from cudascope.model.kernels.sass import Function, Instruction
from cudascope.render.words import counted

Pieces = list[tuple[str, str]]  # text and style; a Text is too slow to make for 50,000 lines

_MARKS = {
    "spill": ("spill", "yellow"),
    "local": ("local", "magenta"),
    "either": ("spill?", "yellow"),
}
_MOST_OPCODES = 6
_WIDEST_CODE = 60  # a longer instruction pushes its source line to the right


class SassLines:
    """The lines of a listing: one for each instruction, and a heading for each callee."""

    def __init__(self, sass: Sass) -> None:
        self._texts = sass.texts
        self.items: list[Function | Instruction] = []
        for index, function in enumerate(sass.functions):
            self.items += [function, *function.instructions] if index else function.instructions
        code = [each for each in self.items if isinstance(each, Instruction)]
        self._longest = max(len(each.text) for each in code)
        self._address_width = max(4, len(f"{max(each.address for each in code):x}"))
        self._mark_width = max((len(_MARKS[e.local][0]) + 1 for e in code if e.local), default=0)
        places = dict.fromkeys(each.source for each in code if each.source)
        own = sass.kernel.build.defined_at or next(iter(places), None)
        self._own_file = _file_name(own.file) if own else None
        self._line_width = len(str(max((place.line or 0 for place in places), default=0)))

    def place_of(self, index: int) -> Place | None:
        item = self.items[index]
        return item.source if isinstance(item, Instruction) else None

    def may_spill(self, index: int) -> bool:
        item = self.items[index]
        return isinstance(item, Instruction) and item.local in ("spill", "either")

    def pieces(self, index: int, width: int) -> Pieces:
        """Returns line `index` of the SASS listing as (text, style) pairs, laid out for `width`."""
        item = self.items[index]
        if isinstance(item, Function):
            return [(f"── {fit_name(item.name)} ──", "bold")]
        mark, style = _MARKS[item.local] if item.local else ("", "")
        code_width = min(self._longest, _WIDEST_CODE, width // 2)
        pieces = [
            (f"{item.address:0{self._address_width}x} ", "dim"),
            (f"{mark:<{self._mark_width}}{item.text:<{code_width}}", style),
        ]
        if place := item.source:
            pieces.append((" │ ", "dim"))
            # Show a source line only beside the first of its consecutive instructions.
            if index == 0 or place != self.place_of(index - 1):
                file = _file_name(place.file)
                where = f"{place.line}" if file == self._own_file else f"{file}:{place.line}"
                pieces += [(f"{where:>{self._line_width}} ", "cyan")]
                pieces += [(self._texts.get(place, ""), "")]
        return pieces

    def source_line(self, index: int) -> Text:
        """Returns FILE:LINE and the source text for the instruction at `index`."""
        if place := self.place_of(index):
            return Text.assemble((place.short, "cyan"), "  ", self._texts.get(place, ""))
        return Text("no source line", "dim")


@cache
def _file_name(path: str) -> str:
    return PurePath(path).name


def render_sass_summary(sass: Sass) -> Text:
    """Returns the instruction counts, their change since the earlier build, and any notes."""
    uses = Counter(each.local for function in sass.functions for each in function.instructions)
    counts = Text(counted(sass.mix.total, "instruction"), "bold")
    for number, words in ((uses["spill"], "for spills"), (uses["either"], "maybe for spills")):
        if number:
            counts.append(f" ({number:,} {words})", "not bold yellow")
    commonest = _listed(f"{count:,} {opcode}" for opcode, count in sass.mix.counts.items())
    counts.append(f": {commonest}", "not bold")
    notes = list(sass.notes)
    if uses["either"]:
        notes.append("spill? is a spill or a local array. This code's compiler didn't mark which.")
    return Text("\n").join([counts, _render_change(sass), *(Text(n, "yellow") for n in notes)])


def _render_change(sass: Sass) -> Text:
    mix, old, about = sass.mix, sass.earlier.mix, sass.earlier.about
    if old is None:
        return Text(f"Nothing to compare with: {about}.", "dim")
    if old.digest == mix.digest:
        return Text(f"The same instructions as in {about}.")
    if not (change := mix.since(old)):
        return Text(f"Since {about}: the same mix, with other operands or in another order.")
    listed = _listed(f"{count:+,} {opcode}" for opcode, count in change.items())
    total = f"{counted(mix.total, 'instruction')}, was {old.total:,}"
    return Text.assemble(f"Since {about}: ", (listed, "bold"), f"; {total}.")


def _listed(items: Iterable[str]) -> str:
    every = list(items)
    more = f" and {len(every) - _MOST_OPCODES} more" if every[_MOST_OPCODES:] else ""
    return ", ".join(every[:_MOST_OPCODES]) + more
