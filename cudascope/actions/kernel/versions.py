"""Computes a version string for a binary or a compile, to tell one build from the next."""

import hashlib
from pathlib import Path
from typing import TYPE_CHECKING

from cudascope.system import watch

if TYPE_CHECKING:
    from cudascope.compiler.build import Build


def version_of_binary(path: str) -> str:
    return str(watch.stamp(Path(path)))


def version_of_build(built: "Build", stamps: watch.Stamps) -> str:
    """Returns a digest of a compile's flags, its cubin, and its input files' times and sizes."""
    inputs = ascii((built.source.flags, sorted(stamps.items()))).encode()
    return hashlib.sha256(inputs + (built.cubin or built.unlinked or b"")).hexdigest()
