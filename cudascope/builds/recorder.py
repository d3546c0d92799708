"""Runs in place of nvcc: starts the real one, and records what it read, wrote and printed.

Every compile waits for this to load, so it imports only what is built into Python.
"""

import _signal as signal  # type: ignore[import-not-found]  # `signal` takes 5 ms to import enum
import marshal
import os
import zlib

from cudascope.system.relay import Relay

Stamp = tuple[int, ...]

_MOST_ATTEMPTS = 10
_MOST_OUTPUT_KEPT = 32 << 20
_POLL_SECONDS = 0.05
_STDIN, _STDOUT, _STDERR = range(3)
_PASSED_ON = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
_FLAG_VARIABLES = ("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS")
_PHASES = ("c", "compile", "dc", "device-c", "dw", "device-w", "cubin", "fatbin", "ptx", "optix-ir")
_NAME_AN_OUTPUT = ("o", "output-file", "MF", "dependency-output")
_ADD_AN_OUTPUT = (
    *("MD", "generate-dependencies-with-compile", "keep", "save-temps"),
    *("MMD", "generate-nonsystem-dependencies-with-compile"),
)


def events(trace: bytes) -> "zip[tuple[bytes, bytes, bytes]]":
    """Splits the tracer's log into events. Each event is (head, working folder, file path).

    The head starts with a letter for the kind of event, such as W for a write; tracer.c lists them.
    The file's times, size and inode follow the letter.
    """
    fields = iter(trace.split(b"\0")[:-1])
    return zip(fields, fields, fields, strict=False)


def stamp_in(head: bytes) -> Stamp:
    return tuple(map(int, head[1:].split()))


def absolute(*parts: str | bytes) -> str:
    """Joins the parts into a normalised path.

    Symbolic links are kept, so that repointing a link shows up as a changed input. Only those
    before a `..` are resolved.
    """
    path = os.path.join(*map(os.fsdecode, parts))
    # A link before a `..` must be resolved, because `link/..` is the parent of the link's target.
    before, parent, after = path.rpartition("/../")
    return os.path.normpath(f"{os.path.realpath(before + parent)}/{after}" if parent else path)


def digest(path: str) -> int | None:
    """Returns a checksum of a text file, or None for a binary or a file that can't be read."""
    try:
        with open(path, "rb") as file:
            start = file.read(1024)
            return None if b"\0" in start else zlib.crc32(file.read(), zlib.crc32(start))
    except OSError:
        return None


def _stamp(path: str) -> Stamp | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino


def _read(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()


def _streams_to_relay() -> list[int]:
    """Returns the compiler's file descriptors to capture: stderr, and sometimes stdout.

    Stdout is included if it goes to the same place as stderr, so that their lines stay in order.
    """
    streams = []
    try:
        for stream in (_STDERR, _STDOUT):
            if os.path.sameopenfile(stream, _STDERR):
                streams.append(stream)
    except OSError:
        pass
    return streams


def _start(
    program: str,
    words: list[str],
    environment: dict[bytes, bytes],
    streams: list[int],
    descriptor: int,
) -> int:
    """Starts the program with `streams` redirected to `descriptor`, and returns its process id.

    Signals are forwarded to the program until `_wait` returns.
    """
    child = os.posix_spawnp(
        program,
        words,
        environment,
        file_actions=[(os.POSIX_SPAWN_DUP2, descriptor, stream) for stream in streams],
        setsigdef=[signal.SIGPIPE, signal.SIGXFSZ],  # Python set these to be ignored
    )
    os.close(descriptor)
    _handle_signals(lambda number, _: os.kill(child, number))
    return child


def _handle_signals(handler: object) -> None:
    for number in _PASSED_ON:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, handler)


def _wait(child: int) -> int:
    # The child stays a zombie until the handlers are gone, so they can't signal a reused pid.
    os.waitid(os.P_PID, child, os.WEXITED | os.WNOWAIT)
    _handle_signals(signal.SIG_DFL)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def _run(program: str, words: list[str], environment: dict[bytes, bytes]) -> tuple[int, bytes]:
    """Runs the program. Returns its exit code, and the start of what it wrote to stderr."""
    streams = _streams_to_relay()
    relay, printed = Relay(_STDERR), bytearray()
    child = _start(program, words, environment, streams, relay.entry)
    while relay.is_open and not os.waitid(os.P_PID, child, os.WEXITED | os.WNOWAIT | os.WNOHANG):
        printed += relay.pass_on(_POLL_SECONDS)
        del printed[_MOST_OUTPUT_KEPT:]
    return _wait(child), bytes(printed) + relay.finish()


def _run_unseen(words: list[str], environment: dict[bytes, bytes]) -> int:
    """Runs a command with no input and its output discarded, and returns its exit code."""
    nowhere = os.open(os.devnull, os.O_RDWR)
    return _wait(_start(words[0], words, environment, [_STDIN, _STDOUT, _STDERR], nowhere))


def _only_reading(words: list[str]) -> list[str]:
    """Rewrites a compile command as `nvcc -M`, which reads the same files but writes none.

    Returns an empty list if the command links.
    """
    at = [os.path.basename(word) for word in words].index("nvcc")
    kept, rest, compiles = [words[at]], iter(words[at + 1 :]), False
    for word in rest:
        name, equals, _ = word.lstrip("-").partition("=") if word[:1] == "-" else ("", "", "")
        compiles |= name in _PHASES
        if name in ("dc", "device-c"):
            kept.append("-rdc=true")
        elif name in _NAME_AN_OUTPUT and not equals:
            next(rest, None)
        elif name not in (*_PHASES, *_NAME_AN_OUTPUT, *_ADD_AN_OUTPUT):
            kept.append(word)
    return [*kept, "-M", "-o", os.devnull] if compiles else []


class _Files:
    """The files that one compile read and wrote, taken from its trace.

    With `nvcc -run`, the files that the compiled program uses are left out.
    """

    def __init__(self, trace: bytes, words: list[str]) -> None:
        read: dict[str, Stamp] = {}
        written: dict[str, None] = {}
        self.ran_its_output = False
        for head, folder, name in events(trace):
            kind = head[:1]
            if kind == b"W":
                written[absolute(folder, name)] = None
            elif kind == b"R":
                read.setdefault(absolute(folder, name), stamp_in(head))
            elif kind == b"S" and os.fsdecode(name) in map(os.path.realpath, written):
                self.ran_its_output = True
                break
        # Add the -o file by hand, since with sccache an untraced server writes it.
        if "-o" in words[:-1]:
            written[absolute(os.getcwd(), words[words.index("-o") + 1])] = None
        # Each input's checksum, or None if the file has changed since it was read.
        self.inputs = {
            path: contents if _stamp(path) == stamp else None
            for path, stamp in read.items()
            if path not in written and not path.endswith("/ccache.conf")
            if (contents := digest(path)) is not None
        }
        self.outputs = {path: _stamp(path) for path in written if os.path.isfile(path)}


def _record(own: str, program: str, words: list[str], printed: bytes, files: _Files) -> None:
    """Writes a `.record` file that says what a compile read, wrote and printed.

    The file goes beside `own`, the folder that holds the compile's cubins. `Trace.new_records`
    reads it later.
    """
    record = {
        "words": words,
        "program": program,
        "folder": os.getcwd(),
        "variables": {name: os.environ.get(name, "") for name in _FLAG_VARIABLES},
        "inputs": files.inputs,
        "outputs": files.outputs,
        "cubins": own,
        "printed": printed.decode("utf-8", "replace"),
    }
    with open(f"{own}.unfinished", "wb") as file:
        marshal.dump(record, file)
    os.replace(f"{own}.unfinished", f"{own}.record")


def _compile(program: str, words: list[str], environment: dict[bytes, bytes]) -> tuple[int, bool]:
    """Runs and records a compile. Returns (exit code, whether to run it again).

    A compile should run again if the user saved one of its inputs while it ran. A failure to
    record, as on a full disk, does not stop the compile.
    """
    build_trace = os.environ["CUDASCOPE_TRACE"]
    own = f"{build_trace}-{os.urandom(8).hex()}"
    trace = f"{own}.trace"
    environment = environment | {
        b"CUDASCOPE_TRACE": os.fsencode(trace),
        b"CUDASCOPE_CUBINS": os.fsencode(own),
        # Otherwise ccache recognises headers by inode, and never reads them for the trace to see.
        b"CCACHE_NOINODECACHE": b"1",
    }
    try:
        os.mkdir(own)
        open(trace, "wb").close()
    except OSError:
        return _run(program, words, environment)[0], False
    # sccache's server runs the compile without LD_PRELOAD, so trace `nvcc -M` to find the inputs.
    reading = _only_reading(words) if os.path.basename(program) == "sccache" else []
    if reading and (code := _run_unseen(reading, environment)) < 0:
        return code, False
    code, printed = _run(program, words, environment)
    try:
        traced = _read(trace)
        os.unlink(trace)
        with open(build_trace, "ab", buffering=0) as whole:
            whole.write(traced)
        files = _Files(traced, words)
        if code:
            files.outputs = {}
        if code or files.outputs:
            _record(own, program, words, printed, files)
    except OSError:
        return code, False
    # Don't repeat a compile that wrote nothing, ran its program (-run), or read stdin.
    if not files.outputs or files.ran_its_output or "-" in words:
        return code, False
    return code, None in files.inputs.values()


def main(program: str, words: list[str]) -> int:
    """Runs the compile, and returns its exit code.

    If a signal killed the compile, this process kills itself with the same signal.
    """
    # Read the environment as the build set it, since Python adds to os.environ as it starts.
    entries = (entry.partition(b"=") for entry in _read("/proc/self/environ").split(b"\0"))
    environment = {name: value for name, _, value in entries if name}
    # A source that is saved while it compiles ends up older than its object, and make would keep
    # that object for good. So when cudascope is following saves, the compile runs again.
    for _ in range(_MOST_ATTEMPTS if os.environ.get("CUDASCOPE_FOLLOWS_SAVES") else 1):
        code, missed_a_save = _compile(program, words, environment)
        if not missed_a_save:
            break
    if code < 0:
        if -code != signal.SIGKILL:
            signal.signal(-code, signal.SIG_DFL)
        os.kill(os.getpid(), -code)
    return code
