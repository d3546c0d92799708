"""The worker's CUDA context: its limits, and the modules loaded into it."""

from typing import Any

from cudascope.gpu.driver import DriverError, checked, cu
from cudascope.model.hardware.versions import why_unsuited
from cudascope.model.launches.counters import COUNTERS_SIZE
from cudascope.model.launches.job import LoadableCode
from cudascope.model.launches.limits import LIMITS, LimitReading, Limits
from cudascope.model.problems import BadInputError

_MODULES_KEPT = 4


class Context:
    def __init__(self) -> None:
        self._ordinal: int | None = None
        self._defaults: dict[str, LimitReading] = {}
        self._set: dict[str, tuple[int, int | None]] = {}  # each limit as (requested, granted)
        self._modules: dict[bytes, Any] = {}
        self._counters: int | None = None
        self.has_run = False
        self.heap_used = False

    def open(self, ordinal: int, *, fresh: bool = False) -> None:
        if ordinal == self._ordinal and not fresh:
            return
        if self._ordinal is not None:
            checked(cu.cuDevicePrimaryCtxRelease(checked(cu.cuDeviceGet(self._ordinal))))
            Context.__init__(self)
        checked(cu.cuInit(0))
        device = checked(cu.cuDeviceGet(ordinal))
        # Sleep through a long kernel rather than spin on a core that others could use.
        checked(cu.cuDevicePrimaryCtxSetFlags(device, cu.CUctx_flags.CU_CTX_SCHED_BLOCKING_SYNC))
        checked(cu.cuCtxSetCurrent(checked(cu.cuDevicePrimaryCtxRetain(device))))
        self._ordinal = ordinal
        self._defaults = {key: _read(key) for key in LIMITS}

    def set_limits(self, limits: Limits) -> dict[str, int]:
        """Sets the given CUDA limits, and resets all the others to their defaults.

        Returns the error code of each limit that the driver refused. The context is replaced if
        that is the only way to change a locked limit.
        """
        refused = {}
        for key, default in self._defaults.items():
            wanted = limits.get(key, default.granted)
            now = _read(key).granted
            if wanted is None or wanted == now or self._set.get(key) == (wanted, now):
                continue
            (status,) = cu.cuCtxSetLimit(cu.CUlimit(LIMITS[key].number), wanted)
            if not status:
                self._set[key] = (wanted, _read(key).granted)
            elif LIMITS[key].locks and self.has_run and self._ordinal is not None:
                self.open(self._ordinal, fresh=True)
                return self.set_limits(limits)
            else:
                refused[key] = int(status)
        return refused

    def read_limits(self, refused: dict[str, int]) -> dict[str, LimitReading]:
        return {
            key: LimitReading(default.granted, _read(key).granted, refused.get(key, default.error))
            for key, default in self._defaults.items()
        }

    def load(self, image: LoadableCode) -> Any:
        module = self._modules.pop(image.cubin, None)
        if module is not None and image.keeps_state:
            checked(cu.cuModuleUnload(module))
            module = None
        if module is None:
            if len(self._modules) >= _MODULES_KEPT:
                checked(cu.cuModuleUnload(self._modules.pop(next(iter(self._modules)))))
            try:
                module = checked(cu.cuModuleLoadData(image.cubin))
            except DriverError:
                _check_toolkit(image.cubin, self._ordinal or 0)
                raise
        self._modules[image.cubin] = module
        return module

    @property
    def counters(self) -> int:
        """Returns the host address of the probes' counters, which stay readable after a fault."""
        if self._counters is None:
            mapped = cu.CU_MEMHOSTALLOC_DEVICEMAP
            self._counters = int(checked(cu.cuMemHostAlloc(COUNTERS_SIZE, mapped)))
        return self._counters


def _check_toolkit(cubin: bytes, ordinal: int) -> None:
    """Raises if the cubin's CUDA toolkit is too new for the driver or for the GPU."""
    # Imported here because they would add 27 ms to the start of every worker.
    from cudascope.gpu.devices import survey
    from cudascope.readers.binaries.offers import toolkit_of

    machine, built = survey(), toolkit_of(cubin)
    gpu = machine.gpus[ordinal]
    if built and (why := why_unsuited(built[0], machine.cuda_driver, gpu.arch)):
        raise BadInputError(
            gpu.mismatch
            or f"This nvcc is from CUDA {built[0]}, but {why}. Name a CUDA 12 nvcc with --nvcc."
        )


def _read(key: str) -> LimitReading:
    status, value = cu.cuCtxGetLimit(cu.CUlimit(LIMITS[key].number))
    return LimitReading(error=int(status)) if status else LimitReading(granted=value)
