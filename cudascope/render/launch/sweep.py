"""Draws the table of a kernel's times with other block sizes and launch bounds."""

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from cudascope.actions.launch.sweep import Measured, Sweep
from cudascope.actions.launch.variants import Variant
from cudascope.diagnosis.errors.codes import cuda_error
from cudascope.model.kernels.changes import spilled
from cudascope.model.launches.arguments import Spec
from cudascope.model.launches.shape import describe_dim3
from cudascope.render.kernel.columns import UNKNOWN
from cudascope.render.launch.result import failure, render_result, sharing_warning
from cudascope.render.times import duration

_MARKS = {
    "reference": ("✓ reference", "green"),
    "same": ("✓ same", "green"),
    "rounding": ("✓ rounding", "green"),
    "unknown": ("? unchecked", "yellow"),
    "wrong": ("✗ wrong", "red"),
    "failed": ("✗ failed", "red"),
    "refused": ("✗ refused", "red"),
}
_REASONS_SHOWN = 3


def describe_variant(variant: Variant) -> str:
    block = f"block {describe_dim3(variant.shape.block)}"
    return f"{block} with {variant.bounds}" if variant.bounds else block


def render_sweep(result: Sweep, how_to_give_numbers: str) -> RenderableType:
    """Draws a table of each variant's time, headed by advice on which variant to use.

    If cudascope had to guess a scalar argument, the advice is replaced by a warning and a hint.
    `how_to_give_numbers` is that hint, such as "Press a to give the real values".
    """
    reference, best = result.reference, result.best
    if (replay := result.first.replay) and not replay.faithful:
        return render_result(result.first)
    if reference is None:
        why = Text("Nothing was timed: a sweep needs one launch that passes, to compare with.")
        return Group(render_result(result.first), why)
    table = Table(box=None, pad_edge=False, header_style="bold")
    for title in ("block", "bounds", "regs", "spills", "occupancy", "time", "spread"):
        table.add_column(title, justify="left" if title == "bounds" else "right")
    table.add_column("output", no_wrap=True)
    for row in result.rows:
        mark = Text("reference") if row is reference and not best else Text(*_MARKS[row.check])
        table.add_row(*_cells(row), mark, style="bold" if row is best else None)
    if best:
        head, steps = _advice(best, reference), best.variant.lines
    else:
        head, steps = _why_no_advice(result), [how_to_give_numbers]
    return Group(
        head,
        *(Text(f"  {line}", "cyan") for line in steps),
        *sharing_warning(result.other_processes),
        Text(),
        table,
        Text(),
        *_reasons(result),
        *_notes(result, reference),
    )


def _advice(best: Measured, reference: Measured) -> Text:
    assert best.timing and reference.timing
    said = f"{describe_variant(best.variant)}, at {duration(best.timing.median_ms)}"
    if best is reference:
        head = "✓ Use " if best.variant.lines else "✓ Keep "
        return Text.assemble(
            (f"{head}{said}.", "bold green"), " Nothing with the same output is clearly faster."
        )
    gain = reference.timing.median_ms / best.timing.median_ms
    return Text.assemble(
        (f"✓ Fastest with the same output: {said}.", "bold green"),
        f" That is {gain:.2f}x as fast as {describe_variant(reference.variant)}.",
    )


def _why_no_advice(result: Sweep) -> Text:
    specs = result.own.binding.specs
    values = [f"{name}={Spec.parse(specs[name]).value}" for name in result.assumed_numbers]
    verb = "was" if len(values) == 1 else "were"
    return Text.assemble(
        (f"? No advice: {', '.join(values)} {verb} assumed.", "bold yellow"),
        " With your real values, the times may differ and a variant may give wrong results.",
    )


def _cells(row: Measured) -> list[Text | str]:
    variant, timing, ready = row.variant, row.timing, row.variant.prediction
    spills = spilled(ready.kernel) if ready else None
    occupancy = ready.verdict.occupancy if ready and variant.launches else None
    spread = timing and timing.median_ms and (timing.high_ms - timing.low_ms) / timing.median_ms
    return [
        describe_dim3(variant.shape.block),
        Text((variant.bounds or "as it is").removeprefix("__launch_bounds__")),
        str((ready and ready.kernel.registers) or UNKNOWN),
        Text(f"{spills[0]:,}", "yellow" if spills[0] else "") if spills else UNKNOWN,
        f"{occupancy.fraction:.0%}" if occupancy else "-",
        Text(duration(timing.median_ms), "" if row.agrees else "dim") if timing else "-",
        "-" if spread is None else f"{spread:.0%}",
    ]


def why_not_ranked(row: Measured) -> str | None:
    """Returns why a sweep can't recommend this variant, as in "it does not compile".

    Returns None if the variant ran and gave the same output as the sweep's reference launch.
    """
    if row.agrees:
        return None
    if row.outcome is None:
        code = row.variant.prediction and row.variant.prediction.verdict.code
        if row.variant.prediction is None:
            return "it does not compile"
        return f"it would fail with {cuda_error(code).label}" if code else "it would be refused"
    if row.timing is None:
        return f"it {failure(row.outcome)}"
    if (found := row.difference) is None:
        return "the reference changes no buffer, so give it inputs that produce some output"
    if row.check == "unknown":
        return f"{found.buffer} differs even between two launches of the reference"
    many = f"{found.count:,} elements differ" if found.count > 1 else "1 element differs"
    return f"{many}; {found.buffer}{found.example}"


def _reasons(result: Sweep) -> list[Text]:
    """Returns lines that say why some variants can't be recommended, one line per reason."""
    lines = []
    for check, (mark, style) in _MARKS.items():
        if check == "unknown" and result.assumed_numbers:  # the headline already says why
            continue
        rows: dict[str, list[Measured]] = {}
        for row in result.rows:
            if row.check == check and (why := why_not_ranked(row)):
                rows.setdefault(why, []).append(row)
        for why, (first, *rest) in list(rows.items())[:_REASONS_SHOWN]:
            who = describe_variant(first.variant) + (f", and {len(rest)} more" if rest else "")
            lines.append(Text.assemble((mark[0], style), f" {who}: {why}."))
    return lines


def _notes(result: Sweep, reference: Measured) -> list[Text]:
    assert reference.timing
    notes = [
        f"Times are medians of {reference.timing.launches:,} warm launches with the same total "
        "of threads. Spills are in bytes."
    ]
    if result.best:
        notes[0] += " Output was compared for these arguments only."
    errors = [
        each.difference.error or 0
        for each in result.rows
        if each.check == "rounding" and each.difference
    ]
    if errors:
        notes.append(f"rounding: floats differ by a relative error of at most {max(errors):.1e}.")
    if reference.variant.reshaped:
        notes.append("Your block can't launch, so the reference has another. Check its output.")
    if result.own.build.module is None:
        notes.append("Launch bounds were not tried: they need the kernel's .cu or .ptx file.")
    return [Text(note, "dim") for note in notes]
