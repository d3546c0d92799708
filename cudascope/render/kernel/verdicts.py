"""Puts the verdict of the launch rules into words, for one kernel and one shape."""

from collections.abc import Sequence

from rich.console import Group, RenderableType
from rich.text import Text

from cudascope.actions.kernel.verdict import Row
from cudascope.diagnosis.rules.block import BLOCK_OF_ONE
from cudascope.diagnosis.rules.case import Case
from cudascope.diagnosis.rules.judge import ASSUMED_FINE, Verdict
from cudascope.diagnosis.rules.loading import UNLISTED_RELEASE, open_to_driver
from cudascope.diagnosis.rules.stack import stack_of
from cudascope.model.codes import error_label
from cudascope.model.hardware.catalogue import variants_of
from cudascope.model.hardware.compatibility import (
    ORIN_JOINS_FAMILY,
    chosen_code,
    how_it_runs,
    how_to_build,
    stands_in,
)
from cudascope.model.hardware.gpu import plain_arch
from cudascope.model.hardware.occupancy import Occupancy
from cudascope.model.hardware.versions import format_version
from cudascope.model.launches.limits import LIMITS
from cudascope.model.launches.shape import describe_dim3
from cudascope.model.sizes import exact_size, format_size
from cudascope.render.findings import render_findings
from cudascope.render.kernel.columns import verdict_mark
from cudascope.render.words import counted

_LIMITER_WORDS = {"blocks": "blocks per SM", "warps": "warps per SM"}
_NOT_LOADED = {"architecture", "driver-version"}
_WHATEVER_THE_BLOCK = {*_NOT_LOADED, "parameter-size", "stack-memory"}

UNKNOWN_BOUNDS = "Launch bounds are unknown, and may allow only smaller blocks."
AWAITS_LINK = "Linking can add registers and shared memory. Check the linked program."
_UNKNOWN = {
    "architecture": "whether it has code for this GPU is unknown",
    "registers": "its final register count is unknown",
    "shared-memory": "its shared memory is unknown",
    "stack-memory": "the stack may not fit in GPU memory",
    "cluster-size": "the cluster may not fit",
    "cooperative-grid": "the grid may not fit on the GPU at once",
    UNLISTED_RELEASE: "the driver may be too old",
    BLOCK_OF_ONE: "this driver may refuse a block of 1 in place of the required one",
}


def describe_occupancy(found: Occupancy) -> str:
    blocks = f"{counted(found.blocks_per_sm, 'block')} per SM"
    limiters = " and ".join(_LIMITER_WORDS.get(each, each) for each in found.limiters)
    return f"{found.fraction:.0%} occupancy, " + (
        f"limited by {limiters}" if found.fraction < 1 else blocks
    )


def describe_refusal(verdict: Verdict) -> str:
    errors = [error_label(code) for code in (verdict.code, verdict.code_before_cuda_13) if code]
    return ", or ".join(errors) + (" before CUDA 13" if verdict.code_before_cuda_13 else "")


def describe_verdict(verdict: Verdict, *, with_occupancy: bool = True) -> str:
    if verdict.launchable:
        found = verdict.occupancy if with_occupancy else None
        return f"would launch at {describe_occupancy(found)}" if found else "would launch"
    if verdict.launchable is None:
        deciding = (each for each in verdict.unchecked if each not in ASSUMED_FINE)
        reasons = (_UNKNOWN.get(each, f"its {each} is unknown") for each in deciding)
        return f"can't be checked, because {' and '.join(reasons)}"
    if not verdict.code:
        return "would not compile"
    return f"would fail with {describe_refusal(verdict)}"


def verdict_line(row: Row) -> Text:
    on = f" on {row.gpu.name.removeprefix('NVIDIA ')}" if row.gpu else ""
    said, use = describe_verdict(row.verdict), row.kernel.use
    if use and use.shape and row.gpu is use.gpu and not use.is_old:  # a real launch
        said = said.replace("would launch", "launched").replace("would fail", "failed")
    block = f" Block {describe_dim3(row.shape.block)}{on} {said}."
    return Text.assemble(verdict_mark(row.verdict.launchable), block)


def caveats(row: Row) -> list[str]:
    """Returns sentences that say what the row's verdict assumes or could not check."""
    said = []
    arch = row.kernel.arch
    if row.kernel.use and row.kernel.use.from_ptx:
        said.append(
            f"The driver compiled it from PTX, and these are its figures. To skip that step, "
            f"build it for {row.kernel.use.gpu.arch.name}."
        )
    elif row.gpu and arch and plain_arch(arch) != row.gpu.arch.name:
        said.append(f"The figures were compiled for {arch}, not {row.gpu.arch.name}.")
    if row.gpu and (own := Case(row.kernel, row.gpu, row.shape, "").block) != row.shape.block:
        said.append(f"A block of 1 stands for the kernel's own {describe_dim3(own)} threads.")
    if row.kernel.awaits_link and row.verdict.launchable is not False:
        said.append(AWAITS_LINK)
    if row.verdict.launchable is not False and "launch-bounds" in row.verdict.unchecked:
        said.append(UNKNOWN_BOUNDS + ("" if row.kernel.symbol else " Give --launch-bounds."))
    if row.verdict.launchable and "driver-version" in row.verdict.unchecked:
        hint = "" if row.conditions.driver else "; name it with check --driver"
        said.append(f"Whether the driver is new enough is unknown{hint}.")
    if UNLISTED_RELEASE in row.verdict.unchecked and row.conditions.driver:
        said.append(
            f"That driver supports at least CUDA {format_version(row.conditions.driver)}, and this "
            "code needs a later one. Give --driver the CUDA version that nvidia-smi shows."
        )
    if row.verdict.launchable is None and _needs_driver_version(row):
        said.append(
            f"It loads only with a driver for CUDA {format_version(ORIN_JOINS_FAMILY)} or later; "
            "name yours with check --driver."
        )
    if row.verdict.launchable is None and not row.kernel.symbol and row.kernel.registers is None:
        said.append("Give the kernel's --registers and --shared, or its file.")
    if "stack-memory" in row.verdict.unchecked:
        bare = row.gpu and row.gpu.memory is None
        said.append(
            "Whether a stack this large fits depends on the card; name one with --gpu."
            if bare
            else "This stack only just fits GPU memory, if at all. Launch it to find out."
        )
    if row.verdict.launchable is None and row.gpu and (variants := variants_of(row.gpu)):
        said.append(f"{row.gpu.name} may be the {' or the '.join(each.name for each in variants)}.")
    if "cluster-size" in row.verdict.unchecked:
        said.append("Only cudaOccupancyMaxPotentialClusterSize tells this GPU's largest cluster.")
    return said


def _needs_driver_version(row: Row) -> bool:
    """Whether the verdict depends on the driver's version, and that version is unknown."""
    binary, driver = row.conditions.binary, row.conditions.driver
    return bool(row.gpu and binary and not driver and open_to_driver(binary, row.gpu.arch))


def _causes(row: Row) -> set[str]:
    return {finding.cause for finding in row.verdict.findings}


def _stack_note(row: Row) -> str | None:
    size, reserved = stack_of(row.kernel, row.conditions), row.verdict.stack_memory
    explained = "stack-memory" in _causes(row)
    if reserved is None or explained or size == LIMITS["stack"].usual_default:
        return None
    return (
        f"A stack of {exact_size(size)} per thread reserves {format_size(reserved)} of GPU memory."
    )


def _cooperative_note(row: Row) -> str | None:
    found = row.verdict.occupancy
    if not (row.shape.cooperative and row.verdict.launchable and found and row.gpu):
        return None
    if row.gpu.sm_count is None:
        return f"A cooperative grid can have at most {found.blocks_per_sm} blocks per SM."
    return f"A cooperative grid can have at most {found.blocks_per_sm * row.gpu.sm_count:,} blocks."


def code_note(row: Row) -> str | None:
    """Returns a note on which cubin or PTX the row's GPU would load for the kernel, or None.

    If the figures are estimates from another architecture, the note says how to compile for this
    GPU instead.
    """
    binary = row.conditions.binary
    if row.gpu is None:
        return None
    # The kernel was compiled for sm_75 in place of this older GPU, so its figures are estimates.
    if stands_in(row.kernel, row.gpu.arch) and binary is None:
        return (
            f"For its own figures, compile it for {row.gpu.arch.name}. {how_to_build(row.gpu.arch)}"
        )
    if binary is None:
        return how_it_runs(row.kernel.arch, row.gpu.arch)
    code = chosen_code(binary.code, row.gpu.arch, row.conditions.driver)
    if code is None or _NOT_LOADED & _causes(row):
        return None
    said = f"From {binary.name} the driver loads {code.label}"
    if code.kind == "ptx":
        said += " and JIT-compiles it, so the figures may differ"
    if code.cuda and row.conditions.driver is None:
        needs = code.cuda if code.kind == "ptx" else (code.cuda[0], 0)
        said += f". That needs a driver for CUDA {format_version(needs)} or later"
    return f"{said}."


def render_check(row: Row) -> RenderableType:
    """Draws what `check` prints: the verdict, with notes on the code, the stack and the grid."""
    notes = [code_note(row), _stack_note(row), _cooperative_note(row)]
    return render_verdict(row, list(filter(None, notes)))


def render_verdict(row: Row, notes: Sequence[str] = ()) -> RenderableType:
    parts: list[RenderableType] = [verdict_line(row)]
    most = None if "registers" in row.verdict.unchecked else row.verdict.max_threads
    if most is not None and not _WHATEVER_THE_BLOCK & _causes(row):
        parts.append(Text(f"The largest block that launches is {most:,} threads."))
    parts += map(Text, notes)
    parts += [Text(caveat, "dim") for caveat in caveats(row)]
    if row.verdict.findings:
        parts += [Text(), render_findings(row.verdict.findings)]
    return Group(*parts)
