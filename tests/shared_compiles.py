"""Runs each distinct compile once in a test run, and hands its result to the other tests.

The real compiler makes every result. A test marked `compiles_anew` shares no compile of CUDA code,
and no disassembly.
"""

import fcntl
import hashlib
import os
import pickle
import shutil
from pathlib import Path

from cudascope.compiler import disassembly
from cudascope.compiler.includes import included_files
from cudascope.compiler.nvcc import Nvcc
from cudascope.compiler.nvrtc import Nvrtc
from cudascope.system.cache import Cache

C_LIBRARIES = ("hook-", "build tracer-")  # how their cache keys start
# These start the symbols that hold a hash of the source's path.
PATH_HASHES = (b"_GLOBAL__N_", b"_INTERNAL_", b"__nv_static_")


class Store:
    """Results that all of the run's workers see."""

    def __init__(self, folder):
        self.folder = folder
        folder.mkdir(exist_ok=True)

    def once(self, inputs, make):
        """Returns what `make` returned for the first test that had these inputs."""
        file = self.folder / hashlib.sha256(repr(inputs).encode()).hexdigest()
        with file.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)  # waits for a worker that is already compiling it
            if file.exists():
                return pickle.loads(file.read_bytes())
            result = make()
            unfinished = file.with_suffix(".unfinished")  # a test may kill this process
            unfinished.write_bytes(pickle.dumps(result))
            unfinished.replace(file)
            return result

    def once_in_any_folder(self, inputs, folders, make):
        """Like `once`, and also shares a result between inputs that differ only in `folders`.

        Each test has its own copy of a source. A result that shows where it was made is not
        handed to another place.
        """
        anywhere = repr(inputs)
        for number, folder in enumerate(folders):
            anywhere = anywhere.replace(f"{folder}/", f"<folder {number}>/")
        made_in, result = self.once(anywhere, lambda: (folders, make()))
        traces = [*map(os.fsencode, made_in), *PATH_HASHES]
        whole = pickle.dumps(result)
        if made_in == folders or not any(trace in whole for trace in traces):
            return result
        return self.once(inputs, make)


def share_cuda_compiles(monkeypatch, store):
    def share(kind):
        real_compile, real_assemble = kind.compile, kind.assemble

        def compile_once(compiler, source, arch, flags, instance=None):
            def compile_now():
                return real_compile(compiler, source, arch, flags, instance)

            files = sorted(
                (path.name, contents(path), path) for path in included_files(source, flags)
            )
            inputs = (identity(compiler), source, arch, flags.words, instance, files)
            if kind is Nvcc:  # its result lists the files that it read, by their paths
                return store.once(inputs, compile_now)
            given = [source, *map(Path, flags.values("-include"))]
            folders = [path.absolute().parent for path in given]
            return store.once_in_any_folder(inputs, folders, compile_now)

        def assemble_once(compiler, ptx, arch, flags):
            inputs = (identity(compiler), ptx, arch, flags.words)
            return store.once(inputs, lambda: real_assemble(compiler, ptx, arch, flags))

        monkeypatch.setattr(kind, "compile", compile_once)
        monkeypatch.setattr(kind, "assemble", assemble_once)

    share(Nvrtc)
    share(Nvcc)


def share_disassemblies(monkeypatch, store):
    real = disassembly._disassemble

    def disassemble_once(cubin, indices):
        inputs = (contents(cubin), indices, shutil.which("nvdisasm"))
        return store.once(inputs, lambda: real(cubin, indices))

    monkeypatch.setattr(disassembly, "_disassemble", disassemble_once)


def share_c_libraries(monkeypatch, store):
    real_path = Cache.path

    def path(cache, key, make):
        if not key.startswith(C_LIBRARIES):
            return real_path(cache, key, make)
        compilers = os.environ.get("CC"), [shutil.which(name) for name in ("cc", "gcc", "clang")]
        return real_path(cache, key, lambda: store.once((key, compilers), make))

    monkeypatch.setattr(Cache, "path", path)


def identity(compiler):
    if isinstance(compiler, Nvrtc):
        return compiler.title
    return compiler.path.resolve(), environment("NVCC_", "PATH", "TMPDIR", "LD_")


def environment(*prefixes):
    return sorted(each for each in os.environ.items() if each[0].startswith(prefixes))


def contents(path):
    """The file's bytes, or why it can't be read."""
    try:
        return path.read_bytes()
    except OSError as error:
        return error.strerror.encode()
