"""Installs the tracer library, so that each process of a build can load it with LD_PRELOAD.

The library goes in XDG_STATE_HOME, because each of those processes would print a loader error if it
disappeared. A build may clear the cache, and a daemon started by the build may outlive a scratch
folder, so neither place would do.
"""

import atexit
import hashlib
import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

import platformdirs

from cudascope.model.problems import UnavailableError
from cudascope.system.native import native_library

# The tracer links no C library, so it needs no symbol versions and loads in older containers too.
_FLAGS = ("-U_FORTIFY_SOURCE", "-fno-stack-protector")
_LIBRARIES = ("-nostdlib", "-Wl,--no-as-needed", "-l:libdl.so.2")
_NAME = "tracer.so"

# What glibc's loader puts in place of $PLATFORM on x86.
_PLATFORMS_64 = ("x86_64", "haswell", "xeon_phi")
_PLATFORMS_32 = ("i586", "i686")
# What is left of $PLATFORM if a shell, or make, expands LD_PRELOAD's value again.
_EXPANDED_AGAIN = ("", "LATFORM")


def preload_entry() -> str:
    """Installs the tracer if need be, and returns its entry for LD_PRELOAD."""
    entry, files = _layout()
    version = hashlib.sha256(repr(files).encode()).hexdigest()[:16]
    home = platformdirs.user_state_path("cudascope")
    with suppress(OSError):
        home.mkdir(0o700, parents=True, exist_ok=True)
        if _can_preload_from(home):
            return str(_installed(files, home / f"tracer-{version}") / entry)
    with suppress(OSError):
        temporary = Path(tempfile.mkdtemp(prefix="cudascope-"))
        atexit.register(shutil.rmtree, temporary, ignore_errors=True)
        if _can_preload_from(temporary):
            return str(_installed(files, temporary) / entry)
    raise UnavailableError(
        f"The build tracer can't be loaded from {home} or a temporary folder. Set "
        "XDG_STATE_HOME to a folder of your own that allows programs, with no space, colon or "
        "dollar sign in its path."
    )


def _layout() -> tuple[str, dict[Path, bytes]]:
    """Compiles the tracer. Returns the path to put in LD_PRELOAD, and the files to install.

    All paths are relative to the install folder.
    """
    tracer = _compiled("tracer.c", _FLAGS, _LIBRARIES)
    # A 32-bit process would print an error for the 64-bit tracer, so it gets an empty library. The
    # loader picks the right one when it expands $PLATFORM in LD_PRELOAD.
    if os.uname().machine == "x86_64":
        with suppress(UnavailableError):  # this compiler has no -m32
            empty = _compiled("no_tracer.c", ("-m32",), ("-nostdlib",))
            files = {Path(each, _NAME): tracer for each in (*_PLATFORMS_64, *_EXPANDED_AGAIN)}
            files |= {Path(each, _NAME): empty for each in _PLATFORMS_32}
            return f"$PLATFORM/{_NAME}", files
    return _NAME, {Path(_NAME): tracer}


def _compiled(name: str, flags: tuple[str, ...], libraries: tuple[str, ...]) -> bytes:
    source = Path(__file__).with_name(name)
    # In a build, $CC may be a cross compiler.
    return native_library(
        "build tracer", [source], flags=flags, libraries=libraries, ignore_cc=True
    ).read_bytes()


def _can_preload_from(folder: Path) -> bool:
    """Whether the loader can load code from the folder, and no other user can write there."""
    status = folder.stat()
    is_private = status.st_uid == os.geteuid() and not status.st_mode & 0o022
    allows_code = not os.statvfs(folder).f_flag & os.ST_NOEXEC
    return is_private and allows_code and set(str(folder)).isdisjoint(" :$")


def _installed(files: dict[Path, bytes], folder: Path) -> Path:
    """Writes the files that are missing or different into `folder`. Returns `folder`."""
    for name, data in files.items():
        file = folder / name
        if not file.is_file() or file.read_bytes() != data:
            file.parent.mkdir(parents=True, exist_ok=True)
            # Replace it atomically, since another instance's build may be loading it.
            unfinished = file.with_suffix(f".{os.urandom(8).hex()}")
            unfinished.write_bytes(data)
            unfinished.replace(file)
    return folder
