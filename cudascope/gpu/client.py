"""Sends jobs to a GPU worker process, and replaces the worker after a fault or a timeout."""

import os
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Pipe
from pathlib import Path

from cudascope.gpu.messages import AddressesTakenError, JobDone, KernelEnded, Launching, Rejected
from cudascope.model.launches.job import Job, Outcome
from cudascope.model.problems import BadInputError, CancelledError, UnavailableError, is_cancelled
from cudascope.system.scratch import memory_file, scratch_folder

WORKER_COMMAND = [sys.executable, "-P", "-m", "cudascope.gpu.worker"]

IDLE_SECONDS = 180.0

_CANCEL_CHECK_SECONDS = 0.05
TRIES_FOR_ADDRESSES = 4  # a new worker's own memory may happen to lie where a capture needs it


class _Process:
    def __init__(self) -> None:
        self.channel, theirs = Pipe()
        self._stderr = memory_file("worker-stderr")
        with theirs:
            self._child = subprocess.Popen(
                [*WORKER_COMMAND, str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=self._stderr,
                start_new_session=True,  # Ctrl+C is the parent's to handle
            )
        self.pid = self._child.pid
        self.reserved: object = None  # `Job.addresses` of the capture that it was started for

    @property
    def alive(self) -> bool:
        return self._child.poll() is None

    def how_it_ended(self) -> str:
        """Waits for the process to end, and returns text such as "exit code 1: MemoryError".

        The part after the colon is the last line that the process wrote to stderr.
        """
        status = self._child.wait()
        size = os.fstat(self._stderr).st_size
        said = os.pread(self._stderr, 500, max(0, size - 500)).decode(errors="replace")
        how = f"signal {-status}" if status < 0 else f"exit code {status}"
        return ": ".join([how, *said.strip().splitlines()[-1:]])

    def kill(self) -> None:
        self._child.kill()

    def reap(self) -> None:
        self._child.kill()
        self._child.communicate()
        self.channel.close()
        os.close(self._stderr)


def run_once_under(
    start: Callable[[list[str]], object], job: Job
) -> tuple[dict[int, int], Outcome | None]:
    """Runs one job in a new worker process, under a tool such as compute-sanitizer.

    `start` is given the worker's command line, and must run that command under the tool.

    Returns `(addresses, outcome)`. For a replay, `addresses` has each captured block's GPU address,
    by block index. `outcome` is None if the worker died before finishing.
    """
    for tries_left in reversed(range(TRIES_FOR_ADDRESSES)):
        addresses: dict[int, int] = {}
        with scratch_folder() as folder:
            (path := folder / "job").write_bytes(pickle.dumps(job))
            start([*WORKER_COMMAND[:-1], f"{WORKER_COMMAND[-1]}.once", str(path)])
            replies = _pickles_in(path)[1:]
        for reply in replies:
            match reply:
                case Launching():
                    addresses = reply.addresses
                case JobDone(outcome):
                    return addresses, outcome
                case Rejected(error) if not (isinstance(error, AddressesTakenError) and tries_left):
                    raise error
        if not any(isinstance(reply, Rejected) for reply in replies):
            break
    return addresses, None


def _pickles_in(path: Path) -> list[object]:
    found = []
    with path.open("rb") as file, suppress(EOFError, pickle.UnpicklingError):
        while True:
            found.append(pickle.load(file))
    return found


class Worker:
    """Runs GPU jobs one at a time in a child process.

    A spare process, with no CUDA context, waits to replace the child after a fault or a timeout.
    """

    def __init__(self) -> None:
        self._active: _Process | None = None
        self._spare: _Process | None = None
        self._dying: _Process | None = None
        self._busy = threading.Lock()
        self._closed = self._pausing = False
        self._idle_timer: threading.Timer | None = None

    @property
    def has_context(self) -> bool:
        return self._active is not None

    @property
    def pid(self) -> int | None:
        """The id of the worker process that holds the CUDA context, or None if there is none."""
        return self._active.pid if self._active else None

    def warm_up(self) -> None:
        """Starts a worker process without a CUDA context, so that the first job starts sooner."""
        with self._busy, suppress(OSError):  # the first job will report the error
            if not (self._spare or self._closed):
                self._spare = _Process()

    def run(self, job: Job, timeout: float) -> Outcome:
        for _ in range(TRIES_FOR_ADDRESSES - 1):
            with suppress(AddressesTakenError):
                return self._run(job, timeout)
        return self._run(job, timeout)

    def _run(self, job: Job, timeout: float) -> Outcome:
        with self._busy:
            if self._closed or is_cancelled():
                raise CancelledError("Stopped.")
            process = self._ready_process(job.addresses)
            spent = True
            try:
                outcome = self._await_outcome(process, job, timeout)
                abandoned = outcome.timed_out or outcome.cut_short
                spent = abandoned or outcome.stage in ("context", "synchronize")
            except BadInputError as error:
                spent = isinstance(error, AddressesTakenError)
                raise
            except (EOFError, OSError):
                raise UnavailableError(
                    f"The GPU worker ended ({process.how_it_ended()}). "
                    "The next launch starts a new one."
                ) from None
            finally:
                if spent:
                    process.kill()
                    self._active, self._dying = None, process
                self._restart_idle_timer()
            return outcome

    def release(self) -> None:
        """Ends the workers, which frees their GPU memory. The next job starts a new worker."""
        with self.paused():
            pass

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Stops any running job and ends the workers. New jobs wait until the `with` body ends."""
        self._pausing = True
        with self._busy:
            self._pausing = False
            if self._idle_timer:
                self._idle_timer.cancel()
            processes = [each for each in (self._active, self._spare, self._dying) if each]
            self._active = self._spare = self._dying = None
            for process in processes:
                process.kill()
            for process in processes:
                process.reap()
            yield

    def close(self) -> None:
        self._closed = True
        self.release()

    def _restart_idle_timer(self) -> None:
        def give_back() -> None:
            with self._busy:
                if self._idle_timer is timer and self._active:  # the spare holds no GPU memory
                    self._active.reap()
                    self._active = None

        if self._idle_timer:
            self._idle_timer.cancel()
        timer = self._idle_timer = threading.Timer(IDLE_SECONDS, give_back)
        timer.daemon = True
        timer.start()

    def _ready_process(self, addresses: object) -> _Process:
        """Returns a live worker process for the next job, starting one if need be.

        `addresses` identifies the GPU addresses that a replay needs the worker to reserve. It is
        None for other jobs.
        """
        if self._dying:
            # Wait for the killed worker to free its memory, and in exclusive mode the GPU.
            self._dying.reap()
            self._dying = None
        # A worker can reserve addresses only before it creates its CUDA context. So a job that
        # needs other addresses needs a new worker.
        if self._active and addresses not in (None, self._active.reserved):
            self._active.reap()
            self._active = None
        while not (self._active and self._active.alive):
            if self._active:
                self._active.reap()
            if self._spare is None:
                self._active = _Process()
                break
            self._active, self._spare = self._spare, None
        self._active.reserved = addresses or self._active.reserved
        return self._active

    def _await_outcome(self, process: _Process, job: Job, timeout: float) -> Outcome:
        with suppress(BrokenPipeError):  # if it has died, recv below reports that
            process.channel.send(job)
        launching, deadline = Launching({}), None
        while True:
            if is_cancelled() or self._pausing:
                raise CancelledError("Stopped.")
            if not process.channel.poll(_CANCEL_CHECK_SECONDS):
                if deadline is not None and time.monotonic() > deadline:
                    return Outcome(
                        timed_out=True, limits=launching.limits, free_memory=launching.free_memory
                    )
                continue
            match process.channel.recv():
                case Launching() as launching:
                    deadline = time.monotonic() + timeout
                    # Start the spare only now, so that it doesn't slow creating the context.
                    with suppress(OSError):
                        self._spare = self._spare or _Process()
                case KernelEnded():
                    deadline = None
                case JobDone(outcome):
                    return outcome
                case Rejected(error):
                    raise error
