from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from crosswarp import tir
from crosswarp.passes.infer_needs import infer_needs
from crosswarp.tir import Binary, Call, Reinterpret, Select
from crosswarp.tir.construct import binary, compare
from crosswarp.tir.dtype import SCALAR_NAMES, DType
from crosswarp.tir.operations import BINARY, COMPARISONS, FUNCTIONS

INTEGERS = [name for name in SCALAR_NAMES if "int" in name]
TYPE_CAPABILITIES = {"int8", "int16", "int64", "float16", "float64"}


def edges(dtype):
    if dtype == "bool":
        return np.array([False, True])
    if "int" in dtype:
        info = np.iinfo(dtype)
        near = (info.min, 0, 7, -7, info.bits, info.max // 3, info.max)
        return np.array(sorted({x + d for x in near for d in (-1, 0, 1) if info.min <= x + d <= info.max}), dtype)
    info = np.finfo(dtype)
    sizes = [0, 0.1, 0.5, 1, 1.5, 2.5, 7, 1000.3, info.max, info.max / 1.9, info.tiny, info.smallest_subnormal * 3]
    positive = np.array([*sizes, np.inf, np.nan], dtype)
    return np.concatenate([positive, -positive])


def pairs(dtype):
    values = edges(dtype)
    return np.repeat(values, len(values)), np.tile(values, len(values))


def exact_operations(dtype):
    for table, build in ((BINARY, binary), (COMPARISONS, compare), (FUNCTIONS, tir.call)):
        for name, operation in table.items():
            if operation.exact and DType(dtype).kind in operation.kinds:
                yield name, operation, partial(lambda f, n, *args: f(*args[:n]), partial(build, name), operation.arity)


def assert_same(actual, expected, what):
    np.testing.assert_array_equal(actual, expected, err_msg=what, strict=True)
    if expected.dtype.kind == "f" and what not in ("min", "max"):
        known = ~np.isnan(expected)
        np.testing.assert_array_equal(np.signbit(actual[known]), np.signbit(expected[known]), err_msg=what)


def assert_no_new_type(kernel):
    before, after = ({need.capability for need in infer_needs(k)} for k in (kernel.before, kernel.kernel))
    assert after - before <= {"int8"}  # The bytes of the bool results.


def check_all(compute, kind, a, b, lanes):
    operations = list(exact_operations(a.dtype.name))
    results, kernel = compute(kind, [build for *_, build in operations], [a, b], lanes)
    for (name, operation, _), result in zip(operations, results, strict=True):
        with np.errstate(all="ignore"):
            expected = operation.meaning(*(a, b)[: operation.arity])
        if (kind, name) == ("vulkan", "div") and a.dtype.itemsize > 2:  # It is the device's own, with Vulkan's range.
            tiny = np.finfo(b.dtype).tiny
            promised = ((abs(b) >= tiny) & (abs(b) <= 1 / tiny)) | (b == 0) | ~np.isfinite(b)
            result, expected = result[promised], expected[promised]
        assert_same(result, expected, name)
    assert_no_new_type(kernel)


@pytest.mark.parametrize("dtype", SCALAR_NAMES)
def test_every_exact_operation_agrees_with_numpy_at_the_edges(compute, kind, dtype):
    check_all(compute, kind, *pairs(dtype), lanes=3 if kind in ("opencl", "cpu") else 1)


@settings(max_examples=20)
@given(st.sampled_from(["int8", "int32", "uint64", "float32"]).flatmap(lambda dtype: arrays(dtype, (2, 32))))
def test_every_exact_operation_agrees_with_numpy_anywhere(compute, operands):
    check_all(compute, "vulkan" if operands.dtype.kind == "f" else "cuda", *operands, lanes=1)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_remainder_loop_is_exact_for_any_two_exponents(compute, dtype):
    bits = np.finfo(dtype).bits
    a, b = np.random.default_rng(0).integers(0, 2**bits, (2, 2000), f"uint{bits}").view(dtype)
    (result,), _ = compute("vulkan", [partial(binary, "truncmod")], [a, b])
    with np.errstate(all="ignore"):
        assert_same(result, np.fmod(a, b), "truncmod")


@pytest.mark.parametrize("dtype", INTEGERS)
def test_a_constant_operand_takes_a_short_cut_to_the_same_value(compute, dtype):
    values = edges(dtype)
    constants = [c for c in (-8, -1, 0, 1, 3, 4, 64) if c >= np.iinfo(dtype).min]
    cases = [(op, c) for op in ("floordiv", "floormod", "truncdiv", "truncmod", "shl", "shr", "mul") for c in constants]
    results, _ = compute("opencl", [partial(lambda op, c, x: binary(op, x, c), *case) for case in cases], [values])
    for (op, c), result in zip(cases, results, strict=True):
        with np.errstate(all="ignore"):
            assert_same(result, BINARY[op].meaning(values, np.array(c, dtype)), f"{op} {c}")


@pytest.mark.parametrize("source", SCALAR_NAMES)
def test_every_cast_agrees_with_numpy(compute, source):
    values = edges(source)
    results, _ = compute("opencl", [partial(lambda t, x: x.astype(t), dtype) for dtype in SCALAR_NAMES], [values], 2)
    for dtype, result in zip(SCALAR_NAMES, results, strict=True):
        fits = abs(values) < 100 if "float" in source and "int" in dtype else slice(None)
        with np.errstate(all="ignore"):
            assert_same(result[fits], values[fits].astype(dtype), dtype)


def test_float64_is_rounded_to_float16_once(compute):
    halves = np.arange(0x7BFF, dtype="uint16").view("float16").astype("float64")
    ties = (halves[1:] + halves[:-1]) / 2
    values = np.concatenate([ties, np.nextafter(ties, 0), -np.nextafter(ties, np.inf)])
    assert (values.astype("float32").astype("float16") != values.astype("float16")).any()
    (result,), _ = compute("cuda", [lambda x: x.astype("float16")], [values])
    assert_same(result, values.astype("float16"), "cast")


@pytest.mark.parametrize("native", [0, 1])
def test_dot4_is_kept_only_where_the_device_has_it(legalized, kind, native):
    ib = tir.ir_builder.create()
    a, total = ib.argument("a", (8,), "int8"), ib.argument("total", (1,), "int32")
    ib.thread("threadIdx.x", 1)
    total[0] = tir.call("dot4", a.vload(0, "int8x4"), a.vload(4, "int8x4"), total[0])
    kernel = legalized(ib, f"{kind} -integer_dot_product={native}")
    result = kernel.run(a=np.int8([[-128, 2, 3, 127, -128, -5, 6, 127]] * 2), total=np.int32([[1], [2**31 - 1]]))
    assert result["total"].ravel().tolist() == [32522, 32520 - 2**31]
    assert len(kernel.nodes(Call)) == native


def test_index_arithmetic_stays_plain(legalized, kind):
    ib = tir.ir_builder.create()
    n = ib.scalar("n")
    a = ib.argument("a", (100,), "float32")
    i = ib.thread("blockIdx.x", 9) * 8 + ib.thread("threadIdx.x", 8)
    with ib.if_scope(n > 0):
        a[i // 3 + i % n] = tir.if_then_else(i >= 5, a[(i - 5) // 7], 0.0)
    kernel = legalized(ib, kind)
    assert not kernel.nodes(Select | Reinterpret)
    assert {expr.op for expr in kernel.nodes(Binary)} == {"add", "sub", "mul", "truncdiv", "truncmod"}


def test_bools_in_a_kernels_own_memory_need_no_bytes(legalized, kind):
    ib = tir.ir_builder.create()
    a = ib.argument("a", (1,), "float32")
    ib.thread("threadIdx.x", 1)
    flags = ib.allocate("bool", (1,), scope="shared")
    flags[0] = a[0] > 0
    a[0] = flags[0].astype("float32")
    kernel = legalized(ib, kind)
    assert not {need.capability for need in infer_needs(kernel.kernel)} & TYPE_CAPABILITIES
    assert kernel.run(a=np.float32([[3], [-3]]))["a"].ravel().tolist() == [1, 0]
