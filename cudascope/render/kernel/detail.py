"""Draws one kernel's short summary for the TUI, and its full detail with occupancy charts."""

from collections.abc import Callable, Iterator, Sequence

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from cudascope.actions.kernel.verdict import Row
from cudascope.model.hardware.curves import (
    Cliff,
    Curve,
    by_block_size,
    by_registers,
    by_shared_memory,
)
from cudascope.model.kernels.kernel import Diagnostic, Kernel
from cudascope.model.kernels.names import full_name
from cudascope.model.sizes import KIB, exact_size, format_size
from cudascope.render.charts import CLIFF_MARK, chart, sparkline
from cudascope.render.kernel.columns import UNKNOWN, change_mark, render_diagnostics
from cudascope.render.kernel.launched import fill_line, speed_line, use_lines
from cudascope.render.kernel.verdicts import caveats, render_verdict, verdict_line


def heading(title: str) -> Text:
    return Text(f"\n{title}", "bold cyan")


def stack_warning(kernel: Kernel) -> Text | None:
    if not kernel.unbounded_stack:
        return None
    why = kernel.why_stack_is_unbounded
    return Text(f"! This kernel uses {why}, so you must set its stack size.", "yellow")


def render_summary(row: Row, *, tall: bool = False, is_explained: bool = False) -> Text:
    """Returns the selected kernel's summary, which is shown under the kernel table.

    With `tall`, occupancy is a chart instead of a sparkline. Set `is_explained` if another pane
    already shows the launch verdict, to leave it out here.
    """
    cause = Text(row.verdict.findings[0].summary) if row.verdict.findings else None
    warning = _stale_warning(row.kernel) or (None if cause else stack_warning(row.kernel))
    lines = [speed_line(row.kernel), warning, *([] if is_explained else [verdict_line(row), cause])]
    lines += _fill_lines(row)
    if not (cause or warning):
        lines += (Text(caveat, "dim") for caveat in caveats(row)[:1])
    return Text("\n").join([*filter(None, lines), *_by_block_size(row, tall=tall)])


def _fill_lines(row: Row) -> list[Text]:
    return [fill_line(fill)] if (fill := row.launched_fill) else []


def _by_block_size(row: Row, *, tall: bool) -> list[Text]:
    curve = row.gpu and _shows_charts(row) and by_block_size(row.kernel, row.gpu.arch, row.shape)
    if not curve:
        return []
    if tall:
        now = _now(row, f"{row.shape.block_threads:,} threads")
        title = Text.assemble(("occupancy by block size", "bold"), now)
        return [title, chart(curve.xs, curve.fractions, curve.here)]
    first, last = f"occupancy by block size {curve.xs[0]:,} ", f" {curve.xs[-1]:,}"
    return [Text.assemble((first, "dim"), sparkline(curve.fractions, curve.here), (last, "dim"))]


def _shows_charts(row: Row) -> bool:
    """Whether to draw the occupancy charts for this kernel."""
    if row.kernel.awaits_link:  # the link may add registers
        return False
    # The driver may accept a launch whose computed occupancy is zero. The charts would wrongly show
    # that launch as impossible.
    return not row.verdict.launchable or row.verdict.occupancy is not None


def _stale_warning(kernel: Kernel) -> Text | None:
    if not kernel.build.changed_input:
        return None
    name = kernel.build.changed_input.rpartition("/")[2]
    return Text(f"Stale: these figures are from before {name} changed.", "yellow")


def render_detail(row: Row, diagnostics: Sequence[Diagnostic] = ()) -> RenderableType:
    kernel = row.kernel
    places = dict.fromkeys([str(kernel.build.defined_at or ""), kernel.origin])
    where = " · ".join(filter(None, [kernel.arch, *places, kernel.symbol]))
    parts: list[RenderableType] = [
        Text(full_name(kernel.symbol), "bold", overflow="fold"),
        Text(f"{where}\n", "dim", overflow="fold"),
        _figures(row),
        *filter(None, [_stale_warning(kernel), stack_warning(kernel)]),
        Text(),
        render_verdict(row),
    ]
    if kernel.use and not kernel.use.is_old:
        parts += [heading("In your program"), *use_lines(kernel.use)]
        parts += [*filter(None, [speed_line(kernel)]), *_fill_lines(row)]
    own = {kernel.symbol, *(callee.symbol for callee in kernel.callees)} - {None}
    if about_it := [each for each in diagnostics if each.symbol in own]:
        parts += [heading("Messages"), render_diagnostics(about_it)]
    if kernel.callees:
        parts += [heading("Callees"), _callees(kernel)]
    if kernel.log:
        parts += [
            heading("Compiler output"),
            Text(kernel.log.rstrip(), "dim", overflow="fold"),
        ]
    return Group(*parts, *_charts(row))


def _charts(row: Row) -> Iterator[Text]:
    if row.gpu is None or not _shows_charts(row):
        return
    launch = row.kernel, row.gpu.arch, row.shape
    if curve := by_block_size(*launch):
        now = _now(row, f"{row.shape.block_threads:,} threads")
        yield heading("Occupancy by block size") + now
        yield chart(curve.xs, curve.fractions, curve.here)
    if curve := by_registers(*launch):
        now = _now(row, str(row.kernel.registers))
        yield from _cliff_chart("registers per thread", now, curve, str, _register_cliff)
    if curve := by_shared_memory(*launch):
        now = _now(row, format_size((row.kernel.shared or 0) + row.shape.dynamic_shared))
        yield from _cliff_chart(
            "shared memory per block", now, curve, lambda x: f"{x // KIB}K", _shared_cliff
        )


def _now(row: Row, value: str) -> Text:
    """Returns an occupancy chart's legend, such as "▲ 256 threads: 50%"."""
    found = row.verdict.occupancy
    outcome = ": fails" if row.verdict.launchable is False else found and f": {found.fraction:.0%}"
    return Text.styled(f"  ▲ {value}{outcome or ''}", "not bold yellow")


def _cliff_chart(
    resource: str,
    now: Text,
    curve: Curve,
    label: Callable[[int], str],
    describe: Callable[[Cliff], str],
) -> Iterator[Text]:
    """Charts occupancy against a `resource`, such as registers.

    A line under the chart says how far the resource must change for occupancy to rise or fall.
    """
    if not any(curve.fractions):  # the launch fails for another reason
        return
    title, nearest = heading(f"Occupancy by {resource}") + now, curve.nearest_cliff
    if nearest is not None:
        title.append(f"  {CLIFF_MARK} nearest change", "not bold dim default")
    yield title
    yield chart(curve.xs, curve.fractions, curve.here, label, cliff=nearest)
    cliffs = "; ".join(describe(cliff) for cliff in (curve.gain, curve.loss) if cliff)
    yield Text(f"{cliffs}." if cliffs else f"Occupancy does not depend on {resource} here.")


def _register_cliff(cliff: Cliff) -> str:
    count, way = abs(cliff.distance), "fewer" if cliff.distance < 0 else "more"
    words = "register gives" if count == 1 else "registers give"
    return f"{count} {way} {words} {cliff.fraction:.0%}"


def _shared_cliff(cliff: Cliff) -> str:
    way = "less" if cliff.distance < 0 else "more"
    return f"{exact_size(abs(cliff.distance))} {way} gives {cliff.fraction:.0%}"


def _number(value: int | None, unit: str = "") -> str:
    return UNKNOWN if value is None else f"{value:,}{unit}"


def _figures(row: Row) -> Table:
    kernel = row.kernel

    def figure(name: str, unit: str = " B") -> Text:
        mark = change_mark(row.growth.get(name, 0))
        return Text.assemble(_number(getattr(kernel, name), unit), " ", mark)

    bounds = UNKNOWN
    if kernel.bounds:
        exact, most = kernel.bounds.required_block, kernel.bounds.max_threads
        bounds = f"exactly {exact}" if exact else f"{most:,}" if most else "none"
    table = Table.grid(padding=(0, 2))
    for style in ("dim", "", "dim", ""):
        table.add_column(style=style)
    table.add_row(
        "registers per thread", figure("registers", ""), "shared memory", figure("shared")
    )
    table.add_row("stack frame", figure("stack_frame"), "constant memory", figure("constant"))
    table.add_row("spill stores", figure("spill_stores"), "barriers", figure("barriers", ""))
    table.add_row("spill loads", figure("spill_loads"), "launch bounds", bounds)
    if kernel.linked:
        table.add_row("figures from", "the linker")
    return table


def _callees(kernel: Kernel) -> Table:
    table = Table(box=None, pad_edge=False, header_style="dim")
    table.add_column("function", overflow="fold")
    for title in ("stack frame", "spill stores", "spill loads", ""):
        table.add_column(title, justify="right")
    for callee in kernel.callees:
        figures = (callee.stack_frame, callee.spill_stores, callee.spill_loads)
        note = Text("recursive" if callee.recursive else "", "yellow")
        table.add_row(Text(full_name(callee.symbol)), *(_number(n, " B") for n in figures), note)
    return table
