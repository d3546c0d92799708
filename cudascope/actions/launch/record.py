"""Converts the worker's outcome for one launch into a `Run`."""

from msgspec.structs import replace

from cudascope.actions.launch.execute import device_calls_of
from cudascope.actions.launch.predict import Prediction
from cudascope.model.kernels.kernel import Kernel
from cudascope.model.launches.job import Outcome
from cudascope.model.launches.limits import Limits
from cudascope.model.launches.run import (
    FailedCall,
    LimitRecord,
    ProcessRecord,
    Run,
    SeenLaunch,
    Unobserved,
)

_CALLS = {"context": "cuCtxCreate", "allocate": "cuMemAlloc", "synchronize": "cuCtxSynchronize"}
_NO_PROBES = "A binary has no probes; tune its .cu or .ptx file, or its whole program."


def record_of(
    ready: Prediction, limits: Limits, outcome: Outcome, counted: Outcome | None = None
) -> Run:
    """Converts a launch's `outcome` into a `Run`, the record that diagnosis works on.

    `counted` is the outcome of a rerun with probes, if there was one.
    """
    counted = counted or outcome
    counters, module = counted.counters, ready.build.module
    seen = SeenLaunch(ready.kernel, ready.launch.shape, number=1)
    was_stopped = outcome.timed_out or outcome.cut_short
    has_run = outcome.completed or outcome.faulted or was_stopped
    call = FailedCall(outcome.code, _CALLS.get(outcome.stage or "", ""))
    if outcome.timed_out:
        seen = replace(seen, seconds=ready.launch.timeout)
    # If only the probed rerun faulted, its counts cover just part of the launch.
    is_all_counted = counters is not None and (outcome.faulted or not counted.faulted)
    # Without a count, use the output's size as a bound: each printf prints at least a character.
    printfs = counters.printfs if counters and is_all_counted else outcome.output.size
    unseen = set() if is_all_counted else set(device_calls_of(ready)) - {"printf"}
    process = ProcessRecord(
        gpu=None if outcome.stage == "context" else ready.gpu,
        limits=_limits_of(outcome),
        launches=int(has_run),
        refusals=(replace(seen, code=outcome.code),) if outcome.stage in ("load", "launch") else (),
        failed_calls=(
            (replace(call, ended_the_run=True),) if outcome.stage in ("context", "allocate") else ()
        ),
        fault=call if outcome.faulted else None,
        stopped=outcome.timed_out,
        suspects=(seen,) if outcome.faulted or outcome.timed_out else (),
        counters=counters,
        most_printfs_between_syncs=printfs,
        prints_strings=bool(counters and module and module.prints_strings),
        unobserved=Unobserved(
            calls=frozenset(unseen if has_run else ()),
            why_unprobed=None if module else _NO_PROBES,
            stack_depth=has_run and not (counters and counters.stack_top),
        ),
    )
    return Run(
        limits,
        None if was_stopped else 0,
        (process,),
        (ready.kernel, *children_of(ready)),
        outcome.output,
        wrong_results=tuple(f"{b.name}{b.first_wrong}" for b in outcome.buffers if b.wrong),
    )


def _limits_of(outcome: Outcome) -> LimitRecord:
    readings = outcome.limits.items()
    # Reading a limit that the GPU lacks also gives an error. So errors count as refusals only if
    # the launch failed while setting limits.
    errors = {key: each.error for key, each in readings if each.error}
    return LimitRecord(
        granted=outcome.granted,
        defaults={key: each.default for key, each in readings if each.default is not None},
        refused=errors if outcome.stage == "limit" else {},
        free_memory=outcome.free_memory,
    )


def children_of(ready: Prediction) -> list[Kernel]:
    """Returns the kernels that this kernel may launch from the device. Empty if there is no PTX."""
    module, symbol = ready.build.module, ready.kernel.symbol
    reached = module.reach(symbol, children=True) if module and symbol else set()
    return [kernel for kernel in ready.build.report.kernels if kernel.symbol in reached]
