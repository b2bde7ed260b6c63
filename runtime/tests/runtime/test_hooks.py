"""BuildOptions.postprocess and compile."""

import shutil

import numpy as np
import pytest

import crosswarp as cw
from crosswarp import tir
from crosswarp.backends.cuda import nvrtc

SOURCE = 'extern "C" __global__ void halve(float* a) { a[0] = a[1] / a[2]; }'


def scale(kind, **hooks):
    ib = tir.ir_builder.create()
    a = ib.argument("a", (1,), "int32")
    a[0] = a[0] * 1234
    return cw.build(ib.function("scale"), None, kind, options=cw.BuildOptions(**hooks))


def result_of(module):
    a = cw.nd.array(np.ones(1, "int32"), cw.device(module.target))
    module(a)
    return a.numpy()[0]


def rewrite(source):
    return source.replace("1234", "4321")


@pytest.mark.parametrize("kind", ["cuda", "opencl", "cpu"])
def test_postprocessing_changes_the_result_and_survives_saving(kind, tmp_path):
    scale(kind, postprocess=rewrite).save(tmp_path / "module")
    assert [result_of(scale(kind)), result_of(cw.load_module(tmp_path / "module"))] == [1234, 4321]


def test_the_emulator_calls_the_compile_hook_and_says_that_it_ran_the_source():
    if not cw.device("cuda").emulated:
        pytest.skip("a GPU loads the binary")
    seen = []
    module = scale("cuda", postprocess=rewrite, compile=lambda source: seen.append(source) or b"no program")
    assert seen == [rewrite(scale("cuda").get_source())]
    with pytest.warns(UserWarning, match="of kernel `scale_kernel0` was not executed"):
        assert result_of(module) == 4321


def test_a_hook_that_cannot_be_honoured_is_an_error():
    with pytest.raises(cw.CompileError, match="vulkan loads a binary, not that text"):
        scale("vulkan", postprocess=rewrite)
    with pytest.raises(cw.ArgumentError, match="cannot see what postprocess did to the source of `scale`"):
        cw.check(scale("cpu", postprocess=rewrite), np.ones(1, "int32"))


@pytest.mark.parametrize(
    ("hooks", "message"),
    [
        ({"postprocess": lambda source: None}, "postprocess must return str, not NoneType"),
        ({"compile": lambda source: None}, "compile must return bytes, not NoneType"),
        ({"compile": str}, "compile must return bytes, not str"),
        ({"compile": "nvcc"}, "compile must be a function"),
    ],
)
def test_a_misused_hook_is_named(hooks, message):
    with pytest.raises(cw.ArgumentError, match=message):
        scale("cuda", **hooks)


def test_without_nvcc_the_helper_compiles_with_nvrtc(monkeypatch):
    monkeypatch.setattr(shutil, "which", lambda *args, **options: None)
    assert cw.compile_cuda(SOURCE, "sm_90") == nvrtc.compile_cubin(SOURCE, "sm_90").read_bytes()
    assert cw.compile_cuda(SOURCE, fast_math=True) != cw.compile_cuda(SOURCE)


def test_the_helper_prefers_nvcc_and_shows_its_complaint(monkeypatch, tmp_path):
    nvcc = tmp_path / "nvcc"
    nvcc.write_text(
        '#!/bin/sh\ncase "$*" in --version) ;; *sm_1\\ *) echo too old >&2; exit 1;; *) echo "$2 $4" > "$6";; esac\n'
    )
    nvcc.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("CROSSWARP_CACHE_DIR", str(tmp_path))
    assert cw.compile_cuda(SOURCE, "sm_90", fast_math=True) == b"--gpu-architecture=sm_90 --use_fast_math\n"
    with pytest.raises(cw.CompileError, match="nvcc refused the kernel for sm_1:\ntoo old"):
        cw.compile_cuda(SOURCE, "sm_1")
