"""Saves a paused launch as a capture, with its code, its arguments and its memory."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import BinaryIO, Literal, cast

import msgspec
from msgspec.structs import replace
from xxhash import xxh3_64, xxh3_64_intdigest

from cudascope.compiler.disassembly import uses_textures
from cudascope.diagnosis.errors.codes import cuda_error
from cudascope.gpu.hook.arguments import Passed
from cudascope.gpu.hook.code import ProcessCode, as_launched
from cudascope.gpu.hook.files import Log, Totals
from cudascope.gpu.hook.held_launch import Allocation, Description, HeldLaunches
from cudascope.gpu.hook.reach import Reached, reachable_memory
from cudascope.model.escapes import harmless
from cudascope.model.kernels.names import short_name
from cudascope.model.kernels.parameters import POINTER_SIZE, Member
from cudascope.model.launches.capture import Blob, Block, Capture
from cudascope.model.launches.counters import Counters
from cudascope.model.launches.limits import LIMITS, Limits
from cudascope.model.launches.origin import SourceLine
from cudascope.model.problems import ProblemError
from cudascope.readers.binaries import parameter_sizes
from cudascope.readers.binaries.captures import FORMAT, HEADER, MAGIC
from cudascope.readers.binaries.cubin import Cubin
from cudascope.readers.binaries.variables import Variable, variables_of
from cudascope.readers.call_sites import origin_of
from cudascope.system.storage import commit, draft_of, require_room

_ALIGNMENT = 256
_HEAP = "Earlier kernels may have used malloc or new, and a capture can't hold the device heap."
_IMPORTED = "The program has memory that is not followed, such as IPC memory or a graph's own."


class Saver:
    """Saves one paused launch as a capture.

    The constructor finds the launch's code, arguments and memory. It raises ProblemError if the
    launch can't be captured.
    """

    def __init__(
        self,
        held: HeldLaunches,
        kernel: int,
        number: int,
        code: ProcessCode,
        sources: Sequence[Path],
    ) -> None:
        self._held, self._number, self._seen = held, number, held.describe()
        if self._seen.earlier_error:
            raise ProblemError(
                f"earlier work failed with {cuda_error(self._seen.earlier_error).label}"
            )
        self._log = log = Log(held.log_path)
        self._kernel = loaded = log.kernels[kernel]
        self._symbol = symbol = loaded.symbol or ""
        if (cubin := code.cubin_of(loaded, log)) is None:
            raise ProblemError("its cubin is not among those that the program was seen to load")
        if log.has_textures and uses_textures(cubin, symbol):
            raise ProblemError("it uses a texture or a surface, which a capture can't hold")
        self._cubin, self._probed = cubin.read_bytes(), code.probed_version_of(cubin)
        self._passed = _whole_arguments(self._seen, parameter_sizes(self._cubin, symbol))
        host = log.stacks[self._seen.stack]
        self._origin = origin_of(host, symbol)
        self._members = code.members_of(self._passed, loaded, log, host, self._origin, sources)
        variables = variables_of(self._cubin)
        self._unsaved = [each for each in variables if each.starts_with_address]
        self._variables = {
            Allocation(address, each.size, "variable"): each
            for each in variables
            if not each.starts_with_address and (address := held.address_of(each.symbol))
        }
        names = {place: each.symbol for place, each in self._variables.items()}
        words = _named_words(self._passed.data, self._members)
        self._memory = reachable_memory(held, self._seen.allocations, words, names)
        _refuse_unsupported(self._memory, loaded.device)

    def save(self, path: Path, program: str, asked: Limits, timeout: float | None) -> Capture:
        """Writes the capture to `path`: saves the memory, runs the launch, then saves what changed.

        `asked` is the CUDA limits that the user set. If the launch takes longer than `timeout`, it
        is saved as unfinished.
        """
        counted_before = self._counters()
        with draft_of(path, private=True) as (file, real):
            require_room(real, sum(each.size for each in self._memory) + len(self._cubin))
            file.write(bytes(HEADER.size))
            cubin = _write(file, [self._cubin])
            probed = _write(file, [self._probed]) if self._probed else None
            blocks = {
                each: self._block(each, _write(file, self._held.read(each)))
                for each in sorted(self._memory, key=lambda each: each.address)
            }
            code = self._held.launch(timeout)
            changed = list(filter(self._has_changed, blocks)) if code == 0 else []
            require_room(real, sum(each.size for each in changed))
            for each in changed:
                blocks[each] = replace(blocks[each], after=_write(file, self._held.read(each)))
            capture = Capture(
                symbol=self._symbol,
                gpu=self._log.devices[self._kernel.device].gpu.name,
                arch=Cubin(self._cubin).arch,
                cubin=cubin,
                probed=probed,
                shape=as_launched(self._kernel, self._seen.shape, self._log)[0],
                limits=self._limits(asked),
                arguments=self._passed.data,
                places=self._passed.places,
                members=tuple(self._members),
                blocks=tuple(blocks.values()),
                holds_pointers=any(each.points_into for each in self._memory.values()),
                code=code,
                lost_work=_losses(self._counters()) > _losses(counted_before),
                program=harmless(program),
                launch=self._number,
                title=self._origin.title and harmless(self._origin.title),
                call_site=self._call_site(),
                left_out=tuple(self._left_out(counted_before)),
            )
            index = _write(file, [msgspec.json.encode(capture)])
            file.seek(0)
            file.write(HEADER.pack(MAGIC, FORMAT, index.offset, index.size, index.digest))
            commit(file, real)
        return capture

    def _block(self, memory: Allocation, before: Blob) -> Block:
        variable = self._variables.get(memory)
        return Block(
            cast(Literal["device", "pinned", "variable"], memory.kind),
            self._memory[memory].name,
            memory.address,
            before,
            is_as_compiled=variable is not None and _initial_digest(variable) == before.digest,
        )

    def _call_site(self) -> SourceLine | None:
        site = next(iter(self._origin.users_lines), self._origin.backward_line)
        return site and replace(site, file=harmless(site.file))

    def _has_changed(self, memory: Allocation) -> bool:
        pairs = zip(self._held.read(memory), self._memory[memory].digests, strict=True)
        return any(xxh3_64_intdigest(piece) != digest for piece, digest in pairs)

    def _counters(self) -> Counters:
        totals = Totals.read(self._log.path.with_suffix(".totals"))
        return totals.counters if totals else Counters()

    def _limits(self, asked: Limits) -> Limits:
        """Returns the current values of the CUDA limits that the capture should store.

        A limit is stored if the user or the program set it. The stack limit is also stored if it
        isn't the default.
        """
        now, were_set = self._seen.limits, {*asked, *self._log.own_limits}
        if now.get("stack") != LIMITS["stack"].usual_default:
            were_set.add("stack")
        return {key: value for key, value in now.items() if key in were_set}

    def _left_out(self, counted: Counters) -> Iterable[str]:
        """Yields a warning for each kind of memory that the capture can't reproduce.

        An example is the device heap, if the program has called `malloc` in a kernel.
        """
        if counted.mallocs or ("malloc" in self._log.unprobed_calls and self._number > 1):
            yield _HEAP
        if not self._seen.knows_all_memory:
            yield _IMPORTED
        for variable in self._unsaved[:1]:
            name = short_name(variable.symbol)
            yield f"The variable {name} is initialised with an address, so its value is not saved."
        pointed_at = {each for found in self._memory.values() for each in found.points_into}
        for place in sorted(pointed_at & self._variables.keys(), key=lambda each: each.address)[:1]:
            name = short_name(self._variables[place].symbol)
            yield f"Its memory holds the address of the variable {name}, which moves in a replay."


def _whole_arguments(seen: Description, sizes: Sequence[int]) -> Passed:
    passed = seen.passed or Passed((), b"", {})
    if [size for _, size in passed.places] != list(sizes):
        raise ProblemError(
            "its arguments could not be read. That needs a driver for CUDA 12.4 or later, and at "
            "most 4 KiB of arguments"
        )
    return passed


def _named_words(data: bytes, members: Sequence[Member]) -> dict[int, str]:
    """Returns the possible pointers in a launch's argument bytes, as {value: parameter name}.

    Each aligned 8-byte word counts, unless its type is known to be smaller than a pointer. A word
    inside a struct gets the name of the struct's member.
    """
    words: dict[int, str] = {}
    for at in range(0, len(data) - POINTER_SIZE + 1, POINTER_SIZE):
        holders = [each for each in members if 0 <= at - each.offset < each.size]
        if holders and not (holders[-1].type and holders[-1].size < POINTER_SIZE):
            word = int.from_bytes(data[at : at + POINTER_SIZE], "little")
            words.setdefault(word, holders[-1].name)
    return words


def _refuse_unsupported(memory: dict[Allocation, Reached], device: int) -> None:
    for each, found in memory.items():
        if each.kind == "managed":
            raise ProblemError(f"{found.name} leads to managed memory, which a capture can't hold")
        if each.kind == "device" and each.device not in (device, -1):
            raise ProblemError(f"{found.name} leads to the memory of another GPU, {each.device}")


def _initial_digest(variable: Variable) -> int:
    return xxh3_64_intdigest(variable.initial or bytes(variable.size))


def _losses(counters: Counters) -> int:
    return counters.launches_over_limit + counters.nulls


def _write(file: BinaryIO, pieces: Iterable[bytes | memoryview]) -> Blob:
    file.write(bytes(-file.tell() % _ALIGNMENT))
    start, digest = file.tell(), xxh3_64()
    for piece in pieces:
        digest.update(piece)
        file.write(piece)
    return Blob(start, file.tell() - start, digest.intdigest())
