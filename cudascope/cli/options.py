"""Options that several commands share, and the records that carry them to an action."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeVar

import click
from msgspec import Struct

from cudascope.actions.options import LaunchOptions, ProjectOptions, ShapeOptions
from cudascope.model.hardware.versions import parse_driver
from cudascope.model.launches.launch import LARGEST_BOUND, LONGEST_TIMEOUT
from cudascope.model.launches.limits import LIMITS
from cudascope.model.launches.shape import parse_dim3
from cudascope.model.problems import BadInputError
from cudascope.model.sizes import parse_size

if TYPE_CHECKING:
    from pathlib import Path

    from click.shell_completion import CompletionItem

F = TypeVar("F", bound=Callable[..., Any])
R = TypeVar("R", bound=Struct)


class _Parsed(click.ParamType[Any]):
    """A click option type that converts text with `parse`.

    A BadInputError from `parse` is shown as a usage error.
    """

    def __init__(self, name: str, parse: Callable[[str], object]) -> None:
        self.name, self._parse = name, parse

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self._parse(value) if isinstance(value, str) else value
        except BadInputError as error:
            self.fail(str(error), param, ctx)


def _parse_seconds(text: str) -> float:
    with suppress(ValueError):
        if 0 < float(text) <= LONGEST_TIMEOUT:
            return float(text)
    raise BadInputError(f"{text!r} is not a number of seconds above 0, up to {LONGEST_TIMEOUT:,}")


SECONDS = _Parsed("S", _parse_seconds)
BOUND = click.IntRange(1, LARGEST_BOUND)
SIZE = _Parsed("BYTES", parse_size)
COUNT = _Parsed("N", parse_size)
DIM3 = _Parsed("X[,Y,Z]", parse_dim3)
DRIVER = _Parsed("VERSION", parse_driver)


def complete_launch(_: object, __: object, typed: str) -> "list[CompletionItem]":
    """Returns shell completions for `typed`: the names of matching examples, or else file names."""
    from click.shell_completion import CompletionItem

    from cudascope.actions.launch.lookup import known_launches

    names = [CompletionItem(name) for name in known_launches() if name.startswith(typed)]
    # If a .cu file here matches too, complete file names, so the examples don't hide that file.
    hidden = any(name.startswith(typed) and name.endswith(".cu") for name in os.listdir())  # noqa: PTH208
    return names if names and not hidden else [CompletionItem(typed, "file")]


def together(*options: Callable[[F], F]) -> Callable[[F], F]:
    """Combines option decorators into one, keeping their order in --help."""

    def decorate(function: F) -> F:
        for option in reversed(options):
            function = option(function)
        return function

    return decorate


as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
device = click.option(
    "--device", type=click.IntRange(0), metavar="N", help="Use local GPU number N."
)
kernel = click.option("--kernel", metavar="NAME", help="Which kernel, if there are several.")
trust = click.option("--trust", is_flag=True, help="Allow the commands saved in cudascope.toml.")
sanitizer_tool = click.option(
    "--tool",
    type=click.Choice(["memcheck", "racecheck", "initcheck", "synccheck"]),
    help="With --sanitize, what to check.  [default: memcheck]",
)
block = click.option("--block", type=DIM3, help="Threads per block.")


def target_gpu(function: F) -> F:
    gpu = click.option(
        "--gpu",
        metavar="NAME",
        help='A GPU by name, installed or not: sm_86, 8.6, h200, "RTX 4090".',
    )
    return together(gpu, device)(function)


def compiler(function: F) -> F:
    return together(
        click.option(
            "--nvcc-flags",
            "flags",
            default="",
            metavar="FLAGS",
            help='Flags for nvcc, such as "-G -DN=4".',
        ),
        click.option("--nvcc", metavar="PATH", help="The nvcc to compile with."),
    )(function)


def shape(function: F) -> F:
    return together(
        block,
        click.option("--grid", type=DIM3, help="Blocks in the grid."),
        click.option("--dynamic-shared", type=SIZE, help="Dynamic shared memory per block."),
        click.option(
            "--opt-in/--no-opt-in",
            default=None,
            help="Allow over 48 KiB of shared memory per block.",
        ),
        click.option("--cooperative/--no-cooperative", default=None, help="Launch cooperatively."),
        click.option("--cluster", type=DIM3, help="Blocks per cluster."),
    )(function)


def limits(function: F) -> F:
    return together(
        *(
            click.option(each.flag, type=SIZE if each.is_size else COUNT, help=f"Set {each.enum}.")
            for each in LIMITS.values()
        )
    )(function)


def launch(function: F) -> F:
    return together(
        kernel,
        click.option(
            "--code",
            metavar="FILE",
            help="Run a capture with the kernel from this source or binary.",
        ),
        shape,
        click.option(
            "--arg",
            "args",
            multiple=True,
            metavar="NAME=VALUE",
            help="Set a kernel argument. May be repeated.",
        ),
        limits,
        click.option("--launch-bounds", type=BOUND, help="Compile with __launch_bounds__(N)."),
        click.option("--timeout", type=SECONDS, help="Stop a run after this many seconds."),
        device,
        compiler,
        trust,
    )(function)


def table(sort_keys: Sequence[str], *, fails: str) -> Callable[[F], F]:
    """Returns a decorator that adds the kernel table's options, such as --sort and --fail-on.

    `fails` is the phrase, such as "was refused", that --help uses to explain `--fail-on launch`.
    """
    file = click.Path(readable=False)
    return together(
        click.option(
            "--filter", metavar="TEXT", help="Show only kernels whose names contain these words."
        ),
        click.option(
            "--sort", type=click.Choice(sort_keys), help="Sort by this column, worst first."
        ),
        click.option("--group", is_flag=True, help="Show one row per template."),
        click.option(
            "--baseline", type=file, metavar="FILE", help="Show what changed since this baseline."
        ),
        click.option(
            "--save-baseline",
            type=file,
            metavar="FILE",
            help="Save a baseline, unless a --fail-on rule fails.",
        ),
        click.option(
            "--fail-on",
            multiple=True,
            metavar="RULE",
            help="Exit 1 if a kernel breaks this rule: spills (new or larger spills), "
            "registers[:N|:N%] (more registers than the baseline, by over N or N%), "
            f"occupancy (lower than the baseline) or launch ({fails}). May be repeated.",
        ),
    )


def save(what: str) -> Callable[[F], F]:
    from cudascope.model.settings import SETTINGS_FILE  # `check` starts sooner without it

    return click.option("--save", is_flag=True, help=f"Save {what} in {SETTINGS_FILE}.")


def record(kind: type[R], given: Mapping[str, Any], **parts: object) -> R:
    """Builds a Struct of the class `kind` from the command's parsed options, `given`.

    Each field takes the value of the option with the same name. Pass any other fields as keyword
    arguments, as in `record(Tuning, given, stdin=None)`.
    """
    named = {key: given[key] for key in kind.__struct_fields__ if given.get(key) is not None}
    return kind(**named, **parts)


def project_options(given: Mapping[str, Any]) -> ProjectOptions:
    limits = {key: given[key] for key in LIMITS if given.get(key) is not None}
    return record(ProjectOptions, given, limits=limits)


def launch_options(given: Mapping[str, Any]) -> LaunchOptions:
    shape, project = record(ShapeOptions, given), project_options(given)
    return record(LaunchOptions, given, shape=shape, project=project)


def trailing_command() -> tuple[str, ...]:
    """Returns the words after --, which are the user's own command."""
    command: tuple[str, ...] = click.get_current_context().obj
    return command


def refuse_trailing_command() -> None:
    if trailing_command():
        raise BadInputError(f"{click.get_current_context().info_name} takes nothing after --")


def repeatable_stdin() -> "Path | None":
    """Returns a path that opens stdin again, so that every rerun of a program gets the same input.

    Returns None unless stdin is a regular file, as in `< input.txt`.
    """
    from pathlib import Path  # slow to import

    path = Path("/proc/self/fd/0")
    return path if path.is_file() else None
