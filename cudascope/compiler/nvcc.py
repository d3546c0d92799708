"""Runs the user's own nvcc, so that the figures match their build's."""

import codecs
import os
import re
import shutil
from functools import cached_property
from pathlib import Path

from cudascope.compiler.flags import Flags
from cudascope.compiler.interface import PTX_INPUT, CompileResult
from cudascope.model.problems import BadInputError, UnavailableError
from cudascope.system import processes
from cudascope.system.scratch import scratch_folder

_PTXAS_FLAGS = ("-G", "-lineinfo", "-maxrregcount", "-Xptxas", "-rdc", "-ccbin")
_COMPILED = "cudascope-compiled.cubin"
_ENTERS_A_FILE = re.compile(rb'\n# 1 "(.*)"(?: 1)?(?=\n)')
_ACTIVE_IN_QUOTES = re.compile(r'[$`"\\\n]')
_SUBSTITUTION = re.compile(r"`|\$\(")


def find_tool(name: str, nvcc: str | None) -> str | None:
    """Finds a toolkit program, such as compute-sanitizer, on PATH or else beside nvcc."""
    compiler = find_nvcc(nvcc)
    beside_nvcc = shutil.which(name, path=compiler.resolve().parent) if compiler else None
    return shutil.which(name) or beside_nvcc


def find_nvcc(given: str | None = None) -> Path | None:
    """Finds the nvcc that the user named, or else one on PATH or under CUDA_HOME or CUDA_PATH."""
    if given is not None:
        if (found := shutil.which(os.path.expanduser(given))) is None:  # noqa: PTH111
            raise UnavailableError(f"--nvcc {given}: there is no such program")
        return Path(found).absolute()
    homes = [os.environ.get(name) for name in ("CUDA_HOME", "CUDA_PATH")]
    for name in ("nvcc", *(f"{home}/bin/nvcc" for home in homes if home)):
        if found := shutil.which(name):
            return Path(found).absolute()
    return None


class Nvcc:
    def __init__(self, path: Path) -> None:
        self.path = path

    @cached_property
    def title(self) -> str:
        version = re.search(r", V([\d.]+)", self.run("--version")[1])
        if version is None:
            raise UnavailableError(
                f"{self.path} does not seem to be nvcc: --version gave no version"
            )
        return f"nvcc {version[1]}"

    @cached_property
    def architectures(self) -> list[int]:
        numbers = re.findall(r"sm_(\d+)", self.run("--list-gpu-code")[1])
        if not numbers:
            raise UnavailableError(
                f"{self.path} does not seem to be nvcc: --list-gpu-code listed no architectures"
            )
        return sorted(set(map(int, numbers)))

    def compile(
        self, source: Path, arch: str, flags: Flags, instance: str | None = None
    ) -> CompileResult:
        with scratch_folder() as folder:
            keep = ["--keep", "--keep-dir", str(folder), "-x", "cu"]
            whole = source.absolute()
            if instance is not None:
                whole = _with_instance(whole, instance, folder)
            log, cubin = self._cubin(whole, folder, arch, flags, keep)
            ptx, compiled = next(folder.glob("*.ptx"), None), folder / _COMPILED
            return CompileResult(
                log,
                ptx.read_text("utf-8", "replace") if ptx else None,
                cubin,
                tuple(path for each in folder.glob("*.ii") for path in _included(each)),
                compiled.read_bytes() if cubin is None and compiled.exists() else None,
            )

    def assemble(self, ptx: str, arch: str, flags: Flags) -> CompileResult:
        with scratch_folder() as folder:
            source = folder / "module.ptx"
            source.write_text(ptx, "utf-8")
            log, cubin = self._cubin(source, folder, arch, flags.only(*_PTXAS_FLAGS), [])
            return CompileResult(log.replace(str(source), PTX_INPUT), ptx, cubin)

    def _cubin(
        self, source: Path, folder: Path, arch: str, flags: Flags, extra: list[str]
    ) -> tuple[str, bytes | None]:
        """Compiles `source` to a cubin, and device-links it if the code is relocatable.

        Returns the log and the cubin, which is None on failure.
        """
        cubin = folder / _COMPILED
        common = ["-cubin", f"-arch={arch}"]
        ok, log = self.run(*common, "-Xptxas=-v", *extra, *flags.words, source, "-o", cubin)
        if ok and flags.relocatable:
            compiled, cubin = cubin, folder / "cudascope-linked.cubin"
            passed_on = flags.only("-G", "-Xnvlink", "-ccbin").words
            ok, more = self.run(*common, "-dlink", "-Xnvlink=-v", *passed_on, compiled, "-o", cubin)
            log += more
        return log, cubin.read_bytes() if ok and cubin.exists() else None

    def run(self, *arguments: str | Path) -> tuple[bool, str]:
        """Runs nvcc, and returns whether it succeeded and what it printed.

        This is the only place that starts nvcc, so that every argument is checked for shell syntax.
        """
        # nvcc fails if it can't write to TMPDIR, so it gets a folder that Python found usable.
        with scratch_folder() as scratch:
            _refuse_shell_syntax(scratch.parent, "Set TMPDIR to another folder.")
            for argument in arguments:
                _check_argument(argument)
            environment = {"TMPDIR": str(scratch), "LD_LIBRARY_PATH": _library_path()}
            done = processes.run([self.path, *arguments], environment=environment)
        return done.exit_code == 0, done.output


def _library_path() -> str:
    """Returns LD_LIBRARY_PATH without its empty entries, for running nvcc.

    An empty entry makes the loader search the working folder, which may hold untrusted libraries.
    """
    folders = filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(":"))
    # Never return "": nvcc puts its own folder and a colon in front, leaving an empty entry.
    return ":".join(folders) or os.devnull


def _check_argument(argument: str | Path) -> None:
    """Raises if an argument has shell syntax, such as `$`, since nvcc runs its steps in a shell."""
    if str(argument).startswith(("-D", "-X")):  # macros and other tools' options may hold quotes
        _refuse_shell_syntax(argument, "Leave that out.", _SUBSTITUTION)
        return
    _refuse_shell_syntax(argument, "Use a name without it.")
    # nvcc resolves an input file's symbolic links, and gives that path to the shell too.
    if os.path.exists(argument):  # noqa: PTH110 (Path.exists raises for an overlong name)
        real = os.path.realpath(argument)
        _refuse_shell_syntax(real, f"{argument} leads there, so rename it or copy the file.")


def _refuse_shell_syntax(
    text: str | Path, cure: str, syntax: re.Pattern[str] = _ACTIVE_IN_QUOTES
) -> None:
    if found := syntax.search(str(text)):
        raise BadInputError(f"{text}: nvcc would let a shell act on the {found[0]!r} in it. {cure}")


def _with_instance(source: Path, instance: str, scratch: Path) -> Path:
    """Writes a file that includes the source and instantiates a template. Returns its path."""
    _check_argument(source)
    # Keep the source's name, because symbols in an anonymous namespace contain it.
    wrapper = scratch / "instance" / source.name
    wrapper.parent.mkdir()
    use = f"void* cudascope_instance() {{ return (void*)&{instance}; }}"
    wrapper.write_bytes(os.fsencode(f'#include "{source}"\n#line 1 "--kernel"\n{use}\n'))
    return wrapper


def _included(preprocessed: Path) -> list[Path]:
    """Lists the non-system headers that a preprocessed (.ii) file was made from.

    This is faster than nvcc's -MMD, which would preprocess the source a second time.
    """
    names = dict.fromkeys(_ENTERS_A_FILE.findall(preprocessed.read_bytes()))
    paths = (Path(os.fsdecode(codecs.escape_decode(name)[0])) for name in names)
    return [path for path in paths if path.is_file()]
