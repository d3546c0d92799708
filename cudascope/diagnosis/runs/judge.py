"""Turns a run into findings. It also uses any reruns that were made with other limits."""

from msgspec import Struct
from msgspec.structs import replace

from cudascope.diagnosis.errors.codes import cuda_error
from cudascope.diagnosis.runs import calls, faults, refusals, shortages
from cudascope.diagnosis.runs.background import Background
from cudascope.diagnosis.runs.child_launches import refused_children_findings
from cudascope.diagnosis.runs.shortages import LIMIT_CAUSES
from cudascope.diagnosis.runs.trials import unobserved_limits
from cudascope.model.finding import Finding, Fix
from cudascope.model.launches.run import ProcessRecord, Run
from cudascope.model.launches.trial import Search

UNFINISHED = "A kernel was still running when the program ended, so a fault there went unseen."


class ProcessReport(Struct, frozen=True):
    record: ProcessRecord
    notes: tuple[str, ...]


class Judgement(Struct, frozen=True):
    findings: tuple[Finding, ...] = ()  # each once, however many processes it was found in
    unchecked: tuple[str, ...] = ()  # the causes that could have gone unseen
    processes: tuple[ProcessReport, ...] = ()  # the worst first


def judge_run(run: Run, background: Background, search: Search | None = None) -> Judgement:
    """Returns the findings for all of a run's processes, with duplicates merged.

    `search` holds the reruns with other limits, if there were any.
    """
    # A search reruns the whole program, so its findings belong to no single process.
    searched = shortages.shortage_findings(run, background, search) if search else []
    alike: dict[tuple[str, str], list[tuple[str, Finding]]] = {}
    for process in run.worst_first:
        for finding in _findings(process, run, background, search, searched):
            key = finding.summary, "".join(finding.evidence[:1])
            alike.setdefault(key, []).append((process.label, finding))
    findings = [*searched]
    for found in alike.values():
        where = (f"In {', '.join(dict(found))}.",) if run.processes[1:] else ()
        findings.append(replace(found[0][1], evidence=(*where, *found[0][1].evidence)))
    if run.wrong_results and not any(each.confidence == "proved" for each in findings):
        findings.append(_wrong_results_finding(run))
    reports = tuple(ProcessReport(each, tuple(_notes(each, run))) for each in run.worst_first)
    return Judgement(tuple(findings), _unchecked(run, search), reports)


def _findings(
    process: ProcessRecord,
    run: Run,
    background: Background,
    search: Search | None,
    searched: list[Finding],
) -> list[Finding]:
    alone = replace(run, processes=(process,))
    counted = [] if search else shortages.shortage_findings(alone, background, None)
    findings = refusals.refused_limit_findings(process, run.asked) + counted
    if not (search and search.limits):  # else the tuned limits cured the fault or hang
        findings += _ending_findings(process, run, background, search, searched or counted)
    if process.refusals:
        findings += background.refusal or refusals.refused_launch_findings(process)
    if process.gpu:
        findings += refused_children_findings(process.counters, process.gpu.arch, run.kernels)
    if search is None:
        findings += shortages.printf_burst_findings(process, background)
    findings += calls.call_findings(process, run, is_explained=bool(findings or searched))
    if process.launches and not process.fault:
        findings += background.warnings
    return findings


def _ending_findings(
    process: ProcessRecord,
    run: Run,
    background: Background,
    search: Search | None,
    ran_out: list[Finding],
) -> list[Finding]:
    """Returns the findings that explain a process's fault or hang.

    `ran_out` holds the findings about exhausted limits, such as a full heap. If one of those
    already explains the fault, the result is empty.
    """
    if not process.fault:
        is_stuck = process.stopped and process.suspects
        return [faults.stopped_finding(process, background)] if is_stuck else []
    # A dropped child grid can't cause a fault. A limit isn't the cause if raising it didn't help.
    can_explain = any(each.cause != LIMIT_CAUSES["pending"] for each in ran_out)
    if can_explain and not (search and search.status == "not-a-limit"):
        return []
    unallocated = calls.unchecked_allocation_findings(process)
    return unallocated + faults.fault_findings(process, run, background, search)


def _wrong_results_finding(run: Run) -> Finding:
    return Finding(
        "wrong-result",
        "proved",
        "The kernel ran with no error, but its results are not the expected ones.",
        tuple(f"{each}." for each in run.wrong_results),
        (Fix("Check that the grid covers the data, and that the arguments suit the kernel."),),
    )


def _notes(process: ProcessRecord, run: Run) -> list[str]:
    notes = calls.own_limit_notes(process, run.asked) + calls.survived_notes(process, run)
    if process.fault and not process.fault.call:
        notes.append(f"The program never saw the {cuda_error(process.fault.code).label}.")
    if count := process.unobserved.events:
        notes.append(f"{count:,} more failed launches or events were not recorded.")
    if process.unobserved.ending and not (process.fault or process.stopped):
        notes.append(UNFINISHED)
    return [*notes, *process.remarks]


def _unchecked(run: Run, search: Search | None) -> tuple[str, ...]:
    if run.why_unobserved:
        return (*LIMIT_CAUSES.values(), "registers", "bad-address")
    # Skip the processes that faulted: their findings already name each limit that may be to blame.
    finished = [process for process in run.on_gpu if not process.fault]
    hidden = {key for process in finished for key in unobserved_limits(process, run)}
    keys = search.unchecked if search else hidden
    causes = [cause for key, cause in LIMIT_CAUSES.items() if key in keys]
    if search is None and any(process.unobserved.ending for process in finished):
        causes += ["stack-overflow", "bad-address"]
    return tuple(dict.fromkeys(causes))
