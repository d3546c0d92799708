"""Works out which kernels changed, appeared or vanished since a baseline."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from cudascope.actions.kernel.verdict import Row, TableAssessor
from cudascope.diagnosis.rules.judge import Verdict
from cudascope.model.kernels.changes import CALLEE_SPILLS, FIGURES, incomparable, spilled
from cudascope.model.kernels.kernel import Kernel

Value = int | float | bool


class BeforeAfter(Struct, frozen=True):
    before: Value
    after: Value


class Changed(Struct, frozen=True):
    row: Row
    differences: dict[str, BeforeAfter]  # only figures that both builds have


class Changes(Struct, frozen=True):
    changed: list[Changed]
    new: list[Row]
    gone: Sequence[Kernel]
    may_be_partial: bool  # the `gone` kernels may only have been left out of this build


def compare(
    rows: Sequence[Row], gone: Sequence[Kernel], assessor: TableAssessor, *, may_be_partial: bool
) -> Changes:
    changed = [
        Changed(row, _differences(row, row.old, assessor))
        for row in rows
        if row.old and (row.growth or _hidden_change(row.old, row.kernel))
    ]
    return Changes(changed, [row for row in rows if row.is_new], gone, may_be_partial)


def earlier_verdict(old: Kernel, new: Kernel, assessor: TableAssessor) -> Verdict:
    """Returns the launch verdict for `old`, the baseline's kernel, at the launch shape of `new`."""
    if new.use:  # the baseline's kernel is judged at the same launch
        old = replace(old, use=replace(new.use, code=None))
    # A baseline saved from a log has no launch bounds, so borrow the new kernel's.
    return assessor.judged(old if old.bounds else replace(old, bounds=new.bounds))[1]


def _hidden_change(old: Kernel, new: Kernel) -> bool:
    """Whether a kernel's launch bounds or total spills changed, which `Row.growth` may not show.

    The total includes the spills of the functions that it calls.
    """
    spills = None if CALLEE_SPILLS in incomparable(old, new) else spilled(new)
    pairs = (old.bounds, new.bounds), (spilled(old), spills)
    return any(was is not None and now is not None and was != now for was, now in pairs)


def _differences(row: Row, old: Kernel, assessor: TableAssessor) -> dict[str, BeforeAfter]:
    before = _values(old, earlier_verdict(old, row.kernel, assessor))
    before |= dict.fromkeys(incomparable(old, row.kernel))
    pairs = ((name, before[name], now) for name, now in _values(row.kernel, row.verdict).items())
    return {
        name: BeforeAfter(was, now)
        for name, was, now in pairs
        if was is not None and now is not None and was != now
    }


def _values(kernel: Kernel, verdict: Verdict) -> dict[str, Value | None]:
    in_callees = sum(each.spill_stores or 0 for each in kernel.callees)
    return {name: getattr(kernel, name) for name in FIGURES} | {
        CALLEE_SPILLS: None if spilled(kernel) is None else in_callees,
        "max_threads": verdict.max_threads,
        "occupancy": verdict.occupancy.fraction if verdict.occupancy else None,
        "launchable": verdict.launchable,
    }
