"""Lets `investigate` rerun one kernel's launch with probes and other limits."""

from collections.abc import Callable

from msgspec.structs import replace

from cudascope.actions.launch.captured import launch_of_capture
from cudascope.actions.launch.code import with_behaviour
from cudascope.actions.launch.execute import Launcher, device_calls_of
from cudascope.actions.launch.predict import Prediction
from cudascope.actions.launch.record import children_of, record_of
from cudascope.actions.launch.replay import require_faithful
from cudascope.actions.workbench import Workbench
from cudascope.diagnosis.runs import extern_shared
from cudascope.diagnosis.runs.background import Background
from cudascope.model.codes import ASSERTION
from cudascope.model.finding import Fix
from cudascope.model.kernels.names import short_name
from cudascope.model.launches.arguments import Buffer
from cudascope.model.launches.job import Outcome
from cudascope.model.launches.launch import Launch
from cudascope.model.launches.limits import LIMITS, Limits, describe_limits
from cudascope.model.launches.program import join_command
from cudascope.model.launches.run import Run
from cudascope.model.launches.shape import Shape, format_dim3
from cudascope.model.launches.trial import Search
from cudascope.model.sizes import format_size

SANITIZE_IT = "Let compute-sanitizer name the thread, the address and the line."
_CDP2_PREFIX = "__cudaCDP2"  # starts function names in the current device runtime (CDP2)


class KernelSubject:
    """Runs and reruns one kernel's launch. Calls `announce` with a description of each rerun."""

    program = None

    def __init__(
        self,
        bench: Workbench,
        ready: Prediction,
        announce: Callable[[str], object] = lambda _: None,
        *,
        only_trials: bool = False,
    ) -> None:
        require_faithful(bench, ready)
        self._ready, self._announce = ready, announce
        self._launcher = Launcher(bench, ready, only_trials=only_trials)
        self._own_outcome: Outcome | None = None

    def launch_as_built(self) -> Outcome:
        """Launches with the user's limits and no probes. Later calls return the same outcome."""
        if self._own_outcome is None:
            self._own_outcome = self._launcher(self._ready.launch.limits, False, compare=True)
        return self._own_outcome

    def first_run(self) -> Run:
        """Launches with the user's limits, and returns the result as a `Run`.

        If probes could reveal more, a second launch collects their counts.
        """
        asked, plain = self._ready.launch.limits, self.launch_as_built()
        if not self._is_worth_counting(plain):
            return self._record(asked, plain)
        self._announce("counting with probes")
        counted = self._launcher(asked, True)
        if plain.timed_out and not (counted.counters and counted.counters.ran_out):
            return self._record(asked, plain)
        return self._record(asked, plain, counted)

    def rerun(self, limits: Limits) -> Run:
        asked = self._ready.launch.limits
        raised = describe_limits({key: n for key, n in limits.items() if n != asked.get(key)})
        self._announce(f"trying {raised}" if raised else "counting with probes")
        return self._record(limits, self._launcher(limits, self._launcher.probed_build is not None))

    def conclude(self, first: Run, found: Search, trials_left: int) -> Background:
        ready, shape = self._ready, self._ready.launch.shape
        self._launcher.give_back_memory()
        fault, roomier = first.processes[0].fault, None
        if fault and fault.code != ASSERTION and found.status == "not-a-limit":
            shapes = extern_shared.roomier_shapes(ready.kernel, shape, ready.gpu.arch)
            roomier = next(filter(self._passes_with, shapes[: max(0, trials_left)]), None)
        name, longer = short_name(ready.kernel.symbol or ""), ready.launch.timeout * 10
        return Background(
            more_time=Fix("If it is only slow, allow it more time.", f"--timeout {longer:g}"),
            refusal=tuple(ready.verdict.findings),
            warnings=tuple(extern_shared.unsized_findings(name, ready.kernel, shape)),
            doubts=() if ready.launch.capture else _short_buffer_warnings(ready),
            locate=_sanitizer_step(ready.launch),
            nesting=tuple(nesting_facts(ready, first.granted)),
            roomier=roomier,
        )

    def _is_worth_counting(self, plain: Outcome) -> bool:
        # A timeout may mean a full heap: malloc gets very slow, and a kernel may retry for ever.
        may_be_starving = plain.timed_out and self._launcher.allocates
        if not (plain.completed or plain.faulted or may_be_starving):
            return False
        # After a likely stack overflow, a rerun at the same limits would only fault again and cost
        # a new worker. A later trial with a larger stack measures the depth better.
        can_lose_work = bool(set(device_calls_of(self._ready)) - {"printf"})
        if plain.faulted and self._ready.kernel.unbounded_stack and not can_lose_work:
            return False
        return self._launcher.probed_build is not None

    def _record(self, limits: Limits, outcome: Outcome, counted: Outcome | None = None) -> Run:
        if outcome.faulted and self._ready.build.module is None:
            self._ready = replace(
                self._ready, kernel=with_behaviour(self._ready.build, self._ready.kernel)
            )
        return record_of(self._ready, limits, outcome, counted)

    def _passes_with(self, shape: Shape) -> bool:
        self._announce(f"trying {format_size(shape.dynamic_shared)} of dynamic shared memory")
        return self._launcher(self._ready.launch.limits, False, shape).completed


def _sanitizer_step(launch: Launch) -> Fix | None:
    """Returns a `Fix` that suggests replaying this capture, with its edits, under --sanitize.

    Returns None if the launch is not from a capture.
    """
    if launch.capture is None:
        return None
    own, source, shape = launch_of_capture(launch.capture), launch.source, launch.shape
    options = {
        "--code": source.path != launch.capture and source.path,
        "--nvcc-flags": source.flags,
        "--launch-bounds": launch.launch_bounds,
        "--grid": shape.grid != own.shape.grid and format_dim3(shape.grid),
        "--block": shape.block != own.shape.block and format_dim3(shape.block),
        "--cluster": shape.cluster != own.shape.cluster
        and shape.cluster
        and format_dim3(shape.cluster),
        "--dynamic-shared": shape.dynamic_shared != own.shape.dynamic_shared
        and str(shape.dynamic_shared),
        **{LIMITS[key].flag: n for key, n in launch.limits.items() if n != own.limits.get(key)},
    }
    edits = [f"{option}={value}" for option, value in options.items() if value]
    if shape.opt_in != own.shape.opt_in:
        edits.append("--opt-in" if shape.opt_in else "--no-opt-in")
    if shape.cooperative != own.shape.cooperative:
        edits.append("--cooperative" if shape.cooperative else "--no-cooperative")
    edits += [f"--arg={name}={value}" for name, value in launch.arguments.items()]
    return Fix(
        SANITIZE_IT, join_command(["cudascope", "launch", launch.capture, *edits, "--sanitize"])
    )


def _short_buffer_warnings(ready: Prediction) -> tuple[str, ...]:
    """Returns a warning that names the buffers that may be too short, or an empty tuple."""
    threads = ready.launch.shape.blocks * ready.launch.shape.block_threads
    given = [each for each in ready.arguments if isinstance(each, Buffer)]
    # Suspect every buffer, unless it has an element for each thread and known expected contents.
    buffers = [each for each in given if each.expect is None or each.length < threads]
    if not buffers:
        return ()
    sizes = ", ".join(f"{buffer.name} has {buffer.length:,}" for buffer in buffers)
    return (f"A buffer given here may be too short: {sizes} elements, for {threads:,} threads.",)


def nesting_facts(ready: Prediction, granted: Limits) -> list[str]:
    """Returns sentences that tell the user how deeply child launches can nest.

    The list is empty unless the kernel's child grids also launch grids.
    """
    module = ready.build.module
    behaviours = (each.behaviour for each in children_of(ready))
    nests = any(each and "launch" in each.device_calls for each in behaviours)
    if module is None or not nests or "pending" not in granted:
        return []
    if _CDP2_PREFIX not in module.text:
        return ["This code uses the old device runtime (CDP1), which nests at most 24 levels."]
    pending = granted["pending"]
    return [
        "The limit is on pending grids, not on depth: a grid is pending until its children end. "
        f"With {pending:,}, a single chain fits {pending + 1:,} levels, and a tree far fewer.",
        "The limit of 24 levels belongs to the old device runtime (CDP1). This code uses CDP2.",
    ]
