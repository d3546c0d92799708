"""`run` imports modules by name while the program runs, and a wrong name would fail silently."""

from importlib.util import find_spec

from cudascope.cli.commands import run


def test_each_module_that_is_imported_early_exists():
    names = (*run._REPORT_MODULES, *run._TEXT_MODULES, *run._TABLE_MODULES, *run._LOCATE_MODULES)
    assert [name for name in names if find_spec(name) is None] == []
