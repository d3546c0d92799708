"""Compiles device code with NVRTC and nvJitLink, which need no toolkit or host compiler."""

import os
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from cuda.bindings import nvjitlink, nvrtc

from cudascope.compiler.flags import Flags
from cudascope.compiler.interface import CompileResult
from cudascope.model.problems import UnavailableError
from cudascope.system import wheels

_HOST_ONLY = (
    *("-O", "-g", "-Xcompiler", "-Xlinker", "-Xnvlink", "-ccbin"),
    *("--expt-relaxed-constexpr", "--extended-lambda", "--expt-extended-lambda"),
)


class Nvrtc:
    def __init__(self) -> None:
        wheels.load_compilers()

    @cached_property
    def version(self) -> tuple[int, int]:
        try:
            _, major, minor = nvrtc.nvrtcVersion()
        except RuntimeError as error:
            reason = str(error).partition("\n")[0]
            raise UnavailableError(f"NVRTC did not load; reinstall cudascope. {reason}") from None
        return major, minor

    @property
    def title(self) -> str:
        return "NVRTC {}.{}".format(*self.version)

    @cached_property
    def architectures(self) -> list[int]:
        return sorted(nvrtc.nvrtcGetSupportedArchs()[1]) if self.version else []

    def compile(
        self, source: Path, arch: str, flags: Flags, instance: str | None = None
    ) -> CompileResult:
        folders = [source.parent, *flags.values("-isystem")]
        folders += wheels.device_include_folders()
        options = [
            f"-arch={arch}",
            "--ptxas-options=-v",
            *flags.without(*_HOST_ONLY, "-isystem").words,
            *(f"-I{folder}" for folder in folders),
            # A compile that hits the driver's cache logs no ptxas report, and so no figures.
            *(["--no-cache"] if self.version >= (12, 9) else []),
        ]
        text = source.read_text("utf-8-sig", "replace").encode()
        name = f"./{source}" if str(source).startswith("-") else source  # or it reads as an option
        _, program = nvrtc.nvrtcCreateProgram(text, os.fsencode(name), 0, [], [])
        try:
            if instance is not None:
                nvrtc.nvrtcAddNameExpression(program, instance.encode())
            (status,) = nvrtc.nvrtcCompileProgram(
                program, len(options), list(map(os.fsencode, options))
            )
            log = _text(_fetch(program, nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog))
            if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
                return CompileResult(log)
            ptx = _text(_fetch(program, nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX))
            cubin = _fetch(program, nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN)
        finally:
            nvrtc.nvrtcDestroyProgram(program)
        if not flags.relocatable:
            return CompileResult(log, ptx, cubin)
        linker_log, linked = _link(cubin, arch, flags)
        return CompileResult(f"{log}\n{linker_log}", ptx, linked)

    def assemble(self, ptx: str, arch: str, flags: Flags) -> CompileResult:
        log, cubin = _link(ptx, arch, flags)
        return CompileResult(log, ptx, cubin)


def _link(code: bytes | str, arch: str, flags: Flags) -> tuple[str, bytes | None]:
    options = [f"-arch={arch}", "-verbose", "-Xptxas=-v"]
    options += flags.only("-maxrregcount", "-lineinfo", "-Xptxas").words
    options += ["-g", "-O0"] if flags.values("-G") else []
    return link([code], options, device_runtime=flags.relocatable)


def link(
    parts: Sequence[bytes | str], options: Sequence[str], *, device_runtime: bool = False
) -> tuple[str, bytes | None]:
    """Links relocatable cubins and PTX with nvJitLink.

    Returns the log and the linked cubin, which is None on failure.
    """
    linker = nvjitlink.create(len(options) + 1, [*options, "-no-cache"])
    try:
        cubin = None
        try:
            for part in parts:
                kind = (
                    nvjitlink.InputType.PTX if isinstance(part, str) else nvjitlink.InputType.CUBIN
                )
                code = part.encode() if isinstance(part, str) else part
                nvjitlink.add_data(linker, kind, code, len(code), "module")
            if device_runtime:
                runtime = str(wheels.wheel_file("lib/libcudadevrt.a"))
                nvjitlink.add_file(linker, nvjitlink.InputType.LIBRARY, runtime)
            nvjitlink.complete(linker)
            cubin = _linked(linker, nvjitlink.get_linked_cubin_size, nvjitlink.get_linked_cubin)
        except nvjitlink.nvJitLinkError:
            pass  # its reasons are in the error log
        info = _linked(linker, nvjitlink.get_info_log_size, nvjitlink.get_info_log)
        errors = _linked(linker, nvjitlink.get_error_log_size, nvjitlink.get_error_log)
        return f"{_text(info)}\n{_text(errors)}", cubin
    finally:
        nvjitlink.destroy(linker)


def _fetch(program: object, size_of: Callable[..., Any], read: Callable[..., Any]) -> bytes:
    """Reads an NVRTC output, such as the PTX, given the functions that get its size and bytes."""
    buffer = bytearray(size_of(program)[1])
    read(program, buffer)
    return bytes(buffer)


def _linked(linker: int, size_of: Callable[..., int], read: Callable[..., None]) -> bytes:
    """Reads one of nvJitLink's outputs, given the functions that get its size and bytes."""
    buffer = bytearray(size_of(linker))
    if buffer:
        read(linker, buffer)
    return bytes(buffer)


def _text(c_string: bytes) -> str:
    return c_string.rstrip(b"\0").decode("utf-8", "replace")
