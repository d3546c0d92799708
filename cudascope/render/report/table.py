"""Draws the output of `cudascope report`: the table, messages, changes and pass/fail result."""

from collections import Counter
from collections.abc import Callable, Iterator

from rich.cells import cell_len
from rich.console import Group, RenderableType
from rich.text import Text

from cudascope.actions.kernel.verdict import Row
from cudascope.actions.report.comparison import Changes
from cudascope.actions.report.gate import Gate
from cudascope.actions.report.review import Review
from cudascope.model.codes import error_label
from cudascope.model.escapes import harmless
from cudascope.model.kernels.changes import spilled
from cudascope.model.kernels.kernel import Use
from cudascope.model.kernels.lookalikes import fit_names, overloads
from cudascope.model.kernels.names import cut_name, short_name
from cudascope.model.launches.shape import describe_dim3
from cudascope.render.kernel.columns import (
    kernel_title,
    render_diagnostics,
    stack_is_open,
    verdict_mark,
)
from cudascope.render.kernel.launched import fit_title
from cudascope.render.kernel.layout import Layout
from cudascope.render.kernel.verdicts import AWAITS_LINK, UNKNOWN_BOUNDS
from cudascope.render.report.changes import (
    count_changes,
    describe_change,
    describe_gate,
    describe_gone,
    describe_new,
)

STACK_LEGEND = "Stack ×n: bytes per recursive call. 16+?: at least 16 bytes."
# With more rows than this, long names are simply truncated, which saves seconds.
_CAREFULLY_FITTED = 2000
_LISTED = 50
_NAME_STARTS = 2  # after the verdict's mark and a space

Paint = Callable[[Text], str]


def table_lines(review: Review, width: int, paint: Paint) -> Iterator[str]:
    """Yields the table's lines, ready to print. `paint` converts a Text to a printable string."""
    rows = review.rows
    if not rows:
        return
    changed = {figure for row in rows for figure in row.growth}
    whole = {symbol: short_name(symbol) for symbol in {row.kernel.symbol for row in rows}}
    whole |= {symbol: whole[symbol] + rest for symbol, rest in overloads(whole).items()}
    names = [
        review.labels.get(at) or row.kernel.title or whole[row.kernel.symbol]
        for at, row in enumerate(rows)
    ]
    longest = max(16, max(map(len, names)) + len(" new"))
    launched = rows[0].kernel.use is not None
    layout = Layout(
        width, show_arch=not launched, changed=changed, launched=launched, longest_name=longest
    )
    layout.spell_out_titles(longest)
    layout.name_width = min(layout.name_width, longest)
    yield paint(layout.heading())

    marks = {each: paint(Text(*verdict_mark(each))) for each in (True, False, None)}
    new = paint(Text(" new", "cyan"))
    fitted: dict[str | None, str] = {}
    if len(rows) <= _CAREFULLY_FITTED:
        room = layout.name_width - (len(" new") if any(row.is_new for row in rows) else 0)
        fitted = fit_names((row.kernel.symbol for row in rows), room)
    # Rich is too slow to render 130,000 rows one by one, so rows with equal figures share one
    # rendering of their cells.
    painted: dict[object, str] = {}
    for at, (row, name) in enumerate(zip(rows, names, strict=True)):
        if (figures := painted.get(key := _figures_of(row))) is None:
            line = layout.line(row, label=" ")
            figures = painted[key] = paint(line[_NAME_STARTS + layout.name_width :])
        room = layout.name_width - len(" new") if row.is_new else layout.name_width
        if at not in review.labels:
            title = row.kernel.title
            name = fit_title(title, room) if title else fitted.get(row.kernel.symbol, name)
        name = cut_name(harmless(name), room)
        padding = " " * (room - (len(name) if name.isascii() else cell_len(name)))
        remark = new if row.is_new else ""
        yield f"{marks[row.verdict.launchable]} {name}{remark}{padding}{figures}"


def _figures_of(row: Row) -> object:
    """Returns a key for caching a row's drawn figures. The kernel's name is not part of it."""
    k = row.kernel
    stack = k.stack_frame, k.cumulative_stack, stack_is_open(k) and k.callees
    spills = spilled(k) if k.callees else (k.spill_stores, k.spill_loads)  # spilled() is slow
    own = k.arch, k.registers, spills, k.shared, k.constant, k.barriers, k.bounds
    return own, stack, id(k.use), *row.growth.items()


def _describe_uses(uses: list[Use]) -> str:
    said = ["Occupancy is of one SM, at the block shown; fills is of the whole GPU."]
    if any(len(use.shapes) + bool(use.refused) > 1 for use in uses):
        said.append("+: it used others too, and --json lists them.")
    if any(use.timed_launches < use.launches for use in uses):
        said.append("Some launches were not timed, so the shares are rough.")
    return " ".join(said)


def describe_judging(review: Review) -> str:
    """Returns the note under the table, such as "Checked for block size 256 on H100"."""
    # A table of a program's real launches gets a legend for its marks instead.
    if review.rows and review.rows[0].kernel.use:
        return _describe_uses([row.kernel.use for row in review.rows if row.kernel.use])
    target = review.named_gpu.name if review.named_gpu else "each kernel's own architecture"
    blocks = {row.shape.block for row in review.rows}
    if len(blocks) == 1:
        judged = f"Checked for block size {describe_dim3(blocks.pop())} on {target}."
    else:
        judged = f"Checked on {target}, for block size 256 or the nearest that a kernel allows."
    refusals = Counter(row.verdict.code for row in review.rows)
    for code in filter(None, refusals):
        judged += f" {refusals[code]:,} would fail with {error_label(code)}."
    verdicts = (row.verdict for row in review.rows)
    if any(each.launchable and "launch-bounds" in each.unchecked for each in verdicts):
        return f"{judged} {UNKNOWN_BOUNDS}"
    return judged


def render_footer(review: Review) -> RenderableType:
    """Draws what follows the table. The gate comes last, so that it ends a CI log."""
    report, lines = review.report, list[RenderableType]()
    if review.rows:
        compiled = f" Compiled by {', '.join(report.tools)}." if report.tools else ""
        lines.append(Text(describe_judging(review) + compiled, "dim"))
        if any(stack_is_open(row.kernel) for row in review.rows):
            lines.append(Text(STACK_LEGEND, "dim"))
        if any(row.kernel.awaits_link for row in review.rows):
            lines.append(Text(AWAITS_LINK, "dim"))
    elif not report.failed:
        hint = " A template kernel appears only once it is instantiated." if report.tools else ""
        lines.append(Text("No kernel matches." if report.kernels else f"No kernels.{hint}"))
    lines.append(render_diagnostics(report.diagnostics))
    if review.changes:
        lines += _changes(review.changes)
    if review.gate:
        lines += _gate(review.gate)
    return Group(*lines)


def _changes(changes: Changes) -> Iterator[Text]:
    yield Text(f"\n{count_changes(changes)}", "bold")
    entries = [
        *((each.row.kernel, describe_change(each)) for each in changes.changed[:_LISTED]),
        *((row.kernel, describe_new(row.kernel)) for row in changes.new[:_LISTED]),
        *((kernel, describe_gone(changes)) for kernel in changes.gone[:_LISTED]),
    ]
    yield from (Text(f"  {kernel_title(kernel)}: {what}") for kernel, what in entries)
    yield from _left_out(len(changes.changed) + len(changes.new) + len(changes.gone) - len(entries))


def _gate(gate: Gate) -> Iterator[Text]:
    mark = verdict_mark(gate.passed)
    yield Text.assemble("\n", mark, " ", (describe_gate(gate), "bold"))
    for each in gate.violations[:_LISTED]:
        yield Text(f"  {each.rule}: {kernel_title(each.kernel)} {each.message}")
    yield from _left_out(len(gate.violations) - _LISTED)


def _left_out(count: int) -> Iterator[Text]:
    if count > 0:
        yield Text(f"  and {count:,} more; --json has them all", "dim")
