"""Runs one job: sets limits, loads the module, fills buffers, launches, and reads results."""

import ctypes
import statistics
import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from msgspec.structs import replace

from cudascope.gpu.buffers import PREVIEW_LENGTH, view
from cudascope.gpu.driver import DriverError, checked, cu
from cudascope.gpu.messages import KernelEnded, Launching, Reply
from cudascope.gpu.worker import memory
from cudascope.gpu.worker.captured import Replayed, reserve_addresses
from cudascope.gpu.worker.context import Context
from cudascope.gpu.worker.printed import Printed
from cudascope.gpu.worker.stopwatch import Stopwatch
from cudascope.model.codes import NOT_FOUND, NOT_READY
from cudascope.model.launches.arguments import Buffer, Scalar, names_in_scope
from cudascope.model.launches.counters import (
    COUNTERS_SIZE,
    COUNTERS_SYMBOL,
    STACK_MARKS_SYMBOL,
    Counters,
)
from cudascope.model.launches.job import BufferView, Call, Job, Outcome, Stage, Timing
from cudascope.model.launches.shape import Shape
from cudascope.model.launches.trial import LOST_CAUSE_SECONDS

_FUNCTION = cu.CUfunction_attribute
_LAUNCH = cu.CUlaunchAttributeID
_SHARED_WITHOUT_OPT_IN = 48 * 1024


def run_job(context: Context, job: Job, tell: Callable[[Reply], None]) -> Outcome:
    run = _Run(context, tell)
    try:
        run.set_up(job)
        if job.call is not None:
            with ExitStack() as cleanup:
                run.launch(job.call, job.device, cleanup)
    except DriverError as error:
        run.note(code=error.code, stage=run.stage)
    return run.outcome


class _Run:
    def __init__(self, context: Context, tell: Callable[[Reply], None]) -> None:
        self.context = context
        self.tell = tell
        self.stage: Stage = "context"
        self.outcome = Outcome()

    def note(self, **facts: Any) -> None:
        self.outcome = replace(self.outcome, **facts)

    def set_up(self, job: Job) -> None:
        allocates = job.call is not None and job.call.image.allocates
        if job.addresses and job.call and job.call.captured:
            reserve_addresses(job.call.captured.capture)
        self.context.open(job.device, fresh=allocates and self.context.heap_used)
        refused = self.context.set_limits(job.limits)
        self.note(limits=self.context.read_limits(refused))
        self.note(free_memory=checked(cu.cuMemGetInfo())[0])
        self.stage = "limit"
        if refused:
            raise DriverError(next(iter(refused.values())))

    def launch(self, call: Call, device: int, cleanup: ExitStack) -> None:
        self.stage = "load"
        module = self.context.load(call.image)
        function = checked(cu.cuModuleGetFunction(module, call.symbol.encode()))
        if call.image.probed:
            self._arm_probes(module)

        self.stage = "allocate"
        replayed = Replayed(call.captured, module, device, cleanup) if call.captured else None
        regions, values = (replayed.regions, replayed.values) if replayed else _made(call, cleanup)
        variables = memory.variables(module, call.variables)

        addresses = replayed.addresses if replayed else {}
        self.tell(Launching(self.outcome.limits, self.outcome.free_memory, addresses))
        self.context.has_run = True
        self.context.heap_used |= call.image.allocates
        printed = Printed()
        try:
            with printed:
                enqueue = self._prepare(function, call, values)
                self._launch_once(enqueue, call, cleanup)
        finally:
            self.tell(KernelEnded())
            self.note(output=printed.output)
            if call.image.probed:
                self.note(counters=self._counters())
        if self.outcome.cut_short:
            cleanup.pop_all()  # freeing would wait for the kernel; this process is about to end
            return

        names = names_in_scope(call.shape, call.arguments)
        shown = filter(replayed.is_worth_showing, regions) if replayed else regions
        self.note(buffers=tuple(_view(region, names) for region in shown))
        if replayed and call.captured and call.captured.compare:
            outputs = memory.changed(regions, replayed.expected)
            self.note(differences=memory.compare(regions, outputs, replayed.expected))
        if call.repeat:
            self._repeat(enqueue, call, regions, variables, replayed, cleanup)

    def _repeat(
        self,
        enqueue: Callable[[], None],
        call: Call,
        buffers: list[memory.Region],
        variables: list[memory.Region],
        replayed: Replayed | None,
        cleanup: ExitStack,
    ) -> None:
        outputs = (
            memory.changed(buffers, replayed.expected) if replayed else memory.changed(buffers)
        )
        changed_variables = memory.changed(variables)
        if call.reference and call.reference.write:
            memory.keep(outputs, call.reference.folder)
        elif call.reference:
            self.note(
                differences=memory.compare(buffers, outputs, memory.kept_in(call.reference.folder))
            )

        self.stage = "allocate"
        changed = [*outputs, *changed_variables]
        restorers = [memory.restorer(region, cleanup) for region in changed]
        stopwatch = Stopwatch(cleanup)
        self.stage = "synchronize"
        times: list[float] = []
        with Printed():  # discard the repeats' output; only the first launch's is shown
            for batch in stopwatch.batches(call.repeat, self.outcome.kernel_ms or 0):
                self.tell(Launching(self.outcome.limits, self.outcome.free_memory))
                times += stopwatch.time_each(enqueue, restorers, batch)
        self.tell(KernelEnded())

        times = sorted(times[-call.repeat :])
        tenth = len(times) // 10
        timing = Timing(
            statistics.median(times),
            times[tenth],
            times[-1 - tenth],
            len(times),
            tuple(region.buffer.name for region in changed),
            memory.drift(outputs),
        )
        self.note(timing=timing)

    def _arm_probes(self, module: Any) -> None:
        ctypes.memset(self.context.counters, 0, COUNTERS_SIZE)
        on_device = int(checked(cu.cuMemHostGetDevicePointer(self.context.counters, 0)))
        for symbol, value in ((COUNTERS_SYMBOL, on_device), (STACK_MARKS_SYMBOL, 0)):
            status, address, _ = cu.cuModuleGetGlobal(module, symbol.encode())
            if status != NOT_FOUND:  # the linker drops a symbol that no probe uses
                checked((status,))
                checked(cu.cuMemcpyHtoD(address, value.to_bytes(8, "little"), 8))

    def _counters(self) -> Counters:
        return Counters.unpack(ctypes.string_at(self.context.counters, COUNTERS_SIZE))

    def _has_run_out(self, end: Any) -> bool:
        """Waits for the kernel to end and returns False, or gives up early and returns True.

        It gives up if the kernel has run for LOST_CAUSE_SECONDS, and the probes have counted a
        dropped child launch or a failed malloc.
        """
        started = time.monotonic()
        while cu.cuEventQuery(end)[0] == NOT_READY:
            waited = time.monotonic() - started
            if waited > LOST_CAUSE_SECONDS and self._counters().ran_out:
                return True
            time.sleep(min(0.02, waited / 10))
        return False

    def _prepare(self, function: Any, call: Call, values: list[bytes]) -> Callable[[], None]:
        """Sets the kernel's attributes, and returns a function that queues one launch."""
        self.stage, shape = "launch", call.shape
        static = checked(
            cu.cuFuncGetAttribute(_FUNCTION.CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, function)
        )
        # Always set this, since a cached module remembers an earlier launch's opt-in.
        allowed = shape.dynamic_shared if shape.opt_in else max(0, _SHARED_WITHOUT_OPT_IN - static)
        attribute = _FUNCTION.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        checked(cu.cuFuncSetAttribute(function, attribute, min(allowed, 2**31 - 1)))
        # Allow a non-portable cluster size only if the shape is the one that the program used.
        if call.captured and shape.cluster:
            attribute = _FUNCTION.CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED
            checked(
                cu.cuFuncSetAttribute(
                    function, attribute, int(shape == call.captured.capture.shape)
                )
            )

        held = [ctypes.create_string_buffer(value, len(value)) for value in values]
        pointers = (ctypes.c_void_p * len(held))(*map(ctypes.addressof, held))
        config = _configuration(shape)

        def enqueue() -> None:
            parameters = ctypes.addressof(pointers) if held else 0
            checked(cu.cuLaunchKernelEx(config, function, parameters, 0))

        return enqueue

    def _launch_once(self, enqueue: Callable[[], None], call: Call, cleanup: ExitStack) -> None:
        start, end = (checked(cu.cuEventCreate(0)) for _ in range(2))
        cleanup.callback(cu.cuEventDestroy, start)
        cleanup.callback(cu.cuEventDestroy, end)
        checked(cu.cuEventRecord(start, 0))
        enqueue()

        self.stage = "synchronize"
        cu.cuEventRecord(end, 0)  # unchecked: the synchronize below reports a kernel's error
        # Read the limits again, since the driver raises the stack to fit a large fixed frame.
        if (limits := self.context.read_limits({}))["stack"].granted is not None:
            self.note(limits=limits)
        if call.stop_on_loss and self._has_run_out(end):
            self.note(cut_short=True)
            return
        checked(cu.cuCtxSynchronize())
        self.note(kernel_ms=checked(cu.cuEventElapsedTime(start, end)))


def _made(call: Call, cleanup: ExitStack) -> tuple[list[memory.Region], list[bytes]]:
    """Allocates and fills a launch's buffers. Returns the buffers, and each argument's bytes."""
    buffers = [each for each in call.arguments if isinstance(each, Buffer)]
    regions = [memory.upload(each, cleanup, remember=call.repeat > 0) for each in buffers]
    addresses = {region.buffer.name: region.address for region in regions}
    return regions, [
        each.pack() if isinstance(each, Scalar) else addresses[each.name].to_bytes(8, "little")
        for each in call.arguments
    ]


def _configuration(shape: Shape) -> Any:
    config = cu.CUlaunchConfig()
    config.gridDimX, config.gridDimY, config.gridDimZ = shape.grid
    config.blockDimX, config.blockDimY, config.blockDimZ = shape.block
    config.sharedMemBytes = min(shape.dynamic_shared, 2**32 - 1)
    attributes = []
    if shape.cooperative:
        attributes.append(cooperative := cu.CUlaunchAttribute())
        cooperative.id = _LAUNCH.CU_LAUNCH_ATTRIBUTE_COOPERATIVE
        cooperative.value.cooperative = 1
    if shape.cluster is not None:
        attributes.append(cluster := cu.CUlaunchAttribute())
        cluster.id = _LAUNCH.CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION
        size = cluster.value.clusterDim
        size.x, size.y, size.z = shape.cluster
    if attributes:
        config.attrs, config.numAttrs = attributes, len(attributes)
    return config


def _view(region: memory.Region, names: dict[str, int | float]) -> BufferView:
    buffer = region.buffer
    length = buffer.length if buffer.expect else min(buffer.length, PREVIEW_LENGTH)
    return view(buffer, region.download(length), names)
