"""Sets CUDA limits in the worker's context, and warns if they need too much GPU memory."""

from cudascope.actions.devices import read_usage, survey_machine
from cudascope.actions.workbench import Workbench
from cudascope.model.hardware.gpu import Gpu
from cudascope.model.launches.job import Job, Outcome
from cudascope.model.launches.launch import DEFAULT_TIMEOUT
from cudascope.model.launches.limits import Limits, describe_limits, memory_cost
from cudascope.model.sizes import format_size


def apply_limits(bench: Workbench, gpu: Gpu, limits: Limits) -> Outcome:
    assert gpu.ordinal is not None
    return bench.worker.run(Job(gpu.ordinal, limits), DEFAULT_TIMEOUT)


def crowding(gpu: Gpu | None, limits: Limits, held: Limits) -> str | None:
    """Returns a warning if raising the limits would take over half the free GPU memory, or None.

    `limits` has the new values, and `held` has those already applied or approved. Only the
    increases count.
    """
    # Only the increases count. With no `gpu`, check the first GPU, which programs use by default.
    raised = {key: n - held.get(key, 0) for key, n in limits.items() if n > held.get(key, 0)}
    if not raised or (gpu := gpu or next(iter(survey_machine().gpus), None)) is None:
        return None
    costs = {key: memory_cost(key, more, gpu) or 0 for key, more in raised.items()}
    cost, free = sum(costs.values()), read_usage(gpu).memory_free
    if free is None or cost <= free // 2:
        return None
    costly = describe_limits({key: limits[key] for key in costs if costs[key] > cost // 10})
    return (
        f"With {costly}, this takes about {format_size(cost)}: over half of the "
        f"{format_size(free)} that is free on a GPU that others may be using."
    )
