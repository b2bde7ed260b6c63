import os
import subprocess
import sys

import numpy as np
import pytest

import crosswarp as cw
from crosswarp import tir
from crosswarp.backends.cpu.compiler import CCompiler


def test_memory_is_aligned_for_the_widest_vectors():
    assert {cw.device("cpu")._driver.allocate(n).ctypes.data % 64 for n in range(1, 40)} == {0}


def with_scratch(size=None):
    ib = tir.ir_builder.create()
    out, n = ib.argument("out", (8,), "int64"), ib.scalar("n", "int64")
    block = ib.thread("blockIdx.x", 8)
    scratch = ib.allocate("int64", (size or n,), "scratch")
    with ib.for_range(0, n) as i:
        scratch[i] = i + block
    out[block] = 0
    with ib.for_range(0, n) as i:
        out[block] += scratch[n - 1 - i]
    return cw.build(ib.function(), None, "cpu")


@pytest.mark.parametrize("size", [2**21, None], ids=["constant", "symbolic"])
def test_each_core_has_its_own_scratch_however_large(size):
    n, out = 2**21, cw.nd.empty((8,), "int64")
    with_scratch(size)(out, n)
    assert list(out.numpy()) == [n * (n - 1) // 2 + n * block for block in range(8)]


@pytest.mark.parametrize("n", [2**56, 2**62])
def test_scratch_that_no_machine_has_is_a_device_error(n):
    with pytest.raises(cw.DeviceError, match=f"{8 * n} bytes for `scratch`"):
        with_scratch()(cw.nd.empty((8,), "int64"), n)


@pytest.mark.parametrize("threads", [1, 3])
def test_blocks_are_spread_over_as_many_threads_as_asked_for(threads):
    script = """
import crosswarp as cw
ib = cw.tir.ir_builder.create()
ib.argument("out", (12,), "int32")[ib.thread("blockIdx.x", 12)] = 4242
tell = lambda source: "#include <omp.h>\\n" + source.replace("4242", "omp_get_thread_num()")
out = cw.nd.empty((12,), "int32")
cw.build(ib.function(), None, "cpu", options=cw.BuildOptions(postprocess=tell))(out)
print(len(set(out.numpy())))
"""
    environment = {**os.environ, "OMP_NUM_THREADS": str(threads)}
    result = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert result.stdout.strip() == str(threads), result.stderr


def test_a_compiler_without_openmp_still_serves(monkeypatch, tmp_path, scaling):
    wrapper = tmp_path / "cc"
    wrapper.write_text('#!/bin/sh\ncase "$*" in *-fopenmp*) exit 1;; esac\nexec cc "$@"\n')
    wrapper.chmod(0o755)
    monkeypatch.setenv("CC", str(wrapper))
    monkeypatch.setenv("CROSSWARP_CACHE_DIR", str(tmp_path))
    options = cw.BuildOptions(compile=lambda source: CCompiler().compile(source, "scale").read_bytes())
    module, x = cw.build(scaling, None, "cpu", options=options), cw.nd.array(np.ones(5, "float32"))
    module(x, x, 3.0)
    assert list(x.numpy()) == [3] * 5
    assert b"GOMP_parallel" not in module.kernels[0].code.binary


def test_the_cache_tells_flags_and_processors_apart():
    here, elsewhere = CCompiler(), CCompiler()
    elsewhere._predefined += "\n#define __ANOTHER_PROCESSOR__ 1"
    source = "int f(void) { return 0; }"
    assert here.compile(source, "f") == CCompiler().compile(source, "f")
    assert (
        len({here.compile(source, "f"), here.compile(source, "f", fast_math=True), elsewhere.compile(source, "f")}) == 3
    )


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"CC": "no-such-compiler"}, "CC is `no-such-compiler`, which is not a program"),
        ({"CC": "false"}, "`false` does not work as a C compiler"),
        ({"CC": "cc '"}, "which is not a program"),
        ({"CC": "", "PATH": ""}, "no C compiler on PATH"),
    ],
)
def test_without_a_compiler_it_says_what_to_install(monkeypatch, variables, message):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(cw.DeviceError, match=f"{message}.*apt install gcc"):
        CCompiler()
