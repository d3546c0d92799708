"""Defines `Run`, the record of one run of a single kernel or of a whole program.

Trials, findings and `tune` read only this record, so they treat kernels and programs alike.
"""

import math
from typing import Literal

from msgspec import Struct

from cudascope.model.codes import OUT_OF_MEMORY
from cudascope.model.hardware.gpu import Gpu
from cudascope.model.kernels.kernel import DeviceCall, Kernel
from cudascope.model.launches.conditions import USUAL, Conditions
from cudascope.model.launches.counters import Counters
from cudascope.model.launches.job import Output
from cudascope.model.launches.limits import LimitReading, Limits
from cudascope.model.launches.origin import Access, HostStack, Origin, PassedArgument, SourceLine
from cudascope.model.launches.shape import Shape


class Transfer(Struct, frozen=True):
    kind: Literal["copy", "memset"]
    size: int | None = None
    after_a_free: bool = False  # the program freed or unmapped some memory after queuing it


class SeenLaunch(Struct, frozen=True):
    """A launch that was refused, or that may have been running at a fault or a hang.

    The record can also stand for a copy or a memset. Then `transfer` is set, and `kernel` and
    `shape` are placeholders.
    """

    kernel: Kernel  # with as many figures as could be learnt
    shape: Shape
    count: int = 1  # how many similar launches, refusals or graph nodes this record stands for
    code: int = 0  # the error code, if it was refused
    conditions: Conditions = USUAL
    number: int | None = None  # among the process's launches, from 1; a graph counts as one
    last_number: int | None = None  # for a range of launches, the number of the last one
    seconds: float = 0  # how long it had been running
    in_graph: bool = False
    has_lines: bool = False  # its code has line information
    host: HostStack = HostStack()  # where the host launched it, or added it to its graph
    origin: Origin = Origin()
    arguments: tuple[PassedArgument, ...] | None = None  # None if they are unknown
    assertion: str | None = None  # the failed assert's message
    access: Access | None = None
    source: SourceLine | None = None  # where it faulted
    transfer: Transfer | None = None
    gpu: Gpu | None = None  # this and `device` are set only if the process used several GPUs
    device: int | None = None


class LaunchedKernel(Struct, frozen=True):
    kernel: Kernel
    launches: int
    # (shape, launches), the commonest first. Shapes after the first 16 are recorded with grid 0.
    shapes: tuple[tuple[Shape, int], ...]
    gpu_ms: float | None
    timed_launches: int  # a fault or a kill loses the times of the last few
    gpu: Gpu | None = None  # given only where the process used several GPUs
    title: str | None = None  # the `Origin.title` of its first launch


class FailedCall(Struct, frozen=True):
    code: int
    call: str
    launches_before: int = 0
    asked_bytes: int = 0  # by an allocation, a copy or a memset
    free_bytes: int = 0
    # How many bytes lie between a copy's destination (or source) address and the end of that
    # allocation. 0 if the address is in no GPU allocation.
    room_at_destination: int = 0
    room_at_source: int = 0
    host: HostStack = HostStack()
    origin: Origin = Origin()
    ended_the_run: bool = False  # known only for the worker's own calls

    @property
    def is_transfer(self) -> bool:
        return self.call.startswith(("cuMemcpy", "cuMemset"))


class LimitRecord(Struct, frozen=True, kw_only=True):
    """A process's CUDA limits, such as its stack and heap sizes.

    If the process used several GPUs, these are the limits on the GPU that failed, or else on the
    last one initialised.
    """

    granted: Limits = {}
    defaults: Limits = {}  # known only for the worker
    refused: dict[str, int] = {}  # the error code of each requested limit that was refused
    own: Limits = {}  # what the program itself asked for
    refused_own: dict[str, int] = {}  # the error code of each of `own` that was refused
    grown_stack: int = 0  # the stack limit after the driver raised it; needs the probes
    free_memory: int | None = None


class Unobserved(Struct, frozen=True, kw_only=True):
    """Lists what cudascope could not observe in a process, and so can't rule out."""

    calls: frozenset[DeviceCall] = frozenset()  # device calls that unprobed code can make
    why_unprobed: str | None = None
    stack_depth: bool = True  # no probe measured it
    work: bool = False  # something other than the suspects may have been running
    ending: bool = False  # the process ended before its last launches were seen to finish
    events: int = 0  # how many events the hook had no room to record
    why_all: str | None = None  # why the hook could not do its work at all

    @property
    def can_lose_work(self) -> bool:
        """Whether code without probes may launch child grids or call malloc.

        Both can fail silently.
        """
        return bool(self.calls - {"printf"})


class ProcessRecord(Struct, frozen=True, kw_only=True):
    pid: int = 0
    rank: str | None = None
    shares_rank: bool = False  # another process has the same rank, as in one Slurm task's workers
    gpu: Gpu | None = None  # the GPU that `limits` describes; None if there was no context
    limits: LimitRecord = LimitRecord()
    launches: int = 0
    kernels: tuple[LaunchedKernel, ...] = ()  # with --kernels
    refusals: tuple[SeenLaunch, ...] = ()
    failed_calls: tuple[FailedCall, ...] = ()
    fault: FailedCall | None = None  # its `call` is empty if the program never saw the error
    failed_at: int | None = None  # time of its fault or first refusal; comparable across processes
    stopped: bool = False  # by the timeout or by the user
    # The launches that may have been running at the fault or stop, or else when the hook's records
    # were last read.
    suspects: tuple[SeenLaunch, ...] = ()
    located: bool = False  # a rerun has tried to find which suspect failed, and on which line
    passed_one_at_a_time: bool = False  # that rerun waited for each suspect, and had no fault
    has_several_streams: bool = False
    error_output: str = ""  # the end of what the driver and Python wrote to stderr
    resting_at: Origin = Origin()  # where its Python code was waiting when it was stopped
    counters: Counters | None = None  # None unless a module has probes
    stack_probed: tuple[Kernel, ...] = ()  # a built program's kernels whose depth is measured
    most_printfs_between_syncs: int = 0
    prints_strings: bool = False
    unobserved: Unobserved = Unobserved()
    remarks: tuple[str, ...] = ()  # caveats about how the process was observed

    @property
    def last_failure(self) -> FailedCall | None:
        """Returns the process's last failed CUDA call, or None.

        If a copy or memset failed right after a failed allocation, this returns the allocation,
        which is the likely cause.
        """
        if not self.failed_calls:
            return None
        last = self.failed_calls[-1]
        # Look only at the calls that failed with no launch between them and the last one.
        lately = (c for c in self.failed_calls[::-1] if c.launches_before == last.launches_before)
        allocations = (call for call in lately if call.code == OUT_OF_MEMORY)
        return next(allocations, last) if last.is_transfer else last

    @property
    def failed_transfers(self) -> list[FailedCall]:
        return [call for call in self.failed_calls if call.is_transfer]

    @property
    def may_have_lost_work(self) -> bool:
        """Returns whether a child launch or a device malloc failed, or could have failed unseen."""
        counted = self.counters and (self.counters.launches_refused or self.counters.nulls)
        return bool(counted) or self.unobserved.can_lose_work

    @property
    def was_refused(self) -> bool:
        """Whether the driver refused a launch or a requested limit. `tune` can fix neither."""
        return bool(self.refusals or self.limits.refused)

    @property
    def suspect_kernels(self) -> list[Kernel]:
        return [each.kernel for each in self.suspects if not each.transfer]

    @property
    def sole_suspect(self) -> SeenLaunch | None:
        if len(self.suspects) != 1 or self.unobserved.work:
            return None
        (seen,) = self.suspects
        return seen if seen.kernel.symbol or seen.transfer else None

    @property
    def has_faulting_line(self) -> bool:
        """Whether the kernel's faulting line is already known from a failed assert."""
        return self.sole_suspect is not None and self.sole_suspect.assertion is not None

    @property
    def can_be_located(self) -> bool:
        """Whether a rerun with `--locate` could reveal more about the process's fault or hang.

        A rerun can find the kernel that failed, its faulting line, or a race between streams.
        """
        is_unsettled = self.stopped and not self.sole_suspect
        is_all_known = self.has_faulting_line and not self.has_several_streams
        return bool(self.suspects and (self.fault or is_unsettled)) and not is_all_known

    @property
    def culprit(self) -> SeenLaunch | None:
        """Returns the launch to blame for the process's failure, or None if that is unknown.

        For a fault or a hang, that is the suspect launch, provided that there is just one. For any
        other failure, it is the first refused launch.
        """
        if self.fault or (self.stopped and self.suspects):
            return self.sole_suspect
        return self.refusals[0] if self.refusals else None

    @property
    def progress(self) -> float:
        """Measures how far the process got, in launches: 3.5 means that the 4th was running."""
        numbers = (each.number - 0.5 for each in self.suspects if each.number)
        return min(numbers, default=self.launches)

    @property
    def label(self) -> str:
        if not self.rank:
            return f"process {self.pid}"
        return (
            f"process {self.pid} of rank {self.rank}" if self.shares_rank else f"rank {self.rank}"
        )


class Run(Struct, frozen=True):
    asked: Limits
    return_code: int | None  # None where it was stopped; -n where signal n killed it
    processes: tuple[ProcessRecord, ...]
    kernels: tuple[Kernel, ...] = ()  # every kernel that may have run, if cudascope knows the code
    output: Output = Output()  # empty unless it was captured
    seconds: float = 0.0
    wrong_results: tuple[str, ...] = ()  # how its buffers differ from what was expected

    @property
    def exit_code(self) -> int | None:
        """Returns the exit code as a shell gives it: 128 + n for signal n."""
        code = self.return_code
        return 128 - code if code is not None and code < 0 else code

    @property
    def deep_kernels(self) -> list[Kernel]:
        """Returns the kernels whose stack size the compiler can't determine, as with recursion."""
        probed = (kernel for each in self.processes for kernel in each.stack_probed)
        return [*(kernel for kernel in self.kernels if kernel.unbounded_stack), *probed]

    @property
    def on_gpu(self) -> list[ProcessRecord]:
        return [each for each in self.processes if each.gpu]

    @property
    def worst_first(self) -> list[ProcessRecord]:
        """Returns the processes, starting with the one where the failure most likely began."""

        def order(process: ProcessRecord) -> tuple[bool, float, float]:
            # Of the processes stopped by a timeout or by the user, the one furthest behind is
            # first.
            behind = process.progress if process.stopped and process.launches else math.inf
            # A program may survive a refused launch, so a fault or a stop ranks above one.
            return not process.fault, behind, process.failed_at or math.inf

        return sorted(self.processes, key=order)

    @property
    def leader(self) -> ProcessRecord | None:
        return next(iter(self.worst_first), None)

    @property
    def granted(self) -> Limits:
        """Returns each CUDA limit's value in this run, using the lowest where processes differ."""
        each_granted = [each.limits.granted for each in self.processes]
        keys = dict.fromkeys(key for granted in each_granted for key in granted)
        return {key: min(each[key] for each in each_granted if key in each) for key in keys}

    def telling_failure(self, process: ProcessRecord) -> FailedCall | None:
        """Returns the failed CUDA call that probably ended the process, or None."""
        last = process.last_failure
        # Frameworks make calls that they expect to fail. If a launch followed, it wasn't fatal.
        if last is None or process.launches > last.launches_before:
            return None
        never_loaded = last.call.startswith("cuLibrary") and not process.launches
        was_fatal = last.ended_the_run or self.exit_code or not self.on_gpu or never_loaded
        return last if was_fatal else None

    @property
    def error_code(self) -> int:
        """Returns the code of the CUDA error that most likely began the run's failure, or 0.

        Processes are tried in `worst_first` order. Within a process, a refused launch is preferred
        to a fault, because the launch's missing output may have caused the fault.
        """
        for process in self.worst_first:
            codes = [*process.limits.refused.values(), *(each.code for each in process.refusals)]
            if process.fault:
                codes.append(process.fault.code)
            if codes:
                return codes[0]
        calls = [*map(self.telling_failure, self.processes)]
        calls += (call for process in self.processes for call in process.failed_transfers)
        return next((call.code for call in calls if call), 0)

    @property
    def readings(self) -> dict[str, LimitReading]:
        refused = {
            key: code for each in self.processes for key, code in each.limits.refused.items()
        }
        return {key: LimitReading(None, n, refused.get(key, 0)) for key, n in self.granted.items()}

    @property
    def why_unobserved(self) -> str | None:
        if broken := next(filter(None, (each.unobserved.why_all for each in self.processes)), None):
            return f"cudascope could not observe the program: {broken}."
        if not self.processes:
            return "Nothing was observed: no process started CUDA with cudascope's hook loaded."
        if not self.on_gpu and not any(each.failed_calls for each in self.processes):
            return "The program started CUDA, but never created a context."
        return None
