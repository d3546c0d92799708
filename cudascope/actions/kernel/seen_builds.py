"""Remembers, in the cache, the instruction mix of each kernel that `report --sass` has shown."""

import time
from pathlib import Path

import msgspec
from msgspec import Struct

from cudascope.actions.kernel.code import MachineCode
from cudascope.actions.kernel.sass import Earlier
from cudascope.model.kernels.changes import identity
from cudascope.model.kernels.sass import Mix
from cudascope.system.cache import Cache


class _Seen(Struct):
    version: str
    mix: Mix
    when: str


class SeenBuilds:
    """Caches the instruction mixes of each kernel's last two builds, for `report --sass`.

    Two are kept so that running the command again, with no rebuild, shows the same comparison.
    """

    def before(self, code: MachineCode, mix: Mix) -> Earlier:
        file = Path(code.kernel.origin or "").resolve()
        cache, key = Cache(), f"sass 1 {file} {identity(code.kernel)}"
        try:
            seen = msgspec.json.decode(cache.get(key) or b"[]", type=list[_Seen])
        except msgspec.DecodeError:
            seen = []
        if not seen or seen[0].version != code.version:
            seen = [_Seen(code.version, mix, time.strftime("%Y-%m-%d %H:%M")), *seen[:1]]
            if cache.put(key, msgspec.json.encode(seen)) is None:
                return Earlier(None, f"{cache.folder} can't be written")
        if len(seen) == 1:
            return Earlier(None, "--sass has seen no earlier build of this kernel")
        return Earlier(seen[1].mix, f"the build that --sass saw at {seen[1].when}")
