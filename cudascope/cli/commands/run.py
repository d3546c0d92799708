import shutil
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from cudascope.actions.limits import crowding
from cudascope.actions.program.lookup import find_program
from cudascope.actions.report.listing import LAUNCHED_SORT_KEYS, SORT_KEYS
from cudascope.actions.workbench import Workbench
from cudascope.cli import options, output
from cudascope.cli.launch_documents import run_document
from cudascope.model.launches.limits import Limits
from cudascope.model.launches.program import Program
from cudascope.model.launches.run import ProcessRecord
from cudascope.model.problems import BadInputError

if TYPE_CHECKING:
    from cudascope.actions.program.capture import Wanted
    from cudascope.actions.program.run import RunResult
    from cudascope.actions.program.runner import Attached
    from cudascope.actions.report.once import TableReport, TableRequest
    from cudascope.model.launches.origin import Tool

# These take about half a second to import, so they are imported while the user's program runs.
_REPORT_MODULES = "cudascope.gpu.devices", "cuda.bindings.runtime"
_TEXT_MODULES = ("cudascope.render.program.run",)
_TABLE_MODULES = "cudascope.actions.program.kernels", "cudascope.cli.report_output"
_CAPTURE_MODULES = ("cudascope.gpu.hook.saving",)
_LOCATE_MODULES = "cuda.pathfinder", "cudascope.actions.program.locate", *_CAPTURE_MODULES
_FOR_THE_TABLE = ("filter", "sort", "group", "baseline", "save_baseline", "fail_on")


@click.command("run")
@click.argument(
    "file",
    type=click.Path(readable=False),
    metavar="(-- PROGRAM ARGS... | FILE.cu [-- ARGS...])",
    required=False,
)
@options.limits
@options.compiler
@click.option(
    "--timeout",
    type=options.SECONDS,
    help="Stop it after this many seconds, and say which kernel was running.",
)
@click.option(
    "--keep-exit-code",
    is_flag=True,
    help="Exit with the program's own code, whatever cudascope finds or can't do.",
)
@click.option(
    "--locate", is_flag=True, help="Rerun it to settle the suspects, and find the faulting line."
)
@click.option("--sanitize", is_flag=True, help="Run it under compute-sanitizer instead.")
@options.sanitizer_tool
@click.option(
    "--capture",
    metavar="KERNEL[@N]",
    help="Save the Nth launch of the kernel with this name, or part of one, for `launch`.",
)
@click.option(
    "--to", type=click.Path(readable=False), metavar="PATH", help="Where to save the capture."
)
@click.option(
    "--kernels",
    is_flag=True,
    help="List the kernels that it launched, with their GPU time, registers and occupancy.",
)
@options.table((*LAUNCHED_SORT_KEYS, *SORT_KEYS), fails="was refused")
@options.save("the program and its limits")
@options.trust
@options.as_json
def command(**given: Any) -> int:
    """Run your unedited program with other limits, and explain its failed launches.

    It names the kernel that was refused, faulted or hung, and counts dropped child launches and
    device mallocs that return NULL. The report goes to stderr. A FILE.cu is built first.

    \b
    Examples:
      cudascope run --stack 16k -- ./app input.dat
      cudascope run -- python train.py
      cudascope run --kernels --fail-on spills -- python train.py
      cudascope run --capture blur@3 --to blur.capture -- ./app
      cudascope run --keep-exit-code -- ./job.sh
      cudascope run tree.cu -- 15
    """
    with output.dropping_what_cannot_be_written():
        return _run(**given)


def _run(
    file: str | None,
    nvcc: str | None,
    timeout: float | None,
    keep_exit_code: bool,
    locate: bool,
    sanitize: bool,
    kernels: bool,
    save: bool,
    as_json: bool,
    **given: Any,
) -> int:
    from cudascope.actions.program.runner import Attached
    from cudascope.cli.wrapping import wrap

    project = options.project_options(given)
    others = {"locate": locate, "kernels": kernels, "capture": given["capture"]}
    if sanitize and (other := next(filter(others.get, others), None)):
        raise BadInputError(f"give --{other} or --sanitize, not both")
    if given["tool"] and not sanitize:
        raise BadInputError("--tool is for --sanitize")
    wanted = _wanted_launch(given["capture"], given["to"])
    if not kernels and (misplaced := next(filter(given.get, _FOR_THE_TABLE), None)):
        raise BadInputError(f"--{misplaced.replace('_', '-')} is for the table; add --kernels")
    request = _table_request(given) if kernels else None
    program, project = find_program(file, options.trailing_command(), project, output.note)
    limits = project.limits
    if save:
        if program.source is None and not shutil.which(program.command[0]):
            raise BadInputError(f"can't run {program.command[0]}, so it was not saved")
        output.save_and_tell(program=program, limits=limits, flags=project.flags)
    needed_next = (
        *(_CAPTURE_MODULES if wanted else ()),
        *_REPORT_MODULES,
        *(() if as_json else _TEXT_MODULES),
        *(_TABLE_MODULES if kernels else ()),
        *(_LOCATE_MODULES if locate else ()),
    )
    streams = Attached(as_json, timeout, _say_what_is_running, _say_what_faulted, needed_next)

    def watch() -> int:
        with Workbench(nvcc) as bench:
            output.confirm(crowding(None, limits, {}))
            if sanitize:
                return _sanitize(bench, program, limits, streams, given["tool"], as_json=as_json)
            from cudascope.actions.program.run import run_program

            result = run_program(bench, program, limits, streams, kernels=kernels, wanted=wanted)
            table = _table(request, result) if request else None
            if locate:
                result = _locate(bench, result, table, timeout, as_json=as_json)
            elif not as_json:
                _print(result, table)
        if as_json:
            output.print_json(**run_document(result, table))
        if table and table.problem:
            output.note(f"cudascope: {table.problem}")
        return result.exit_code or (table.exit_code if table else 0)

    return wrap(watch, program, streams, keep=keep_exit_code, as_json=as_json)


def _wanted_launch(kernel: str | None, path: str | None) -> "Wanted | None":
    if kernel is None and path is None:
        return None
    if kernel is None or path is None:
        raise BadInputError("--capture KERNEL and --to PATH go together")
    from cudascope.actions.program.capture import wanted_launch

    return wanted_launch(kernel, path)


def _sanitize(
    bench: Workbench,
    program: Program,
    limits: Limits,
    streams: "Attached",
    tool: "Tool | None",
    *,
    as_json: bool,
) -> int:
    from cudascope.actions.program.sanitize import sanitize

    report = sanitize(bench, program, streams, limits, tool or "memcheck")
    if as_json:
        output.print_json(ok=report.ok, sanitizer=report, exit_code=report.exit_code)
    else:
        from cudascope.render.program.sanitizer import render_sanitizer

        output.show(render_sanitizer(report), stderr=True)
    if report.error:
        return 1
    return report.exit_code or (3 if report.is_incomplete else int(not report.ok))


def _table_request(given: dict[str, Any]) -> "TableRequest":
    from cudascope.actions.report.once import ReportOptions, TableRequest

    # The table is partial: a kernel that this run did not launch may still exist.
    asked = options.record(ReportOptions, given | {"sort": given["sort"] or "time"}, partial=True)
    return TableRequest(asked, has_block=True)


def _table(request: "TableRequest", result: "RunResult") -> "TableReport":
    from cudascope.actions.program.kernels import launched_kernels
    from cudascope.model.kernels.snapshot import Snapshot

    kernels = launched_kernels(result.run.processes, result.run.kernels)
    return request.table(Snapshot(kernels=kernels))


def _print(result: "RunResult", table: "TableReport | None") -> None:
    from cudascope.render.program.run import render_run

    if table:
        from cudascope.cli.report_output import print_rows

        print_rows(table.review, stderr=True)
        output.show("", stderr=True)
    output.show(render_run(result), stderr=True)


def _locate(
    bench: Workbench,
    first: "RunResult",
    table: "TableReport | None",
    timeout: float | None,
    *,
    as_json: bool,
) -> "RunResult":
    from cudascope.actions.program.locate import can_locate, locate, without_advice_to_locate
    from cudascope.actions.program.runner import Captured
    from cudascope.render.program.run import render_located

    if not as_json:  # print now, since the rerun may take as long as the first run
        _print(without_advice_to_locate(first), table)
    if not can_locate(first):
        return first
    output.note("rerunning it to locate the failure")
    located = locate(bench, first, Captured(timeout, stdin=options.repeatable_stdin()))
    if not as_json:
        output.show(render_located(first, located), stderr=True)
    return located


def _say_what_is_running(processes: Sequence[ProcessRecord]) -> None:
    from cudascope.render.program.run import render_running

    for process in processes:
        who = f"{process.label}: " if process.rank or processes[1:] else ""
        if process.suspects or process.fault:
            output.show(render_running(process, who), stderr=True)


def _say_what_faulted(processes: Sequence[ProcessRecord]) -> None:
    output.note("cudascope: a kernel faulted, and the program is still running.")
    _say_what_is_running(processes)
