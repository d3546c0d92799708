"""Describes how a report differs from its baseline, and whether it passes the CI gate."""

from cudascope.actions.report.comparison import Changed, Changes, Value
from cudascope.actions.report.gate import Gate
from cudascope.model.kernels.changes import spilled
from cudascope.model.kernels.kernel import Kernel
from cudascope.render.words import counted

_WORDS = {"shared": "shared memory", "max_threads": "largest block", "launchable": "launches"}


def describe_gone(changes: Changes) -> str:
    return "not in this input" if changes.may_be_partial else "gone"


def count_changes(changes: Changes) -> str:
    counts = {
        "changed": len(changes.changed),
        "new": len(changes.new),
        describe_gone(changes): len(changes.gone),
    }
    said = ", ".join(f"{count:,} {word}" for word, count in counts.items() if count)
    return f"Against the baseline: {said or 'no changes'}."


def describe_change(changed: Changed) -> str:
    said = (
        f"{_WORDS.get(name, name.replace('_', ' '))} "
        f"{_value(name, each.before)} → {_value(name, each.after)}"
        for name, each in changed.differences.items()
    )
    return ", ".join(said) or "its launch bounds, or a callee's spill loads, changed"


def describe_new(kernel: Kernel) -> str:
    registers = "" if kernel.registers is None else f", {kernel.registers} registers"
    stores = (spilled(kernel) or (0, 0))[0]
    return f"new{registers}" + (f", spills {stores:,} bytes" if stores else "")


def describe_gate(gate: Gate) -> str:
    rules, count = ", ".join(gate.rules), len(gate.violations)
    if gate.passed is False:
        return f"The gate ({rules}) failed: {counted(count, 'violation')}."
    return f"The gate ({rules}) {'passed' if gate.passed else 'could not be checked'}."


def _value(name: str, value: Value) -> str:
    if name == "launchable":
        return "yes" if value else "no"
    return f"{value:.0%}" if name == "occupancy" else f"{value:,}"
