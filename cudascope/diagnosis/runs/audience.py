"""Adapts a run's fixes to the user. A framework's user, for example, can't edit the kernel."""

from msgspec.structs import replace

from cudascope.diagnosis.errors.facts import Facts, frameworks_in
from cudascope.diagnosis.errors.knowledge import frameworks
from cudascope.diagnosis.errors.ranking import CAUSE_KEYS, advised
from cudascope.model.finding import Finding, Fix, Step
from cudascope.model.kernels.names import full_name
from cudascope.model.launches.origin import HostStack, Origin
from cudascope.model.launches.run import ProcessRecord, SeenLaunch

_MOST_STEPS = 3


def frameworks_of(host: HostStack, origin: Origin) -> tuple[str, ...]:
    """Returns the frameworks, such as PyTorch, through which a CUDA call was made.

    Returns () if the user's own C++ made the call.
    """
    if any(not each.file.endswith(".py") and each.text for each in origin.users_lines[:1]):
        return ()
    callers = (path for path, _ in host.native if "libcudart" not in path)
    by_binary = frameworks_in(next(callers, ""))
    by_python = frameworks_in("\n".join(each.file for each in (*host.python, *host.backward)))
    # Python frames alone can mislead: PyTorch's are on the stack even when a user's extension makes
    # the call. So a framework with prebuilt kernels counts only if the binary that called CUDA
    # belongs to some framework.
    return tuple(
        key
        for key, each in frameworks().items()
        if key in by_binary or (key in by_python and (by_binary or each.kernels == "run-time"))
    )


def facts_of(seen: SeenLaunch, process: ProcessRecord, code: int) -> Facts:
    """Builds the `Facts` of a failed launch, which are used to rank causes and choose fixes."""
    return Facts(
        code=code,
        is_live=True,
        frameworks=frameworks_of(seen.host, seen.origin),
        kernel=full_name(seen.kernel.symbol),
        assertion=seen.assertion,
        gpu=seen.gpu or process.gpu,
    )


def readers_steps(finding: Finding, facts: Facts) -> tuple[Fix, ...]:
    """Returns the first few of a finding's fixes that are useful to this user.

    For example, a user without the kernel's source is not told to edit the kernel.
    """
    is_author = facts.hold("author")
    steps = (
        Fix(each.summary, each.code)
        for each in finding.fixes
        if (is_author or not (isinstance(each, Step) and each.who == "author"))
        # Drop the fixes that suggest rerunning the program, or running `cudascope launch`.
        and facts.values["program"] not in (each.code or "")
        and not (each.code or "").startswith("cudascope launch ")
    )
    return tuple(steps)[:_MOST_STEPS]


def for_the_reader(finding: Finding, facts: Facts) -> Finding:
    """Returns a refused launch's finding, with fixes that this user is able to make.

    The launch rules suggest edits to CUDA C++. A user without the kernel's source, such as a
    framework's user, gets the fixes from causes.toml instead.
    """
    if facts.hold("author") or finding.cause not in CAUSE_KEYS:
        return finding
    known = advised(replace(finding, fixes=()), CAUSE_KEYS[finding.cause], facts)
    return replace(finding, fixes=readers_steps(known, facts))
