"""Runs a user's program once, with their limits, and says what its launches did."""

from typing import TYPE_CHECKING, Literal

from msgspec import Struct
from msgspec.structs import replace

from cudascope.actions.program.runner import Attached, Captured, Watching, run_once
from cudascope.actions.workbench import Workbench
from cudascope.diagnosis.errors.codes import ErrorEntry, cuda_error, error_entry
from cudascope.diagnosis.runs.background import Background
from cudascope.diagnosis.runs.judge import ProcessReport, judge_run
from cudascope.model.finding import CudaError, Finding, Fix
from cudascope.model.kernels.kernel import Kernel
from cudascope.model.launches.limits import Limits
from cudascope.model.launches.program import Program
from cudascope.model.launches.run import Run, SeenLaunch
from cudascope.model.problems import BadInputError

if TYPE_CHECKING:
    from cudascope.actions.program.capture import Taken, Wanted

TUNE_IT = "Let tune find the value that fixes it. It reruns the program."
LOCATE_IT = "Find the line inside the kernel. It reruns the program."
SETTLE_IT = "Settle which of the suspects failed. It reruns the program."
RACE_IT = "See whether it fails only when streams overlap. It reruns the program."
_MOST_FROM_OUTPUT = 2


class RunResult(Struct, frozen=True):
    program: Program
    run: Run
    processes: tuple[ProcessReport, ...]
    findings: tuple[Finding, ...]
    unchecked: tuple[str, ...]
    taken: "Taken | None" = None  # set if a capture was asked for

    @property
    def culprit(self) -> SeenLaunch | None:
        return self.processes[0].record.culprit if self.processes else None

    def failure_of(self, kernel: Kernel) -> Literal["fault", "stop"] | None:
        """Returns "fault" if `kernel` faulted, or "stop" if the run was stopped during it.

        The user or a timeout can stop a run. Returns None if the kernel is not to blame or never
        ran.
        """
        seen = self.culprit
        if seen is None or seen.code or seen.kernel.symbol != kernel.symbol:
            return None
        # With no launches, this is another kernel of the same name, or it was rebuilt after the
        # run.
        if not (kernel.use and kernel.use.launches):
            return None
        return "fault" if self.processes[0].record.fault else "stop"

    @property
    def error(self) -> ErrorEntry | None:
        code = self.run.error_code
        for counters in (each.counters for each in self.run.processes if each.counters):
            code = code or counters.refusal_code
        return error_entry(code) if code else None

    @property
    def later_fault(self) -> CudaError | None:
        """Returns the fault's error if the run's `error` is a different, earlier one, or else None.

        For example, a program may have a launch refused, carry on, and then fault.
        """
        fault = self.processes[0].record.fault if self.processes else None
        return cuda_error(fault.code) if fault and fault.code != self.run.error_code else None

    @property
    def ok(self) -> bool:
        failed = self.run.exit_code != 0 or self.run.why_unobserved or self.error
        return not (failed or any(finding.confidence == "proved" for finding in self.findings))

    @property
    def exit_code(self) -> int:
        """Returns the exit code for `cudascope run`. A nonzero code from the program is passed on.

        If the program exited 0, this returns 3 if cudascope could not observe it. Otherwise it
        returns 1 if cudascope saw a CUDA error, proved a problem or did not get the requested
        capture.
        """
        lacks_capture = self.taken is not None and self.taken.capture is None
        return self.run.exit_code or (
            3 if self.run.why_unobserved else int(lacks_capture or not self.ok)
        )


def run_program(
    bench: Workbench,
    program: Program,
    limits: Limits,
    streams: Attached | Captured,
    *,
    kernels: bool = False,
    wanted: "Wanted | None" = None,
) -> RunResult:
    """Runs the program once, and returns the run with its findings.

    If `kernels` is set, the result also lists the kernels launched, with figures and GPU times. The
    optional `wanted` argument selects a launch to capture during the run.
    """
    if wanted:
        from cudascope.actions.program.capture import run_capturing  # most runs capture nothing

        run, taken = run_capturing(bench, program, limits, streams, wanted, kernels=kernels)
        return replace(examine(program, run), taken=taken)
    return examine(program, run_once(bench, program, limits, streams, Watching(kernels=kernels)))


def examine(program: Program, run: Run) -> RunResult:
    judged = judge_run(run, next_steps(program, run))
    findings = judged.findings or _findings_in_output(run)
    return RunResult(program, run, judged.processes, findings, judged.unchecked)


def _findings_in_output(run: Run) -> tuple[Finding, ...]:
    """Explains the program's own error message, for a failure in which no CUDA call failed.

    For example, Triton rejects a kernel that needs too much shared memory without launching it.
    """
    output = run.output.text or (run.leader.error_output if run.leader else "")
    if not (run.exit_code and output):
        return ()
    # These are slow to import, and most runs don't need them.
    from cudascope.actions.explain import explain
    from cudascope.diagnosis.pasted.context import Given

    try:
        said = explain(output, Given(next((each.gpu for each in run.on_gpu), None)))
    except BadInputError:
        return ()
    source = "This is from the program's own output."
    findings = () if said.is_guess else said.findings[:_MOST_FROM_OUTPUT]
    return tuple(replace(each, evidence=(*each.evidence, source)) for each in findings)


def next_steps(program: Program, run: Run) -> Background:
    """Returns the `tune` and `run --locate` commands to suggest for this program."""
    refused = {key for each in run.processes for key in each.limits.refused}
    accepted = {key: value for key, value in run.asked.items() if key not in refused}
    was_stopped = run.leader is not None and run.leader.stopped
    patience = ["--timeout", f"{max(1, round(run.seconds))}"] if was_stopped else []
    aim = LOCATE_IT if run.leader and run.leader.sole_suspect else SETTLE_IT
    aim = RACE_IT if run.leader and run.leader.has_faulting_line else aim
    return Background(
        tune=Fix(TUNE_IT, program.command_line("tune", accepted)),
        locate=Fix(aim, program.command_line("run", accepted, "--locate", *patience)),
    )
