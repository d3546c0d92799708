"""Records a program's exit code, for use under a tool that would hide it."""

import sys
from collections.abc import Sequence
from pathlib import Path

from cudascope.model.problems import BadInputError
from cudascope.system.foreground import run_in_foreground
from cudascope.system.inherited import inherited

_START = (
    "import sys; sys.path.append(sys.argv[1]); "
    "from cudascope.system.waiter import main; main(sys.argv[2], sys.argv[3:])"
)


def waited_for(command: Sequence[str], record: Path) -> list[str]:
    """Returns a command line that runs `command` and writes its exit code to the file `record`.

    The file is created empty just before the program starts.
    """
    record.unlink(missing_ok=True)
    package = Path(__file__).parents[2]
    return [sys.executable, "-P", "-c", _START, str(package), str(record), *command]


def return_code_in(record: Path) -> int | None:
    """Reads a program's exit code from the file `record`, which a `waited_for` command writes.

    Returns -n if signal n killed the program, or None if its end was not recorded. Raises
    BadInputError if the program could not be started.
    """
    text = record.read_text("utf-8", "surrogateescape") if record.exists() else ""
    if text and not text.lstrip("-").isdigit():
        raise BadInputError(text)
    return int(text) if text else None


def main(path: str, command: Sequence[str]) -> None:
    inherited()
    record = Path(path)
    record.touch()
    try:
        ending = str(run_in_foreground(command, {}, stdout_to_stderr=False))
    except BadInputError as error:
        ending = str(error)
    record.write_text(ending, "utf-8", "surrogateescape")
