"""Launch rules on stack size. The driver reserves a stack for every thread the GPU can hold."""

from cudascope.diagnosis.rules.case import Case, Results, Unchecked, breach
from cudascope.model.codes import INVALID_VALUE, OUT_OF_MEMORY
from cudascope.model.finding import Fix
from cudascope.model.kernels.kernel import Kernel
from cudascope.model.launches.conditions import Conditions
from cudascope.model.launches.limits import LIMITS, memory_cost
from cudascope.model.sizes import KIB, MIB, exact_size, format_size

LOCAL_MAXIMUM = 512 * KIB
FITS_EVERY_CARD = 64 * KIB

_CONTEXT = 768 * MIB  # GPU memory to allow for a CUDA context; on an H200 it takes 526 MiB
_STACK = LIMITS["stack"]
_DEFAULT = _STACK.usual_default or 0
_SURELY_ALLOWED = _STACK.usual_maximum or 0


def frame_of(kernel: Kernel) -> int:
    """Returns the stack bytes per thread that the compiler reported for the kernel.

    If the stack limit is lower than this, the driver raises the limit at launch.
    """
    return max(kernel.cumulative_stack or 0, kernel.stack_frame or 0)


def stack_of(kernel: Kernel, conditions: Conditions) -> int:
    """Returns each thread's stack size: the larger of the stack limit and the kernel's frame."""
    return max(
        frame_of(kernel), _DEFAULT if conditions.stack_limit is None else conditions.stack_limit
    )


def stack_memory(case: Case) -> int | None:
    """Returns the bytes of GPU memory that the driver reserves for all threads' stacks.

    Returns None if the GPU's SM count is unknown, or if the stack is larger than a thread can have.
    """
    size = stack_of(case.kernel, case.conditions)
    return memory_cost("stack", size, case.gpu) if size < LOCAL_MAXIMUM else None


def stack_limit(case: Case) -> Results:
    """Checks that the requested stack limit fits a thread's local memory and the GPU's memory."""
    if (size := case.conditions.stack_limit) is not None:
        advice = "Lower the limit; `cudascope tune` finds what the code needs."
        yield from _judge(case, size, f"The stack limit is {exact_size(size)}", advice)


def stack_frame(case: Case) -> Results:
    """Checks that the kernel's stack frame fits a thread's local memory and the GPU's memory."""
    if (size := frame_of(case.kernel)) > _DEFAULT:
        advice = "Move the large local arrays to global memory, sized for the threads you launch."
        subject = f"{case.name} has a stack frame of {exact_size(size)}"
        yield from _judge(case, size, subject, advice)


def _judge(case: Case, size: int, subject: str, advice: str) -> Results:
    gpu, cost = case.gpu, memory_cost("stack", size, case.gpu)
    if size >= LOCAL_MAXIMUM:
        yield breach(
            INVALID_VALUE,
            "stack-memory",
            f"{subject}; a thread's stack must stay under {exact_size(LOCAL_MAXIMUM)}.",
            ["That is all the local memory that a thread can have, and no limit raises it."],
            [Fix(advice)],
        )
    elif cost is None or gpu.memory is None or gpu.sm_count is None:
        if size > FITS_EVERY_CARD:
            yield Unchecked("stack-memory")
    elif cost > gpu.memory:
        threads = gpu.sm_count * gpu.arch.threads_per_sm
        most = _surely_free(gpu.memory, gpu.integrated) // threads // KIB * KIB
        yield breach(
            OUT_OF_MEMORY,
            "stack-memory",
            f"{subject}, which reserves {format_size(cost)}; "
            f"{gpu.name} has {format_size(gpu.memory)}.",
            [
                f"{size:,} bytes × {gpu.sm_count} SMs × "
                f"{gpu.arch.threads_per_sm:,} threads per SM.",
                "The driver reserves it for every thread that could run, so a smaller launch "
                "does not help.",
            ],
            [Fix(f"{advice} {exact_size(most)} per thread fits on an otherwise empty GPU.")],
        )
    elif size > _SURELY_ALLOWED or cost > _surely_free(gpu.memory, gpu.integrated):
        yield Unchecked("stack-memory")


def _surely_free(memory: int, shared_with_system: bool) -> int:
    """Returns a safe lower bound on the usable bytes of a GPU, given its advertised `memory`.

    ECC and firmware take up to 9%, and the context takes more. If the GPU shares its memory with
    the system, only half is counted.
    """
    return memory // 2 if shared_with_system else max(memory * 9 // 10 - _CONTEXT, memory // 2)
