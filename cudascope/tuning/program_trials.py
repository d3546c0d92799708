"""Turns runs of a whole program into trials for the search."""

from collections.abc import Callable

from msgspec.structs import replace

from cudascope.diagnosis.errors.codes import cuda_error
from cudascope.model.codes import ASSERTION, OUT_OF_MEMORY
from cudascope.model.launches.limits import LIMIT_OF_CALL, TUNABLE, Limits, describe_limits
from cudascope.model.launches.program import ProcessRecord, ProgramRun
from cudascope.model.launches.trial import CLIMB, Search, Trial
from cudascope.tuning import shortages
from cudascope.tuning.budget import Budget

Judge = Callable[[ProgramRun], str | None]  # what is wrong with a run's results, if anything

_GENEROUS = CLIMB * CLIMB
_LONGEST_STRINGS = 8 << 10  # allowed for in one printf call; the probes do not measure them
_STRAY_CHARACTERS = 256  # a program's own figures, such as its run time, vary in length
_SILENT = {"pending", "heap"}  # what these lose need not show in any output


def read_run(run: ProgramRun) -> Trial:
    """What one run shows by itself. Its output is not looked at."""
    problems: list[str] = []
    short: Limits = {}
    enough: Limits = {}
    hidden: set[str] = set()
    for process in run.on_gpu:
        hidden |= unobserved_limits(process)
        if counters := process.counters:
            problems += shortages.describe_losses(counters)
            kernels = [kernel for kernel in run.kernels if kernel.unbounded_stack]
            stack = max(process.granted["stack"], process.grown_stack)
            held = process.granted | {"stack": stack}
            seen = shortages.short_of(counters, held, kernels, bool(process.fault))
            # Stack depth is measured over all kernels, so only a fault proves it ran out.
            if not _may_have_overflowed(process):
                seen.pop("stack", None)
            short = _larger(short, seen)
            enough = _larger(enough, shortages.enough_of(counters, kernels))
    enough = {key: n for key, n in enough.items() if key not in hidden}  # only a part was counted
    code = error_code(run)
    if code:
        problems.insert(0, cuda_error(code).label)
    if run.exit_code:
        problems.append(f"exit code {run.exit_code}")
    if run.exit_code is None and not short:
        problems.append("timed out")
    if run.why_unobserved:
        problems.append("not observed")
    hopeless = any(each.was_refused for each in run.processes)
    counted = [each.counters for each in run.on_gpu if each.counters]
    return Trial(
        asked=run.asked,
        granted=run.granted,
        passed=not problems,
        summary=", ".join(dict.fromkeys(problems)) or "passed",
        code=code,
        conclusive=not run.why_unobserved and (run.exit_code is not None or bool(short)),
        short=short,
        unobserved=() if hopeless else tuple(key for key in TUNABLE if key in hidden),
        enough=enough,
        counters=max(counted, key=lambda c: c.launches_refused + c.nulls, default=None),
    )


def error_code(run: ProgramRun) -> int:
    """The host's first error."""
    for process in run.worst_first:
        codes = [*process.refused_limits.values(), *(each.code for each in process.refusals)]
        codes += [process.fault.code] if process.fault else []
        if codes:
            return codes[0]
    return next((call.code for call in map(run.telling_failure, run.processes) if call), 0)


def unobserved_limits(process: ProcessRecord) -> set[str]:
    """The limits that could have run out with nothing to show it."""
    hidden = {LIMIT_OF_CALL[call] for call in process.device_calls}
    call = shortages.MOST_FIFO_BYTES_PER_CALL + _LONGEST_STRINGS * process.prints_strings
    if process.most_printfs_between_syncs * call > process.granted.get("printf_fifo", 0):
        hidden.add("printf_fifo")
    if not process.stack_is_measured and _may_have_overflowed(process):
        hidden.add("stack")
    return hidden


def _may_have_overflowed(process: ProcessRecord) -> bool:
    if process.fault is None or process.fault.code == ASSERTION:
        return False
    stacks = {each.kernel.unbounded_stack for each in process.suspects}
    return process.lost_track or stacks != {False}


def _larger(one: Limits, other: Limits) -> Limits:
    return one | {key: max(value, one.get(key, 0)) for key, value in other.items()}


class ProgramTrials:
    """With no `judge`, only lost printf text is looked for in the output."""

    def __init__(
        self, run: Callable[[Limits], ProgramRun], budget: Budget, judge: Judge | None
    ) -> None:
        self._run, self._budget, self._judge = run, budget, judge
        self._roomy: ProgramRun | None = None  # with a much larger printf FIFO
        self._telling: set[str] | None = None  # the units in which less output means a loss

    def __call__(self, limits: Limits) -> Trial:
        return self.read(self._run(limits))

    def read(self, run: ProgramRun) -> Trial:
        trial = read_run(run)
        if trial.code and trial.code != OUT_OF_MEMORY and not trial.short:
            # A fault is no sign of lost output, and a larger FIFO can't cure one.
            trial = replace(trial, unobserved=tuple(set(trial.unobserved) - {"printf_fifo"}))
        if not trial.passed:
            return trial
        if self._judge:
            complaint = self._judge(run)
            return replace(trial, passed=False, summary=complaint) if complaint else trial
        return self._with_lost_output(run, trial) if "printf_fifo" in trial.unobserved else trial

    def doubted(self, found: Search) -> Search:
        """Weakens or qualifies a result that depends on something the trials could not observe."""
        last = found.trials[-1]
        if found.status == "not-a-limit" and last.unobserved:
            highest = describe_limits({key: last.granted[key] for key in last.unobserved})
            reason = (
                f"It fails{' with no CUDA error' * (not last.code)} even with {highest}. Either no "
                "limit is to blame, or it needs more still; tune its .cu file to find out "
                "which."
            )
            return replace(
                found, status=found.status if last.code else "inconclusive", reason=reason
            )
        if found.status not in ("already-passes", "tuned"):
            return found
        for key in found.limits:
            if not _was_seen_to_fail(key, found):
                value = describe_limits({key: found.limits[key]})
                reason = f"With less than {value} it only timed out, which proves no loss."
                return Search("inconclusive", {}, found.trials, key, reason, unchecked=(key,))
        unchecked = () if self._judge else last.unobserved
        roomy = self._roomy.granted.get("printf_fifo", 0) if self._roomy else 0
        if found.limits.get("printf_fifo", roomy) < roomy:  # the lost lines were seen to return
            unchecked = tuple(key for key in unchecked if key != "printf_fifo")
        is_blind = found.status == "already-passes" and not _SILENT.isdisjoint(unchecked)
        status = "inconclusive" if is_blind else found.status
        return replace(found, status=status, unchecked=unchecked)

    def _with_lost_output(self, run: ProgramRun, trial: Trial) -> Trial:
        fifo = trial.granted["printf_fifo"]
        if self._roomy is None:
            wanted = {"printf_fifo": max(fifo, self._budget.start["printf_fifo"] * _GENEROUS)}
            self._roomy = self._run(run.asked | self._budget.fit(trial.granted, wanted))
        roomy = self._roomy
        if not _fewer(run, roomy) or not read_run(roomy).passed:
            return trial
        if self._telling is None:  # output may vary by itself, or be short in a first run
            again = self._run(roomy.asked)
            steady = _fewer(run, roomy) - _fewer(again, roomy) - _fewer(roomy, again)
            self._telling = steady and steady & _fewer(self._run(run.asked), roomy)
        if not (lost := _fewer(run, roomy) & self._telling):
            return trial
        arrived = (
            f"{run.lines:,} of {roomy.lines:,} lines"
            if "lines" in lost
            else f"{run.characters:,} of {roomy.characters:,} characters"
        )
        return replace(
            trial,
            passed=False,
            summary=f"{arrived} arrived",
            short={"printf_fifo": CLIMB * fifo},
            lines=(run.lines, roomy.lines) if "lines" in lost else None,
        )


def _fewer(run: ProgramRun, other: ProgramRun) -> set[str]:
    """The units in which the run printed less than the other."""
    is_fewer = {
        "lines": run.lines < other.lines,
        "characters": run.characters + _STRAY_CHARACTERS < other.characters,
    }
    return {unit for unit, fewer in is_fewer.items() if fewer}


def _was_seen_to_fail(key: str, found: Search) -> bool:
    """Whether a trial failed, and not by a timeout, where it is this limit that was too low."""
    passing = [trial.granted for trial in found.trials if trial.passed]
    for trial in found.trials:
        if trial.conclusive and not trial.passed and trial.granted[key] < found.limits[key]:
            others = found.limits.keys() - {key}
            rest_sufficed = any(
                all(trial.granted[k] >= each[k] for k in others) for each in passing
            )
            if key in trial.short or rest_sufficed:
                return True
    return False
