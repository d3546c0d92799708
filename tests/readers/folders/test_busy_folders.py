"""Following files among writes that never stop, and through links."""

import threading
from itertools import count

import pytest

from cudascope.readers.folders import binary_set, scan
from cudascope.readers.folders.binary_set import BinarySet
from cudascope.system import watch
from tests.readers.made_binaries import holding, sharing

OBJECT = holding(sharing(8))


def test_settling_ends_although_the_writes_do_not(tmp_path, monkeypatch):
    sizes = count()
    monkeypatch.setattr(watch, "stamp", lambda _: (1, 1, next(sizes), 1))
    give_up = threading.Event()
    timer = threading.Timer(30, give_up.set)
    timer.start()
    watch.settle([tmp_path], give_up)
    timer.cancel()
    assert not give_up.is_set()


def test_data_files_are_not_opened_again(tmp_path, monkeypatch):
    for name in "abc":
        (tmp_path / name).write_text("data")
    scanner, opened = scan.BinaryFinder([tmp_path]), []
    scanner.scan()
    real = scan.is_build_output
    monkeypatch.setattr(
        scan, "is_build_output", lambda path: opened.append(path.name) or real(path)
    )
    (tmp_path / "b").unlink()
    (tmp_path / "b").write_bytes(OBJECT)
    (tmp_path / "d").write_text("data")
    scanner.scan(only_changed=True)
    assert (set(opened), list(scanner.binaries)) == ({"b", "d"}, [tmp_path / "b"])


def test_only_a_run_of_fruitless_searches_earns_a_rest_that_a_known_binary_ends(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(binary_set, "SHORTEST_REST", 600)
    (tmp_path / "a.o").write_bytes(OBJECT)
    products, scans, real = BinarySet([tmp_path]), [], scan.BinaryFinder.scan
    products.refresh()

    def scan_then_write(*args, **options):
        scans.append(real(*args, **options))
        (tmp_path / f"{len(scans)}.dat").write_text("data")
        if len(scans) > binary_set.SCANS_BEFORE_REST:
            (tmp_path / "a.o").write_bytes(holding(sharing(16)))

    monkeypatch.setattr(scan.BinaryFinder, "scan", scan_then_write)
    (tmp_path / "new.dat").write_text("data")
    give_up = threading.Event()
    timer = threading.Timer(30, give_up.set)
    timer.start()
    products.wait(give_up)
    timer.cancel()
    assert (len(scans), give_up.is_set()) == (binary_set.SCANS_BEFORE_REST + 1, False)


@pytest.mark.parametrize(
    ("link", "file", "followed"),
    [
        ("build", "deep/app", True),
        ("made", "a.o", True),
        ("cuda", "lib64/libcublas.so", False),
        ("build", "env/a.o", False),
    ],
)
def test_a_link_is_followed_only_to_a_build_folder(tmp_path, link, file, followed):
    root, target = tmp_path / "project", tmp_path / "elsewhere"
    for folder in (root, target / "env", (target / file).parent):
        folder.mkdir(parents=True, exist_ok=True)
    (target / "env/pyvenv.cfg").touch()
    (target / file).write_bytes(OBJECT)
    (root / link).symlink_to(target)
    (target / "build-loop").symlink_to(root)
    scanner = scan.BinaryFinder([root])
    scanner.scan()
    assert list(scanner.binaries) == [root / link / file] * followed
