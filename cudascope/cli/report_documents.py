"""The JSON forms of a report: its kernels, changes, gate, what-if table and SASS."""

from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING

from msgspec import UNSET, Struct, UnsetType
from msgspec.structs import replace

from cudascope.actions.kernel.verdict import Row
from cudascope.actions.report.review import Review
from cudascope.model.hardware.fill import Fill
from cudascope.model.hardware.occupancy import Limiter
from cudascope.model.kernels.changes import spilled
from cudascope.model.kernels.kernel import Callee, Kernel, LaunchBounds, Place, Use
from cudascope.model.kernels.names import full_name
from cudascope.model.launches.shape import Dim3

if TYPE_CHECKING:
    from cudascope.actions.kernel.sass import Sass
    from cudascope.actions.kernel.what_if import WhatIf
    from cudascope.actions.report.comparison import Changes
    from cudascope.actions.report.gate import Gate
    from cudascope.actions.report.once import TableReport


Document = dict[str, object]


class KernelDocument(Struct, gc=False):
    """One kernel in a report's JSON. The field names are the JSON keys.

    It is a Struct because building dicts would take several times as long for a large table.
    """

    symbol: str | None
    name: str | None
    arch: str | None
    registers: int | None
    stack_frame: int | None
    spill_stores: int | None
    spill_loads: int | None
    shared: int | None
    constant: int | None
    barriers: int | None
    max_threads: int | None
    unbounded_stack: bool | None
    launch_bounds: LaunchBounds | None
    block: Dim3
    launchable: bool | None
    occupancy: float | None
    limited_by: tuple[Limiter, ...] | None
    callees: tuple[Callee, ...]
    origin: str | None
    source: Place | None
    stale: bool | None
    # Only for a kernel that a program launched:
    launches: int | UnsetType = UNSET
    refused: int | UnsetType = UNSET
    shapes: list[Document] | UnsetType = UNSET
    gpu_ms: float | UnsetType | None = UNSET
    timed_launches: int | UnsetType = UNSET
    share: float | UnsetType | None = UNSET
    fill: float | UnsetType | None = UNSET
    # Only for a row that represents a group:
    group: str | UnsetType = UNSET


def kernel_document(row: Row, name_of: Callable[[str], str] = full_name) -> KernelDocument:
    kernel, verdict, occupancy = row.kernel, row.verdict, row.verdict.occupancy
    # Pass the fields by position. Keywords cost 1 µs a row, which is a fifth of the time to print a
    # large library's JSON from the cache.
    document = KernelDocument(
        kernel.symbol,
        kernel.symbol and name_of(kernel.symbol),
        kernel.arch,
        kernel.registers,
        kernel.stack_frame,
        kernel.spill_stores,
        kernel.spill_loads,
        kernel.shared,
        kernel.constant,
        kernel.barriers,
        verdict.max_threads,
        kernel.unbounded_stack,
        kernel.bounds,
        row.shape.block,
        verdict.launchable,
        occupancy.fraction if occupancy else None,
        occupancy.limiters if occupancy else None,
        kernel.callees,
        kernel.origin,
        kernel.build.defined_at,
        kernel.stale,
    )
    return (
        replace(document, **_use_document(kernel.use, row.launched_fill))
        if kernel.use
        else document
    )


def _use_document(use: Use, fill: Fill | None) -> Document:
    return {
        "launches": use.launches,
        "refused": use.refused,
        "shapes": [
            {
                "grid": shape.grid if any(shape.grid) else None,
                "block": shape.block,
                "dynamic_shared": shape.dynamic_shared,
                "cluster": shape.cluster,
                "launches": launches,
            }
            for shape, launches in use.shapes
        ],
        "gpu_ms": use.gpu_ms,
        "timed_launches": use.timed_launches,
        "share": use.share,
        "fill": fill and fill.fraction,
    }


def table_document(table: "TableReport") -> Document:
    return review_document(table.review) | ({"problem": table.problem} if table.problem else {})


def review_document(review: Review) -> Document:
    name_of = cache(full_name)  # each architecture repeats the symbols
    kernels = [kernel_document(row, name_of) for row in review.rows]
    for index, label in review.labels.items():
        kernels[index].group = label
    return {
        "kernels": kernels,
        "diagnostics": review.report.diagnostics,
        "compilers": review.report.tools,
        "changes": review.changes and _changes_document(review.changes),
        "gate": review.gate and _gate_document(review.gate),
    }


def _identity(kernel: Kernel) -> Document:
    name = kernel.symbol and full_name(kernel.symbol)
    return {"symbol": kernel.symbol, "name": name, "arch": kernel.arch}


def _changes_document(changes: "Changes") -> Document:
    return {
        "changed": [
            _identity(each.row.kernel) | {"figures": each.differences} for each in changes.changed
        ],
        "new": [_identity(row.kernel) for row in changes.new],
        "gone": list(map(_identity, changes.gone)),
    }


def _gate_document(gate: "Gate") -> Document:
    return {
        "passed": gate.passed,
        "rules": gate.rules,
        "violations": [
            {"rule": each.rule, **_identity(each.kernel), "message": each.message}
            for each in gate.violations
        ],
        "unjudged": gate.unjudged,
    }


def what_if_document(result: "WhatIf") -> list[Document]:
    return [
        {
            "line": each.line,
            "threads": each.bounds.threads,
            "blocks": each.bounds.blocks,
            "register_cap": each.bounds.cap,
            **_variant_figures(each.row),
            "from_ptx": each.from_ptx,
            "problem": each.problem,
        }
        for each in result.variants
    ]


def _variant_figures(row: Row | None) -> Document:
    stores, loads = (row and spilled(row.kernel)) or (None, None)
    return {
        "registers": row and row.kernel.registers,
        "spill_stores": stores,
        "spill_loads": loads,
        "max_threads": row and row.verdict.max_threads,
        "occupancy": row and row.verdict.occupancy and row.verdict.occupancy.fraction,
        "launchable": row and row.verdict.launchable,
    }


def sass_document(sass: "Sass") -> Document:
    mix, old = sass.mix, sass.earlier.mix
    return {
        "instructions": mix.total,
        "mix": mix.counts,
        "change": old
        and {
            "since": sass.earlier.about,
            "instructions_before": old.total,
            "mix": mix.since(old),
            "same_code": mix.digest == old.digest,
        },
        "why_not_compared": None if old else sass.earlier.about,
        "notes": sass.notes,
        "functions": [
            {"symbol": each.symbol, "name": full_name(each.name), "code": each.instructions}
            for each in sass.functions
        ],
    }
