"""Stands in for a CUDA program under the hook: leaves the records that a real run left.

`python program.py NAME` replays tests/programs/NAME.cu. With `--record`, on a GPU, it makes
those recordings.
"""

import base64
import json
import os
import re
import sys
import zlib
from pathlib import Path

PROGRAMS = Path(__file__).parents[1] / "programs"
RECORDINGS = Path(__file__).with_name("programs.json")
COUNTERS_AT, COUNTERS_SIZE = 2120, 112  # in the totals; importing them would slow each replay

# Each is run with these flags, at the default limits and at the limits that cure it.
RECORDED = {
    "virtual_recursion": ([], {"stack": 10240}),
    "child_per_thread": (["-rdc=true"], {"pending": 5120}),
    "heavy_in_debug": (["-G"], {}),
    "sets_own_limit": ([], {"stack": 8192}),
}


def command(name):
    return [sys.executable, __file__, name]


def replay(name):
    """A program's probes count only if its name ends in +probes; else it is as if it had none."""
    name, with_probes, _ = name.partition("+probes")
    runs = json.loads(RECORDINGS.read_text())[name]
    asked = dict(
        re.findall(r"CUDASCOPE_LIMIT_(\d)=(\d+)", "\n".join(map("=".join, os.environ.items())))
    )
    cured = all(int(asked.get(number, 0)) >= value for number, value in runs["cure"].items())
    run = runs["cured" if cured else "plain"]
    log = re.sub(
        r"(?m)^limit\t(\d)\t(\d+)", lambda m: f"limit\t{m[1]}\t{asked.get(m[1], m[2])}", run["log"]
    )
    log = re.sub(
        r"(?m)^process\t.*", f"process\t{os.getpid()}\t{os.environ.get('RANK', '')}\t", log
    )
    if not with_probes:
        log = log.replace("\nprobes\n", "\ncalls\tlaunch\t\t\n")
    stem = Path(os.environ["CUDASCOPE_RECORDS"], f"{os.getpid()}-0")
    Path(f"{stem}.0.log").write_text(log)
    for suffix, packed in {"0.totals": run["totals"], **run.get("cubins", {})}.items():
        Path(f"{stem}.{suffix}").write_bytes(zlib.decompress(base64.b64decode(packed)))
    if not with_probes:
        with Path(f"{stem}.0.totals").open("r+b") as totals:
            totals.seek(COUNTERS_AT)
            totals.write(bytes(COUNTERS_SIZE))
    if "\nfault\t" in log:
        stem.with_name("fault").touch()
    print(run["output"], end="")


def pack(path):
    return base64.b64encode(zlib.compress(path.read_bytes(), 9)).decode()


def record():
    # Importing these would slow each replay.
    import subprocess
    import tempfile

    from cudascope.gpu.hook.records import Watching
    from cudascope.gpu.hook.running import Captured, run_with_hook
    from cudascope.model.launches.limits import LIMITS

    def once(program, limits):
        at = Path(tempfile.mkdtemp(dir=Path(program).parent))
        keeping = ["sh", "-c", f'{program}; cp "$CUDASCOPE_RECORDS"/*.* {at}']
        run = run_with_hook(keeping, limits, Captured(), Watching(kernels=True))
        return {
            "log": re.sub(r"(?m)^process\t.*", "process\t", next(at.glob("*.log")).read_text()),
            "totals": pack(next(at.glob("*.totals"))),
            "cubins": {"".join(each.suffixes[-2:])[1:]: pack(each) for each in at.glob("*.cubin")},
            "output": run.output.text,
        }

    recordings = {}
    with tempfile.TemporaryDirectory() as folder:
        builds = [
            subprocess.Popen(
                ["nvcc", "-arch=native", *flags, PROGRAMS / f"{name}.cu", "-o", f"{folder}/{name}"]
            )
            for name, (flags, _) in RECORDED.items()
        ]
        assert not any(each.wait() for each in builds)
        for name, (_, cure) in RECORDED.items():
            recordings[name] = {
                "cure": {LIMITS[key].number: value for key, value in cure.items()},
                "plain": once(f"{folder}/{name}", {}),
                "cured": once(f"{folder}/{name}", cure),
            }
    RECORDINGS.write_text(json.dumps(recordings, indent=1) + "\n")


if __name__ == "__main__":
    record() if sys.argv[1] == "--record" else replay(sys.argv[1])
