"""Findings for child launches that were refused for a reason other than the pending limit."""

from collections.abc import Iterator, Sequence

from cudascope.diagnosis.errors.codes import cuda_error
from cudascope.model.finding import Finding, Fix
from cudascope.model.hardware.gpu import Architecture
from cudascope.model.hardware.occupancy import largest_block, thread_bound
from cudascope.model.kernels.kernel import Kernel
from cudascope.model.kernels.names import short_name
from cudascope.model.launches.counters import Counters
from cudascope.model.sizes import format_size

_KERNELS_LISTED = 3


def refused_children_findings(
    counters: Counters | None, arch: Architecture, kernels: Sequence[Kernel]
) -> list[Finding]:
    """Reports the child launches that the driver refused, and the launch rules that they broke.

    `kernels` should list every possible child kernel, since the counters don't say which was
    refused.
    """
    if counters is None or not (count := counters.launches_refused - counters.launches_over_limit):
        return []
    error = cuda_error(counters.launch_error)
    summary = (
        f"{count:,} of {counters.launches:,} child launches {'was' if count == 1 else 'were'} "
        f"refused with {error.label}. The host saw no error."
    )
    broken = dict(_broken_rules(counters, arch, kernels))
    look_up = Fix("See what causes that error.", f"cudascope explain {error.code}")
    fixes = tuple(broken.values()) or (look_up,)
    return [Finding("child-launch", "proved", summary, tuple(broken), fixes)]


def _broken_rules(
    counters: Counters, arch: Architecture, kernels: Sequence[Kernel]
) -> Iterator[tuple[str, Fix]]:
    def spread(threads: int) -> Fix:
        return Fix(
            f"Use blocks of at most {threads:,} threads, and more of them.",
            f"<<<(n + {threads - 1}) / {threads}, {threads}>>>",
        )

    if counters.empty_children:
        yield (
            f"{counters.empty_children:,} of them had an empty grid or block.",
            Fix("Round the block count up, and skip the launch when there is no work."),
        )
    largest = f"The largest child block has {counters.child_threads:,} threads"
    if counters.child_threads > (most := arch.threads_per_block):
        yield f"{largest}; a block holds at most {most:,}.", spread(most)
    else:
        sized = ((kernel, largest_block(kernel, arch) or most) for kernel in kernels)
        too_small = [(kernel, most) for kernel, most in sized if most < counters.child_threads]
        for kernel, most in too_small[:_KERNELS_LISTED]:
            bounded = thread_bound(kernel.bounds) == most
            why = "its launch bounds" if bounded else f"{kernel.registers} registers per thread"
            name = short_name(kernel.symbol or "")
            yield f"{largest}; {name}, with {why}, allows at most {most:,}.", spread(most)
    if counters.child_shared > arch.shared_per_block:
        yield (
            f"One asked for {format_size(counters.child_shared)} of dynamic shared memory; "
            f"without opt-in a block has {format_size(arch.shared_per_block)}.",
            Fix("Ask for less shared memory."),
        )
