"""Makes the record of a program's run from a list of kernels and their times."""

from msgspec.structs import replace

from cudascope.actions.program.kernels import compared_with, launched_kernels
from cudascope.model.kernels.kernel import Kernel
from cudascope.model.launches.run import LaunchedKernel, LimitRecord, ProcessRecord, Run
from cudascope.model.launches.shape import Shape
from tests.replay import recording

DEFAULTS = {"stack": 1024, "pending": 2048, "heap": 8 << 20, "printf_fifo": 8650752}


def symbol_of(name):
    return f"_Z{len(name)}{name}Pf"


def timed(name, us, *, launches=1, grid=4096, block=256, title=None, **figures):
    """A kernel that took `us` microseconds per launch. With None, its launches weren't timed."""
    usual = Kernel(symbol_of(name), "sm_90", registers=32, stack_frame=0, shared=0)
    shapes = ((Shape((grid, 1, 1), (block, 1, 1)), launches),)
    total, count = (None, 0) if us is None else (us * launches / 1000, launches)
    return LaunchedKernel(replace(usual, **figures), launches, shapes, total, count, title=title)


def run_of(*kernels, asked=None, **facts):
    """A run that passed, in one process on the recorded GPU. `facts` are the process's fields."""
    process = ProcessRecord(
        gpu=recording.load().machine.gpus[0],
        limits=LimitRecord(granted=DEFAULTS | (asked or {})),
        launches=sum(each.launches for each in kernels),
        kernels=kernels,
    )
    return Run(asked or {}, 0, (replace(process, **facts),), seconds=1.5)


def launched(*kernels, before=()):
    """The table's rows for a run of these kernels, compared with a run of those `before`."""
    earlier = launched_kernels(run_of(*before).processes)
    return compared_with(launched_kernels(run_of(*kernels).processes), earlier)
