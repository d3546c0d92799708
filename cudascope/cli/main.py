"""The entry point: finds the command, and turns problems into messages and exit codes."""

import os
import signal
import sys
import warnings
from contextlib import suppress
from importlib import import_module
from typing import TYPE_CHECKING

import click

from cudascope.actions.devices import tmpdir_warning
from cudascope.actions.exit import leave
from cudascope.cli import output
from cudascope.cli.options import complete_launch
from cudascope.model.hardware.gpu import MismatchWarning
from cudascope.model.problems import ProblemError
from cudascope.system.inherited import inherited

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

# Each command is a module in cli.commands, which is imported only when the command is used.
_COMMANDS = ("devices", "report", "check", "explain", "launch", "run", "tune", "doctor")
_DEFAULT = "tui"
_OWN_FLAGS = ("-h", "--help", "--version")
_ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class _Commands(click.Group):
    """The group of subcommands, each imported on first use. With no subcommand, the TUI runs."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [_DEFAULT, *_COMMANDS]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = import_module(f"cudascope.cli.commands.{cmd_name}").command
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        named = args[0] in self.list_commands(ctx)
        if not (named or ctx.resilient_parsing):
            _refuse_misspelt_command(args[0])
        return super().resolve_command(ctx, args if named else [_DEFAULT, *args])

    def shell_complete(self, ctx: click.Context, incomplete: str) -> "list[CompletionItem]":
        return super().shell_complete(ctx, incomplete) or complete_launch(ctx, None, incomplete)

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:  # click would make it exit code 1, which means a failed check
            sys.exit(-signal.SIGPIPE)


def _refuse_misspelt_command(word: str) -> None:
    if word.isalpha() and not os.path.lexists(word):
        from difflib import get_close_matches

        from cudascope.tui.initial_state import launch_named

        near = get_close_matches(word, _COMMANDS, n=1, cutoff=0.75)
        if near and not launch_named((word,)):
            raise click.UsageError(f"{word} is not a command or a file. Did you mean {near[0]}?")


@click.group(
    "cudascope",
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    subcommand_metavar="[COMMAND] [ARGS]...",
)
@click.version_option(package_name="cudascope", prog_name="cudascope")
def commands() -> None:
    """See why a CUDA launch fails, in your own numbers, and prove the fix.

    With no command, the terminal UI opens.

    \b
    Examples:
      cudascope                                 explore the examples
      cudascope my.cu                           a live ptxas report
      cudascope -- make -j8                     the same for your own build
      cudascope run --stack 16k -- ./app        run your program with a larger stack
      cudascope check --registers 108 --block 1024 --gpu h100
      cudascope explain 701
      cudascope launch recursion --stack 16k
    """
    if warning := tmpdir_warning():
        with suppress(OSError):  # a warning is no reason to stop
            output.note(f"cudascope: {warning}")


def run(arguments: list[str]) -> int:
    """Runs one command line, and returns its exit code. A problem is printed, not raised."""
    # Everything after -- is the user's own command. Split it off here: click drops the --.
    split = arguments.index("--") if "--" in arguments else len(arguments)
    own, theirs = arguments[:split], tuple(arguments[split + 1 :])
    if not own or (own[0].startswith("-") and own[0] not in _OWN_FLAGS):
        own = [_DEFAULT, *own]
    as_json = "--json" in own
    try:
        with warnings.catch_warnings(action="default", category=MismatchWarning):
            warnings.showwarning = _show_warning
            code = commands.main(own, "cudascope", standalone_mode=False, obj=theirs) or 0
        sys.stdout.flush()
        return code
    except click.ClickException as error:
        return output.fail(error.format_message(), 2, as_json=as_json)
    except ProblemError as problem:
        return output.fail(str(problem), problem.exit_code, as_json=as_json)
    except BrokenPipeError:
        raise
    except OSError as error:  # such as a full disk, or no temporary folder
        return output.fail(output.describe(error), 3, as_json=as_json)
    except click.Abort:
        return 130


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    output.note(f"cudascope: {message}")


def _end(number: int, _: object) -> None:
    """Handles SIGINT, SIGTERM and SIGHUP by raising SystemExit.

    Child processes are stopped as the stack unwinds. Later signals are ignored, so that they can't
    interrupt that clean-up.
    """
    for each in _ENDING_SIGNALS:
        signal.signal(each, lambda *_: None)
    sys.exit(-number)


def main() -> None:
    inherited()
    for number in _ENDING_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:  # keep ignoring it, as nohup expects
            signal.signal(number, _end)
    try:
        code = run(sys.argv[1:])
    except BrokenPipeError:
        code = -signal.SIGPIPE
    except SystemExit as ending:
        code = int(ending.code or 0)
    leave(code)
