import re
import subprocess

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crosswarp import tir
from crosswarp.kernel.identifiers import entry_symbol, identifier

AWKWARD = [
    "kernel", "half", "local", "int", "float4", "float32x4", "int32_t", "class", "this", "a.b", "a_b", "größe", "重み",
    "", "2", "_", "__global", "NAN", "M_PI", "M_PIf", "NULL", "linux", "threadIdx", "bx", "min", "min_int32", "floorf",
    "floor", "get_group_id", "main_kernel0", "main_kernel0_block", "x); /* \n#error", "twin", "twin", "twin_1",
    "w" * 999,
]  # fmt: skip


@pytest.mark.parametrize("function", ["main", "a.b größe" * 40])
def test_no_name_is_captured(run, device, function):
    ib = tir.ir_builder.create()
    arrays = [ib.argument(name, (2,), "float32") for name in AWKWARD]
    block = ib.thread("blockIdx.x", 2)
    floor = "native." + device.target.kind.language.natives["floor", "float32"]
    for number, (name, array) in enumerate(zip(AWKWARD, arrays, strict=True)):
        value = ib.let(name, tir.Call(floor, (array[tir.Binary("min", block, tir.const(1))],), array.dtype))
        array[block] = value + number
    got = run(ib, *(np.array([0.5, 100.5], "float32") for _ in AWKWARD), name=function)
    np.testing.assert_array_equal(got, [[number, 100 + number] for number in range(len(AWKWARD))])


@pytest.mark.parametrize(
    ("name", "spelled"),
    [("A", "A"), ("BF", "BF"), ("A.shared", "A_shared"), ("größe", "grosse"), ("half", "half_"), ("2x", "v2x")],
)
def test_a_name_stays_recognizable(name, spelled):
    assert identifier(name) == spelled


@given(st.text())
def test_any_text_becomes_an_identifier(name):
    for word in (identifier(name), entry_symbol(name)):
        assert re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", word)
        assert "__" not in word


@pytest.mark.parametrize("name", ["main", "exp", "printf", "enqueue_kernel", "x" * 200 + "_kernel0"])
def test_an_entry_is_never_a_library_function(name):
    assert re.search(r"_kernel\d", entry_symbol(name))


def test_no_macro_of_the_host_headers_survives_as_an_identifier():
    headers = "".join(f"#include <{name}.h>\n" for name in ("math", "stdbool", "stdint", "stdlib"))
    listing = subprocess.run(["cc", "-std=gnu11", "-dM", "-E", "-"], input=headers, capture_output=True, text=True)
    macros = set(re.findall(r"^#define (\w+) ", listing.stdout, re.MULTILINE))
    assert "INFINITY" in macros
    assert macros & set(map(identifier, macros)) == set()
