import itertools
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from cudascope.actions.limits import crowding
from cudascope.actions.program.lookup import find_program
from cudascope.actions.settings import load_settings
from cudascope.actions.workbench import Workbench
from cudascope.cli import options, output
from cudascope.cli.launch_documents import tune_document
from cudascope.model.launches.trial import Trial
from cudascope.model.problems import BadInputError
from cudascope.render.snippets import FORMS, export

if TYPE_CHECKING:
    from cudascope.actions.tune import TuneResult


@click.command("tune")
@click.argument(
    "target",
    shell_complete=options.complete_launch,
    metavar="(EXAMPLE | CAPTURE | FILE --kernel NAME | FILE.cu | -- PROGRAM...)",
    required=False,
)
@options.launch
@click.option(
    "--max-trials", type=click.IntRange(1), help="Stop after this many trials.  [default: 40]"
)
@click.option("--expect", metavar="REGEX", help="A program passes only if it prints this.")
@click.option("--check", metavar="COMMAND", help="Run this after each trial; exit 0 is a pass.")
@click.option(
    "--memory",
    type=options.SIZE,
    help="GPU memory that trials may use.  [default: half of the free memory]",
)
@click.option(
    "--export",
    "form",
    type=click.Choice(FORMS),
    help="Print only the code or command that sets the limits found.",
)
@click.option(
    "--largest", metavar="ARG", help="Find the largest value of a kernel's argument that passes."
)
@options.save("the limits found")
@options.as_json
def command(target: str | None, form: str | None, save: bool, as_json: bool, **given: Any) -> int:
    """Find which limits must change, and how far, by rerunning a kernel or program.

    \b
    Examples:
      cudascope tune recursion
      cudascope tune nesting --largest depth --arg fan_out=4
      cudascope tune tree.cu --kernel walk --arg depth=100
      cudascope tune --expect 'all 2100 done' -- ./app < input.txt
    """
    if given["largest"] is not None:
        from cudascope.cli.largest import run_largest

        return run_largest(target, given, as_json=as_json, keeps=bool(form or save))
    result = _tune(target, given)
    kept = result.limits_to_keep
    if save and result.search.limits:
        output.save_and_tell(limits=load_settings().limits | kept)
    if as_json:
        exports = {each: export(kept, each, result.program) for each in FORMS} if kept else None
        output.print_json(**tune_document(result), exports=exports)
        return int(not result.ok)
    from cudascope.render.tuning import render_tuning

    output.show(render_tuning(result), stderr=form is not None)
    if (kept and form) or (result.search.limits and result.program):
        output.show(export(kept, form or "run", result.program), wrap=False)
    return int(not result.ok)


def _tune(target: str | None, given: dict[str, Any]) -> "TuneResult":
    """Tunes the program or the kernel that the command line names, printing each trial."""
    from cudascope.actions.launch.prepare import prepare
    from cudascope.actions.launch.subject import KernelSubject
    from cudascope.actions.program.subject import ProgramSubject
    from cudascope.actions.tune import Tuning, tune
    from cudascope.render.launch.result import render_setup
    from cudascope.render.tuning import rerun_warning, trial_line

    numbers = itertools.count(1)
    stdin = options.repeatable_stdin()
    how, asked = options.record(Tuning, given, stdin=stdin), options.launch_options(given)

    def on_trial(trial: Trial) -> None:
        output.show(trial_line(next(numbers), trial), stderr=True)

    with Workbench(given["nvcc"]) as bench:
        if target is None or (target.endswith(".cu") and not asked.describes_a_kernel):
            if asked.describes_a_kernel:
                raise BadInputError("a program chooses its own kernels, shapes and arguments")
            if asked.device is not None:
                raise BadInputError("a program picks its own GPU; set CUDA_VISIBLE_DEVICES for it")
            program, project = find_program(
                target, options.trailing_command(), asked.project, output.note
            )
            output.confirm(crowding(None, project.limits, {}))
            warn = partial(output.note, rerun_warning(how))
            subject = ProgramSubject(
                bench, program, project.limits, timeout=how.timeout, stdin=stdin, on_start=warn
            )
            return tune(subject, how, on_trial)
        options.refuse_trailing_command()
        if how.expect or how.check:
            raise BadInputError("--expect and --check are for programs, not for a single kernel")
        ready = prepare(bench, target, asked, output.note)
        output.confirm(crowding(ready.gpu, ready.launch.limits, {}))
        if not ready.launch.source.bundled:
            output.show(render_setup(ready), stderr=True)
        return tune(KernelSubject(bench, ready), how, on_trial)
