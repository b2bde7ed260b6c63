import numpy as np
import pytest

import crosswarp as cw
from crosswarp import testing

HALF = "#pragma OPENCL EXTENSION cl_khr_fp16 : enable\n"


def needs(kernel):
    return {need.capability for need in kernel.bind(1, 1).kernels[0].needs} & {"float16", "float64"}


def test_clang_resolves_the_types_of_parameters(load):
    text = """typedef struct { int a; } S; typedef const float4 V; typedef ushort Row[4];
    kernel void other(void) {}
    kernel void k(global V* é, global S* s, global Row* rows, local atomic_uint* n, constant long* c, uchar u) {}"""
    parameters = load(text, "k", name="k.cl").bind(1, 1, shared_bytes=4).kernels[0].signature.parameters
    assert [(each.name, each.role, str(each.dtype), each.written) for each in parameters] == [
        ("é", "array", "float32", False),
        ("s", "array", "uint8", True),
        ("rows", "array", "uint16", True),
        ("n", "shared", "uint32", False),
        ("c", "array", "int64", False),
        ("u", "scalar", "uint8", False),
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (HALF + "kernel void k(global half* a, global float* b) { *b = 2.0 * vload_half(0, a); }", set()),
        (HALF + "kernel void k(global half* a) { a[0] += a[1]; }", {"float16"}),
        (f"#ifdef cl_khr_fp16\n{HALF}kernel void k(global half* a) {{ *a = 1; }}\n#endif", {"float16"}),
        ("kernel void k(global float* a) { double sum = a[0]; a[1] = sum; }", {"float64"}),
    ],
    ids=["stored", "added", "only with half", "inside"],
)
def test_a_kernel_needs_what_it_cannot_be_compiled_without(load, text, expected):
    assert needs(load(text, name="k.cl")) == expected


@testing.parametrize_targets("opencl")
def test_a_later_version_of_the_language_reaches_the_driver(load, dev):
    text = """#if __OPENCL_C_VERSION__ < 200
    #error too old
    #endif
    kernel void k(global atomic_int* a) {
        atomic_fetch_add_explicit(a, 2, memory_order_relaxed, memory_scope_device);
    }"""
    total = cw.nd.array(np.int32([1]), dev)
    load(text, name="k.cl")(2, 3, total)
    assert total.numpy() == 13


def test_a_file_loads_with_no_clang_or_in_a_dialect_that_clang_refuses(load, monkeypatch):
    text = "kernel void k(global const uint* a, float s) { %s; }"
    expected = "<Kernel k(a: uint32[], s: float32) for opencl>"
    assert repr(load(text % "amd_bfe(*a, 1u, 2u)", name="k.cl")) == expected
    monkeypatch.setenv("CROSSWARP_CLANG", "no-such-clang")
    assert repr(load(text % "", name="k.cl")) == expected


@testing.parametrize_targets("opencl")
def test_vectors_and_structures_are_passed_by_value(load, dev, tmp_path):
    text = """typedef struct { char tag; float scale; short shift; } Affine;
    kernel void k(global const float* x, Affine f, int3 v, global float* y) {
        int i = get_global_id(0);
        y[i] = f.scale * x[i] + f.shift + f.tag * v.z;
    }"""
    record = np.array((2, 3.0, 4), np.dtype([("tag", "i1"), ("scale", "f4"), ("shift", "i2")], align=True))
    load(text, name="k.cl").bind(1, 8).save(tmp_path / "saved")
    module, inputs = cw.load_module(tmp_path / "saved"), [testing.integer_data(8), record, (5, 6, 7)]
    testing.assert_conforms(module, dev, inputs, lambda x, f, v: 3 * x + 4 + 2 * 7, exact=True)
    x = cw.nd.array(inputs[0], dev)
    with pytest.raises(cw.ArgumentError, match="`f` .* record of 12 bytes, not 7 bytes"):
        module(x, bytes(7), (5, 6, 7), x)
