import pytest

import crosswarp as cw
from crosswarp.backends.cuda import nvrtc

SOURCE = 'extern "C" __global__ void divide(float* x) { x[0] /= x[1]; }'


def test_source_becomes_a_cubin_for_each_architecture_and_kind_of_math():
    cubins = [nvrtc.compile_cubin(SOURCE, *rest).read_bytes() for rest in (["sm_75"], ["sm_90"], ["sm_75", True])]
    assert all(cubin.startswith(b"\x7fELF") and b"divide" in cubin for cubin in cubins)
    assert len(set(cubins)) == 3


def test_a_cubin_is_compiled_once_and_flushes_denormals_only_for_fast_math(monkeypatch, tmp_path):
    monkeypatch.setenv("CROSSWARP_CACHE_DIR", str(tmp_path))
    asked = []
    monkeypatch.setattr(nvrtc, "_compile", lambda _, source, options, what: asked.append({*options}) or (b"cubin", b""))
    for fast_math in (False, False, True):
        nvrtc.compile_cubin(SOURCE, fast_math=fast_math)
    assert [each & {"--ftz=false", "--use_fast_math"} for each in asked] == [{"--ftz=false"}, {"--use_fast_math"}]


@pytest.mark.parametrize(
    ("source", "arch", "message"),
    [
        (SOURCE.replace("x[1]", "missing"), "sm_75", '(?s)kernel `divide` for sm_75.*"missing" is undefined'),
        (SOURCE, "sm_1", "for sm_1; name a real architecture"),
        (SOURCE, "sm_75z", "(?s)for sm_75z.*gpu-architecture"),
        (SOURCE, "compute_75", "name a real architecture"),
    ],
)
def test_a_refusal_carries_the_log(source, arch, message):
    with pytest.raises(cw.CompileError, match=message):
        nvrtc.compile_cubin(source, arch, name="divide")
