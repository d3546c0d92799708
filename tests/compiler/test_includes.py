from cudascope.compiler.flags import Flags
from cudascope.compiler.includes import included_files


def test_a_forced_header_is_found_on_the_include_path(tmp_path):
    (tmp_path / "inc").mkdir()
    (tmp_path / "inc/pre.h").write_text('#include "inner.h"')
    (tmp_path / "inc/inner.h").touch()
    found = included_files(tmp_path / "k.cu", Flags.of([f"-I{tmp_path}/inc", "-include", "pre.h"]))
    assert {tmp_path / "inc/pre.h", tmp_path / "inc/inner.h"} <= found
