"""Findings for the launches and limits that the driver refused."""

from msgspec.structs import replace

from cudascope.diagnosis.errors.codes import cuda_error
from cudascope.diagnosis.errors.ranking import usual_causes
from cudascope.diagnosis.rules.judge import judge
from cudascope.diagnosis.rules.loading import own_cubin
from cudascope.diagnosis.runs.audience import facts_of, for_the_reader
from cudascope.diagnosis.runs.naming import describe_launch, describe_line, name_of
from cudascope.model.codes import NO_IMAGE, OUT_OF_MEMORY, UNSUPPORTED_LIMIT
from cudascope.model.finding import Change, Finding, Fix
from cudascope.model.launches.limits import LIMITS, Limits, memory_cost, why_lacking
from cudascope.model.launches.run import ProcessRecord, SeenLaunch
from cudascope.model.sizes import format_size


def refused_launch_findings(process: ProcessRecord) -> list[Finding]:
    """Explains the launches that the driver refused, with one finding per kernel and cause."""
    grouped: dict[tuple[str | None, str], tuple[Finding, list[SeenLaunch]]] = {}
    for seen in process.refusals:
        for finding in _why_refused(seen, process):
            _, launches = grouped.setdefault((seen.kernel.symbol, finding.cause), (finding, []))
            if seen not in launches[-1:]:
                launches.append(seen)
    return [
        replace(finding, evidence=(*_refused_lines(launches), *finding.evidence))
        for finding, launches in grouped.values()
    ]


def _why_refused(seen: SeenLaunch, process: ProcessRecord) -> list[Finding]:
    gpu, conditions = seen.gpu or process.gpu, seen.conditions
    if gpu and seen.code == NO_IMAGE:
        summary = f"The program has no code for this kernel that {gpu.arch.name} can run."
        return [Finding("architecture", "proved", summary, (), (own_cubin(gpu.arch),))]
    verdict = judge(seen.kernel, gpu, seen.shape, name_of(seen), conditions) if gpu else None
    if verdict and verdict.findings and any(seen.shape.block + seen.shape.grid):
        # Drop each fix's `change`, since cudascope can't apply it to a program's own launch.
        facts = facts_of(seen, process, seen.code)
        return [
            for_the_reader(
                replace(each, fixes=tuple(Fix(f.summary, f.code) for f in each.fixes)), facts
            )
            for each in verdict.findings
        ]
    cleared = {"registers", "block-size", "grid-size"} if seen.kernel.registers else set()
    causes = [each for each in usual_causes(seen.code, is_live=True) if each.cause not in cleared]
    return causes[:2] or [Finding("launch", "proved", f"{name_of(seen)} was not launched.")]


def _refused_lines(launches: list[SeenLaunch]) -> list[str]:
    first, error = launches[0], cuda_error(launches[0].code)
    where = "" if first.device is None else f" on GPU {first.device}"
    lines = [f"Refused{where} with {error.label}: {describe_launch(first)}."]
    lines += (f"Launched at {describe_line(each)}" for each in first.origin.users_lines)
    if first.kernel.registers is not None:
        static = format_size(first.kernel.shared or 0)
        lines.append(
            f"It has {first.kernel.registers} registers per thread "
            f"and {static} of static shared memory."
        )
    if others := launches[1:]:
        total = sum(each.count for each in others)
        lines.append(f"Refused launches with other grids or blocks: {total:,}.")
    return lines


def refused_limit_findings(process: ProcessRecord, asked: Limits) -> list[Finding]:
    findings, limits, gpu = [], process.limits, process.gpu
    for key, value in asked.items():
        if gpu is None or not (code := limits.refused.get(key)):
            continue
        limit, cause = LIMITS[key], "limit"
        if code == UNSUPPORTED_LIMIT:
            why = why_lacking(key, gpu) or "This device does not have that limit."
        elif code == OUT_OF_MEMORY:
            cause = "stack-memory" if key == "stack" else "out-of-memory"
            cost, free = memory_cost(key, value, gpu) or 0, limits.free_memory or 0
            why = f"It would take {format_size(cost)}, and {format_size(free)} is free."
        else:
            why = "It is outside the range that the driver allows."
        summary = f"The driver refused a {limit.title} of {limit.format(value)}. {why}"
        fixes = []
        if (default := limits.defaults.get(key)) is not None:
            back = f"Go back to the default, {limit.format(default)}."
            fixes.append(Fix(back, change=Change(limits={key: default})))
        findings.append(Finding(cause, "proved", summary, (), tuple(fixes)))
    return findings
