"""Compiles a launch, binds its arguments, and predicts the driver's answer. Needs no GPU."""

from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from cudascope.actions.kernel.verdict import assess
from cudascope.actions.launch.arguments import Binding, bind
from cudascope.actions.launch.captured import (
    ParametersChangedError,
    capture_of,
    captured_parameters,
)
from cudascope.actions.launch.code import find_code, with_behaviour, with_bounds
from cudascope.actions.workbench import Workbench
from cudascope.compiler.build import Build
from cudascope.compiler.flags import Flags
from cudascope.compiler.signatures import parameters_of, sizes_of
from cudascope.diagnosis.rules.judge import Verdict
from cudascope.model.finding import Change, Finding, Fix
from cudascope.model.hardware.catalogue import find_gpu
from cudascope.model.hardware.compatibility import Fit, fit, stands_in
from cudascope.model.hardware.gpu import Gpu
from cudascope.model.kernels.kernel import Kernel
from cudascope.model.kernels.names import fit_name, full_name, short_name
from cudascope.model.kernels.parameters import Parameter, listed_parameters
from cudascope.model.launches.arguments import Argument
from cudascope.model.launches.capture import Capture
from cudascope.model.launches.conditions import Binary, Code
from cudascope.model.launches.launch import Launch
from cudascope.model.problems import BadInputError, ProblemError
from cudascope.readers.binaries import is_binary
from cudascope.readers.binaries.offers import toolkit_of


class Prediction(Struct, frozen=True):
    """A compiled launch with its arguments, and a verdict on whether the driver will accept it."""

    launch: Launch
    gpu: Gpu
    build: Build
    kernel: Kernel
    binding: Binding
    arguments: list[Argument]
    verdict: Verdict


def predict(bench: Workbench, launch: Launch, gpu: Gpu | None) -> Prediction:
    """Compiles the kernel, binds its arguments, and applies the launch rules."""
    capture = capture_of(launch)
    built, kernel = (
        _code_for(bench, launch, gpu, capture) if capture else find_code(bench, launch, gpu)
    )
    gpu = gpu or find_gpu(built.arch)
    parameters = captured_parameters(capture) if capture else _parameters(launch, built, kernel)
    binding = bind(launch, parameters)
    arguments = binding.arguments(launch)
    built, kernel = with_bounds(built, kernel, launch.launch_bounds)
    kernel = replace(kernel, binary=_loaded(built, kernel, gpu))
    verdict = assess(kernel, gpu, launch.shape).verdict
    findings = tuple(_with_costs(finding, bench, launch, gpu) for finding in verdict.findings)
    verdict = replace(verdict, findings=findings)
    return Prediction(launch, gpu, built, kernel, binding, arguments, verdict)


def _code_for(
    bench: Workbench, launch: Launch, gpu: Gpu | None, capture: Capture
) -> tuple[Build, Kernel]:
    """Finds the code for replaying a capture, and returns (build, kernel).

    Raises if the kernel's parameters have changed since the capture.
    """
    try:
        built, kernel = find_code(bench, launch, gpu)
    except BadInputError as missing:
        # Retry without the parameter list. If that finds the kernel, its parameters have changed.
        try:
            built, kernel = find_code(
                bench, replace(launch, kernel=short_name(capture.symbol)), gpu
            )
        except BadInputError:
            raise missing from None
    types = (listed_parameters(full_name(each)) for each in (kernel.symbol, capture.symbol))
    sizes = tuple(size for _, size in capture.places)
    if len(set(map(tuple, types)) - {()}) > 1 or sizes_of(built, kernel.symbol or "") != sizes:
        raise ParametersChangedError(f"The parameters of {fit_name(kernel.symbol)} have changed")
    return built, with_behaviour(built, kernel)


def _loaded(built: Build, kernel: Kernel, gpu: Gpu) -> Binary | None:
    """Describes the build's cubin, so that the launch rules can check that `gpu` can load it.

    Returns None if the compiler doesn't support `gpu`. The rules then skip that check.
    """
    from_embedded_ptx = built.module is not None and is_binary(Path(built.source.path))
    # In these cases the cubin is for another architecture, and only estimates the kernel's figures.
    if stands_in(kernel, gpu.arch) or (
        from_embedded_ptx and fit(built.arch, gpu.arch) is Fit.NEVER
    ):
        return None
    code = Code("cubin", built.arch, cuda=toolkit_of(built.cubin or b""))
    return Binary(Path(built.source.path).name, (code,), uses_runtime=False)


def parameters_for(bench: Workbench, launch: Launch, gpu: Gpu | None) -> tuple[Parameter, ...]:
    if capture := capture_of(launch):
        return captured_parameters(capture)
    return _parameters(launch, *find_code(bench, launch, gpu))


def _parameters(launch: Launch, built: Build, kernel: Kernel) -> tuple[Parameter, ...]:
    assert kernel.symbol is not None
    if not launch.source.bundled:
        return parameters_of(built, kernel.symbol)
    sizes = sizes_of(built, kernel.symbol)
    if len(sizes) != len(launch.arguments):
        raise BadInputError(f"the kernel takes {len(sizes)} arguments, not {len(launch.arguments)}")
    return tuple(map(Parameter, launch.arguments, sizes))


def apply_change(launch: Launch, change: Change) -> Launch:
    """Returns a copy of `launch` with a suggested fix applied.

    `change` may set the shape, the limits, the launch bounds or a register cap.
    """
    source = launch.source
    if change.register_cap is not None:
        flags = Flags.parse(source.flags).setting("-maxrregcount", str(change.register_cap))
        source = replace(source, flags=str(flags))
    return replace(
        launch,
        source=source,
        shape=change.shape or launch.shape,
        limits=launch.limits | change.limits,
        launch_bounds=change.launch_bounds or launch.launch_bounds,
    )


def _with_costs(finding: Finding, bench: Workbench, launch: Launch, gpu: Gpu) -> Finding:
    """Returns a copy of `finding`, with each fix's cost in registers and spills added to its text.

    For example: "It then uses 64 registers per thread, and spills 24 bytes." Only a fix that sets
    launch bounds or a register cap has such a cost.
    """

    def costed(fix: Fix) -> Fix:
        if fix.change is None or not (fix.change.launch_bounds or fix.change.register_cap):
            return fix
        if is_binary(Path(launch.source.path)):
            # Drop the automatic change, since only the user's own build can recompile a binary.
            return Fix(fix.summary, fix.code)
        changed = apply_change(launch, fix.change)
        try:
            _, kernel = with_bounds(*find_code(bench, changed, gpu), changed.launch_bounds)
        except ProblemError:
            return Fix(f"{fix.summary} As the code stands, that does not compile.", fix.code)
        spills = f"{kernel.spill_stores:,} bytes" if kernel.spill_stores else "nothing"
        return replace(
            fix,
            summary=f"{fix.summary} "
            f"It then uses {kernel.registers} registers per thread, and spills {spills}.",
        )

    return replace(finding, fixes=tuple(map(costed, finding.fixes)))
