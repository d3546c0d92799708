"""Times single launches, and estimates what each would take in a back-to-back loop.

A whole loop can't be timed, since buffers are restored between launches. So each launch gets its
own pair of events. The events' overhead is measured on an empty kernel, and subtracted.
"""

import ctypes
import statistics
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from cudascope.gpu.driver import checked, cu

_EMPTY_KERNEL = b".version 6.0\n.target sm_50\n.address_size 64\n.entry empty() { ret; }\n\0"
_LARGEST_BATCH = 32
_BATCH_MS = 20
_LONGEST_HOLD_SECONDS = 0.1

Enqueue = Callable[[], object]


class Stopwatch:
    def __init__(self, cleanup: ExitStack) -> None:
        self._events = [(_event(cleanup), _event(cleanup)) for _ in range(_LARGEST_BATCH)]
        gate = checked(cu.cuMemHostAlloc(4, cu.CU_MEMHOSTALLOC_DEVICEMAP))
        cleanup.callback(cu.cuMemFreeHost, gate)
        self._gate = ctypes.c_uint32.from_address(int(gate))
        self._gate_on_device = checked(cu.cuMemHostGetDevicePointer(gate, 0))
        module = checked(cu.cuModuleLoadData(_EMPTY_KERNEL))
        cleanup.callback(cu.cuModuleUnload, module)
        self._empty = checked(cu.cuModuleGetFunction(module, b"empty"))
        self._launch_empty()
        self._least_ms, self._events_ms = self._calibrate()

    @staticmethod
    def batches(count: int, launch_ms: float) -> list[int]:
        """Splits `count` timed launches into batches, and returns the batches' sizes.

        An extra batch comes first, to warm up. `launch_ms` is the time of one launch: slower
        kernels get smaller batches.
        """
        size = max(1, min(_LARGEST_BATCH, int(_BATCH_MS / max(launch_ms, 1e-3))))
        return [size, *(min(size, count - done) for done in range(0, count, size))]

    def time_each(self, launch: Enqueue, before: Sequence[Enqueue], count: int) -> list[float]:
        times = self._between_events(launch, before, count)
        return [max(self._least_ms, each - self._events_ms) for each in times]

    def _calibrate(self) -> tuple[float, float]:
        """Measures the overhead of timing a launch, by timing an empty kernel.

        Returns two times in ms: the cost of each launch when launches run back to back, and the
        time that a pair of timing events adds.
        """

        def loop() -> None:
            for _ in range(_LARGEST_BATCH + 1):
                self._launch_empty()

        alone = statistics.median(self._between_events(self._launch_empty, (), _LARGEST_BATCH))
        each = (statistics.median(self._between_events(loop, (), 3)) - alone) / _LARGEST_BATCH
        return max(0, each), alone - each

    def _launch_empty(self) -> None:
        checked(cu.cuLaunchKernel(self._empty, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0))

    def _between_events(
        self, launch: Enqueue, before: Sequence[Enqueue], count: int
    ) -> list[float]:
        pairs = self._events[:count]
        with self._stream_held():
            for start, end in pairs:
                for step in before:
                    step()
                checked(cu.cuEventRecord(start, 0))
                launch()
                checked(cu.cuEventRecord(end, 0))
        checked(cu.cuCtxSynchronize())
        return [checked(cu.cuEventElapsedTime(start, end)) for start, end in pairs]

    @contextmanager
    def _stream_held(self) -> Iterator[None]:
        """Stalls the stream while the `with` body queues work, so the work runs without gaps."""

        def release() -> None:
            self._gate.value = 1

        self._gate.value = 0
        checked(cu.cuStreamWaitValue32(0, self._gate_on_device, 1, 0))
        # Release on a timer too, or a blocking launch would deadlock. Launches block if the queue
        # is full, or under CUDA_LAUNCH_BLOCKING.
        timer = threading.Timer(_LONGEST_HOLD_SECONDS, release)
        timer.start()
        try:
            yield
        finally:
            release()
            timer.cancel()
            timer.join()


def _event(cleanup: ExitStack) -> Any:
    event = checked(cu.cuEventCreate(0))
    cleanup.callback(cu.cuEventDestroy, event)
    return event
