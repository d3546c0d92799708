"""Judges one launch on several GPUs."""

from collections.abc import Sequence

from cudascope.actions.kernel.code import as_the_driver_compiles_it, source_of
from cudascope.actions.kernel.lookup import builds_of
from cudascope.actions.kernel.verdict import Row, assess, shape_for
from cudascope.actions.workbench import Workbench
from cudascope.compiler.build import Build, build, choose_compiler, nearest_supported
from cudascope.diagnosis.rules.judge import Verdict
from cudascope.model.finding import Finding
from cudascope.model.hardware.catalogue import find_gpu, gpu_of_arch
from cudascope.model.hardware.compatibility import kernels_for
from cudascope.model.hardware.gpu import Gpu
from cudascope.model.kernels.kernel import Kernel
from cudascope.model.launches.conditions import USUAL, Conditions
from cudascope.model.launches.launch import Source
from cudascope.model.launches.shape import Shape
from cudascope.system.parallel import in_parallel

ALL = "all"

# One for each generation of data-centre and desktop cards.
_MAIN_ARCHITECTURES = (60, 61, 70, 75, 80, 86, 89, 90, 100, 120)


def chosen_gpus(names: Sequence[str]) -> list[Gpu]:
    """Returns the GPUs given to `--on`. The name "all" stands for one GPU of each generation.

    If "all" is the only name, it returns an empty list, which tells `on_other_gpus` to choose.
    """
    named = [find_gpu(name) for name in dict.fromkeys(names) if name.lower() != ALL]
    return named + main_gpus() if named and ALL in map(str.lower, names) else named


def on_other_gpus(
    bench: Workbench,
    kernel: Kernel,
    kernels: Sequence[Kernel],
    sources: Sequence[Source],
    shape: Shape,
    gpus: Sequence[Gpu] = (),
    also: Gpu | None = None,
    given: Conditions = USUAL,
) -> list[Row]:
    """Judges a launch on several GPUs, and returns a row for each.

    By default, `gpus` has one GPU for each architecture that the kernel was built for. If the user
    opened the kernel's source file, the default covers every generation that the compiler supports
    too. `also` is one more GPU to include in the default list.
    """
    builds, shape = builds_of(kernel, kernels), shape_for(kernel, None, shape)
    targets = [gpu for each in builds if (gpu := gpu_of_arch(each.arch))]
    failures: dict[str, Finding] = {}
    # Only a source that the user opened is compiled. A build's kernel is judged as it was built.
    if (source := source_of(kernel, sources)) and source.path == kernel.origin:
        # Bypass the workbench, whose lock on each file would make these compiles run one at a time.
        compiler = choose_compiler(source, bench.nvcc)
        asked = [*(gpus or main_gpus()), *filter(None, [also])]
        wanted = [gpu for gpu in asked if gpu.arch.number in compiler.architectures]
        have = {gpu.arch.name for gpu in targets}
        lacking = (gpu for gpu in gpus or wanted if gpu.arch.name not in have)
        arch_for = {gpu.target: nearest_supported(compiler, gpu.target) for gpu in lacking}
        missing = sorted(set(arch_for.values()))
        for built in in_parallel(lambda arch: build(source, arch, compiler), missing):
            if not built.failed and (found := built.kernel(kernel.symbol)):
                builds.append(found)
            else:
                served = (target for target, arch in arch_for.items() if arch == built.arch)
                failures |= dict.fromkeys(served, _failure(built))
        targets += wanted
    if not gpus:
        by_number = {gpu.arch.number: gpu for gpu in targets or main_gpus()}
        if also:
            by_number[also.arch.number] = also
        gpus = [by_number[number] for number in sorted(by_number)]

    def row(gpu: Gpu) -> Row:
        if failure := failures.get(gpu.target):
            verdict = Verdict(False, None, None, None, (failure,))
            return Row(Kernel(kernel.symbol), gpu, shape, verdict, {})
        nearest = kernels_for(builds, gpu.arch)[0]
        loaded = as_the_driver_compiles_it(bench, nearest, gpu, given.driver)
        return assess(loaded, gpu, shape, given=given)

    return in_parallel(row, gpus)


def main_gpus() -> list[Gpu]:
    return [find_gpu(f"sm_{number}") for number in _MAIN_ARCHITECTURES]


def _failure(built: Build) -> Finding:
    """Returns a finding that says why the kernel did not compile for a GPU."""
    errors = [error.message for error in built.report.errors]
    why = errors[0] if errors else "The kernel is left out when the file is compiled for it."
    return Finding("architecture", "proved", f"It does not compile for this GPU. {why}")
