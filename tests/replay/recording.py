"""Outcomes recorded on a real GPU, by the job that gave them. `.ci/gpu` records them anew."""

import re
import sys
from functools import cache
from pathlib import Path

import msgspec

from cudascope.model.hardware.gpu import Machine, Usage
from cudascope.model.launches.job import Outcome

RECORDING = Path(__file__).with_name("recording.json")


class Recording(msgspec.Struct):
    machine: Machine
    usage: Usage
    outcomes: dict[str, Outcome]


@cache
def load():
    return msgspec.json.decode(RECORDING.read_bytes(), type=Recording)


def card():
    """The recorded GPU's model, such as H200."""
    return load().machine.gpus[0].name.split()[1]


def gibibytes():
    return round(load().machine.gpus[0].memory / 2**30)


def key_of(job):
    """Leaves out the cubin's bytes, which differ between compiler releases."""
    parts = [sorted(job.limits.items())]
    if call := job.call:
        cubin = call.image.cubin
        register_counts = re.findall(rb"\x04\x2f\x08\x00....(.)\0\0\0", cubin, re.S)
        parts += [
            call.symbol,
            msgspec.structs.astuple(call.shape),
            [msgspec.structs.astuple(each)[2:4] for each in call.arguments],
            "probed" * call.image.probed,
            "debug" * (b".debug_info" in cubin),
            "over 64 registers" * (max(map(ord, register_counts)) > 64),
            f"repeat {call.repeat}" * bool(call.repeat),
            ("reference" if call.reference.write else "compared") if call.reference else "",
        ]
    return " ".join(str(part) for part in parts if part != "")


def append(folder, name, job, outcome):
    # The start of the output is all that any test reads.
    output = msgspec.structs.replace(outcome.output, text=outcome.output.text[:600])
    output = msgspec.structs.replace(output, text=re.sub(r"(?m)^/\S*/", "", output.text))
    entry = [key_of(job), msgspec.structs.replace(outcome, output=output)]
    with Path(folder, f"{name}.jsonl").open("ab") as file:
        file.write(msgspec.json.encode(entry) + b"\n")


def gather(folder):
    from cudascope.actions.devices import read_usage, survey_machine

    machine = survey_machine()
    usage = read_usage(machine.gpus[0])
    anonymous = msgspec.structs.replace(machine.gpus[0], uuid=None)
    files = sorted(Path(folder).glob("*.jsonl"))
    entries = (msgspec.json.decode(line) for f in files for line in f.read_bytes().splitlines())
    lines = [
        b"%s: %s" % (msgspec.json.encode(key), msgspec.json.encode(outcome))
        for key, outcome in sorted(dict(entries).items())
    ]
    head = msgspec.json.encode(
        {"machine": Machine((anonymous,), machine.cuda_driver), "usage": usage}
    )
    RECORDING.write_bytes(head[:-1] + b',\n"outcomes": {\n' + b",\n".join(lines) + b"\n}}\n")


if __name__ == "__main__":
    gather(sys.argv[1])
