"""Kernels given straight to the writer, run on the first Vulkan device, and compared with NumPy."""

import numpy as np
import pytest

import crosswarp as cw
from crosswarp import tir
from crosswarp.passes.infer_needs import type_capability
from crosswarp.tir.dtype import SCALAR_NAMES, DType
from crosswarp.tir.operations import BINARY, COMPARISONS

NUMBERS = SCALAR_NAMES[1:]
N = 32


def data(dtype, seed=0):
    """The whole range of an integer type, or floats whose sums and products are exact."""
    rng = np.random.default_rng(seed)
    if DType(dtype).is_float:
        return (rng.integers(-40, 40, N) / 4).astype(dtype)
    return rng.integers(*DType(dtype).limits, N, dtype, endpoint=True)


def check_rows(run, inputs, rows):
    """`rows` takes one element of each input, and gives expressions of one type, each with its right values."""
    ib = tir.ir_builder.create()
    buffers = [ib.argument(f"in{i}", (N,), each.dtype) for i, each in enumerate(inputs)]
    tx = ib.thread("threadIdx.x", N)
    exprs, expected = zip(*rows(*(buffer[tx] for buffer in buffers)), strict=True)
    out = ib.argument("out", (len(exprs), N), exprs[0].dtype)
    for row, expr in enumerate(exprs):
        out[row, tx] = expr
    result = run(ib, *inputs, np.ones((len(exprs), N), exprs[0].dtype))
    for expr, actual, wanted in zip(exprs, result, expected, strict=True):
        np.testing.assert_array_equal(actual, wanted, err_msg=str(expr))


@pytest.mark.parametrize("dtype", NUMBERS)
def test_arithmetic_and_comparisons(run, dtype):
    x, y = data(dtype), data(dtype, 1)
    y[:4] = x[:4]
    kind = DType(dtype)
    if kind.is_float:
        x[4:7] = np.nan, np.inf, -np.inf
        y[5:8] = 2, 2, np.nan

    def rows(a, b):
        for op in ("add", "sub", "mul", *(() if kind.is_float else ("min", "max", "and", "or", "xor"))):
            yield tir.Binary(op, a, b), BINARY[op].meaning(x, y)
        for op, comparison in COMPARISONS.items():
            picked = tir.Select(tir.Compare(op, a, b), tir.const(1, dtype), tir.const(0, dtype))
            yield picked, comparison.meaning(x, y)
        yield tir.call("neg", a), -x
        if kind.is_float:
            yield tir.Binary("div", a, tir.const(4, dtype)), x / 4
            return
        yield tir.call("not", a), ~x
        for op in ("shl", "shr"):
            yield tir.Binary(op, a, b & 7), BINARY[op].meaning(x, y & 7)
        largest = kind.limits[1]
        for op in ("truncdiv", "truncmod"):
            yield tir.Binary(op, a & largest, (b & 63) + 1), BINARY[op].meaning(x & largest, (y & 63) + 1)

    check_rows(run, [x, y], rows)


def test_logic(run):
    x = data("int32")

    def rows(a):
        p, q = a < 0, (a & 1) == 1
        for op in ("and", "or", "xor"):
            yield tir.Select(tir.Binary(op, p, q), tir.const(1), tir.const(0)), BINARY[op].meaning(x < 0, x & 1 == 1)
        yield tir.Select(tir.Select(p, ~q, tir.const(True)), tir.const(1), tir.const(0)), (x >= 0) | (x & 1 == 0)

    check_rows(run, [x], rows)


@pytest.mark.parametrize("target_type", NUMBERS)
def test_casts_from_every_type(run, vulkan, target_type):
    to = DType(target_type)
    # float16 is cast only to and from float32.
    sources = [each for each in NUMBERS if "float16" not in {each, to} or {each, to} == {"float16", "float32"}]
    sources = [each for each in sources if vulkan.capabilities.get(type_capability(DType(each)), True)]
    inputs = [np.abs(data(each)) if DType(each).is_float and to.kind == "uint" else data(each) for each in sources]
    check_rows(run, inputs, lambda *args: [(tir.Cast(a, to), x.astype(to)) for a, x in zip(args, inputs, strict=True)])


@pytest.mark.parametrize("dtype", NUMBERS)
def test_constants_are_exact(run, dtype):
    kind = DType(dtype)
    values = np.array([np.inf, -np.inf, -0.0, 1 / 27, np.finfo(dtype).max] if kind.is_float else kind.limits, dtype)
    ib = tir.ir_builder.create()
    out = ib.argument("out", values.shape, dtype)
    for position, value in enumerate(values):
        out[position] = value.item()
    assert run(ib, np.ones_like(values)).tobytes() == values.tobytes()


def test_native_functions(run):
    x = data("float32")
    x[0] = np.nan

    def rows(a):
        yield tir.Call("native.RoundEven", (a,), a.dtype), np.rint(x)
        yield tir.Call("native.Fma", (a, a, a), a.dtype), x * x + x
        yield tir.Select(tir.Call("native.OpIsNan", (a,), DType("bool")), tir.const(5.0), a), np.nan_to_num(x, nan=5)
        bits = tir.reinterpret(a, "uint32")
        yield tir.Call("native.OpBitCount", (bits,), bits.dtype).astype("float32"), np.bitwise_count(x.view("uint32"))

    check_rows(run, [x], rows)


def test_dot4(run, vulkan):
    if not vulkan.capabilities.integer_dot_product:
        pytest.xfail("the device lacks integer_dot_product")
    x, y, z = data("int8"), data("int8", 1), data("int16").astype("int32")

    def rows(a, b, c):
        product = tir.Call("dot4", (tir.Pack((a, b, b, a)), tir.Broadcast(b, 4), c), c.dtype)
        yield product, 2 * (x.astype("int32") + y) * y + z

    check_rows(run, [x, y, z], rows)


def test_a_cast_that_narrows_is_not_undone_by_one_that_widens(run):
    x = data("float64") / 27
    narrow, wide = DType("float32"), DType("float64")
    check_rows(run, [x], lambda a: [(tir.Cast(tir.Cast(a, narrow), wide), x.astype(narrow))])


def test_sums_are_not_reassociated(run):
    x = data("float32")
    big = np.float32(1.5 * 2**23)
    check_rows(run, [x], lambda a: [(tir.Binary("sub", a + float(big), tir.const(float(big))), (x + big) - big)])


@pytest.mark.parametrize("dtype", ["float32x4", "int8x4", "float16x2", "uint16x4", "float64x4", "int64x2"])
def test_vectors_move_through_every_scope(write, vulkan, dtype):
    kind = DType(dtype)
    ib = tir.ir_builder.create()
    a, out = ib.argument("a", (8,), dtype), ib.argument("out", (8,), dtype)
    tx = ib.thread("threadIdx.x", 8)
    tile, own = ib.allocate(dtype, (8,), "tile", scope="shared"), ib.allocate(dtype, (1,), "own")
    tile[tx] = a[tx]
    ib.emit(tir.storage_sync("shared"))
    own[0] = tile[7 - tx]
    out[tx] = tir.Pack(tuple(tir.Lane(own[0], lane) for lane in reversed(range(kind.lanes))))
    module = write(ib)
    x = data(kind.element)[: 8 * kind.lanes].reshape(8, -1)
    result = cw.nd.empty(8, dtype, vulkan)
    try:
        module(cw.nd.empty(8, dtype, vulkan).copyfrom(x), result)
    except cw.UnsupportedError as error:
        pytest.xfail(str(error))
    np.testing.assert_array_equal(result.numpy(), x[::-1, ::-1])


def test_values_are_reused_only_where_they_still_hold(run):
    ib = tir.ir_builder.create()
    a, out = ib.argument("a", (N,), "int32"), ib.argument("out", (N,), "int32")
    tx = ib.thread("threadIdx.x", N)
    x = ib.let("x", a[tx])
    with ib.if_scope(out[tx] < x):
        out[tx] = out[tx] + x * 3
    with ib.else_scope():
        out[tx] = out[tx] - x * 3
    with ib.for_range(0, out[tx] & 3) as i, ib.for_range(0, 2, "j", kind="unroll") as j:
        out[tx] = out[tx] + i + j
    out[tx] = tir.if_then_else(x < 0, tir.if_then_else(x < -50, x * 5, out[tx]), x * 7) + x * 5 + x * 3 + out[tx]
    values, start = data("int8").astype("int32"), data("int8", 1).astype("int32")
    right = np.where(start < values, start + values * 3, start - values * 3)
    right += (right & 3) ** 2
    right += np.where(values < 0, np.where(values < -50, values * 5, right), values * 7) + values * 8
    np.testing.assert_array_equal(run(ib, values, start), right)


def test_if_then_else_loads_only_in_the_chosen_arm(write):
    ib = tir.ir_builder.create()
    a, out = ib.argument("a", (3,), "int32"), ib.argument("out", (8,), "int32")
    tx = ib.thread("threadIdx.x", 8)
    out[tx] = tir.if_then_else(tx < 3, a[tx], 0)
    source = write(ib).get_source()
    assert source.index("OpBranchConditional") < source.index("%a %int32_0") < source.index("OpPhi")


def test_a_narrow_unsigned_index_is_not_negative(run):
    ib = tir.ir_builder.create()
    a, where = ib.argument("a", (256,), "int32"), ib.argument("where", (1,), "uint8")
    ib.argument("out", (1,), "int32")[0] = tir.Load(a.buffer, (where[0],))
    assert run(ib, np.arange(256, dtype="int32"), np.array([200], "uint8"), np.zeros(1, "int32")) == 200


@pytest.mark.parametrize("padding", [0, 40], ids=["push constants", "uniform buffer"])
@pytest.mark.parametrize("dtype", SCALAR_NAMES)
def test_scalars_of_every_type(run, dtype, padding):
    stored = "int32" if dtype == "bool" else dtype
    ib = tir.ir_builder.create()
    others = [ib.scalar(f"n{i}") for i in range(1 + padding)]
    scalar = ib.scalar("scalar", dtype)
    total, out = ib.argument("total", (len(others),), "int32"), ib.argument("out", (1,), stored)
    ib.thread("threadIdx.x", 1)
    for position, other in enumerate(others):
        total[position] = other
    with ib.if_scope(total[padding] == -padding - 1):
        out[0] = tir.select(scalar, 1, 0) if dtype == "bool" else scalar
    value = True if dtype == "bool" else data(dtype)[0]
    numbers = range(-1, -len(others) - 1, -1)
    assert run(ib, *numbers, value, np.zeros(len(others), "int32"), np.zeros(1, stored)) == value


def test_each_axis_of_the_grid(run):
    ib = tir.ir_builder.create()
    out = ib.argument("out", (2, 3, 4, 5), "int32")
    z, y, x = (ib.thread(f"blockIdx.{axis}", extent) for axis, extent in zip("zyx", (2, 3, 4), strict=True))
    tx = ib.thread("threadIdx.x", 5)
    out[z, y, x, tx] = ((z * 3 + y) * 4 + x) * 5 + tx
    np.testing.assert_array_equal(run(ib, np.zeros((2, 3, 4, 5), "int32")).ravel(), np.arange(120))


def test_what_no_pass_expanded_is_an_internal_error(write):
    ib = tir.ir_builder.create()
    out = ib.argument("out", (1,), "float32")
    out[0] = tir.call("erf", out[0])
    with pytest.raises(cw.InternalError, match="no `erf` of float32"):
        write(ib)
