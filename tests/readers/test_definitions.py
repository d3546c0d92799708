import pytest

from cudascope.readers.definitions import Definitions


@pytest.mark.parametrize("before", ['auto glob = "data/*.bin";', """char c = '"'; // "/*"""])
def test_a_string_does_not_start_a_comment(tmp_path, before):
    source = tmp_path / "k.cu"
    source.write_text(f"{before}\n__global__ void k() {{}}\n/* __global__ void k() {{}} */")
    assert Definitions([source]).of("_Z1kv", str(source)).line == 2


def test_a_kernel_in_a_string_is_found(tmp_path):
    source = tmp_path / "k.cpp"
    source.write_text(r'auto code = "extern \"C\" __global__ void scale(float a, float* x) {}";')
    assert Definitions([source]).parameter_names("scale", 2) == ["a", "x"]
