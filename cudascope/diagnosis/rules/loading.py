"""Rules on whether this GPU and driver can load the kernel: its code and its parameters."""

from cudascope.diagnosis.rules.case import Breach, Case, Results, Unchecked, breach
from cudascope.model.codes import (
    INSUFFICIENT_DRIVER,
    INVALID_DEVICE_FUNCTION,
    INVALID_IMAGE,
    NO_IMAGE,
    NOT_FOUND,
    NOT_SUPPORTED,
    UNSUPPORTED_PTX,
)
from cudascope.model.finding import Fix
from cudascope.model.hardware.compatibility import (
    ORIN_JOINS_FAMILY,
    Fit,
    chosen_code,
    compilers_needed,
    depends_on_driver,
    fit,
    stands_in,
)
from cudascope.model.hardware.gpu import Architecture
from cudascope.model.hardware.versions import AtLeast, Version, format_version
from cudascope.model.launches.conditions import Binary, Code

# The `Unchecked` cause for PTX that is newer than the CUDA version the driver is known to support.
UNLISTED_RELEASE = "driver-release"
PORTABLE_BYTES = 4096  # of kernel parameters
_LARGE_BYTES = 32764
_LARGE_FROM_CUDA = (12, 1)
_LARGE_FROM_ARCHITECTURE = 70
_BY_POINTER = Fix("Copy the large arguments to global or __constant__ memory, and pass a pointer.")


def toolkit_version(case: Case) -> Results:
    """Checks that the driver supports the major CUDA version that the binary was built with.

    Within one major version, a newer toolkit's runtime and cubins run on an older driver.
    """
    binary, driver = case.conditions.binary, case.conditions.driver
    if binary is None:
        return
    if binary.uses_runtime:
        built = binary.cuda
    else:
        chosen = chosen_code(binary.code, case.gpu.arch, driver)
        if chosen is None or chosen.kind == "ptx":
            return
        built = chosen.cuda
    if driver is None or built is None:
        yield Unchecked("driver-version")
    elif built[0] > driver[0] and isinstance(driver, AtLeast):
        yield Unchecked(UNLISTED_RELEASE)
    elif built[0] > driver[0]:
        yield breach(
            INSUFFICIENT_DRIVER if binary.uses_runtime else INVALID_IMAGE,
            "driver-version",
            f"{binary.name} was built with CUDA {format_version(built)}; "
            f"the driver supports CUDA {format_version(driver)} at most.",
            [f"It needs a driver for CUDA {built[0]}; any minor version will do."],
            [Fix(f"Build it with a CUDA {driver[0]} toolkit."), _newer_driver((built[0], 0))],
        )


def device_code(case: Case) -> Results:
    """Checks that the binary has the kernel as a cubin or PTX that this GPU and driver can load."""
    binary, driver = case.conditions.binary, case.conditions.driver
    if binary is None:
        # Only the target of the kernel's figures is known. Even if that target can't run on this
        # GPU, the binary may have another that can.
        kernel, arch = case.kernel, case.gpu.arch
        if fit(kernel.arch, arch) is Fit.NEVER and not stands_in(kernel, arch):
            yield Unchecked("architecture")
        return
    chosen = chosen_code(binary.code, case.gpu.arch, driver)
    if driver is None and open_to_driver(binary, case.gpu.arch):
        yield Unchecked("architecture")
        return
    if chosen is None:
        settled = all(each.kind in ("cubin", "ptx") for each in binary.code)
        yield _no_code(case, binary) if settled else Unchecked("architecture")
        return
    if chosen.kind == "ptx":
        if driver is None or chosen.cuda is None:
            yield Unchecked("driver-version")
        elif chosen.cuda > driver and isinstance(driver, AtLeast):
            yield Unchecked(UNLISTED_RELEASE)
        elif chosen.cuda > driver:
            yield _ptx_too_new(case, binary, chosen, chosen.cuda, driver)
    if not chosen.has_kernel:
        # From CUDA 12 on, the runtime loads lazily and returns the driver's error unchanged.
        old_runtime = binary.uses_runtime and chosen.cuda is not None and chosen.cuda < (12, 0)
        yield breach(
            INVALID_DEVICE_FUNCTION if old_runtime else NOT_FOUND,
            "architecture",
            f"On {case.gpu.arch.name} the driver loads {chosen.label}, which lacks {case.name}.",
            [f"The kernel is only in {_listing([c for c in binary.code if c.has_kernel])}."],
            [Fix("Move the #if on __CUDA_ARCH__ inside the kernel, so that every target has it.")],
        )


def open_to_driver(binary: Binary, arch: Architecture) -> bool:
    """Whether the kernel loads on this GPU with some driver versions but not with others."""
    old, new = (chosen_code(binary.code, arch, each) for each in (None, ORIN_JOINS_FAMILY))
    return bool(old and old.has_kernel) != bool(new and new.has_kernel)


def _no_code(case: Case, binary: Binary) -> Breach:
    arch = case.gpu.arch
    evidence = [f"For {case.name} it contains only {_listing(list(binary.code))}."]
    evidence += dict.fromkeys(map(_where_it_runs, binary.code))
    number = arch.number
    portable = Fix(
        "Or add PTX too, which later GPUs can compile as they load it.",
        f"-gencode 'arch=compute_{number},code=[sm_{number},compute_{number}]'",
    )
    summary = f"{binary.name} has no code that {arch.name} can run."
    fixes = [own_cubin(arch), portable]
    if any(depends_on_driver(each.arch, arch) for each in binary.code):
        joins = format_version(ORIN_JOINS_FAMILY)
        evidence.append(f"A Jetson Orin runs sm_80 and sm_86 cubins only from CUDA {joins} on.")
        fixes.append(_newer_driver(ORIN_JOINS_FAMILY))
    return breach(NO_IMAGE, "architecture", summary, evidence, fixes)


def _ptx_too_new(case: Case, binary: Binary, ptx: Code, needs: Version, driver: Version) -> Breach:
    return breach(
        UNSUPPORTED_PTX,
        "driver-version",
        f"{binary.name} runs on {case.gpu.arch.name} only by compiling PTX from CUDA "
        f"{format_version(needs)}; the driver supports PTX up to CUDA {format_version(driver)}.",
        [f"With no cubin for this GPU, the driver must compile its {ptx.label}."],
        [own_cubin(case.gpu.arch), _newer_driver(needs)],
    )


def _where_it_runs(code: Code) -> str:
    """Returns a sentence that says which GPUs can run this cubin or PTX."""
    if code.arch.endswith("a"):
        return "A target that ends in 'a' runs only on that architecture, even as PTX."
    if code.arch.endswith("f"):
        return "A target that ends in 'f' runs only on that GPU and later ones of its family."
    if code.kind == "ptx":
        return "PTX runs on its own architecture and later ones."
    return (
        "A cubin runs on its own architecture and on later ones of the same major version, "
        "except on Jetsons."
    )


def own_cubin(arch: Architecture) -> Fix:
    """Returns the fix that tells the user to build a cubin for this architecture."""
    summary = " ".join(filter(None, [f"Build a cubin for {arch.name}.", compilers_needed(arch)]))
    return Fix(summary, f"-gencode arch=compute_{arch.number},code={arch.name}")


def _newer_driver(needs: Version) -> Fix:
    return Fix(f"Update the driver to one for CUDA {format_version(needs)} or later.")


def _listing(code: list[Code]) -> str:
    return ", ".join(dict.fromkeys(each.label for each in code))


def parameter_size(case: Case) -> Results:
    """Checks that the kernel's parameters fit the size limit of this GPU and driver."""
    size, driver, arch = case.conditions.parameter_bytes or 0, case.conditions.driver, case.gpu.arch
    if size <= PORTABLE_BYTES:
        return
    most = _LARGE_BYTES if arch.number >= _LARGE_FROM_ARCHITECTURE else PORTABLE_BYTES
    subject = f"{case.name} takes {size:,} bytes of parameters"
    rule = (
        f"The limit is {PORTABLE_BYTES:,} bytes, or {_LARGE_BYTES:,} from CUDA "
        f"{format_version(_LARGE_FROM_CUDA)} on sm_{_LARGE_FROM_ARCHITECTURE} and later."
    )
    if size > most:
        summary = f"{subject}; on {arch.name} the limit is {most:,}."
        evidence = [rule, "The compiler refuses such a kernel, so the driver never sees it."]
        yield breach(None, "parameter-size", summary, evidence, [_BY_POINTER])
    elif driver is None:
        yield Unchecked("driver-version")
    elif driver < _LARGE_FROM_CUDA:
        summary = f"{subject}; a CUDA {format_version(driver)} driver allows {PORTABLE_BYTES:,}."
        newer = Fix(f"Update the driver to one for CUDA {format_version(_LARGE_FROM_CUDA)}.")
        yield breach(NOT_SUPPORTED, "parameter-size", summary, [rule], [_BY_POINTER, newer])
