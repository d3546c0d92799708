"""Runs `tune --largest`, which finds the largest value of an argument that still passes."""

import itertools
from typing import Any

from cudascope.actions.launch.largest import find_largest
from cudascope.actions.launch.prepare import prepare
from cudascope.actions.limits import crowding
from cudascope.actions.tune import Tuning
from cudascope.actions.workbench import Workbench
from cudascope.cli import options, output
from cudascope.cli.measurement_documents import largest_document
from cudascope.model.launches.trial import Trial
from cudascope.model.problems import BadInputError
from cudascope.render.launch.largest import render_largest, value_line
from cudascope.render.launch.result import render_setup


def run_largest(target: str | None, given: dict[str, Any], *, as_json: bool, keeps: bool) -> int:
    """Runs the search for `tune --largest`, prints its result, and returns the exit code.

    `given` holds the command's options. Set `keeps` if the user passed --save or --export; both are
    refused with --largest.
    """
    if target is None or given["expect"] or given["check"]:
        raise BadInputError("--largest is for an example or a kernel, not for a program")
    if keeps:
        raise BadInputError("--largest finds a value, not limits to --save or --export")
    options.refuse_trailing_command()
    how = options.record(Tuning, given, stdin=None)
    numbers, argument = itertools.count(1), given["largest"]

    def on_trial(value: int, trial: Trial) -> None:
        output.show(value_line(next(numbers), argument, value, trial), stderr=True)

    with Workbench(given["nvcc"]) as bench:
        ready = prepare(bench, target, options.launch_options(given), output.note)
        output.confirm(crowding(ready.gpu, ready.launch.limits, {}))
        if not ready.launch.source.bundled:
            output.show(render_setup(ready), stderr=True)
        result = find_largest(bench, ready, argument, how, on_trial)
    if as_json:
        output.print_json(**largest_document(result))
    else:
        output.show(render_largest(result))
    return int(not result.ok)
