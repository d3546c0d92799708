from typing import TYPE_CHECKING, Any

import click

from cudascope.actions.workbench import Workbench
from cudascope.cli import options, output
from cudascope.cli.launch_documents import launch_document
from cudascope.model.problems import BadInputError

if TYPE_CHECKING:
    from cudascope.actions.launch.predict import Prediction
    from cudascope.model.launches.origin import Tool


@click.command("launch")
@click.argument(
    "target",
    shell_complete=options.complete_launch,
    metavar="(EXAMPLE | SAVED | CAPTURE | FILE [--kernel NAME])",
)
@options.launch
@click.option("--save", metavar="NAME", help="Save the launch in cudascope.toml as NAME.")
@click.option(
    "--repeat",
    type=click.IntRange(1, 1_000_000),
    metavar="N",
    help="Time N warm launches, and give their median and spread.",
)
@click.option(
    "--sweep",
    is_flag=True,
    help="Time other block sizes and launch bounds, and check their output.",
)
@click.option("--profile", is_flag=True, help="Profile it with Nsight Compute, and sum that up.")
@click.option("--sanitize", is_flag=True, help="Launch it under compute-sanitizer.")
@options.sanitizer_tool
@options.as_json
def command(
    target: str,
    save: str | None,
    repeat: int | None,
    sweep: bool,
    profile: bool,
    sanitize: bool,
    tool: "Tool | None",
    as_json: bool,
    **given: Any,
) -> int:
    """Launch a kernel on the GPU, and explain what happened.

    FILE is a .cu or .ptx file, a cubin or another binary. SAVED is a name given to --save.
    Arguments that you leave out get default values, if their types are known. Write a buffer as
    TYPE[LENGTH]:FILL, where FILL is zeros, range, random:SEED, a number or a .npy file.

    CAPTURE is a file from `run --capture`. It runs on the program's own data, and its output is
    compared with the program's.

    \b
    Examples:
      cudascope launch recursion
      cudascope launch recursion --arg depth=200 --stack 32k
      cudascope launch saxpy --repeat 100
      cudascope launch registers --sweep
      cudascope launch heap --arg check=0
      cudascope launch blur.capture --code blur.cu
      cudascope launch blur.capture --profile
      cudascope launch blur.cu --kernel 'blur<float,5>' --grid 64 --arg in=image.npy
      cudascope launch tree.ptx --arg 0=i32:100 --arg '1=f32[2100]:zeros'
    """
    from cudascope.actions.launch.diagnose import launch, timed
    from cudascope.actions.launch.prepare import launch_to_save, prepare
    from cudascope.actions.limits import crowding

    options.refuse_trailing_command()
    if tool and not sanitize:
        raise BadInputError("--tool is for --sanitize")
    ways = {
        "--profile": profile,
        "--sanitize": sanitize,
        "--sweep": sweep,
        "--repeat": repeat and not sweep,
    }
    if len(chosen := list(filter(ways.get, ways))) > 1:
        raise BadInputError(f"give {chosen[0]} or {chosen[1]}, not both")
    asked = options.launch_options(given)
    with Workbench(given["nvcc"]) as bench:
        ready = prepare(bench, target, asked, output.note)
        output.confirm(crowding(ready.gpu, ready.launch.limits, {}))
        if save:
            to_save = launch_to_save(ready.launch, target, asked.project.limits)
            output.save_and_tell(launches={save: to_save})
        if profile:
            return _profile(bench, ready, as_json)
        if sanitize:
            return _sanitize(bench, ready, tool or "memcheck", as_json)
        if sweep:
            return _sweep(bench, ready, repeat, as_json)
        result = launch(bench, ready)
        if repeat:
            result = timed(bench, result, repeat)
    if as_json:
        output.print_json(**launch_document(result), **_setup_document(ready))
    else:
        from cudascope.render.launch.result import render_result

        _introduce(ready)
        output.show(render_result(result))
    return int(not result.ok)


def _sweep(bench: Workbench, ready: "Prediction", repeat: int | None, as_json: bool) -> int:
    from cudascope.actions.launch.sweep import sweep
    from cudascope.cli.measurement_documents import sweep_document

    result = sweep(bench, ready, repeat)
    if as_json:
        output.print_json(**sweep_document(result), **_setup_document(result.own))
    else:
        from cudascope.render.launch.sweep import render_sweep

        _introduce(result.own)
        flags = " ".join(f"--arg {name}=VALUE" for name in result.assumed_numbers)
        output.show(render_sweep(result, f"Sweep again with {flags}."))
    return int(not result.ok)


def _profile(bench: Workbench, ready: "Prediction", as_json: bool) -> int:
    from cudascope.actions.launch.profile import profile_launch

    profile = profile_launch(bench, ready)
    if as_json:
        output.print_json(ok=True, profile=profile, **_setup_document(ready))
    else:
        from cudascope.render.launch.profile import render_profile

        _introduce(ready)
        output.show(render_profile(profile))
    return 0


def _sanitize(bench: Workbench, ready: "Prediction", tool: "Tool", as_json: bool) -> int:
    from cudascope.actions.launch.sanitize import sanitize_launch

    report = sanitize_launch(bench, ready, tool)
    if as_json:
        output.print_json(ok=report.ok, sanitizer=report, **_setup_document(ready))
    else:
        from cudascope.render.program.sanitizer import render_sanitizer

        _introduce(ready)
        output.show(render_sanitizer(report, of_a_launch=True))
    return 1 if report.error else 3 if report.is_incomplete else 0


def _introduce(ready: "Prediction") -> None:
    """Prints an example's description, or the shape and arguments of the user's own kernel."""
    from cudascope.render.launch.result import render_setup

    if ready.launch.about:
        output.show(ready.launch.about)
    if not ready.launch.source.bundled:
        output.show(render_setup(ready))
    if ready.launch.capture:
        from cudascope.actions.launch.contents import contents_of
        from cudascope.render.launch.capture import render_contents

        output.show(render_contents(contents_of(ready.launch.capture, ready.arguments)))


def _setup_document(ready: "Prediction") -> dict[str, object]:
    binding = ready.binding
    return {"kernel": ready.kernel.symbol, "arguments": binding.specs, "assumed": binding.assumed}
