"""Reads a failure's facts from the text around it: the call, framework, GPU and versions."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from cudascope.diagnosis.errors.codes import is_api_function
from cudascope.diagnosis.errors.facts import Facts, found_in, frameworks_in
from cudascope.diagnosis.errors.knowledge import causes, frameworks
from cudascope.diagnosis.pasted.launch_figures import LaunchFigures, launch_figures
from cudascope.diagnosis.pasted.named_gpus import gpu_named
from cudascope.diagnosis.pasted.reports import reports
from cudascope.diagnosis.pasted.scanner import TextPosition
from cudascope.diagnosis.pasted.symptom import Symptom
from cudascope.model.hardware.gpu import Gpu
from cudascope.model.hardware.versions import format_version, parse_driver
from cudascope.model.kernels.kernel import Kernel
from cudascope.model.launches.shape import Dim3
from cudascope.model.problems import BadInputError
from cudascope.model.sizes import exact_size

_FRAMES_BEFORE, _FRAMES_AFTER = 1500, 900  # characters: the inner frames of a traceback
_FUNCTION = re.compile(r"(?<![\w/-])cu(?:da)?[A-Z]\w+")
_CUPY_WRAPPER = re.compile(r"\.(runtime|driver)\.([a-z])(?=\w*[A-Z]|alloc|emcpy)")
# Matches a line that may belong to an error report, unlike a line such as "cudaMalloc ok".
_PART_OF_A_REPORT = re.compile(r"(?i)^\s|fail|error|returned")
_FRAME = re.compile(r"^[\s|=]*(?:\[[0-9]+\] |#[0-9]+ |Host Frame: ?|\S.*\.pyx\b).*", re.M)


class Given(Struct, frozen=True):
    """The GPU and block size that the user gave as options. They override the pasted text."""

    gpu: Gpu | None = None
    block: Dim3 | None = None


class Surroundings(Struct, frozen=True):
    """What is known from the pasted text as a whole, such as the kernels and GPUs that it names."""

    excerpt: str = ""  # its start and its end
    kernels: Sequence[Kernel] = ()
    gpus: Sequence[Gpu] = ()
    given: Given = Given()


class Context(Struct, frozen=True):
    """A failure's `Facts`, plus the kernels and the launch shape found in the same text."""

    facts: Facts
    vicinity: str  # the error's line and those next to it
    kernels: Sequence[Kernel]
    launch: LaunchFigures


def read_context(
    code: int | None,
    places: Sequence[TextPosition],
    symptoms: Sequence[Symptom],
    around: Surroundings,
) -> Context:
    """Gathers the facts about a failure from the pasted text.

    `places` says where in the text the failure appears: first the CUDA error, and then any tool's
    report about that error.
    """
    vicinity = "\n".join(_lines_at(each, before=1, after=2) for each in places)
    near = "\n".join(p.preceding[-_FRAMES_BEFORE:] + p.following[:_FRAMES_AFTER] for p in places)
    whole = "\n".join([*(each.preceding + each.following for each in places), around.excerpt])
    scopes = {"line": vicinity, "near": near or whole, "anywhere": whole}
    lowered = {scope: text.lower() for scope, text in scopes.items()}
    keys = [each.key for each in symptoms if each.key]
    signs = {
        word
        for scope, patterns in reports().signs.items()
        for word, pattern in patterns.items()
        if found_in(pattern, scopes[scope], lowered[scope])
    }
    figures = _figures(whole)
    launch = launch_figures(places[0].preceding, places[0].following) if places else LaunchFigures()
    if launch.certain and (launch.grid or launch.block):
        signs.add("launch")
    # The user's block size is certain. Keep the text's other figures only if they are too.
    if around.given.block:
        sure = launch if launch.certain else LaunchFigures(certain=True)
        launch = replace(sure, block=around.given.block)
    if call := _failing_call(places[0]) if places and code else None:
        signs.discard("launch")  # a known call is better evidence of a launch than figures are
    if launch.shared:
        figures["shared"] = exact_size(launch.shared)
    if around.kernels:  # whoever has the compiler's log has the source
        signs.add("author")
    # Prefer a card to a bare architecture. With several architectures, the GPU stays unknown.
    named = sorted(around.gpus, key=lambda gpu: gpu.sm_count is None)
    if is_mixed := len({each.arch.name for each in named}) > 1:
        signs.add("mixed-gpus")
    gpu = None if is_mixed else named[0] if named else gpu_named(figures.get("card", ""))
    stops_a_build = any(each.stops_a_build for each in symptoms) or any(
        causes()[key].build for key in keys
    )
    facts = Facts(
        code=code,
        phase="build" if stops_a_build and not places[1:] and not code else "run",
        call=call,
        frameworks=_frameworks_involved(near, whole),
        assertion=next((each.assertion for each in symptoms if each.assertion), None),
        gpu=around.given.gpu or gpu,
        signs=frozenset(signs.union(keys)),
        figures=figures,
    )
    return Context(facts, vicinity, around.kernels, launch)


def _lines_at(place: TextPosition, before: int, after: int) -> str:
    earlier, later = place.preceding.split("\n"), place.following.split("\n")
    return "\n".join(earlier[-1 - before :]) + "\n".join(later[: 1 + after])


def _failing_call(place: TextPosition) -> str | None:
    """Finds the CUDA function that returned the error, or None.

    It looks in the error's line, then in the lines next to it, then in nearby stack frames.
    """
    frames = [
        *_FRAME.findall(place.following[:_FRAMES_AFTER]),
        *reversed(_FRAME.findall(place.preceding[-_FRAMES_BEFORE:])),
    ]
    beside = filter(_PART_OF_A_REPORT.search, _lines_at(place, 1, 2).split("\n"))
    for text in (_lines_at(place, 0, 0), *beside, *frames):
        named: Iterable[str] = _FUNCTION.findall(_CUPY_WRAPPER.sub(_cuda_function_name, text))
        if call := next(filter(is_api_function, named), None):
            return call
    return None


def _cuda_function_name(wrapper: re.Match[str]) -> str:
    """A `re.sub` callback that turns a CuPy wrapper's name into the CUDA function's name.

    For example, `.runtime.deviceSetLimit` becomes `cudaDeviceSetLimit`.
    """
    return f" {'cuda' if wrapper[1] == 'runtime' else 'cu'}{wrapper[2].upper()}"


def _figures(text: str) -> dict[str, str]:
    found = {name: re.search(source, text, re.I) for name, source in reports().figures.items()}
    figures = {name: ".".join(filter(None, each.groups())) for name, each in found.items() if each}
    if "release" in figures:
        with suppress(BadInputError):
            figures.setdefault("driver", format_version(parse_driver(figures["release"])))
    return figures


def _frameworks_involved(near: str, whole: str) -> tuple[str, ...]:
    """Returns the keys of the frameworks, such as `pytorch`, that are involved in the failure.

    `near` is the text around the failure, and `whole` is the full log. Frameworks named in `near`
    are preferred, since the rest of the log may name unrelated ones.
    """
    named = frameworks_in(whole)
    # If no framework is named nearby, take the last, which is the most general: for example,
    # PyTorch and not one of its extensions.
    close = (frameworks_in(near) or named[-1:]) if near else named
    return tuple(key for key in named if key in close or frameworks()[key].application)
