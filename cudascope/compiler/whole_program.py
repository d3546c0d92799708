"""Builds an executable from a .cu file that has a `main`, with or without the probes.

nvcc has no option to edit the PTX of a build. So this module runs the steps that `nvcc --dryrun`
prints, and rewrites the PTX just before the ptxas step.

The alternative, `swapping/`, probes a program that is already built. But that can't always measure
the stack, and without -rdc it fails on some recursive functions.
"""

import re
from pathlib import Path

from cudascope.compiler.build import Build, with_ptx
from cudascope.compiler.nvcc import Nvcc
from cudascope.compiler.ptx.variants import with_probes
from cudascope.model.hardware.gpu import Architecture
from cudascope.model.problems import BadInputError, ProblemError, UnavailableError
from cudascope.system import processes


def build_program(base: Build, folder: Path, probes_for: Architecture | None) -> tuple[Path, Build]:
    """Builds an executable in `folder`, from the same source file and flags as the `base` build.

    Returns the executable's path, and a Build of its device code without probes.

    If `probes_for` is an architecture, the executable gets probes. If it is None, the executable
    gets line information.
    """
    if not isinstance(base.compiler, Nvcc):
        raise UnavailableError(
            "A whole program needs nvcc. Name one with --nvcc PATH, or run `module load cuda`."
        )
    source = Path(base.source.path).absolute()
    executable = folder / source.stem
    lines = ["-lineinfo"] if probes_for is None and not base.flags.values("-G") else []
    options = [f"-arch={base.arch}", *base.flags.words, *lines, "--dryrun", "--keep"]
    ok, plan = base.compiler.run(source, *options, "--keep-dir", folder, "-o", executable)
    steps = [line.removeprefix("#$ ") for line in plan.split("\n") if line.startswith("#$ ")]
    settings = [step for step in steps if re.match(r"\w+=", step)]
    # nvcc prints its `rm` steps without quotes, so they are not safe to give to a shell.
    steps = [step for step in steps if step not in settings and not step.startswith("rm ")]
    assembling = next((at for at, step in enumerate(steps) if re.match(r'\S*ptxas"? ', step)), None)
    if not ok or assembling is None:
        raise ProblemError(f"nvcc --dryrun failed for {base.source.path}:\n{plan[-2000:]}")
    environment = dict(setting.split("=", 1) for setting in settings)

    def replay(steps: list[str]) -> None:
        script = ["/bin/sh", "-ec", "\n".join(steps)]
        done = processes.run(script, environment=environment)
        if done.exit_code == 0:
            return
        if re.search(r"undefined (?:reference to|symbol:) .?main\b", done.output):
            raise BadInputError(
                f"{base.source.path} has no main. To run one of its kernels, use launch or "
                "tune with --kernel NAME."
            )
        raise ProblemError(f"{base.source.path} did not build:\n{done.output[-4000:].strip()}")

    replay(steps[:assembling])
    plain = base
    if probes_for is not None:
        ptx = next(folder.glob("*.ptx"))
        plain = with_ptx(base, ptx.read_text("utf-8", "replace"))
        probed = with_probes(plain, probes_for)
        assert probed.module is not None
        ptx.write_text(probed.module.text, "utf-8")
    replay(steps[assembling:])
    return executable, plain
