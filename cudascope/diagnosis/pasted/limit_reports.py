"""Reads the messages in which a framework or the driver says that a limit was exceeded.

Each message's entry in reports.toml has a pattern, and names a function in READERS. The function
turns a match into a Symptom, or returns None if the match is not a failure.
"""

from collections.abc import Iterable

from msgspec.structs import replace

from cudascope.diagnosis.errors.ranking import CAUSE_KEYS
from cudascope.diagnosis.pasted.patterns import Spot
from cudascope.diagnosis.pasted.reports import Wording
from cudascope.diagnosis.pasted.symptom import REFUSALS, Symptom, proved
from cudascope.diagnosis.rules.block import ANY_BLOCK_SIZE, over_block_limit, register_shortage
from cudascope.diagnosis.rules.geometry import over_axis_limit
from cudascope.model.finding import Finding, Fix, Step
from cudascope.model.hardware.architectures import ARCHITECTURES
from cudascope.model.hardware.gpu import WARP_SIZE, Architecture
from cudascope.model.hardware.occupancy import max_threads, register_cap
from cudascope.model.sizes import KIB, exact_size, parse_size

# No GPU gives a block more registers or shared memory, so a launch that fails here fails on all.
ROOMIEST = ARCHITECTURES["sm_90"]


def _figures(spot: Spot) -> tuple[int, int]:
    return parse_size(spot["needed"]), parse_size(spot["limit"])


def _refusal(cause: str, summary: str, evidence: Iterable[str], *fixes: Fix) -> Symptom:
    finding = Finding(cause, "proved", summary, tuple(evidence), fixes)
    return Symptom(finding, REFUSALS, key=CAUSE_KEYS.get(cause))


def _names(architectures: Iterable[Architecture]) -> str:
    return ", ".join(each.name for each in architectures)


def _shared_memory(wording: Wording, spot: Spot) -> Symptom | None:
    needed, limit = _figures(spot)
    if "static" in spot.match.re.groupindex:
        needed += parse_size(spot["static"])
    if needed <= limit:
        return None
    summary = (
        f"The kernel needs {exact_size(needed)} of shared memory; the limit is {exact_size(limit)}."
    )
    evidence = [f"{needed:,} - {limit:,} = {needed - limit:,} bytes too many."]
    if alike := _names(a for a in ARCHITECTURES.values() if a.shared_opt_in == limit > 48 * KIB):
        evidence.append(f"That limit is all that a block gets on {alike}, even with opt-in.")
    roomy = _names(each for each in ARCHITECTURES.values() if each.shared_opt_in >= needed)
    evidence.append(f"It would fit on {roomy}." if roomy else "No GPU gives a block that much.")
    fixes = [Fix(f"{wording.advice} It has to come down to {limit * 100 // needed}% of its size.")]
    if limit <= 48 * KIB and roomy:
        attribute = "cudaFuncAttributeMaxDynamicSharedMemorySize"
        opt_in = f"cudaFuncSetAttribute(kernel,\n    {attribute}, {needed});"
        fixes.insert(0, Step("Past 48 KiB, opt in before the launch.", opt_in, who="author"))
    return _refusal("shared-memory", summary, evidence, *fixes)


def _kernel_threads(wording: Wording, spot: Spot) -> Symptom | None:
    """Makes a Symptom from a message which says that a block has too many threads for its kernel.

    Returns None if the message's figures show that the block fits.
    """
    needed, limit = _figures(spot)
    most = ROOMIEST.threads_per_block
    if needed <= limit:
        return None
    smaller = Fix(f"Use {limit:,} threads ({limit // WARP_SIZE} warps) or fewer, {ANY_BLOCK_SIZE}.")
    if needed > most and limit >= most:
        summary = over_block_limit(limit, f"{needed:,}")
        return _refusal("block-size", summary, [], smaller)
    summary = f"This kernel's block holds at most {limit:,} threads; you asked for {needed:,}."
    # The message gives the thread limit but not the reason. Registers can cause only certain
    # limits, such as 512 or 640 threads, so any other limit must come from launch bounds.
    counts = [n for n in range(1, 256) if max_threads(ROOMIEST, n) == limit]
    if not counts:
        return _refusal("launch-bounds", summary, ["No register count gives that limit."], smaller)
    evidence = (
        f"Unless it has launch bounds, it uses {counts[0]} to {counts[-1]} registers "
        f"per thread. Most GPUs have {ROOMIEST.registers_per_block:,} per block."
    )
    return _refusal("registers", summary, [evidence], *_cap(wording, ROOMIEST, needed), smaller)


def _registers(wording: Wording, spot: Spot) -> Symptom | None:
    used, threads, limit = (int(spot[name]) for name in ("used", "threads", "limit"))
    arch = replace(ROOMIEST, registers_per_block=limit)
    most = max_threads(arch, used)
    if not 0 < most < threads:
        return None
    summary, evidence = register_shortage("The kernel", arch, used, (threads, 1, 1))
    smaller = Fix(f"Use {most:,} threads or fewer, {ANY_BLOCK_SIZE}.")
    return _refusal("registers", summary, evidence, *_cap(wording, arch, threads), smaller)


def _cap(wording: Wording, arch: Architecture, threads: int) -> list[Fix]:
    """Returns a fix that caps registers, so that a block of `threads` can launch.

    Returns [] if no cap would be enough.
    """
    cap = register_cap(arch, threads)
    advice = f"For {threads:,} threads, cap registers at {cap} per thread. That may cause spills."
    return [Fix(advice, wording.advice.format(cap))] if cap else []


def _extent(wording: Wording, spot: Spot) -> Symptom:
    needed, limit = _figures(spot)
    axis = spot["axis"].lower().translate(str.maketrans("012", "xyz"))
    what = "block" if wording.cause == "bad-block" else "grid"
    summary = over_axis_limit(what, axis, needed, limit)
    return Symptom(proved(wording.cause, summary), REFUSALS, key=wording.cause)


READERS = {
    "shared-memory": _shared_memory,
    "kernel-threads": _kernel_threads,
    "registers": _registers,
    "extent": _extent,
}
