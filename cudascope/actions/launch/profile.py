"""Runs one launch under Nsight Compute, and keeps its report."""

import os
import re
import shutil
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from pathlib import Path

from msgspec.structs import replace

from cudascope.actions.launch.execute import Launcher
from cudascope.actions.launch.predict import Prediction, predict
from cudascope.actions.launch.replay import require_faithful
from cudascope.actions.workbench import Workbench
from cudascope.compiler.disassembly import kernel_functions
from cudascope.compiler.flags import Flags
from cudascope.compiler.nvcc import find_tool
from cudascope.diagnosis.errors.codes import cuda_error
from cudascope.gpu.client import run_once_under
from cudascope.model.kernels.names import bare_name
from cudascope.model.kernels.sass import Instruction
from cudascope.model.launches.job import Job
from cudascope.model.launches.profile import Profile
from cudascope.model.problems import BadInputError, ProblemError, UnavailableError
from cudascope.readers.ncu_report import read_metrics, read_profile
from cudascope.system import processes
from cudascope.system.cache import Cache
from cudascope.system.scratch import scratch_folder

_SECTIONS = ("SpeedOfLight", "LaunchStats", "Occupancy", "WarpStateStats", "SourceCounters")
_SLOWDOWN = 40  # the profiler repeats the launch for each group of counters
_REPORTS_KEPT = 20
_MISSING = (
    "Nsight Compute (ncu) is not installed. It comes with the CUDA toolkit: put the toolkit's bin "
    "folder on PATH, or run `module load cuda`."
)
_NOT_PERMITTED = (
    "You may not read this GPU's performance counters. An administrator can allow that with "
    "`options nvidia NVreg_RestrictProfilingToAdminUsers=0` in /etc/modprobe.d and a reboot. In a "
    "container, start it with --cap-add=SYS_ADMIN."
)


def profile_launch(bench: Workbench, ready: Prediction) -> Profile:
    """Profiles one launch, with the GPU's clocks left as they are."""
    if not (ncu := find_tool("ncu", bench.nvcc)):
        raise UnavailableError(_MISSING)
    with ThreadPoolExecutor(1) as pool, scratch_folder() as folder:
        with_lines = pool.submit(copy_context().run, _with_lines, bench, ready)
        _require_passing(bench, ready)
        ready = with_lines.result()
        code = pool.submit(copy_context().run, _instructions, ready)
        report = folder / "profile.ncu-rep"
        metrics = _measure(bench, ready, ncu, report)
        page = ["--import", str(report), "--page", "source", "--print-source", "sass", "--csv"]
        profile = read_profile(metrics, processes.run([ncu, *page]).output, code.result())
        return replace(profile, report=_keep(report, bare_name(ready.kernel.symbol)))


def _require_passing(bench: Workbench, ready: Prediction) -> None:
    require_faithful(bench, ready)
    if not (outcome := Launcher(bench, ready)(ready.launch.limits, False)).completed:
        how = "times out" if outcome.timed_out else f"fails with {cuda_error(outcome.code).label}"
        raise ProblemError(f"The launch {how}, so there is nothing to profile.")


def _with_lines(bench: Workbench, ready: Prediction) -> Prediction:
    """Recompiles the launch's kernel with -lineinfo, and returns the new prediction.

    Nothing is recompiled if the code already has line information, or is not from CUDA C++.
    """
    source = ready.launch.source
    if not ready.build.from_cuda_source or b".debug_line\0" in (ready.build.cubin or b""):
        return ready
    flags = str(Flags.parse(source.flags).setting("-lineinfo"))
    return predict(bench, replace(ready.launch, source=replace(source, flags=flags)), ready.gpu)


def _instructions(ready: Prediction) -> Sequence[Instruction]:
    """Returns the instructions in the kernel's own code section, or () if disassembly fails."""
    with suppress(BadInputError, UnavailableError):
        symbol = ready.kernel.symbol
        functions = kernel_functions(ready.build.cubin or b"", ready.kernel)
        own = (
            f
            for f in functions
            if f.symbol == symbol or f.symbol.startswith((f"${symbol}$", "$__internal"))
        )
        return [each for function in own for each in function.instructions]
    return ()


def _measure(bench: Workbench, ready: Prediction, ncu: str, report: Path) -> dict[str, float]:
    assert ready.gpu.ordinal is not None
    options = ["--clock-control", "none", "--launch-count", "1", "--import-source", "yes"]
    options += (word for section in _SECTIONS for word in ("--section", section))
    options += ["--force-overwrite", "--export", str(report).replace("%", "%%")]
    options += ["--page", "raw", "--csv", "--print-units", "base"]
    said: list[str] = []

    def start(command: list[str]) -> None:
        timeout = ready.launch.timeout * _SLOWDOWN
        # Use the C locale, since the separators in Nsight Compute's numbers depend on it.
        done = processes.run(
            [ncu, *options, *command], environment={"LC_ALL": "C"}, timeout=timeout
        )
        said.append(done.output)

    run_once_under(
        start, Job(ready.gpu.ordinal, ready.launch.limits, Launcher(bench, ready).call(False))
    )
    if "ERR_NVGPUCTRPERM" in said[-1]:
        raise UnavailableError(_NOT_PERMITTED)
    if not (metrics := read_metrics(said[-1])) or not report.exists():
        errors = re.findall(r"==(?:ERROR|WARNING)== (.*)", said[-1]) or said[-1].splitlines()[-1:]
        raise UnavailableError(f"Nsight Compute profiled nothing. {' '.join(errors[:2])}".strip())
    return metrics


def _keep(report: Path, name: str) -> str | None:
    """Moves an Nsight Compute report to the cache, replacing the kernel's previous report.

    Returns the new path, or None if the move fails.
    """
    folder = Cache().folder / "profiles"
    with suppress(OSError):
        folder.parent.mkdir(0o700, parents=True, exist_ok=True)
        folder.mkdir(0o700, exist_ok=True)
        for old in sorted(folder.iterdir(), key=os.path.getmtime)[:-_REPORTS_KEPT]:
            old.unlink()
        return str(
            shutil.move(report, folder / f"{re.sub(r'[^A-Za-z0-9_]', '_', name)[:80]}.ncu-rep")
        )
    return None
