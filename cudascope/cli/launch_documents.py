"""The JSON forms of launches, runs and tuning."""

from typing import TYPE_CHECKING

from cudascope.model.kernels.names import full_name
from cudascope.model.launches.counters import Counters
from cudascope.model.launches.limits import TUNABLE, Limits, memory_cost
from cudascope.model.launches.origin import Origin, PassedArgument, SourceLine
from cudascope.model.launches.run import FailedCall, SeenLaunch

if TYPE_CHECKING:
    from cudascope.actions.launch.contents import Contents
    from cudascope.actions.launch.diagnose import LaunchResult
    from cudascope.actions.program.capture import Taken
    from cudascope.actions.program.run import RunResult
    from cudascope.actions.report.once import TableReport
    from cudascope.actions.tune import TuneResult
    from cudascope.diagnosis.runs.judge import ProcessReport

Document = dict[str, object]


def limits_document(granted: Limits) -> Document:
    """Returns the limits that the driver granted, as a JSON object.

    The keys "stack", "heap", "pending" and "printf_fifo" are always present, and may be null.
    """
    return {**dict.fromkeys(TUNABLE), **granted}


def launch_document(result: "LaunchResult") -> Document:
    outcome = result.outcome
    verdict = result.prediction.verdict
    of_a_capture: Document = {}
    if replay := result.replay:
        of_a_capture = {
            "replay": {
                "faithful": replay.faithful,
                "reason": replay.reason,
                "timing": replay.timing,
            },
            "check": result.check or ("unknown" if result.ok else "failed"),
            "difference": result.difference,
        }
    return of_a_capture | {
        "ok": result.ok,
        "error": result.error and result.error.error,
        "stage": result.stage,
        "limits": limits_document(outcome.granted),
        "findings": result.findings,
        "unchecked": result.unchecked,
        "predicted": {"launchable": verdict.launchable, "code": verdict.code},
        "kernel_ms": result.kernel_ms,
        "timing": result.timing,
        "other_processes": result.other_processes,
        "output": outcome.output.text,
        "output_lines": outcome.output.lines,
        "buffers": [
            {"name": each.name, "length": each.length, "head": each.head, "wrong": each.wrong}
            for each in outcome.buffers
        ],
        "probes": _probes(result.counters),
    }


def capture_document(contents: "Contents") -> Document:
    capture = contents.capture
    return {
        "symbol": capture.symbol,
        "gpu": capture.gpu,
        "program": capture.program,
        "launch": capture.launch,
        "call_site": _line(capture.call_site),
        "grid": capture.shape.grid,
        "block": capture.shape.block,
        "limits": capture.limits,
        "code": capture.code,
        "bytes": contents.file_size,
        "numbers": dict(contents.numbers),
        "buffers": contents.buffers,
    }


def taken_document(taken: "Taken") -> Document:
    capture = taken.capture
    return {
        "path": str(taken.path) if capture else None,
        "symbol": capture and capture.symbol,
        "launch": capture and capture.launch,
        "bytes": taken.size if capture else None,
        "why_none": taken.why_none,
    }


def _probes(counters: Counters | None) -> Document | None:
    if counters is None:
        return None
    return {
        "child_launches": counters.launches,
        "dropped": counters.launches_refused,
        "allocations": counters.mallocs,
        "nulls": counters.nulls,
        "heap_peak": counters.heap_peak,
        "printf_calls": counters.printfs,
        "stack_used": counters.stack_used,
    }


def run_document(result: "RunResult", table: "TableReport | None" = None) -> Document:
    if table:
        from cudascope.cli.report_documents import table_document

        ok = result.ok and not table.exit_code
        return run_document(result) | table_document(table) | {"ok": ok}
    return {
        "ok": result.ok,
        "error": result.error and result.error.error,
        "limits": limits_document(result.run.granted),
        "findings": result.findings,
        "unchecked": result.unchecked,
        "exit_code": result.run.exit_code,
        "why_unobserved": result.run.why_unobserved,
        "culprit": _culprit(result.culprit),
        "processes": list(map(_process, result.processes)),
    } | ({"capture": taken_document(result.taken)} if result.taken else {})


def _process(process: "ProcessReport") -> Document:
    record = process.record
    return {
        "pid": record.pid,
        "rank": record.rank,
        "gpu": record.gpu and record.gpu.name,
        "limits": limits_document(record.limits.granted),
        "own_limits": record.limits.own,
        "launches": record.launches,
        "refused": list(map(_seen, record.refusals)),
        "fault": record.fault and _fault(record.fault),
        "culprit": _culprit(record.culprit),
        "suspects": list(map(_seen, record.suspects)),
        "waiting_at": _stack(record.resting_at),
        "probes": _probes(record.counters),
        "notes": process.notes,
    }


def _fault(fault: FailedCall) -> Document:
    names = "code", "call", "launches_before", "asked_bytes", "free_bytes"
    return {name: getattr(fault, name) for name in names}


def _seen(seen: SeenLaunch) -> Document:
    return {
        "kind": seen.transfer.kind if seen.transfer else "kernel",
        "bytes": seen.transfer and seen.transfer.size,
        "device": seen.device,
        "symbol": seen.kernel.symbol,
        "name": seen.kernel.symbol and full_name(seen.kernel.symbol),
        "grid": seen.shape.grid,
        "block": seen.shape.block,
        "dynamic_shared": seen.shape.dynamic_shared,
        "shared": seen.kernel.shared,
        "registers": seen.kernel.registers,
        "count": seen.count,
        "code": seen.code or None,
        "launch": None if seen.last_number else seen.number,
        "seconds": None if seen.code else round(seen.seconds, 2),
        "call_site": _line(next(iter(seen.origin.users_lines), seen.origin.backward_line)),
        "stack": _stack(seen.origin),
        "arguments": None if seen.arguments is None else list(map(_argument, seen.arguments)),
        "access": seen.access,
        "source": _line(seen.source),
    }


def _stack(origin: Origin) -> list[Document]:
    return [{"file": at.file, "line": at.line, "function": at.function} for at in origin.frames]


def _argument(argument: PassedArgument) -> Document:
    to = argument.points_to
    return {
        "name": argument.name,
        "type": argument.type,
        "value": argument.value,
        "points_to": to and {"kind": to.kind, "size": to.size, "offset": to.offset},
    }


def _culprit(seen: SeenLaunch | None) -> Document | None:
    return _seen(seen) if seen else None


def _line(line: SourceLine | None) -> Document | None:
    return {"file": line.file, "line": line.line} if line else None


def tune_document(result: "TuneResult") -> Document:
    found, gpu = result.search, result.gpu
    return {
        "status": found.status,
        "limits": found.limits,
        "trials": [
            {"limits": each.asked, "passed": each.passed, "summary": each.summary}
            for each in found.trials
        ],
        "findings": result.findings,
        "reason": found.reason,
        "unchecked": result.unchecked,
        "margin": round(found.margin - 1, 2) if found.limits else None,
        "own_limits": result.own_limits,
        "memory": {key: gpu and memory_cost(key, n, gpu) for key, n in found.limits.items()},
    }
