"""Runs `check` for a kernel in a file or folder, and `check --on` for several GPUs."""

from msgspec.structs import replace

from cudascope.actions.devices import target_gpu
from cudascope.actions.kernel.check import CheckOptions, judge_figures, require_one_kernel
from cudascope.actions.kernel.code import as_the_driver_compiles_it
from cudascope.actions.kernel.lookup import locate
from cudascope.actions.kernel.other_gpus import chosen_gpus, main_gpus, on_other_gpus
from cudascope.actions.kernel.verdict import Row, assess
from cudascope.actions.report.reading import read_report
from cudascope.actions.report.targets import Targets, resolve_targets
from cudascope.actions.settings import Notify
from cudascope.actions.workbench import Workbench
from cudascope.model.problems import BadInputError


def check_target(target: str, options: CheckOptions, notify: Notify) -> Row:
    """Says whether a launch of a kernel in `target` would be accepted on one GPU."""
    require_one_kernel(options)
    gpu, bench = target_gpu(options.gpu, options.device), Workbench(options.nvcc)
    targets, options = _resolve(target, options, notify)
    report = read_report(bench, targets, gpu.target if gpu else None)
    kernel = locate(bench, report, targets, options.kernel, gpu).kernel
    if gpu:
        kernel = as_the_driver_compiles_it(bench, kernel, gpu, options.driver)
    return assess(kernel, gpu, options.shape_for(kernel), given=options.conditions())


def check_on_several(options: CheckOptions, notify: Notify) -> list[Row]:
    """Judges the launch on each GPU that --on names, and returns a row for each."""
    require_one_kernel(options)
    if options.gpu is not None or options.device is not None:
        raise BadInputError("--on names the GPUs, so leave out --gpu and --device")
    gpus = chosen_gpus(options.on)
    if options.target is None:
        return [judge_figures(options, gpu) for gpu in gpus or main_gpus()]
    bench = Workbench(options.nvcc)
    targets, options = _resolve(options.target, options, notify)
    # Some code doesn't compile for every GPU, and the newest is the likeliest to accept it.
    newest = max(gpus or main_gpus(), key=lambda gpu: gpu.arch.number)
    report = read_report(bench, targets, newest.target)
    found = locate(bench, report, targets, options.kernel, None)
    shape, given = options.shape_for(found.kernel), options.conditions()
    return on_other_gpus(bench, found.kernel, found.beside, found.sources, shape, gpus, given=given)


def _resolve(target: str, options: CheckOptions, notify: Notify) -> tuple[Targets, CheckOptions]:
    """Finds the target's files, and adds the settings saved in cudascope.toml to the options."""
    targets, project = resolve_targets((target,), (), options.project, notify, ["stack"])
    return targets, replace(options, project=project)
