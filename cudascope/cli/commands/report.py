from typing import Any

import click

from cudascope.actions.options import ShapeOptions
from cudascope.actions.report.listing import SORT_KEYS
from cudascope.actions.report.once import ReportOptions, captures_among, report_kernel, report_table
from cudascope.actions.report.targets import resolve_targets
from cudascope.actions.workbench import Workbench
from cudascope.cli import options, output, report_output
from cudascope.model.problems import BadInputError

_FOR_THE_TABLE = ("filter", "sort", "group", "save_baseline", "fail_on", "partial")
_FILE = click.Path(readable=False)


@click.command("report")
@click.argument("paths", metavar="[TARGET]... [-- BUILD COMMAND]", nargs=-1, type=_FILE)
@options.block
@options.table(SORT_KEYS, fails="fails at --block")
@click.option(
    "--partial",
    is_flag=True,
    help="The build was incremental: don't treat kernels missing from it as removed.",
)
@click.option("--kernel", metavar="NAME", help="Show this kernel in detail.")
@click.option(
    "--what-if",
    is_flag=True,
    help="Compare the kernel's registers and spills under other launch bounds.",
)
@click.option("--spills", is_flag=True, help="List the source lines where the kernel spills.")
@click.option(
    "--sass",
    is_flag=True,
    help="Show the kernel's SASS beside its source, and what changed since the last --sass.",
)
@options.target_gpu
@options.compiler
@click.option("--markdown", is_flag=True, help="Print Markdown for a pull request.")
@click.option("--sarif", is_flag=True, help="Print --fail-on's violations as SARIF 2.1.0.")
@options.save("the targets, build command and flags")
@options.trust
@options.as_json
def command(
    paths: tuple[str, ...],
    nvcc: str | None,
    markdown: bool,
    sarif: bool,
    save: bool,
    as_json: bool,
    **given: Any,
) -> int:
    """List each kernel's registers, stack, spills, shared memory and occupancy.

    A TARGET is a .cu or .ptx file, a build log, - for standard input, a binary, a build folder or
    a capture.

    \b
    Examples:
      cudascope report blur.cu --block 1024 --gpu sm_86
      cudascope report --save-baseline kernels.json -- make -j8
      cudascope report build.log --baseline kernels.json --fail-on spills --fail-on registers:10%
      cudascope report blur.cu --kernel blur --what-if
      cudascope report --kernel blur --sass -- make
      cudascope report --fail-on spills --sarif -- make > cudascope.sarif
    """
    formats = {"--markdown": markdown, "--sarif": sarif, "--json": as_json}
    if len(chosen := [flag for flag, is_given in formats.items() if is_given]) > 1:
        raise BadInputError(f"give {chosen[0]} or {chosen[1]}, not both")
    if sarif and not given["fail_on"]:
        raise BadInputError("--sarif prints the gate's violations; give --fail-on RULE")
    asked = options.record(ReportOptions, given, shape=options.record(ShapeOptions, given))
    project, build = options.project_options(given), options.trailing_command()
    targets, _ = resolve_targets(paths, build, project, output.note)
    if targets.are_examples:
        output.note("No target was given, so these are the built-in examples.")
    if save:
        targets.sources()  # refuses a missing target
        output.save_and_tell(targets=targets.paths, build=targets.command, flags=targets.flags)
    with Workbench(nvcc) as bench:
        if not asked.is_about_one_kernel:
            table = report_table(bench, targets, asked)
            if sarif:
                report_output.print_sarif(table, targets.paths)
            else:
                captures = captures_among(targets.paths)
                report_output.print_table(table, captures, as_json=as_json, markdown=markdown)
            return table.exit_code
        if misplaced := next(filter(given.get, _FOR_THE_TABLE), "markdown" if markdown else None):
            flag = f"--{misplaced.replace('_', '-')}"
            raise BadInputError(
                f"{flag} is for the whole table, not --kernel, --what-if, --spills or --sass"
            )
        show = report_output.print_kernel_json if as_json else report_output.print_kernel
        show(report_kernel(bench, targets, asked))
        return 0
