"""Reruns a whole program with other limits, as a `Subject` for `investigate`."""

from collections.abc import Callable
from pathlib import Path

from cudascope.actions.program.run import next_steps
from cudascope.actions.program.runner import Captured, run_once
from cudascope.actions.workbench import Workbench
from cudascope.diagnosis.runs.background import Background
from cudascope.diagnosis.runs.trials import read_run
from cudascope.gpu.driver_version import keep_driver_started
from cudascope.gpu.hook import library
from cudascope.model.launches.limits import Limits
from cudascope.model.launches.program import Program
from cudascope.model.launches.run import Run
from cudascope.model.launches.trial import Search
from cudascope.model.problems import UnavailableError
from cudascope.tuning.budget import Patience

DEFAULT_PROGRAM_TIMEOUT = 300.0


class ProgramSubject:
    """Runs and reruns a user's program with different limits, for `investigate`.

    If `stdin` names a file, every run gets the whole file as standard input. `on_start` is called
    before the first run, once the driver is known to be usable.
    """

    def __init__(
        self,
        bench: Workbench,
        program: Program,
        limits: Limits,
        *,
        timeout: float = DEFAULT_PROGRAM_TIMEOUT,
        stdin: Path | None = None,
        on_start: Callable[[], object] = lambda: None,
    ) -> None:
        self.program = program
        self._bench, self._limits, self._on_start = bench, limits, on_start
        self._timeout, self._stdin = timeout, stdin
        self._patience = Patience()

    def first_run(self) -> Run:
        library.require_driver()
        self._on_start()
        keep_driver_started()
        run = self.rerun(self._limits)
        if run.why_unobserved:
            raise UnavailableError(f"{run.why_unobserved}\n{run.output.text[-1000:]}".strip())
        return run

    def rerun(self, limits: Limits) -> Run:
        timeout = self._patience.seconds(limits, self._timeout)
        streams = Captured(timeout, stop_on_loss=True, stdin=self._stdin)
        run = run_once(self._bench, self.program, limits, streams)
        if read_run(run).passed:
            self._patience.note_clean_run(run.granted, run.seconds)
        return run

    def conclude(self, first: Run, found: Search, trials_left: int) -> Background:
        return Background(locate=next_steps(self.program, first).locate)
