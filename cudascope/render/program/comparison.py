"""Compares two runs, kernel by kernel."""

from collections.abc import Sequence

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from cudascope.actions.program.kernels import compared_with
from cudascope.model.kernels.changes import Baseline, growth
from cudascope.model.kernels.kernel import Kernel
from cudascope.model.kernels.speed import slowdown_of, total_ms, total_slowdown
from cudascope.render.kernel.launched import (
    fit_label,
    format_block,
    format_grid,
    format_launch_time,
    speed_line,
)
from cudascope.render.times import change_words, short_time, speed_mark

_NAME_WIDTH = 28
_MOST_ROWS = 200
_NO_TOTALS = "Some launches were refused or not timed, so the totals can't be compared."
_FIGURES = {
    "registers": "registers",
    "spill_stores": "spills",
    "stack_frame": "stack",
    "shared": "shared",
}

_Pair = tuple[Kernel | None, Kernel | None]  # in the earlier run and in the later one


def render_comparison(
    earlier: Sequence[Kernel], later: Sequence[Kernel], *, both_passed: bool = True
) -> RenderableType:
    """Draws a table of each kernel's time per launch in two runs.

    The kernel whose total time changed most comes first.
    """
    pairs: list[_Pair] = [(k.use.before, k) for k in compared_with(later, earlier) if k.use]
    pairs += ((old, None) for old in Baseline(earlier).facing(later).gone(later))
    pairs.sort(key=lambda pair: -_difference(*pair))
    table = Table(box=None, pad_edge=False, header_style="bold")
    table.add_column("kernel", no_wrap=True)
    for title in ("before", "after"):
        table.add_column(title, justify="right", no_wrap=True)
    table.add_column("", no_wrap=True)
    table.add_column("what else changed")
    for old, new in pairs[:_MOST_ROWS]:
        mark = Text(*speed_mark(slowdown_of(new))) if new else Text()
        table.add_row(_name(new or old), _time(old), _time(new), mark, Text(_changes(old, new)))
    more = len(pairs[_MOST_ROWS:])
    note = f"Times are per launch.{f' {more:,} more changed less.' if more else ''}"
    total = total_line(later, earlier) if total_ms(earlier) else None
    if not both_passed:
        total = Text("A run that failed may have done less work, so the totals can't be compared.")
    elif not (earlier and later):
        total = Text("One of the runs has no timed kernel.")
    return Group(total or Text(_NO_TOTALS), Text(), table, Text(), Text(note, "dim"))


def total_line(launched: Sequence[Kernel], earlier: Sequence[Kernel]) -> Text | None:
    """Returns a line that gives a run's total kernel time, and compares it with an earlier run's.

    Returns None if this run's time is unknown.
    """
    now, then = total_ms(launched), total_ms(earlier)
    if now is None:
        return None
    line = Text(f"The kernels took {short_time(now)}")
    if then is None:
        return line.append(".")
    change = change_words(total_slowdown(launched, earlier))
    return Text.assemble(line, ", ", change, f" before ({short_time(then)}).")


def largest_change(launched: Sequence[Kernel]) -> Text | None:
    """Returns a line naming the kernel whose total GPU time changed most since the earlier run.

    A kernel counts only if its time per launch changed by more than the noise. Returns None if
    there is no such kernel.
    """
    changed = [(each.use.before, each) for each in launched if each.use and slowdown_of(each)]
    if not changed:
        return None
    _, kernel = max(changed, key=lambda pair: _difference(*pair))
    return Text.assemble(_name(kernel), ": ", speed_line(kernel) or "")


def _difference(old: Kernel | None, new: Kernel | None) -> float:
    return abs(_gpu_ms(new) - _gpu_ms(old))


def _gpu_ms(kernel: Kernel | None) -> float:
    return (kernel and kernel.use and kernel.use.gpu_ms) or 0


def _name(kernel: Kernel | None) -> Text:
    assert kernel is not None
    return Text(fit_label(kernel, _NAME_WIDTH))


def _time(kernel: Kernel | None) -> Text:
    if not (kernel and kernel.use):
        return Text("not run", "dim")
    return Text(format_launch_time(kernel.use)) if kernel.use.launches else Text("refused", "red")


def _changes(old: Kernel | None, new: Kernel | None) -> str:
    """Lists what differs in a kernel between two runs, such as its registers, grid or block."""
    if not (old and new and old.use and new.use):
        return ""
    grown = growth(old, new)
    values = {
        label: (f"{getattr(old, name):,}", f"{getattr(new, name):,}")
        for name, label in _FIGURES.items()
        if name in grown
    }
    values["launches"] = f"{old.use.launches:,}", f"{new.use.launches:,}"
    values["grid"] = format_grid(old.use), format_grid(new.use)
    values["block"] = format_block(old.use), format_block(new.use)
    return ", ".join(f"{label} {was} → {now}" for label, (was, now) in values.items() if was != now)
