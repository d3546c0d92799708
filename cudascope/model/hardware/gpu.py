"""Defines `Gpu` and `Architecture`, and the records that describe this machine's GPUs."""

from msgspec import Struct

from cudascope.model.launches.shape import Dim3

WARP_SIZE = 32
SAMPLE_SECONDS = 2
SAMPLES_KEPT = 120


class Architecture(Struct, frozen=True, kw_only=True, cache_hash=True):
    """One GPU architecture's limits on threads, registers and shared memory. Sizes are in bytes."""

    major: int
    minor: int
    family: str  # such as Hopper
    threads_per_sm: int
    blocks_per_sm: int
    shared_per_sm: int
    shared_opt_in: int  # the most that one block can have
    shared_reserved: int = 0  # taken by the driver from every block
    shared_per_block: int = 48 * 1024  # without opt-in
    registers_per_block: int = 65536
    registers_per_sm: int = 65536
    registers_per_thread: int = 255
    threads_per_block: int = 1024
    max_block: Dim3 = (1024, 1024, 64)
    max_grid: Dim3 = (2**31 - 1, 65535, 65535)
    cooperative_launch: bool = True
    cluster_launch: bool = False

    @property
    def number(self) -> int:
        return self.major * 10 + self.minor

    @property
    def name(self) -> str:
        return f"sm_{self.number}"


class Gpu(Struct, frozen=True):
    name: str
    arch: Architecture
    sm_count: int | None = None  # unknown for a bare architecture, and for some cards
    memory: int | None = None
    ordinal: int | None = None  # CUDA's number for it; None when it isn't in this machine
    uuid: str | None = None
    attributes: dict[str, int] = {}  # the driver's, without the CU_DEVICE_ATTRIBUTE_ prefix
    mismatch: str | None = None  # why the installed packages can't launch on it, and the remedy

    @property
    def integrated(self) -> bool:
        """Whether the GPU shares its memory with the CPU, as on a Jetson or a GB10."""
        return bool(self.attributes.get("INTEGRATED"))

    @property
    def target(self) -> str:
        """The target to compile for, such as sm_90, with any suffix that the user gave."""
        return self.name if plain_arch(self.name) == self.arch.name else self.arch.name


class MismatchWarning(UserWarning):
    """Warns that the installed CUDA packages can't launch kernels on this GPU.

    It is a warning and not an error, because the current command can still do its job.
    """


class Machine(Struct, frozen=True):
    gpus: tuple[Gpu, ...] = ()
    cuda_driver: tuple[int, int] | None = None  # the newest CUDA that the driver supports
    why_none: str = "No GPU is visible."


class Usage(Struct, frozen=True):
    """A GPU's current memory use and utilisation, over all processes."""

    memory_used: int | None = None
    memory_free: int | None = None
    utilisation: int | None = None  # percent
    driver_release: str | None = None


class Sensors(Struct, frozen=True):
    sm_clock_mhz: int | None = None
    memory_clock_mhz: int | None = None
    watts: int | None = None
    watts_limit: int | None = None
    celsius: int | None = None
    throttled_by: tuple[str, ...] | None = None


class GpuProcess(Struct, frozen=True):
    pid: int  # as NVML reports it, which in a container may be the host's
    memory: int | None = None
    name: str | None = None
    user: str | None = None
    ours: bool | None = None  # whether this cudascope started it: its worker, or the user's program


class GpuStatus(Struct, frozen=True):
    """A local GPU's recent usage, its sensor readings and the processes that use it."""

    gpu: Gpu
    history: tuple[Usage, ...] = (Usage(),)  # oldest first, and SAMPLE_SECONDS apart
    sensors: Sensors = Sensors()
    processes: tuple[GpuProcess, ...] | None = None
    sensors_age: int = 0  # in samples

    @property
    def usage(self) -> Usage:
        return self.history[-1]


def plain_arch(target: str) -> str:
    """The target without its suffix: sm_90 for sm_90a, and sm_100 for sm_100f."""
    return target.rstrip("af")
