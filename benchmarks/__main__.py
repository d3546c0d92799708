"""Prints a Markdown table. Arguments name the benchmarks to run; with none, all of them run."""

import contextlib
import importlib.util
import os
import sys
import tempfile
from pathlib import Path

from benchmarks import captures, commands, gpu, screen
from benchmarks.timing import SkipError

BENCHMARKS = {
    each.__name__: each
    for each in (
        *(
            commands.check,
            commands.cubin,
            screen.save,
            screen.rerun,
            commands.build,
            commands.data_files,
            commands.log,
        ),
        *(commands.library, screen.first_frame, screen.table, gpu.relaunch, gpu.tune, gpu.run),
        *(gpu.overlap, gpu.training, gpu.culprit, gpu.kernels, gpu.sweep, gpu.tune_built),
        *(
            captures.replay,
            captures.locate,
            captures.tune_capture,
            captures.capture,
            captures.profile,
        ),
    )
}

if unknown := set(sys.argv[1:]) - BENCHMARKS.keys():
    sys.exit(f"There is no {min(unknown)}. There are: {', '.join(BENCHMARKS)}")
wheels = importlib.util.find_spec("nvidia").submodule_search_locations
tools = [str(folder) for root in wheels for folder in Path(root).glob("*/bin")]
os.environ["PATH"] = os.pathsep.join([os.environ["PATH"], *tools])
os.environ["PYTHONPATH"] = f"{gpu.ROOT}:{os.environ.get('PYTHONPATH', '')}".rstrip(":")
os.environ["CUXRAY_NO_FETCH"] = "1"
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # installed programs start from bytecode

print("| waiting for | cudascope | spread | baseline | its time | result | target |")
print("|---|--:|--:|---|--:|---|---|")
for name in sys.argv[1:] or BENCHMARKS:
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        os.environ["XDG_CACHE_HOME"] = f"{folder}/cache"
        try:
            for row in BENCHMARKS[name]():
                print(row, flush=True)
        except SkipError as why:
            print(f"Skipped {name}: {why}.", file=sys.stderr)
