"""`assert_conforms` for kernels with no definition: in place, with any argument, and with only a reference."""

import ml_dtypes
import numpy as np
import pytest

import crosswarp as cw
from crosswarp.conformance.assertions import assert_conforms
from crosswarp.conformance.comparison import Mismatch, listening
from crosswarp.conformance.data import random_data
from crosswarp.conformance.evidence import Evidence, weaknesses

CUDA = """
#include <cuda_bf16.h>
struct Affine { const float* bias; float scale; __nv_bfloat16* narrow; };
__global__ void k(void* from, float* y, Affine affine, int* order, int adds) {
    int i = threadIdx.x;
    float x = ((float*)from)[i], result = affine.scale * x + (affine.bias ? affine.bias[i] : 0);
    y[i] = adds ? y[i] + result : result;
    if (affine.narrow) affine.narrow[i] = result;
    if (order) order[i] = 63 - i;
}
"""
X, Y, BIAS = (random_data(64, seed=seed) for seed in range(3))


@pytest.fixture(scope="module")
def conforms(tmp_path_factory):
    (path := tmp_path_factory.mktemp("ordinary") / "k.cu").write_text(CUDA)
    module = cw.load_kernel(path).bind(1, 64)
    return lambda *args, **options: assert_conforms(module, cw.device("cuda"), *args, **options)


def test_an_output_that_is_given_starts_so_and_the_bound_is_explained(conforms, capsys):
    inputs = [X, Y, (None, 0.3, None), None, 1]
    (y,) = conforms(inputs, lambda x, y, affine, *_: {"y": y + affine[1] * x})
    assert abs(y - (Y + 0.3 * X)).max() < 1e-6
    assert "The bound on `y` was estimated from the reference, for float32 arithmetic" in capsys.readouterr().out
    for wrong in (lambda x, y, *_: {"y": 0.3 * x}, lambda x, y, *_: {"y": y + 0.30003 * x}):
        with pytest.raises(Mismatch, match="(?s)estimated from the reference.*precision="):
            conforms(inputs, wrong)
    conforms(inputs, wrong, precision="float16")


def test_an_output_that_is_not_given_must_not_be_read(conforms):
    conforms([X, ..., (None, 2, None), None, 0], lambda x, *_: {"y": 2 * x})
    with pytest.raises(AssertionError, match="never written.*give its first values"):
        conforms([X, ..., (None, 2, None), None, 1], lambda x, *_: {"y": 2 * x})


def test_a_reference_may_work_in_place_and_none_leaves_an_array_uncompared(conforms):
    def reference(x, y, *_):
        y += 2 * x
        return x, y, None

    y, scratch = Y.copy(), np.zeros(64, "int32")
    conforms([X, y, (None, 2, None), scratch, 1], reference)
    assert (y == Y).all()
    with pytest.raises(AssertionError, match="63 of the 64 elements of `order` were changed"):
        conforms([X, y, (None, 2, None), scratch, 1], lambda x, y, *_: {"y": y + 2 * x})


@pytest.mark.parametrize("form", [dict, "record"])
def test_arrays_in_a_structure_are_inputs_and_outputs(conforms, form):
    affine = {"bias": BIAS, "scale": 0.5, "narrow": ...}
    if form == "record":
        dtype = np.dtype([("bias", object), ("scale", "float32"), ("narrow", object)], align=True)
        affine = np.array(tuple(affine.values()), dtype)[()]

    def reference(x, affine, *_, error=0):
        assert affine["bias"].dtype == np.float64
        result = affine["scale"] * x + affine["bias"]
        return {"y": result, "affine.narrow": result * (1 + error)}

    inputs = [X, ..., affine, None, 0]
    y, narrow = conforms(inputs, reference, precision="float32")
    assert (narrow == y.astype(ml_dtypes.bfloat16)).all()
    with pytest.raises(Mismatch, match=r"`affine.narrow`: .* of bfloat16\[64\]"):
        conforms(inputs, lambda *args: reference(*args, error=2**-7), precision="float32")


class Foreign:
    """Has nothing but DLPack."""

    def __init__(self, array, code=None):
        self._array, self._code = array, code

    def __dlpack_device__(self):
        return 1, 0

    def __dlpack__(self, **options):
        import ctypes

        capsule = self._array.__dlpack__()
        if self._code:
            address_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
            tensor = address_of(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
            ctypes.c_uint8.from_address(tensor + 20).value = self._code  # After its data, device and ndim.
        return capsule


def test_inputs_and_results_may_be_any_dlpack_array(conforms):
    narrow = Foreign(np.zeros(64, "uint16"), code=4)
    inputs = [Foreign(X[::-1].copy()[::-1]), cw.nd.array(Y), (None, 2, narrow), None, 1]
    conforms(inputs, lambda x, y, *_: {"y": Foreign(y + 2 * x), "affine.narrow": 2 * x})


def test_masked_elements_do_not_widen_the_bound_of_the_others(conforms):
    inputs = [X, ..., (np.where(np.arange(64) % 3, BIAS, -1e9).astype("float32"), 1, None), None, 0]
    conforms(inputs, lambda x, affine, *_: {"y": x + affine[0]})
    with pytest.raises(Mismatch):
        conforms(inputs, lambda x, affine, *_: {"y": 1.0001 * x + affine[0]})


def test_a_pass_that_proves_little_is_weak_or_refused(conforms):
    records = []
    with listening(records.append):
        conforms([X, Y, (None, 1e-9, None), None, 1], lambda x, y, *_: {"y": y + 1e-9 * x})
    assert weaknesses(("k", each) for each in records if isinstance(each, Evidence)) == [
        "a kernel that did nothing would pass"
    ]
    with pytest.raises(cw.ArgumentError, match="would accept all zeros"):
        conforms([X, -X, (None, 1 + 2**-23, None), None, 1], lambda x, y, p, *_: {"y": y + p[1] * x})


@pytest.mark.parametrize(
    ("y", "adds", "result", "message"),
    [
        (Y, ..., {"y": Y}, "`adds` is not an array"),
        (Y, 0.5, {"y": Y}, "`adds` of `k` must be a number of type int32"),
        (Y.astype("float64"), 1, {"y": Y}, "must be a NumPy array of float32, not float64"),
        (Y, 1, Y, "for each output: from, y; or a dict"),
        (Y, 1, {"z": Y}, "gives 'z', but the arrays are from, y"),
        (Y, 1, {"y": Y[1:]}, r"`y` has shape \(64,\), but its reference has \(63,\)"),
        (..., 1, {"from": X}, "must give `y`"),
        (..., 1, (X, None), "the inputs must have its array"),
    ],
)
def test_misuse_is_explained(conforms, y, adds, result, message):
    with pytest.raises(cw.ArgumentError, match=message):
        conforms([X, y, (None, 2, None), None, adds], lambda *_: result)


def test_one_array_for_an_input_and_an_output_is_one_memory(tmp_path):
    (path := tmp_path / "k.cl").write_text(
        "kernel void k(global const float* x, global float* y, float2 line, int shift) {"
        " int i = get_global_id(0); y[i] = line.x * x[(i + shift) % 64] + line.y; }"
    )
    module, dev = cw.load_kernel(path).bind(1, 64), cw.device("opencl")
    assert_conforms(module, dev, [X, X, (2, 1), 0], lambda x, _, line, shift: line[0] * x + line[1])
    assert_conforms(module, dev, [X, (2, 1), 1], lambda x, *_: 2 * np.roll(x, -1) + 1)
    with cw.checker.checking(), pytest.raises(cw.KernelFault, match="race"):
        assert_conforms(module, dev, [X, X, (2, 1), 1], lambda x, *_: 2 * np.roll(x, -1) + 1)


def test_a_shader_takes_its_vectors_whole_or_by_number(tmp_path):
    (path := tmp_path / "k.comp").write_text("""#version 450
        layout(local_size_x = 64) in;
        layout(binding = 0) readonly buffer X { float x[]; };
        layout(binding = 1) buffer Y { float y[]; };
        layout(push_constant) uniform Line { vec2 line; };
        void main() { uint i = gl_LocalInvocationID.x; y[i] = line.x * x[i] + line.y; }""")
    module, dev = cw.load_kernel(path).bind(1, 64), cw.device("vulkan")
    assert_conforms(module, dev, [X, (0.3, 1)], lambda x, line: line[0] * x + line[1])
    assert_conforms(module, dev, [X, 0.3, 1], lambda x, a, b: a * x + b)
    assert_conforms(module, dev, [X, Y, (0.3, 1)], lambda x, _, line: line[0] * x + line[1])


def test_a_reference_cannot_widen_its_bound_with_noise_or_state(conforms):
    inputs, random, total = [X, ..., (None, 2, None), None, 0], np.random.default_rng(0), np.zeros(64)
    for unsteady in (lambda x: 2 * x + random.normal(0, 0.01, 64), lambda x: np.add(total, 2 * x, out=total)):
        with pytest.raises(cw.ArgumentError, match="gives another `y` when it is called again"):
            conforms(inputs, lambda x, *_, of=unsteady: {"y": of(x)})
