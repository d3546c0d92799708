"""Builds a launch to run or save, from a file or example name and command-line options."""

from msgspec.structs import replace

from cudascope.actions.devices import local_gpu
from cudascope.actions.launch.code import find_code
from cudascope.actions.launch.lookup import find_launch, known_launches, starting_shape, with_code
from cudascope.actions.launch.predict import Prediction, predict
from cudascope.actions.options import LaunchOptions, ProjectOptions, ShapeOptions
from cudascope.actions.settings import Notify, load_settings, trusted_flags, with_saved
from cudascope.actions.workbench import Workbench
from cudascope.model.hardware.gpu import Gpu
from cudascope.model.launches.launch import SOURCE_SUFFIXES, Launch
from cudascope.model.launches.limits import Limits
from cudascope.model.launches.shape import Shape
from cudascope.model.problems import BadInputError, ProblemError, UnavailableError


def prepare(bench: Workbench, target: str, options: LaunchOptions, notify: Notify) -> Prediction:
    """Finds the launch that `target` names, applies the options, and compiles and checks it."""
    launch = _named(target, options.project, notify, options.code)
    launch = replace(
        launch,
        kernel=options.kernel or launch.kernel,
        launch_bounds=options.launch_bounds or launch.launch_bounds,
        timeout=options.timeout or launch.timeout,
    )
    for argument in options.args:
        name, equals, value = argument.partition("=")
        if not (equals and value.strip()):
            raise BadInputError(f"--arg {argument}: write NAME=VALUE")
        launch = launch.with_argument(name.strip(), value)
    bench.worker.warm_up()
    try:
        gpu = local_gpu(options.device)
    except UnavailableError:
        # Bad input is reported in preference to "no GPU". A failed compile is not, since the code
        # may only need a newer GPU.
        try:
            _predict(bench, launch, options.shape, None)
        except ProblemError as problem:
            if isinstance(problem, BadInputError):
                raise
        raise
    return _predict(bench, launch, options.shape, gpu)


def launch_to_save(launch: Launch, target: str, given_limits: Limits) -> Launch:
    """Returns the launch as --save should store it.

    Its limits are those already saved for this launch, plus those on the command line.
    """
    if launch.source.bundled:
        raise BadInputError("--save is for your own kernels; an example is already saved")
    # Leave out the project-wide limits, so that this launch follows any later change to them.
    was = load_settings().launches.get(target)
    return replace(launch, limits=(was.limits if was else {}) | given_limits)


def _named(target: str, given: ProjectOptions, notify: Notify, code: str | None) -> Launch:
    """Returns the launch that `target` names: a saved launch, an example or a file.

    Flags and limits come from the command line, or else from cudascope.toml.
    """
    saved = load_settings()
    if launch := saved.launches.get(target):
        flags = given.flags or trusted_flags(launch.source.flags, trust=given.trust)
        launch = replace(launch, source=replace(launch.source, flags=flags))
        saved = replace(saved, limits=saved.limits | launch.limits)
        given = with_saved(given, saved, notify, compiles=False)
    else:
        # An example ignores cudascope.toml, so that it shows its failure in any project.
        if target not in known_launches():
            given = with_saved(
                given, saved, notify, compiles=(code or target).endswith(SOURCE_SUFFIXES)
            )
        launch = find_launch(target, given.flags)
    if code:
        launch = with_code(launch, code, given.flags)
    elif launch.capture == launch.source.path and given.flags:
        raise BadInputError("a capture's code is compiled already; give its source with --code")
    return replace(launch, limits=launch.limits | given.limits)


def _predict(bench: Workbench, launch: Launch, given: ShapeOptions, gpu: Gpu | None) -> Prediction:
    """Applies shape options such as --block to the launch, and then predicts its result."""
    shape = launch.shape
    if shape == Shape() and not launch.capture:
        shape = starting_shape(find_code(bench, launch, gpu)[1])
    return predict(bench, replace(launch, shape=given.applied_to(shape)), gpu)
