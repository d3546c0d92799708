"""Finds which limits must change, and how far, for a kernel or a whole program."""

import re
import threading
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from cudascope.actions.program.run import UNFINISHED, examine, stack_suspect
from cudascope.actions.program.runner import Captured, run_once
from cudascope.actions.workbench import Workbench
from cudascope.diagnosis.runs.shortages import LIMIT_CAUSES, shortage_findings
from cudascope.gpu.driver_version import keep_driver_started
from cudascope.gpu.hook import library
from cudascope.gpu.hook.swaps import why_unprobed
from cudascope.model.codes import OUT_OF_MEMORY
from cudascope.model.finding import Finding
from cudascope.model.hardware.gpu import Gpu
from cudascope.model.launches.limits import Limits
from cudascope.model.launches.program import Program, ProgramRun
from cudascope.model.launches.trial import Search, Status, Trial
from cudascope.model.problems import BadInputError, UnavailableError
from cudascope.system import processes
from cudascope.tuning.budget import Budget, Effort, Patience
from cudascope.tuning.program_trials import Judge, ProgramTrials, read_run
from cudascope.tuning.search import SearchStoppedError, at_most, search

if TYPE_CHECKING:
    from cudascope.actions.launch.predict import Prediction

CONFIRMATIONS = 3
DEFAULT_MAX_TRIALS = 40
DEFAULT_PROGRAM_TIMEOUT = 300.0
_REFUSED = "The driver refuses a call whatever the limits. Fix that, and then tune again."
_SAY_WHAT_IS_GOOD = "Say what a good run looks like with --expect REGEX or --check COMMAND."
_COULD_NOT_START = (126, 127)  # as the shell exits


class Tuning(Struct, frozen=True, kw_only=True):
    """The options of a search. `timeout`, `expect`, `check` and `stdin` are for programs."""

    max_trials: int = DEFAULT_MAX_TRIALS
    memory: int | None = None
    timeout: float = DEFAULT_PROGRAM_TIMEOUT
    expect: str | None = None
    check: str | None = None
    stdin: Path | None = None  # each trial reads it from its start


class TuneResult(Struct, frozen=True):
    search: Search
    findings: tuple[Finding, ...]
    gpu: Gpu | None
    asked: Limits
    program: Program | None = None
    own_limits: Limits = {}  # the tuned limits that the program also sets itself

    @property
    def ok(self) -> bool:
        return self.search.status in ("already-passes", "tuned")

    @property
    def unchecked(self) -> tuple[str, ...]:
        return tuple(cause for key, cause in LIMIT_CAUSES.items() if key in self.search.unchecked)

    @property
    def limits_to_keep(self) -> Limits:
        """The limits that it started with, and those that were found."""
        return self.asked | self.search.limits if self.ok else {}


OnTrial = Callable[[Trial], object]


def _effort(how: Tuning, on_trial: OnTrial) -> Effort:
    return Effort(
        max_trials=how.max_trials, confirmations=CONFIRMATIONS, memory=how.memory, on_trial=on_trial
    )


def tune_kernel(
    bench: Workbench,
    prediction: "Prediction",
    how: Tuning,
    on_trial: OnTrial,
    cancel: threading.Event,
) -> TuneResult:
    from cudascope.actions.launch.diagnose import launch

    result = launch(bench, prediction, cancel, effort=_effort(how, on_trial))
    found, outcome = result.search, result.outcome
    if found is None:  # it never ran to its end
        status: Status = "not-a-limit" if outcome.stage in ("load", "launch") else "inconclusive"
        summary = result.error.error.label if result.error else "timed out"
        trial = Trial(
            asked=prediction.launch.limits,
            granted=outcome.granted,
            passed=False,
            summary=summary,
            code=outcome.code,
        )
        on_trial(trial)
        found = Search("out-of-memory" if outcome.code == OUT_OF_MEMORY else status, {}, (trial,))
    elif found.status == "already-passes" and not result.ok:
        found = replace(found, status="not-a-limit")
    elif found.status == "already-passes" and result.unchecked:
        advice = "A binary has no probes; tune its .cu or .ptx file, or its whole program."
        reason = advice if prediction.build.module is None else None
        silent = {LIMIT_CAUSES["pending"], LIMIT_CAUSES["heap"]}.intersection(result.unchecked)
        found = replace(found, status="inconclusive" if silent else found.status, reason=reason)
    found = replace(
        found, unchecked=tuple(k for k, c in LIMIT_CAUSES.items() if c in result.unchecked)
    )
    return TuneResult(found, result.findings, prediction.gpu, prediction.launch.limits)


def tune_program(
    bench: Workbench,
    program: Program,
    limits: Limits,
    how: Tuning,
    on_trial: OnTrial,
    cancel: threading.Event,
    on_start: Callable[[], object] = lambda: None,
) -> TuneResult:
    judge, patience = _judge(bench, how, cancel), Patience()
    library.require_driver()
    on_start()
    keep_driver_started()

    last = ProgramRun(limits, None, [])

    def patiently(asked: Limits) -> ProgramRun:
        nonlocal last
        timeout = patience.seconds(asked, how.timeout)
        streams = Captured(cancel, timeout, stop_on_loss=True, stdin=how.stdin)
        done = last = run_once(bench, program, asked, streams)
        if read_run(done).passed:
            patience.note_clean_run(done.granted, done.seconds)
        return done

    run = at_most(how.max_trials, patiently)
    first = run(limits)
    if first.why_unobserved:
        raise UnavailableError(f"{first.why_unobserved}\n{first.output[-1000:]}".strip())
    once = examine(program, first).findings
    gpu = next((each.gpu for each in first.on_gpu), None)
    if gpu is None:
        trial = read_run(first)
        status: Status = "out-of-memory" if trial.code == OUT_OF_MEMORY else "inconclusive"
        return TuneResult(Search(status, {}, (trial,)), tuple(once), None, limits, program)

    effort = _effort(how, on_trial)
    free = min(each.free_memory or 0 for each in first.on_gpu)
    # Its processes may all be on one GPU.
    budget = Budget(gpu, effort.memory_from(free) // len(first.on_gpu), first.granted)
    trials = ProgramTrials(run, budget, judge)
    try:
        found = trials.doubted(search(trials, trials.read(first), budget, effort))
    except SearchStoppedError as stop:
        found = stop.result([replace(read_run(first), passed=False, summary="not judged")])
    if found.unchecked and not found.reason:
        blind = [each for each in last.on_gpu if each.can_lose_work_unseen]
        found = replace(found, reason=" ".join([*map(why_unprobed, blind[:1]), _SAY_WHAT_IS_GOOD]))
    faulted = any(each.fault for each in first.processes)
    findings = shortage_findings(found, gpu, stack_suspect(first), faulted=faulted)
    if found.status == "not-a-limit" and any(each.was_refused for each in first.processes):
        found, findings = replace(found, reason=_REFUSED), once
    elif found.status == "not-a-limit":
        findings += [each for each in once if each.cause not in LIMIT_CAUSES.values()]
    elif not findings and found.status != "already-passes":
        findings = once
    if found.trials[-1].passed and any(each.unfinished for each in last.processes):
        found = replace(found, reason=f"{UNFINISHED} {found.reason or ''}".strip())
    own = {
        key: n
        for each in first.processes
        for key, n in each.own_limits.items()
        if key in found.limits | limits and key not in each.refused_own_limits
    }
    return TuneResult(found, tuple(findings), gpu, limits, program, own)


def _judge(bench: Workbench, how: Tuning, cancel: threading.Event) -> Judge | None:
    if how.expect is None and how.check is None:
        return None
    try:
        expected = re.compile(how.expect or "", re.M)
    except (re.error, OverflowError) as error:
        raise BadInputError(f"--expect {how.expect}: {error}") from None

    def judge(run: ProgramRun) -> str | None:
        if not expected.search(run.output):
            return "the expected output is missing"
        if how.check is None:
            return None
        output = Path(bench.scratch.name, "output.txt")
        output.write_text(run.output, "utf-8")
        checked = processes.run(
            ["/bin/sh", "-c", how.check],
            environment={"CUDASCOPE_OUTPUT": str(output)},
            timeout=how.timeout,
            cancel=cancel,
        )
        if checked.exit_code in _COULD_NOT_START:
            raise BadInputError(f"--check did not run: {checked.output[-500:].strip()}")
        return None if checked.exit_code == 0 else "the check failed"

    return judge
