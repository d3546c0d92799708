"""One launch of one kernel, with all that is needed to repeat it."""

from msgspec import Struct
from msgspec.structs import replace

from cudascope.model.launches.arguments import with_value
from cudascope.model.launches.limits import Limits
from cudascope.model.launches.shape import Shape
from cudascope.model.problems import BadInputError

SOURCE_SUFFIXES = (".cu", ".ptx", ".cuh", ".cpp", ".cc")
DEFAULT_TIMEOUT = 30.0
LONGEST_TIMEOUT = 10**6
LARGEST_BOUND = 2**31 - 1  # __launch_bounds__ takes an int


class Source(Struct, frozen=True):
    """A file to compile, with its flags and the nvcc to use."""

    path: str
    flags: str = ""
    bundled: bool = False  # ships with cudascope, so it must build with the wheels alone
    instance: str | None = None  # a template kernel to instantiate, with its template arguments
    nvcc: str | None = None  # the nvcc that the user's build compiled it with
    compiled_from: "Source | None" = None  # for a binary, its source, if the build was recorded


class Launch(Struct, frozen=True):
    name: str
    source: Source
    kernel: str | None = None  # may be left out where the file has only one
    about: str = ""
    shape: Shape = Shape()
    # Each argument's spec by name, such as {"out": "f32[n]:zeros"}. A bundled launch lists every
    # argument in order, so that no -G build is needed to learn the parameters' names.
    arguments: dict[str, str] = {}
    expect: dict[str, str] = {}
    limits: Limits = {}
    launch_bounds: int | None = None  # tried without editing the source
    timeout: float = DEFAULT_TIMEOUT
    defined_in: str | None = None  # the file with the kernel's text, which may be a header
    capture: str | None = None  # the file with its arguments and memory; `source` gives the code

    def argument_named(self, key: str) -> str:
        """Returns an argument's name, given its name or its position (from 0) as `key`."""
        names = list(self.arguments)
        by_position = {str(position): each for position, each in enumerate(names)}
        known = key if key in names else by_position.get(key)
        if known is None:
            takes = ", ".join(names) or "no arguments"
            raise BadInputError(f"{self.name} has no argument {key!r}; it takes {takes}")
        return known

    def with_argument(self, key: str, text: str) -> "Launch":
        name = self.argument_named(key) if self.source.bundled else key
        spec = with_value(self.arguments.get(name, ""), text)
        return replace(self, arguments=self.arguments | {name: spec})
