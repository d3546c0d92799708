"""Runs the checks of `cudascope doctor`, without creating a CUDA context in this process."""

from msgspec.structs import replace

from cudascope.actions.doctor import environment, hook, tools
from cudascope.diagnosis import health
from cudascope.diagnosis.health import Check
from cudascope.gpu import devices, usage


def examine_machine(nvcc: str | None, *, details: bool = False) -> list[Check]:
    """Runs every check of `cudascope doctor`, and returns the results.

    The tools' full error messages may name private paths, so they are included only if `details` is
    set.
    """
    machine = devices.survey()
    release, in_mig_mode = usage.driver_facts() if machine.cuda_driver else (None, None)
    checks = [
        environment.installation(),
        health.driver_check(machine, release),
        *health.gpu_checks(machine, in_mig_mode),
        tools.nvrtc(machine),
        tools.nvcc(machine, nvcc),
        *hook.hook_checks(machine),
        environment.cache(),
        environment.temporary_folder(),
        environment.terminal(),
    ]
    return checks if details else [_without_detail(check) for check in checks]


def _without_detail(check: Check) -> Check:
    if check.detail is None:
        return check
    remedy = f"{check.remedy} For the full message, which may name your files, add --details."
    return replace(check, remedy=remedy, detail=None)
