"""How a path is shown to the user."""

import os
import re


def short_path(path: str, folder: str | os.PathLike[str] = ".") -> str:
    """The path relative to `folder`, or as it was given if that is shorter."""
    return min(os.path.relpath(path, folder), path, key=len)


def package_path(path: str) -> str | None:
    """The path of an installed Python package's file, such as torch/nn/init.py, or else None."""
    *outer, inner = re.split(r"(?:site|dist)-packages/", path)
    return inner if outer else None
