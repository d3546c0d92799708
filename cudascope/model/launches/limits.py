"""Describes each limit of `cudaDeviceSetLimit`: its purpose, step size and memory cost."""

from msgspec import Struct

from cudascope.model.hardware.gpu import Gpu
from cudascope.model.sizes import GIB, KIB, MIB, exact_size, format_size

Limits = dict[str, int]  # by Limit.key; a limit that is left out keeps its default

BYTES_PER_PENDING_LAUNCH = 9 * KIB


class Limit(Struct, frozen=True, kw_only=True):
    key: str
    label: str
    title: str
    about: str
    enum: str
    number: int  # the value of `enum`
    step: int
    usual_default: int | None = None  # only the driver knows the real one
    usual_maximum: int | None = None
    steps_from: int = 0  # where the TUI starts stepping from, if the GPU's default is unknown
    is_size: bool = True
    locks: bool = False  # can't be set once a kernel has used it

    @property
    def flag(self) -> str:
        return f"--{self.key.replace('_', '-')}"

    def format(self, value: int) -> str:
        return exact_size(value) if self.is_size else f"{value:,}"

    def brief(self, value: int) -> str:
        return format_size(value) if self.is_size else f"{value:,}"

    def call(self, value: int) -> str:
        return f"cudaDeviceSetLimit({self.enum}, {value});"


LIMITS = {
    limit.key: limit
    for limit in (
        Limit(
            key="stack",
            label="stack",
            title="stack",
            about="Stack bytes per thread. Raise it for recursion, indirect calls or alloca.",
            enum="cudaLimitStackSize",
            number=0,
            step=KIB,
            usual_default=KIB,
            usual_maximum=500 * KIB,
        ),
        Limit(
            key="pending",
            label="pending",
            title="pending launch count",
            about="How many device-side launches can be pending. Any more are dropped.",
            enum="cudaLimitDevRuntimePendingLaunchCount",
            number=4,
            step=256,
            usual_default=2048,
            is_size=False,
        ),
        Limit(
            key="heap",
            label="heap",
            title="heap",
            about="Memory for malloc and new in device code. When full, they return NULL.",
            enum="cudaLimitMallocHeapSize",
            number=2,
            step=4 * MIB,
            usual_default=8 * MIB,
            locks=True,
        ),
        Limit(
            key="printf_fifo",
            label="printf FIFO",
            title="printf FIFO",
            about="Buffer for device printf output. When it overflows, lines are lost.",
            enum="cudaLimitPrintfFifoSize",
            number=1,
            step=MIB,
            usual_maximum=2 * GIB,
            steps_from=8 * MIB,
            locks=True,
        ),
        Limit(
            key="sync_depth",
            label="sync depth",
            title="sync depth",
            about="Deepest nesting level that can call cudaDeviceSynchronize (legacy CDP1).",
            enum="cudaLimitDevRuntimeSyncDepth",
            number=3,
            step=1,
            usual_default=2,
            is_size=False,
        ),
        Limit(
            key="l2_fetch",
            label="L2 fetch",
            title="L2 fetch granularity",
            about="A hint for how many bytes the L2 cache fetches at once, up to 128.",
            enum="cudaLimitMaxL2FetchGranularity",
            number=5,
            step=32,
            usual_default=64,
            usual_maximum=128,
        ),
        Limit(
            key="persisting_l2",
            label="persist L2",
            title="persisting L2 size",
            about="The part of L2 that is set aside for persisting accesses.",
            enum="cudaLimitPersistingL2CacheSize",
            number=6,
            step=MIB,
        ),
    )
}
TUNABLE = ("stack", "heap", "pending", "printf_fifo")
LIMIT_OF_CALL = {"launch": "pending", "malloc": "heap", "printf": "printf_fifo"}


class LimitReading(Struct, frozen=True, omit_defaults=True):
    """One limit's default and granted values, as read from a CUDA context."""

    default: int | None = None
    granted: int | None = None
    error: int = 0  # the error code from setting the limit, or from reading an unsupported one


def memory_cost(key: str, value: int, gpu: Gpu) -> int | None:
    """Estimates the bytes of GPU memory that the limit `key` takes when it is set to `value`.

    The stack's cost depends on the GPU's SM count, so it is None if that count is unknown.
    """
    if key == "stack":
        return None if gpu.sm_count is None else value * gpu.sm_count * gpu.arch.threads_per_sm
    if key == "pending":
        return value * BYTES_PER_PENDING_LAUNCH
    return value if key in ("heap", "printf_fifo") else 0


def why_lacking(key: str, gpu: Gpu) -> str | None:
    if key == "sync_depth" and gpu.arch.major >= 9:
        return "From sm_90 on, device code can't wait for child grids, so there is no sync depth."
    if key == "persisting_l2" and gpu.arch.major < 8:
        return "Persisting L2 accesses need sm_80 or later."
    return None


def describe_limits(limits: Limits) -> str:
    return ", ".join(f"{LIMITS[key].label} {LIMITS[key].brief(n)}" for key, n in limits.items())
