"""Caches the kernels read from large binaries on disk, so that later runs need not reread them."""

from array import array
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from itertools import count, repeat
from operator import attrgetter
from pathlib import Path
from types import GenericAlias

import msgspec
import zstandard
from msgspec.structs import fields

import cudascope
from cudascope.model.kernels.kernel import Diagnostic, Kernel, Report
from cudascope.readers.binaries.calls import BinaryReport, Unit
from cudascope.system import watch
from cudascope.system.cache import Cache

# A field's distinct values, and each kernel's index into them. The indices are left out if there is
# only one value.
_Column = tuple[msgspec.Raw, bytes]
_Saved = tuple[int, list[_Column], tuple[Diagnostic, ...], tuple[Unit, ...]]


def saved_report(path: Path, read: Callable[[], BinaryReport]) -> BinaryReport:
    """Returns the cached report of an unchanged file, or else calls `read` and caches that."""
    stamp, store = watch.stamp(path), Cache()
    key = repr(("report", str(path), str(path.absolute()), stamp, package_stamps()))
    if (saved := store.get(key)) is not None:
        return _decode(zstandard.decompress(saved))
    found = read()
    # Damage may come from a temporary read error, so such a report is not saved.
    sound = all(each.severity == "info" for each in found.report.diagnostics)
    if sound and watch.stamp(path) == stamp:
        with suppress(UnicodeEncodeError):  # the file's name is not UTF-8
            store.put(key, zstandard.compress(_encode(found), 1))
    return found


def _encode(found: BinaryReport) -> bytes:
    """Serialises a report for the cache, with one column for each field of `Kernel`.

    A column holds the field's distinct values, and an index into them for each kernel. That is
    compact, because most fields have few distinct values.
    """
    report, columns = found.report, []
    for field in Kernel.__struct_fields__:
        values = list(map(attrgetter(field), report.kernels))
        places = dict(zip(dict.fromkeys(values), count()))
        indexes = array("I", map(places.__getitem__, values) if len(places) > 1 else ())
        columns.append((list(places), indexes.tobytes()))
    return msgspec.msgpack.encode(
        (len(report.kernels), columns, report.diagnostics, found.unlinked)
    )


def _decode(saved: bytes) -> BinaryReport:
    rows, columns, diagnostics, unlinked = msgspec.msgpack.decode(saved, type=_Saved)
    values = []
    for field, (encoded, indexes) in zip(fields(Kernel), columns, strict=True):
        distinct = msgspec.msgpack.decode(encoded, type=GenericAlias(list, field.type))
        values.append(map(distinct.__getitem__, array("I", indexes) or repeat(0, rows)))
    return BinaryReport(Report(tuple(map(Kernel, *values)), diagnostics), unlinked)


@cache
def package_stamps() -> watch.Stamps:
    """Returns a change stamp (time, size and inode) for each of cudascope's own Python files.

    Cache keys include these, so that an upgrade invalidates the cache.
    """
    return watch.stamps(sorted(Path(cudascope.__file__).parent.rglob("*.py")))
