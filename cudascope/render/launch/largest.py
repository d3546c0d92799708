"""Draws the result of the search for an argument's largest passing value."""

from msgspec.structs import replace
from rich.console import Group, RenderableType
from rich.text import Text

from cudascope.actions.launch.largest import Largest
from cudascope.model.launches.limits import LIMITS, describe_limits
from cudascope.model.launches.trial import Boundary, Trial
from cudascope.render.tuning import trial_line

_CAPS = {
    "driver": "the most that the driver grants",
    "memory": "the most that fits the memory for trials (--memory allows more)",
}


def value_line(number: int, argument: str, value: int, trial: Trial) -> Text:
    return trial_line(number, replace(trial, summary=f"{argument} {value:,}: {trial.summary}"))


def render_largest(result: Largest) -> RenderableType:
    today, name = result.today, result.argument
    granted = next((each.granted for each in today.trials.values() if each.granted), {})
    limits = describe_limits({key: granted[key] for key in today.suspects if key in granted})
    lines = _answer(name, today, f"today's limits ({limits})" if limits else "today's limits")
    if result.at_most and result.capped_by:
        most = f"{describe_limits(result.raised)}, {_CAPS[result.capped_by]}"
        lines += _answer(name, result.at_most, most)
        lines += [Text(f"  {LIMITS[key].call(n)}", "cyan") for key, n in result.raised.items()]
    elif result.capped_by:
        lines.append(Text(f"No limit can be raised: it is at {_CAPS[result.capped_by]}."))
    elif today.fails is not None:
        lines.append(Text("No limit ran out there, so raising one would not help."))
    return Group(*lines, *map(Text, result.notes))


def _answer(name: str, found: Boundary, limits: str) -> list[Text]:
    """Returns the search's result in words, such as "✓ n 4,096 is the largest that passes"."""
    if found.passes is None:
        lines = [
            Text.assemble((f"✗ No {name} that was tried passes", "bold red"), f" with {limits}.")
        ]
    else:
        head = (f"✓ {name} {found.passes:,}", "bold green")
        claim = "is the largest that passes" if found.exact else "passes"
        lines = [Text.assemble(head, f" {claim} with {limits}.")]
        trial = found.trials[found.passes]
        launches = trial.enough.get("pending", 0)
        if launches > trial.granted["pending"]:
            luck = f"  Its {launches:,} child grids fit only because some end before others start."
            lines.append(Text(luck, "yellow"))
    if found.fails is not None:
        lines.append(Text(f"  At {found.fails:,}: {found.trials[found.fails].summary}."))
    if found.passes is not None and not found.exact:
        lines.append(Text("  A larger one may pass too: raise --max-trials.", "yellow"))
    return lines
