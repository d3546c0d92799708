"""Lists the suspects: unfinished GPU operations that may have caused a fault or a hang."""

from collections import defaultdict
from collections.abc import Iterator

from msgspec import Struct

from cudascope.gpu.hook.files import Log, Running, Totals
from cudascope.gpu.hook.layout import WorkKind
from cudascope.model.launches.run import Transfer
from cudascope.model.launches.shape import Shape

# An illegal address, and the "unspecified" failure that a copy engine gives for one.
_FAULTS_OF_TRANSFERS = (700, 719)


class Suspect(Struct, frozen=True):
    """A kernel launch, copy or memset that may have failed. It may be a node of a graph."""

    work: Running
    kernel: int  # 0 for a transfer, and for a kernel that is unknown
    shape: Shape
    stack: int
    transfer: Transfer | None = None


def alike_suspects(log: Log, totals: Totals) -> list[list[Suspect]]:
    """Returns the GPU operations that may have been running, with repeats grouped together.

    Repeats have the same kernel, launch shape and host stack. The earliest group comes first.
    """
    running = [each for work in totals.running for each in _suspects_in(work, log, totals)]
    kernels = [each for each in running if not each.transfer]
    groups: dict[object, list[Suspect]] = defaultdict(list)
    for each in running:
        if _is_suspect(each, log.fault_code, is_alone=not kernels):
            groups[each.kernel, each.shape, each.stack, each.transfer, each.work.kind].append(each)
    return list(groups.values())


def has_lost_track(log: Log, totals: Totals) -> bool:
    """Whether the hook missed some GPU work, which may then also have been running."""
    if totals.unfollowed or totals.running_left_out:
        return True
    running = totals.running
    if any(w.kind == WorkKind.GRAPH and not log.nodes[w.kernel_or_graph] for w in running):
        return True
    return not log.fault_code and any(work.kind == WorkKind.BLIND_WAIT for work in running)


def _is_suspect(suspect: Suspect, fault_code: int, *, is_alone: bool) -> bool:
    if suspect.transfer is None:
        return True
    # A transfer can't hang. The driver checks its addresses when it is queued, so it faults only
    # if its memory is freed or unmapped after that.
    can_have_faulted = suspect.transfer.after_a_free and fault_code in _FAULTS_OF_TRANSFERS
    return can_have_faulted or (is_alone and bool(fault_code))


def _suspects_in(work: Running, log: Log, totals: Totals) -> Iterator[Suspect]:
    def transfer(kind: int, size: int, releases: int) -> Transfer | None:
        if kind == WorkKind.KERNEL:
            return None
        is_copy = kind == WorkKind.COPY
        return Transfer("copy" if is_copy else "memset", size or None, totals.releases > releases)

    if work.kind == WorkKind.GRAPH:
        nodes = log.nodes[work.kernel_or_graph]
        # Under --locate, a node writes its mark (an id) as it starts. Keep the node that started
        # last, and any node that has no mark.
        for node in [each for each in nodes if each.mark in (work.node_mark, 0)] or nodes:
            moved = transfer(node.kind, 0, node.releases)
            yield Suspect(work, node.kernel, node.shape, node.stack, moved)
    elif work.kind != WorkKind.BLIND_WAIT:
        moved = transfer(work.kind, work.size, work.releases)
        yield Suspect(work, work.kernel_or_graph, work.shape, work.stack, moved)
