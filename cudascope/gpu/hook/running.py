"""Runs a program once, with the hook."""

import math
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from contextvars import copy_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from msgspec import Struct

from cudascope.gpu.hook import library
from cudascope.gpu.hook.records import Records, Watching
from cudascope.gpu.hook.swaps import Swaps
from cudascope.model.launches.job import Output
from cudascope.model.launches.limits import LIMITS, Limits
from cudascope.model.launches.run import ProcessRecord, Run
from cudascope.model.launches.trial import LOST_CAUSE_SECONDS
from cudascope.model.problems import (
    CancelledError,
    ProblemError,
    UnavailableError,
    cancelled_by,
    is_cancelled,
)
from cudascope.model.sizes import MIB
from cudascope.system import processes
from cudascope.system.foreground import run_in_foreground
from cudascope.system.parallel import import_in_background

if TYPE_CHECKING:
    from cudascope.gpu.hook.capturing import Capturing

KEPT_OUTPUT = 16 * MIB
_PROGRESS_SECONDS = 0.5
_FAULT_POLL_SECONDS = 0.05
_EXIT_SECONDS = 3  # PyTorch takes about 1 s to exit after a fault
_INJECTION = "CUDA_INJECTION64_PATH"

OnProcesses = Callable[[Sequence[ProcessRecord]], None]


class Attached(Struct, frozen=True):
    """Options for running a program in the foreground, with cudascope's stdio and signals."""

    stdout_to_stderr: bool = False
    timeout: float | None = None
    # Called at Ctrl+C with the records so far, since a program stuck in a CUDA call may not exit.
    on_interrupt: OnProcesses | None = None
    # Called from another thread if the program is still running _EXIT_SECONDS after a fault.
    on_outliving_a_fault: OnProcesses | None = None
    modules_needed_next: tuple[str, ...] = ()  # imported while the program runs, to save time


class Captured(Struct, frozen=True):
    """Options for running a program with its output collected instead of shown.

    The program reads its input from the file `stdin`. If that is None, its input is empty.
    """

    timeout: float | None = None
    on_output: Callable[[str], None] | None = None
    stop_on_loss: bool = False  # stop a slow run once a child launch is dropped or a malloc fails
    stdin: Path | None = None
    report_cancel: bool = False  # on cancel, return the stopped run instead of raising
    on_progress: OnProcesses | None = None  # called twice a second


def limit_variables(limits: Limits) -> dict[str, str]:
    return {f"CUDASCOPE_LIMIT_{LIMITS[key].number}": str(n) for key, n in limits.items()}


def run_with_hook(
    command: Sequence[str],
    limits: Limits,
    streams: Attached | Captured,
    watching: Watching = Watching(),  # noqa: B008
    capturing: "Capturing | None" = None,
) -> Run:
    library.require_driver()
    if os.environ.get(_INJECTION):
        raise UnavailableError(
            f"{_INJECTION} is already set, as it is under Nsight or compute-sanitizer. "
            "CUDA loads one such library only, so the hook can't work."
        )
    swaps = Swaps()
    with TemporaryDirectory(prefix="cudascope-") as scratch, swaps.serving(Path(scratch)):
        records = Records(Path(scratch), limits, watching, swaps)
        environment = {
            _INJECTION: str(library.hook_library()),
            "CUDASCOPE_RECORDS": scratch,
            **({"CUDASCOPE_PROBES": "1"} if watching.built else {}),
            **({"CUDASCOPE_KERNELS": "1"} if watching.kernels else {}),
            **({"CUDASCOPE_LOCATE": str(watching.locate)} if watching.locate else {}),
            **({"CUDASCOPE_CAPTURE": "1"} if capturing else {}),
            **limit_variables(limits),
        }
        on_outliving = streams.on_outliving_a_fault if isinstance(streams, Attached) else None
        with (
            _watching_for_a_fault(records, on_outliving),
            capturing.serving(records) if capturing else nullcontext(),
        ):
            if isinstance(streams, Attached):
                ending = _attached(command, environment, streams, records)
            else:
                ending = _captured(command, environment, streams, records, capturing)
        # Ignore a cancellation here: it stops the program, but the report is still wanted.
        with cancelled_by(threading.Event()):
            found = records.in_full(was_stopped=ending.code != 0, output=ending.output.text)
        return Run(limits, ending.code, found, records.built_kernels, ending.output, ending.seconds)


class _Ending(Struct, frozen=True):
    code: int | None
    seconds: float
    output: Output = Output()


@contextmanager
def _watching_for_a_fault(records: Records, on_outliving: OnProcesses | None) -> Iterator[None]:
    ended = threading.Event()

    def watch() -> None:
        with suppress(OSError, ProblemError):  # a cancelled run deletes its records
            while not records.has_fault:
                if ended.wait(_FAULT_POLL_SECONDS):
                    return
            deadline = time.monotonic() + _EXIT_SECONDS
            # Disassemble the suspects now, while the program is still exiting, to cache the result.
            records.in_full()
            if on_outliving and not ended.wait(deadline - time.monotonic()):
                on_outliving(records.so_far())

    watcher = threading.Thread(target=copy_context().run, args=(watch,), daemon=True)
    watcher.start()
    try:
        yield
    finally:
        ended.set()
    watcher.join()


def _attached(
    command: Sequence[str], environment: dict[str, str], how: Attached, records: Records
) -> _Ending:
    def on_signal(number: int) -> None:
        if number in (0, signal.SIGINT, signal.SIGTERM):
            records.note_stop(is_final=not number)
        if number == signal.SIGINT and how.on_interrupt:
            how.on_interrupt(records.so_far())

    started = time.monotonic()
    code = run_in_foreground(
        command,
        environment,
        stdout_to_stderr=how.stdout_to_stderr,
        timeout=how.timeout,
        on_signal=on_signal,
        on_start=lambda: import_in_background(how.modules_needed_next),
    )
    if code is None:
        _end_gpu_processes(records)
        return _Ending(None, how.timeout or 0)
    return _Ending(code, time.monotonic() - started)


def _end_gpu_processes(records: Records) -> None:
    """Kills the program's processes that use CUDA.

    Killing only their launcher or shell would leave them holding the GPU.
    """
    mark = os.fsencode(f"CUDASCOPE_RECORDS={records.folder}\0")
    for process in records.so_far():
        with suppress(OSError):
            if mark in Path(f"/proc/{process.pid}/environ").read_bytes():  # pids get reused
                os.kill(process.pid, signal.SIGKILL)


class _StoppedError(CancelledError):
    def __init__(self, seconds: float) -> None:
        self.seconds = seconds


def _captured(
    command: Sequence[str],
    environment: dict[str, str],
    how: Captured,
    records: Records,
    capturing: "Capturing | None",
) -> _Ending:
    tail, started = processes.Tail(KEPT_OUTPUT), time.monotonic()
    lines = characters = 0
    next_look, next_progress = started + LOST_CAUSE_SECONDS, started + _PROGRESS_SECONDS

    def on_output(text: str) -> None:
        nonlocal lines, characters, next_look, next_progress
        tail.add(text)
        lines += text.count("\n")
        characters += len(text)
        if how.on_output and text:
            how.on_output(text)
        is_late = time.monotonic() - started > (how.timeout or math.inf)
        if is_late or (how.report_cancel and is_cancelled()):
            records.note_stop(is_final=True)
            raise _StoppedError(time.monotonic() - started)
        if capturing and capturing.wanted.stop and capturing.is_done:
            raise _StoppedError(time.monotonic() - started)
        if how.on_progress and time.monotonic() > next_progress:
            how.on_progress(records.so_far())
            next_progress = time.monotonic() + _PROGRESS_SECONDS
        if how.stop_on_loss and time.monotonic() > next_look:
            next_look = time.monotonic() + LOST_CAUSE_SECONDS / 4
            if any(each.ran_out for each in records.counters()):
                raise _StoppedError(time.monotonic() - started)

    try:
        code = processes.run(
            command,
            environment=environment,
            stdin=how.stdin,
            on_output=on_output,
            keep=1,
        ).exit_code
        seconds = time.monotonic() - started
    except _StoppedError as stop:
        code, seconds = None, stop.seconds
    return _Ending(code, seconds, Output(tail.text, lines, characters))
