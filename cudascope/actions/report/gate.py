"""The CI gate, which applies the --fail-on rules. A kernel that can't be judged never passes."""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from decimal import Decimal
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from cudascope.actions.kernel.verdict import Row, TableAssessor
from cudascope.actions.report.baselines import describe_stale, why_not_deleted
from cudascope.actions.report.comparison import earlier_verdict
from cudascope.model.codes import INVALID_DEVICE_FUNCTION, NO_IMAGE, NOT_FOUND, error_label
from cudascope.model.hardware.compatibility import Fit, fit
from cudascope.model.kernels.changes import CALLEE_SPILLS, growth, incomparable, spilled
from cudascope.model.kernels.kernel import Kernel, hiding_note
from cudascope.model.kernels.snapshot import Snapshot
from cudascope.model.launches.shape import describe_dim3
from cudascope.model.problems import BadInputError

_RULE = re.compile(
    r"(?P<kind>spills|occupancy|launch|registers)"
    r"|registers:(?:(?P<count>[0-9]{1,9})|(?P<percent>[0-9]{1,9}(?:\.[0-9]{1,9})?)%)"
)
_NEED_A_BASELINE = ("registers", "occupancy")
_NOT_LOADED = (NO_IMAGE, NOT_FOUND, INVALID_DEVICE_FUNCTION)


class FailOn(Struct, frozen=True):
    """One rule of --fail-on, such as `spills` or `registers:10%`."""

    text: str
    kind: str
    count: int = 0  # how many registers a kernel may gain
    percent: Decimal = Decimal(0)


class Violation(Struct, frozen=True):
    rule: str
    kernel: Kernel
    message: str


class Gate(Struct, frozen=True):
    """The result of applying the rules to a report."""

    rules: list[str]
    violations: list[Violation]
    unjudged: list[str]  # the reasons why some kernels could not be judged

    @property
    def passed(self) -> bool | None:
        """Returns False if a rule is broken, and True if every kernel passed.

        Returns None if no rule is broken but some kernel could not be judged.
        """
        return False if self.violations else None if self.unjudged else True


class _Unknown(Struct, frozen=True):
    """A rule's result for a kernel that it can't judge. `what` says what is missing."""

    what: str


_Ruling = str | _Unknown | None  # how the rule is broken, what is unknown, or None for a pass


def parse_rules(texts: Sequence[str], *, has_baseline: bool, has_block: bool) -> list[FailOn]:
    rules = [_parse(each.strip()) for text in texts for each in text.split(",")]
    for rule in rules:
        if rule.kind in _NEED_A_BASELINE and not has_baseline:
            raise BadInputError(f"--fail-on {rule.text} compares two builds; give --baseline FILE")
        if rule.kind == "launch" and not has_block:
            raise BadInputError("--fail-on launch needs the block that you launch; give --block")
    return list(dict.fromkeys(rules))


def _parse(text: str) -> FailOn:
    found = _RULE.fullmatch(text)
    if found is None:
        raise BadInputError(
            f"--fail-on {text}: the rules are spills, registers, registers:N, registers:N%, "
            "occupancy and launch"
        )
    tolerance = int(found["count"] or 0), Decimal(found["percent"] or 0)
    return FailOn(text, found["kind"] or "registers", *tolerance)


def apply_gate(
    rules: Sequence[FailOn],
    rows: Sequence[Row],
    gone: Sequence[Kernel],
    report: Snapshot,
    assessor: TableAssessor,
    *,
    only_present: bool = False,
) -> Gate:
    """Applies each --fail-on rule to each row, and returns the result.

    `gone` lists the kernels that are in the baseline but not in the report. Set `only_present`
    (--partial) if the report is expected to cover only part of the baseline.
    """
    violations = []
    unknown: Counter[tuple[str, str]] = Counter()
    copies = Counter((row.kernel.symbol, row.kernel.arch) for row in rows)
    for rule in rules:
        earlier = assessor.earlier
        if earlier and any(len(found) > 1 for found in earlier.by_identity.values()):
            earlier = earlier.facing(report.kernels, partial(_judged_figure, rule, assessor))
        for row in rows:
            olds = earlier.candidates(row.kernel) if earlier else []
            ruling = _against_each(olds, rule, row, assessor)
            if isinstance(ruling, _Unknown):
                unknown[rule.text, ruling.what] += 1
            elif ruling:
                if row.kernel.origin and copies[row.kernel.symbol, row.kernel.arch] > 1:
                    ruling = f"in {row.kernel.origin} {ruling}"
                violations.append(Violation(rule.text, row.kernel, ruling))
    unjudged = [
        f"{rule} can't be judged for {count:,} of {len(rows):,} kernels: {what}"
        for (rule, what), count in unknown.items()
    ]
    if any(rule.kind == "spills" for rule in rules):
        untied = (each.message for each in report.diagnostics if each.kind == "untied-spills")
        unjudged += [f"{each}, in no known kernel; judge the linked program" for each in untied]
    if flaw := _flaw_of_input(rows, gone, report, assessor, only_present):
        unjudged.insert(0, flaw)
    return Gate([rule.text for rule in rules], violations, unjudged)


def _judged_figure(rule: FailOn, assessor: TableAssessor, kernel: Kernel) -> Hashable:
    """Returns the figure of `kernel` that the rule checks, such as its register count.

    If several kernels have the same name, this figure helps to pair each with its baseline entry.
    """
    if rule.kind == "spills":
        return spilled(kernel)
    if rule.kind == "registers":
        return kernel.registers
    verdict = assessor.row(replace(kernel, use=None)).verdict  # a baseline has no launches
    if rule.kind == "launch":
        return verdict.launchable
    return verdict.occupancy.fraction if verdict.occupancy else None


def _against_each(olds: list[Kernel], rule: FailOn, row: Row, assessor: TableAssessor) -> _Ruling:
    """Applies a --fail-on rule to a row, comparing it with each baseline entry in `olds`.

    Those entries all have the row's kernel name. Returns `_Unknown` if their outcomes disagree.
    """
    rows = [replace(row, old=old) for old in olds] or [row]
    rulings = [_RULINGS[rule.kind](rule, each, assessor) for each in rows]
    if len(set(map(type, rulings))) == 1:
        return rulings[0]
    return _Unknown("the baseline has several kernels of that name, and no file says which it was")


def _flaw_of_input(
    rows: Sequence[Row],
    gone: Sequence[Kernel],
    report: Snapshot,
    assessor: TableAssessor,
    only_present: bool,
) -> str | None:
    """Returns why the input as a whole can't be judged, or None if it can."""
    if any(each.severity == "error" for each in report.diagnostics):
        return "the input has errors, so kernels may be missing"
    if not rows:
        return "there are no kernels to judge"
    if hiding := hiding_note(report.diagnostics):
        return f"kernels may be missing: {hiding.message}"
    if stale := describe_stale([row.kernel for row in rows]):
        return stale
    if assessor.earlier and all(row.is_new for row in rows):
        was = sorted({arch or "?" for _, arch in assessor.earlier.by_identity})
        now = sorted({row.kernel.arch or "?" for row in rows})
        archs = f" (it has {', '.join(was)}; this build has {', '.join(now)})"
        if not only_present or set(was).isdisjoint(now):
            return f"no kernel is in common with the baseline{archs if was and was != now else ''}"
    return why_not_deleted(gone, report, "the baseline")


def _spills(_rule: FailOn, row: Row, _assessor: TableAssessor) -> _Ruling:
    now = spilled(row.kernel)
    if now is None:
        return _Unknown(_why_no_spills(row.kernel))
    if not any(now):
        return None
    was = spilled(row.old) if row.old else (0, 0)
    if was is None:
        return _Unknown(
            "the baseline has no spill figures; save it again, from the source or a build"
        )
    if now[0] <= was[0] and now[1] <= was[1]:
        return None
    if row.old and CALLEE_SPILLS in incomparable(row.old, row.kernel):
        grown = growth(row.old, row.kernel)
        if max(grown.get("spill_stores", 0), grown.get("spill_loads", 0)) <= 0:
            return _Unknown(
                "a log doesn't say which kernels call a function under -rdc or -G; "
                "use the binary or the build for both the baseline and the input"
            )
    before = f", up from {was[0]:,} and {was[1]:,}" if row.old else ""
    return f"spills {now[0]:,} bytes of stores and {now[1]:,} of loads{before}"


def _why_no_spills(kernel: Kernel) -> str:
    if kernel.bounds is None:
        return "the input has no spill figures; give the source, the binary or a clean build's log"
    if any(each.stack_frame is None for each in kernel.callees):
        return "a function that they call is missing or defined twice; give the linked program"
    return "the binary doesn't record their spills; give the source, or build with -Xptxas -v"


def _unknown_until_linked(row: Row) -> _Unknown | None:
    """Returns `_Unknown` if linking may still raise the kernel's register count, or else None."""
    if row.kernel.awaits_link:
        return _Unknown("their registers depend on the link; give the linked program")
    return None


def _registers(rule: FailOn, row: Row, _assessor: TableAssessor) -> _Ruling:
    if row.old is None:
        return None
    was, now = row.old.registers, row.kernel.registers
    if was is None or now is None:
        return _Unknown(f"the {'input' if now is None else 'baseline'} has no register count")
    if now - was <= rule.count + was * rule.percent / 100:
        return _unknown_until_linked(row)
    return f"uses {now} registers per thread, up from {was}"


def _occupancy(_rule: FailOn, row: Row, assessor: TableAssessor) -> _Ruling:
    if row.old is None:
        return None
    was, now = earlier_verdict(row.old, row.kernel, assessor).occupancy, row.verdict.occupancy
    if was is None or now is None:
        lacking = "input" if now is None else "baseline"
        return _unknown_until_linked(row) or _Unknown(
            f"the {lacking} lacks registers, shared memory or an architecture"
        )
    if now.fraction >= was.fraction:
        return None
    block = describe_dim3(row.shape.block)
    return f"has {now.fraction:.0%} occupancy at block {block}, down from {was.fraction:.0%}"


def _launch(_rule: FailOn, row: Row, assessor: TableAssessor) -> _Ruling:
    verdict = row.verdict
    if row.gpu and verdict.code and verdict.code in _NOT_LOADED:
        if row.old and assessor.row(row.old).verdict.code in _NOT_LOADED:
            return None
        return f"has no code that {row.gpu.arch.name} loads: {error_label(verdict.code)}"
    if row.gpu and fit(row.kernel.arch, row.gpu.arch) > Fit.SAME_FAMILY:
        return _Unknown(f"code for {row.kernel.arch} is not what would run on {row.gpu.arch.name}")
    if verdict.launchable is None:
        return _unknown_until_linked(row) or _Unknown(
            "the input lacks registers or an architecture"
        )
    if verdict.launchable and row.kernel.bounds is None:
        return _Unknown(
            "a log doesn't show launch bounds; give the source, the binary or the build"
        )
    if verdict.launchable:
        return None
    launched = earlier_verdict(row.old, row.kernel, assessor).launchable if row.old else True
    if launched is None:
        return _Unknown("the baseline lacks registers or an architecture")
    if not launched and row.old and assessor.row(row.old).verdict.launchable:
        return _Unknown(
            "the baseline lacks launch bounds; save it from source, a binary or a build"
        )
    if not launched:
        return None
    how = "no longer launches" if row.old else "does not launch"
    most = f"; its largest block is {verdict.max_threads:,} threads" if verdict.max_threads else ""
    # There is no error code if ptxas, rather than the driver, would refuse the kernel.
    error = f": {error_label(verdict.code)}" if verdict.code else ""
    return f"{how} at block {describe_dim3(row.shape.block)}{error}{most}"


_RULINGS: dict[str, Callable[[FailOn, Row, TableAssessor], _Ruling]] = {
    "spills": _spills,
    "registers": _registers,
    "occupancy": _occupancy,
    "launch": _launch,
}
