"""Gives each build of a file a version, which stays the same until the file is built again."""

import hashlib
from pathlib import Path
from typing import TYPE_CHECKING

from cudascope.system import watch

if TYPE_CHECKING:
    from cudascope.compiler.build import Build


def version_of_binary(path: str) -> str:
    return str(watch.stamp(Path(path)))


def version_of_build(built: "Build", stamps: watch.Stamps) -> str:
    """Returns a digest of a compile's flags, its inputs' stamps and its cubin."""
    inputs = ascii((built.source.flags, sorted(stamps.items()))).encode()
    return hashlib.sha256(inputs + (built.cubin or built.unlinked or b"")).hexdigest()
