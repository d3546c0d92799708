"""Runs one compiled launch in the worker, with any limits, and with or without the probes."""

import re
from pathlib import Path

from msgspec.structs import replace

from cudascope.actions.launch.captured import capture_of, captured_memory
from cudascope.actions.launch.predict import Prediction
from cudascope.actions.limits import apply_limits
from cudascope.actions.workbench import Workbench
from cudascope.compiler.build import Build
from cudascope.compiler.prebuilt import possible_calls
from cudascope.compiler.ptx.variants import with_probes
from cudascope.model.hardware.gpu import Gpu
from cudascope.model.kernels.kernel import Behaviour, DeviceCall
from cudascope.model.launches.job import Call, Job, LoadableCode, Outcome, Reference
from cudascope.model.launches.limits import LIMITS, Limits
from cudascope.model.launches.shape import Shape
from cudascope.model.launches.trial import LOST_CAUSE_SECONDS
from cudascope.model.problems import BadInputError
from cudascope.readers.binaries.captures import read_blob
from cudascope.tuning.budget import Patience

_PROBED_SLOWDOWN = 4
_PTX_GLOBAL = re.compile(r"^(?:\.\w+\s+)?\.global\s[^=;\[]*?([\w$]+)\s*[=;\[]", re.M)


def other_processes(bench: Workbench, gpu: Gpu) -> int | None:
    """Counts the processes on the GPU besides the worker. Returns None if NVML can't say."""
    from cudascope.gpu.usage import read_processes  # loads cuda.bindings, which is slow

    # Subtract the worker instead of matching its pid: in a container, NVML's pids aren't ours.
    processes = read_processes(gpu)
    return len(processes) - bench.holds_gpu if processes else None


def device_calls_of(prediction: Prediction) -> tuple[DeviceCall, ...]:
    behaviour = prediction.kernel.behaviour
    return behaviour.device_calls if behaviour else possible_calls(prediction.build)


class Launcher:
    def __init__(
        self,
        bench: Workbench,
        prediction: Prediction,
        *,
        # Treat every probed launch as a trial, which may be stopped once a limit runs out.
        only_trials: bool = False,
    ) -> None:
        if prediction.build.cubin is None:
            raise BadInputError(
                f"{prediction.launch.source.path} calls device code in another file, "
                "so it can't be launched alone"
            )
        self._bench, self._prediction = bench, prediction
        self._held_limits: Limits = {}
        self._patience = Patience()
        self._timed_out = False
        self._only_trials = only_trials
        self.behaviour = prediction.kernel.behaviour or Behaviour()
        self.allocates = "malloc" in device_calls_of(prediction)

    @property
    def probed_build(self) -> Build | None:
        launch, capture = self._prediction.launch, capture_of(self._prediction.launch)
        if capture and capture.probed and launch.source.path == launch.capture:
            return replace(
                self._prediction.build, cubin=read_blob(Path(launch.capture), capture.probed)
            )
        needs_probes = self.behaviour.device_calls or self.behaviour.stack_hazards
        if not (needs_probes and self._prediction.build.module):
            return None
        probed = with_probes(self._prediction.build, self._prediction.gpu.arch)
        return probed if probed.cubin else None

    def __call__(
        self, limits: Limits, probed: bool, shape: Shape | None = None, *, compare: bool = False
    ) -> Outcome:
        """Launches the kernel once with `limits`, and with the probes if `probed` is set.

        With `compare`, a replay's output is checked against the captured output.
        """
        ready, call = self._prediction, self.call(probed)
        if compare and call.captured and call.captured.is_comparable:
            call = replace(call, captured=replace(call.captured, compare=True))
        assert ready.gpu.ordinal is not None
        is_trial = call.image.probed and (
            self._only_trials or self._timed_out or limits != ready.launch.limits
        )
        call = replace(call, shape=shape or call.shape, stop_on_loss=is_trial)
        timeout = ready.launch.timeout * (_PROBED_SLOWDOWN if probed else 1)
        # The kernel already timed out once. So wait only long enough to see a failed malloc, and
        # don't allow extra time for the probes.
        if self._timed_out:
            timeout = ready.launch.timeout + 2 * LOST_CAUSE_SECONDS
        if is_trial and self.allocates:
            timeout = self._patience.seconds(limits, timeout)
        outcome = self._bench.worker.run(Job(ready.gpu.ordinal, limits, call), timeout)
        if outcome.kernel_ms and outcome.counters and not outcome.counters.ran_out:
            self._patience.note_clean_run(outcome.granted, outcome.kernel_ms / 1000)
        self._timed_out |= outcome.timed_out and not probed
        self._held_limits = limits if outcome.completed else {}
        return outcome

    def repeat(self, count: int, reference: Reference | None = None) -> Outcome:
        """Launches once, and then times `count` warm launches.

        With `reference`, the kernel's output is either saved or compared with the saved output.
        """
        ready, module = self._prediction, self._prediction.build.module
        assert ready.gpu.ordinal is not None
        variables = tuple(_PTX_GLOBAL.findall(module.text)) if module else ()
        call = self.call(False)
        # Skip the captured variables, which are restored with the rest of the capture's memory.
        if call.captured:
            variables = tuple(set(variables) - set(call.captured.variables.values()))
        call = replace(call, repeat=count, variables=variables, reference=reference)
        job = Job(ready.gpu.ordinal, ready.launch.limits, call)
        return self._bench.worker.run(job, ready.launch.timeout)

    def call(self, probed: bool) -> Call:
        ready, plain = self._prediction, self._prediction.build
        built = (probed and self.probed_build) or plain
        assert built.cubin and ready.kernel.symbol
        image = LoadableCode(
            built.cubin,
            probed=built is not plain,
            keeps_state=plain.module is None or plain.module.has_variables,
            allocates=self.allocates,
        )
        call = Call(image, ready.kernel.symbol, ready.launch.shape, ready.arguments)
        if path := ready.launch.capture:
            memory = captured_memory(path, ready.binding.specs, ready.arguments, built.cubin)
            call = replace(call, captured=memory)
        return call

    def give_back_memory(self) -> None:
        """Frees GPU memory by lowering the limits to the user's values, after a rerun raised them.

        Limits that lock at first use stay raised until the next launch.
        """
        asked = self._prediction.launch.limits
        # Lowering a locked limit needs a fresh context, so leave those to the next launch.
        kept = {key: value for key, value in self._held_limits.items() if LIMITS[key].locks}
        if self._held_limits and self._held_limits != asked | kept:
            apply_limits(self._bench, self._prediction.gpu, asked | kept)
