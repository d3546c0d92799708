"""Draws the trials and the result of `tune`."""

from rich.console import Group, RenderableType
from rich.text import Text

from cudascope.actions.tune import CONFIRMATIONS, TuneResult, Tuning
from cudascope.model.launches.limits import describe_limits, memory_cost
from cudascope.model.launches.trial import MARGIN, Status, Trial
from cudascope.model.sizes import format_size
from cudascope.render.findings import KeyFor, render_findings

_HEADLINES: dict[Status, str] = {
    "not-a-limit": "No limit is to blame.",
    "out-of-memory": "The GPU has too little free memory for the next trial. Trials use at most "
    "half of it, unless --memory allows more.",
    "beyond-driver-maximum": "It needs more than the driver will grant.",
    "inconclusive": "The trials gave no clear answer.",
}


def rerun_warning(how: Tuning) -> str:
    return (
        f"This reruns the program up to {how.max_trials} times, for at most {how.timeout:g} s "
        f"each, with {'the same' if how.stdin else 'no'} standard input. Any file that it writes "
        "is written on every run."
    )


def trial_line(number: int, trial: Trial) -> Text:
    mark = ("✓", "green") if trial.passed else ("✗", "red")
    limits = describe_limits(trial.asked) or "default limits"
    return Text.assemble((f"{number:>3} ", "dim"), mark, f" {limits}: ", (trial.summary, "dim"))


def render_tuning(result: TuneResult, key_for: KeyFor | None = None) -> RenderableType:
    found = result.search
    unseen = f" Not checked: {', '.join(result.unchecked)}." if result.unchecked else ""
    if found.status == "tuned":
        costs = [
            memory_cost(key, n, result.gpu) or 0 for key, n in found.limits.items() if result.gpu
        ]
        head = Text.assemble(
            (f"✓ Tuned: {describe_limits(found.limits)}.", "bold green"),
            (unseen, "yellow"),
            f" It takes about {format_size(sum(costs))} of GPU memory.\n",
            (f"  Includes a {found.margin - 1:.0%} margin. Passed {CONFIRMATIONS} runs.", "dim"),
        )
    elif result.ok:
        given = f"With {describe_limits(result.asked)}, it" if result.asked else "It"
        rest = (unseen, "yellow") if unseen else " No limit needs to change."
        head = Text.assemble((f"✓ {given} already passes.", "bold green"), rest)
    else:
        why = found.reason or _HEADLINES[found.status]
        head = Text.assemble((f"✗ {found.status}:", "bold red"), (unseen, "yellow"), f" {why}")
    if found.margin < MARGIN:
        short = (
            f"A {MARGIN - 1:.0%} margin would exceed the memory for trials or the driver's limit."
        )
        head.append(f"\n  {short}", "yellow")
    if result.ok and found.reason:
        head.append(f"\n  {found.reason}", "dim")
    if result.ok and result.own_limits:
        own = describe_limits(result.own_limits)
        head.append(
            f"\n  The program itself sets {own}. Change that call: it overrides this.", "yellow"
        )
    return Group(head, render_findings(result.findings, key_for))
