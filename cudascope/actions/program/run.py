"""Runs a user's program once, with their limits, and says what its launches did."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from cudascope.actions.program.runner import Attached, Captured, Watching, run_once
from cudascope.actions.workbench import Workbench
from cudascope.diagnosis.errors.codes import ErrorEntry, error_entry
from cudascope.diagnosis.runs import program_calls, programs
from cudascope.diagnosis.runs.child_launches import refused_children_findings
from cudascope.diagnosis.runs.shortages import LIMIT_CAUSES, shortage_findings
from cudascope.model.finding import Finding, Fix
from cudascope.model.kernels.kernel import Kernel
from cudascope.model.launches.counters import NO_STACK_PROBE
from cudascope.model.launches.limits import Limits
from cudascope.model.launches.program import ProcessRecord, Program, ProgramRun, SeenLaunch
from cudascope.model.launches.trial import Search
from cudascope.system.runtime_messages import runtime_message
from cudascope.tuning.program_trials import error_code, read_run, unobserved_limits
from cudascope.tuning.shortages import USUAL_FIFO_BYTES_PER_CALL

TUNE_IT = "Let tune find the value that fixes it. It reruns the program."
UNFINISHED = "A kernel was still running when the program ended, so a fault there went unseen."
LOCATE_IT = "Find the lines of source behind it. It reruns the program."


class ProcessReport(Struct, frozen=True):
    record: ProcessRecord
    findings: tuple[Finding, ...]
    notes: tuple[str, ...]


class RunResult(Struct, frozen=True):
    program: Program
    run: ProgramRun
    processes: tuple[ProcessReport, ...]
    unchecked: tuple[str, ...]

    @property
    def findings(self) -> list[Finding]:
        """Each finding once, however many processes it was found in."""
        alike: dict[tuple[str, str], list[tuple[str, Finding]]] = {}
        for process in self.processes:
            for finding in process.findings:
                key = finding.summary, "".join(finding.evidence[:1])
                alike.setdefault(key, []).append((process.record.label, finding))
        if len(self.processes) == 1:
            return [found[0][1] for found in alike.values()]
        return [
            replace(found[0][1], evidence=(f"In {', '.join(dict(found))}.", *found[0][1].evidence))
            for found in alike.values()
        ]

    @property
    def culprit(self) -> SeenLaunch | None:
        return self.processes[0].record.culprit if self.processes else None

    def failure_of(self, kernel: Kernel) -> Literal["fault", "stop"] | None:
        """How the run ended in this kernel, if it launched and is the culprit."""
        seen = self.culprit
        if seen is None or seen.code or seen.kernel.symbol != kernel.symbol:
            return None
        if not (kernel.use and kernel.use.launches):  # a namesake, or rebuilt since
            return None
        return "fault" if self.processes[0].record.fault else "stop"

    @property
    def error(self) -> ErrorEntry | None:
        code = error_code(self.run)
        for counters in (each.counters for each in self.run.processes if each.counters):
            code = code or counters.refusal_code
        return error_entry(code, runtime_message) if code else None

    @property
    def ok(self) -> bool:
        failed = self.run.exit_code != 0 or self.run.why_unobserved or self.error
        return not (failed or any(finding.confidence == "proved" for finding in self.findings))

    @property
    def exit_code(self) -> int:
        """The program's own exit code, unless that is 0."""
        return self.run.exit_code or (3 if self.run.why_unobserved else int(not self.ok))


def run_program(
    bench: Workbench,
    program: Program,
    limits: Limits,
    streams: Attached | Captured,
    *,
    kernels: bool = False,
) -> RunResult:
    """With `kernels`, each process also lists what it launched, with figures and GPU times."""
    return examine(program, run_once(bench, program, limits, streams, Watching(kernels=kernels)))


def examine(program: Program, run: ProgramRun) -> RunResult:
    reports = tuple(
        ProcessReport(each, tuple(_findings(each, run, program)), tuple(_notes(each, run)))
        for each in run.worst_first
    )
    return RunResult(program, run, reports, _unchecked(run))


def stack_suspect(run: ProgramRun) -> Kernel | None:
    suspects = (each.kernel for process in run.processes for each in process.suspects)
    return next((kernel for kernel in suspects if kernel.unbounded_stack), None)


def _findings(process: ProcessRecord, run: ProgramRun, program: Program) -> list[Finding]:
    accepted = {key: n for key, n in run.asked.items() if key not in process.refused_limits}
    tune = Fix(TUNE_IT, program.command_line("tune", accepted))
    patience = ["--timeout", f"{max(1, round(run.seconds))}"] if process.stopped else []
    locate = Fix(LOCATE_IT, program.command_line("run", accepted, "--locate", *patience))
    findings = programs.refusal_findings(process)
    alone, counters = replace(run, processes=[process]), process.counters
    counted: list[Finding] = []
    if process.gpu and counters:
        once = Search("inconclusive", {}, (read_run(alone),))
        counted = shortage_findings(
            once, process.gpu, stack_suspect(alone), faulted=True, tune=tune
        )
        findings += refused_children_findings(counters, process.gpu.arch, run.kernels)
        burst = process.most_printfs_between_syncs * USUAL_FIFO_BYTES_PER_CALL
        if burst > process.granted["printf_fifo"]:
            findings.append(programs.printf_finding(process, tune))
    if process.fault:
        causes = [each for each in counted if each.cause != LIMIT_CAUSES["pending"]]
        counted = [each for each in counted if each not in causes]
        first, *others = causes or [
            *program_calls.unchecked_allocation_findings(process),
            *programs.fault_findings(process, tune, locate),
        ]
        evidence = (*programs.fault_lines(process), *first.evidence)
        counted += [replace(first, evidence=evidence), *others]
    elif process.stopped and process.suspects:
        counted.append(programs.stopped_finding(process, locate))
    findings = programs.limit_findings(process, run.asked) + counted + findings
    if not findings and (call := run.telling_failure(process)):
        return program_calls.failed_call_findings(call, process)
    return findings


def _notes(process: ProcessRecord, run: ProgramRun) -> list[str]:
    notes = program_calls.own_limit_notes(process, run.asked)
    if not run.telling_failure(process):
        notes += program_calls.survived_notes(process, run.exit_code)
    if process.unrecorded:
        notes.append(f"{process.unrecorded:,} more failed launches or events were not recorded.")
    if process.unfinished and not (process.fault or process.stopped):
        notes.append(UNFINISHED)
    if process.lacks_stack_probe:
        notes.append(NO_STACK_PROBE)
    return notes + process.remarks


def _unchecked(run: ProgramRun) -> tuple[str, ...]:
    if run.why_unobserved:
        return (*LIMIT_CAUSES.values(), "registers", "bad-address")
    # After a fault, the findings name each limit that the kernel's own code could have run into.
    finished = (process for process in run.on_gpu if not process.fault)
    hidden = {key for process in finished for key in unobserved_limits(process)}
    causes = [cause for key, cause in LIMIT_CAUSES.items() if key in hidden]
    if any(process.unfinished and not process.fault for process in run.processes):
        causes += ["stack-overflow", "bad-address"]
    return tuple(causes)
