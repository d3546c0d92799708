"""Builds the JSON that `check` prints. It imports little, since scripts call `check` in loops."""

from cudascope.actions.kernel.verdict import Row
from cudascope.diagnosis.rules.judge import error_of
from cudascope.model.hardware.compatibility import chosen_code
from cudascope.model.hardware.versions import format_version
from cudascope.model.launches.conditions import Code


def verdict_document(row: Row) -> dict[str, object]:
    verdict, conditions, binary = row.verdict, row.conditions, row.conditions.binary
    loaded = binary and row.gpu and chosen_code(binary.code, row.gpu.arch, conditions.driver)
    return {
        "launchable": verdict.launchable,
        "error": error_of(verdict.code),
        "error_before_cuda_13": error_of(verdict.code_before_cuda_13),
        "block": row.shape.block,
        "max_threads": verdict.max_threads,
        "blocks_per_sm": verdict.occupancy and verdict.occupancy.blocks_per_sm,
        "occupancy": verdict.occupancy and verdict.occupancy.fraction,
        "limited_by": verdict.occupancy and verdict.occupancy.limiters,
        "findings": verdict.findings,
        "unchecked": verdict.unchecked,
        "gpu": row.gpu and row.gpu.name,
        "compiled_for": row.kernel.arch,
        "registers": row.kernel.registers,
        "stack_memory": verdict.stack_memory,
        "parameter_bytes": conditions.parameter_bytes,
        "driver": conditions.driver and format_version(conditions.driver),
        "images": binary and list(map(_code_document, binary.code)),
        "loads": loaded and _code_document(loaded),
    }


def _code_document(code: Code) -> dict[str, object]:
    cuda = code.cuda and format_version(code.cuda)
    return {"kind": code.kind, "arch": code.arch, "has_kernel": code.has_kernel, "cuda": cuda}
