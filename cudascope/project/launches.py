"""Reads and writes saved launches in TOML, both the bundled examples and the user's own."""

import os
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from cudascope import examples
from cudascope.model.launches.arguments import Spec
from cudascope.model.launches.launch import (
    DEFAULT_TIMEOUT,
    LARGEST_BOUND,
    LONGEST_TIMEOUT,
    Launch,
    Source,
)
from cudascope.model.launches.limits import LIMITS, Limits
from cudascope.model.launches.shape import Dim3, Shape, format_dim3, parse_dim3
from cudascope.model.problems import BadInputError
from cudascope.model.sizes import exact_size, parse_size

_EXAMPLES = Path(examples.__file__).parent

_Dim3 = str | int | list[int]
_Value = str | int | float | bool


class SavedLaunch(Struct, forbid_unknown_fields=True, omit_defaults=True):
    file: str
    kernel: str | None = None
    about: str = ""
    flags: str = ""
    grid: _Dim3 = "1"
    block: _Dim3 = "256"
    dynamic_shared: str | int = 0
    opt_in: bool = False
    cooperative: bool = False
    cluster: _Dim3 | None = None
    launch_bounds: Annotated[int, Meta(ge=1, le=LARGEST_BOUND)] | None = None
    timeout: Annotated[float, Meta(gt=0, le=LONGEST_TIMEOUT)] = DEFAULT_TIMEOUT
    arguments: dict[str, _Value] = {}
    expect: dict[str, _Value] = {}
    limits: dict[str, object] = {}
    capture: str | None = None

    @classmethod
    def of(cls, launch: Launch, folder: Path) -> "SavedLaunch":
        """Converts a launch to its saved form.

        Paths inside `folder` become relative, so that the project can be moved.
        """
        shape = launch.shape

        def inside(name: str) -> str:
            path, top = Path(name).absolute(), folder.absolute()
            return str(path.relative_to(top) if path.is_relative_to(top) else path)

        return cls(
            inside(launch.source.path),
            launch.kernel,
            launch.about,
            launch.source.flags,
            format_dim3(shape.grid),
            format_dim3(shape.block),
            shape.dynamic_shared,
            shape.opt_in,
            shape.cooperative,
            shape.cluster and format_dim3(shape.cluster),
            launch.launch_bounds,
            launch.timeout,
            {**_with_files(launch.arguments, inside)},
            {**launch.expect},
            {**written_limits(launch.limits)},
            launch.capture and inside(launch.capture),
        )

    def to_launch(self, name: str, folder: Path, *, bundled: bool = False) -> Launch:
        shape = Shape(
            _dim3(self.grid),
            _dim3(self.block),
            parse_size(str(self.dynamic_shared)),
            self.opt_in,
            self.cooperative,
            None if self.cluster is None else _dim3(self.cluster),
        )
        return Launch(
            name,
            Source(str(folder / os.path.expanduser(self.file)), self.flags, bundled),  # noqa: PTH111
            self.kernel,
            self.about,
            shape,
            _with_files(_as_text(self.arguments), lambda name: str(folder / name)),
            _as_text(self.expect),
            read_limits(self.limits),
            self.launch_bounds,
            self.timeout,
            capture=self.capture and str(folder / os.path.expanduser(self.capture)),  # noqa: PTH111
        )


def _dim3(written: _Dim3) -> Dim3:
    return parse_dim3(",".join(map(str, written)) if isinstance(written, list) else str(written))


def _as_text(values: dict[str, _Value]) -> dict[str, str]:
    return {name: v if isinstance(v, str) else str(v).lower() for name, v in values.items()}


def _with_files(arguments: dict[str, str], moved: Callable[[str], str]) -> dict[str, str]:
    """Returns the kernel arguments with each .npy path replaced by `moved(path)`.

    Paths that start with ~ are left as they are.
    """
    specs = {name: Spec.parse(text) for name, text in arguments.items()}
    return arguments | {
        name: str(replace(spec, value=moved(spec.value)))
        for name, spec in specs.items()
        if spec.value.endswith(".npy") and not spec.value.startswith("~")
    }


def read_limits(written: Mapping[str, object]) -> Limits:
    if unknown := written.keys() - LIMITS.keys():
        raise BadInputError(f"{min(unknown)} is not a limit; they are {', '.join(LIMITS)}")
    limits = {}
    for key, value in written.items():
        try:
            limits[key] = parse_size(str(value))
        except BadInputError as error:
            raise BadInputError(f"limit {key}: {error}") from None
    return limits


def written_limits(limits: Limits) -> dict[str, str | int]:
    return {key: exact_size(n) if LIMITS[key].is_size else n for key, n in limits.items()}


@cache
def example_launches() -> dict[str, Launch]:
    names = msgspec.toml.decode((_EXAMPLES / "order.toml").read_bytes())["examples"]
    return {
        name: msgspec.toml.decode(
            (_EXAMPLES / f"{name}.toml").read_bytes(), type=SavedLaunch
        ).to_launch(name, _EXAMPLES, bundled=True)
        for name in names
    }
