"""The JSON forms of a sweep, and of the search for an argument's largest value."""

from typing import TYPE_CHECKING

from cudascope.cli.launch_documents import Document, launch_document
from cudascope.diagnosis.errors.codes import cuda_error
from cudascope.model.launches.trial import Boundary

if TYPE_CHECKING:
    from cudascope.actions.launch.largest import Largest
    from cudascope.actions.launch.sweep import Measured, Sweep


def sweep_document(result: "Sweep") -> Document:
    """Returns the JSON for `launch --sweep`.

    It has an ordinary launch's keys, plus "sweep" (every variant tried), "best" (the best variant)
    and "assumed_numbers".
    """
    document = launch_document(result.first)
    if (reference := result.reference) and reference.timing:
        document |= {
            "kernel_ms": reference.timing.median_ms,
            "timing": reference.timing,
            "other_processes": result.other_processes,
        }
    best = result.best
    return document | {
        "sweep": list(map(_variant, result.rows)),
        "best": best and _variant(best),
        "assumed_numbers": result.assumed_numbers,
    }


def _variant(row: "Measured") -> Document:
    variant, ready = row.variant, row.variant.prediction
    code = row.outcome.code if row.outcome else ready and ready.verdict.code
    return {
        "grid": variant.shape.grid,
        "block": variant.shape.block,
        "launch_bounds": variant.bounds,
        "registers": ready and ready.kernel.registers,
        "spill_stores": ready and ready.kernel.spill_stores,
        "kernel_ms": row.timing and row.timing.median_ms,
        "timing": row.timing,
        "check": row.check,
        "difference": row.difference,
        "error": cuda_error(code) if code else None,
        "lines": variant.lines,
    }


def largest_document(result: "Largest") -> Document:
    at_most = result.at_most and _boundary(result.at_most) | {"limits": result.raised}
    return {
        "ok": result.ok,
        "argument": result.argument,
        "today": _boundary(result.today),
        "at_most": at_most,
        "capped_by": result.capped_by,
        "notes": result.notes,
    }


def _boundary(found: Boundary) -> Document:
    return {
        "passes": found.passes,
        "fails": found.fails,
        "ran_out": found.suspects,
        "trials": [
            {"value": value, "passed": each.passed, "summary": each.summary}
            for value, each in found.trials.items()
        ],
    }
