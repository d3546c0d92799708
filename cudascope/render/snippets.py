"""Code that sets the limits in the user's own program."""

from cudascope.model.launches.limits import LIMITS, Limits
from cudascope.model.launches.program import Program

# Each form's title, and the suffix of a file to save it in.
FORMS = {
    "cpp": ("C++", "inc"),
    "cupy": ("CuPy", "py"),
    "cuda-python": ("cuda-python", "py"),
    "run": ("a cudascope run command", "sh"),
}

_PYTHON = {
    "cupy": ("import cupy", "cupy.cuda.runtime.deviceSetLimit({number}, {value})  # {enum}"),
    "cuda-python": (
        "from cuda.bindings import runtime",
        "runtime.cudaDeviceSetLimit(runtime.cudaLimit.{enum}, {value})",
    ),
}


def export(limits: Limits, form: str, program: Program | None = None) -> str:
    """Returns a code snippet that sets `limits`. `form` is a key of `FORMS`, such as "cpp".

    The "run" form is a `cudascope run` command line for `program`.
    """
    if form == "run":
        return (program or Program(("./app",))).command_line("run", limits)
    chosen = [(LIMITS[key], value) for key, value in limits.items()]
    if form == "cpp":
        calls = [f"{limit.call(value)}  // {limit.format(value)}" for limit, value in chosen]
        return "\n".join(
            [
                "// Before the first launch, after cudaSetDevice, in place of any earlier value:",
                *calls,
            ]
        )
    preamble, call = _PYTHON[form]
    calls = [call.format(number=limit.number, enum=limit.enum, value=n) for limit, n in chosen]
    return "\n".join([preamble, *calls])
