"""Keeps an up-to-date prediction of whether the Launch tab's launch will succeed."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from msgspec.structs import replace

from cudascope.actions.launch.arguments import Binding, bind, still_fitting
from cudascope.actions.launch.captured import ParametersChangedError
from cudascope.model.hardware.occupancy import own_block
from cudascope.model.kernels.parameters import Parameter
from cudascope.model.launches.arguments import Argument
from cudascope.model.launches.launch import Launch
from cudascope.model.problems import BadInputError, ProblemError
from cudascope.tui.latest_task import LatestTask
from cudascope.tui.panes.pane import Pane

if TYPE_CHECKING:
    from cudascope.actions.launch.contents import Contents
    from cudascope.actions.launch.predict import Prediction


class Forecast:
    def __init__(self, pane: Pane, changed: Callable[[], object]) -> None:
        self._pane, self._state, self._changed = pane, pane.state, changed
        self._task = LatestTask(pane)
        self.parameters: tuple[Parameter, ...] | None = None
        self.prediction: Prediction | None = None
        self.problem: str | None = None  # why there is no prediction
        self.parameters_changed = False  # the kernel's parameters differ from its capture's
        self.contents: Contents | None = None  # of the chosen launch's capture
        self._reading = LatestTask(pane)
        self._capture: str | None = None  # the path of the capture that was last predicted

    @property
    def pending(self) -> bool:
        return self._state.launch is not None and self.prediction is None and self.problem is None

    @property
    def binding(self) -> Binding | None:
        """Returns the kernel's parameters with their arguments, or None until they are known."""
        if (chosen := self._state.launch) and self.parameters is not None:
            with suppress(BadInputError):  # the prediction says why
                return bind(chosen, self.parameters)
            # Keep the fields on screen, so that the user can correct the wrong one.
            blank = dict.fromkeys((each.name for each in self.parameters), "")
            return Binding(self.parameters, blank | chosen.arguments)
        return None

    def refresh(self) -> None:
        """Reads the kernel's parameters and then predicts the launch, both in a thread."""
        chosen, gpu = self._state.launch, self._state.gpu
        if chosen and self._state.machine:
            # Imported here, because it would delay the first frame.
            from cudascope.actions.launch.predict import parameters_for

            self.prediction = None
            # Keep an outdated capture flagged until a prediction succeeds, so that C retakes it.
            if not (self.parameters_changed and chosen.capture == self._capture):
                self.problem, self.parameters_changed = None, False
            self._capture = chosen.capture
            self._task.submit(
                lambda: parameters_for(self._pane.bench, chosen, gpu),
                partial(self._signature_read, chosen),
                self._failed,
            )

    def note_launch_problem(self, problem: ProblemError) -> None:
        """Marks the capture outdated if a replay found that the kernel's parameters changed."""
        # A replay can notice the change before the prediction does, since the prediction waits for
        # the build.
        if isinstance(problem, ParametersChangedError):
            self._failed(problem)
            self.refresh()  # replaces any prediction of older code that is under way

    def _signature_read(self, chosen: Launch, parameters: tuple[Parameter, ...]) -> None:
        """Stores the kernel's parameters, and starts predicting the launch."""
        from cudascope.actions.launch.predict import predict  # would delay the first frame

        before, self.parameters, gpu = self.parameters, parameters, self._state.gpu
        if (now := self._state.launch) is None:
            return
        # If an edit changed the parameters, drop the arguments that no longer fit.
        settled = parameters == before or now.source.bundled
        kept = now if settled else still_fitting(now, parameters)
        if dropped := [name for name in now.arguments if name not in kept.arguments]:
            self._pane.tell(
                f"The kernel's parameters changed. Arguments dropped: {', '.join(dropped)}."
            )
            self._state.set_launch(kept)
            return
        self._task.submit(
            lambda: predict(self._pane.bench, chosen, gpu), self._predicted, self._failed
        )
        if chosen.capture:
            self._read_contents(chosen.capture, chosen)
        self._changed()

    def _read_contents(self, path: str, chosen: Launch) -> None:
        from cudascope.actions.launch.contents import contents_of  # would delay the first frame

        def read(contents: Contents) -> None:
            if (now := self._state.launch) and now.capture == path:
                self.contents = contents
                self._changed()

        arguments: list[Argument] = []
        with suppress(BadInputError):  # the prediction says why
            arguments = self.binding.arguments(chosen) if self.binding else []
        self._reading.submit(lambda: contents_of(path, arguments), read, self._failed)

    def _predicted(self, prediction: Prediction) -> None:
        state, block = self._state, own_block(prediction.kernel, prediction.gpu.arch)
        if state.block_is_open and prediction.launch == state.launch and block != state.shape.block:
            state.update(shape=replace(state.shape, block=block))  # this triggers a new prediction
            return
        self.prediction, self.problem, self.parameters_changed = prediction, None, False
        self._changed()

    def _failed(self, problem: ProblemError) -> None:
        self.problem = str(problem)
        self.parameters_changed = isinstance(problem, ParametersChangedError)
        self._changed()
