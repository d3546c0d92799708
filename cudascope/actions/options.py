"""Records that carry the user's options to an action. None means "not given"."""

from msgspec import Struct
from msgspec.structs import asdict, replace

from cudascope.model.launches.limits import Limits
from cudascope.model.launches.shape import Dim3, Shape, with_given_block


class ProjectOptions(Struct, frozen=True, kw_only=True):
    """The options that can take their defaults from cudascope.toml."""

    flags: str = ""
    limits: Limits = {}
    trust: bool = False  # --trust: let commands and flags from cudascope.toml run programs


class ShapeOptions(Struct, frozen=True, kw_only=True):
    grid: Dim3 | None = None
    block: Dim3 | None = None
    dynamic_shared: int | None = None
    opt_in: bool | None = None
    cooperative: bool | None = None
    cluster: Dim3 | None = None

    def applied_to(self, base: Shape) -> Shape:
        """Returns `base`, with its fields replaced by the options that the user gave."""
        return replace(base, **{k: v for k, v in asdict(self).items() if v is not None})

    def to_judge(self) -> Shape:
        """Returns the launch shape that the options describe.

        Without --block, the result is an `OpenShape`: each kernel gets a suitable block size later.
        """
        return with_given_block(self.applied_to(Shape()), self.block)


class LaunchOptions(Struct, frozen=True, kw_only=True):
    project: ProjectOptions = ProjectOptions()
    shape: ShapeOptions = ShapeOptions()
    kernel: str | None = None
    code: str | None = None  # for a capture, the file to take the kernel from
    args: tuple[str, ...] = ()  # each is NAME=VALUE
    launch_bounds: int | None = None
    timeout: float | None = None
    device: int | None = None

    @property
    def describes_a_kernel(self) -> bool:
        return any(
            [self.kernel, self.code, self.args, self.launch_bounds, *asdict(self.shape).values()]
        )
