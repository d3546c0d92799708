"""Finds the root of the user's checkout."""

from pathlib import Path


def checkout_root(folder: Path) -> Path:
    """Returns the root of the git checkout that holds `folder`, or else `folder` itself."""
    return next((each for each in (folder, *folder.parents) if (each / ".git").exists()), folder)
