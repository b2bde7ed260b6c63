import numpy as np
import pytest

import crosswarp as cw
from crosswarp import tir
from crosswarp.tir.construct import maximum, minimum

with_vector_arithmetic = pytest.mark.parametrize("device", ["opencl", "cpu"], indirect=True)


def test_vectors_of_every_type_and_width_move_lane_by_lane(run, device, number_types):
    ib = tir.ir_builder.create()
    ib.thread("blockIdx.x", 1)  # One kernel, rather than one for each statement.
    args, expected = [], []
    for dtype in number_types:
        for lanes in device.target.kind.language.vector_lanes:
            vectors = ib.argument("vectors", (4,), f"{dtype}x{lanes}")
            first = ib.let("first", vectors[0])
            vectors[1] = tir.Pack(tuple(tir.Lane(first, lane) for lane in reversed(range(lanes))))
            vectors[2] = tir.Broadcast(tir.Lane(vectors[0], lanes - 1), lanes)
            vectors[3] = tir.const(5, f"{dtype}x{lanes}")
            row = np.arange(1, lanes + 1).astype(dtype)
            args.append(np.stack([row, 0 * row, 0 * row, 0 * row]))
            expected.append([row, row[::-1], [lanes] * lanes, [5] * lanes])
    for got, wanted in zip(run(ib, *args), expected, strict=True):
        np.testing.assert_array_equal(got, wanted)


@with_vector_arithmetic
@pytest.mark.parametrize("lanes", [2, 16])
def test_vectors_are_computed_with_at_unaligned_addresses(run, number_types, lanes):
    ib = tir.ir_builder.create()
    ib.thread("blockIdx.x", 1)
    rng = np.random.default_rng(lanes)
    args, expected = [], []
    for dtype in (name for name in number_types if name != "float16"):
        data = rng.integers(0, 11, 2 * lanes + 1).astype(dtype)
        x, y = data[1 : lanes + 1], data[lanes + 1 :]
        source, out = ib.argument("source", data.shape, dtype), ib.argument("out", (6 * lanes + 1,), dtype)
        a, b = (source.vload(start, f"{dtype}x{lanes}") for start in (1, lanes + 1))
        smaller = ib.let("smaller", a < b)
        rows = [
            (a * b - a, x * y - x),
            (tir.select(smaller, a, b + 1), np.where(x < y, x, y + 1)),
            (tir.select(~smaller & (a.astype("float32") < 5.0), a, -b), np.where((x >= y) & (x < 5), x, -y)),
            (tir.select(tir.Broadcast(tir.Lane(smaller, 1), lanes), a, b), x if x[1] < y[1] else y),
        ]
        if "int" in dtype:
            rows += [(minimum(-a, b), np.minimum(-x, y)), (maximum(a << 2, b ^ 9), np.maximum(x << 2, y ^ 9))]
        else:
            same_bits = tir.reinterpret(tir.reinterpret(a, f"int{data.itemsize * 8}") | 0, dtype)
            rows += [((a / 4).astype("int8").astype(dtype), x // 4), (same_bits, x)]
        for row, (expr, _) in enumerate(rows):
            out[1 + row * lanes] = expr
        args += [data, np.full(6 * lanes + 1, 99, dtype)]
        expected.append(np.concatenate([np.array([99], dtype), *(wanted for _, wanted in rows)]))
    for got, wanted in zip(run(ib, *args)[1::2], expected, strict=True):
        np.testing.assert_array_equal(got, wanted, err_msg=str(wanted.dtype))


def test_an_integer_dot_product_adds_four_signed_products_and_wraps(device):
    ib = tir.ir_builder.create()
    x, total = ib.argument("x", (8,), "int8"), ib.argument("total", (1,), "int32")
    total[0] = tir.call("dot4", x.vload(0, "int8x4"), x.vload(4, "int8x4"), total[0])
    result = cw.nd.array(np.array([2**31 - 1], "int32"), device)
    cw.build(ib.function(), None, device.target)(
        cw.nd.array(np.array([-128, 2, 3, 4, -128, -6, 7, 8], "int8"), device), result
    )
    assert result.numpy()[0] == -(2**31) - 1 + 128 * 128 - 12 + 21 + 32


def test_an_integer_dot_product_is_refused_by_a_device_that_lacks_it():
    ib = tir.ir_builder.create()
    x, total = ib.argument("x", (8,), "int8"), ib.argument("total", (1,), "int32")
    total[0] = tir.call("dot4", x.vload(0, "int8x4"), x.vload(4, "int8x4"), total[0])
    func, dev = ib.function(), cw.device("vulkan -profile=amd-wave32 -integer_dot_product=0")
    arrays = cw.nd.array(np.arange(8, dtype="int8"), dev), cw.nd.array(np.zeros(1, "int32"), dev)
    with pytest.raises(cw.UnsupportedError, match="integer_dot_product"):
        cw.build(func, None, "vulkan -integer_dot_product=1")(*arrays)
    cw.build(func, None, dev.target)(*arrays)
    assert arrays[1].numpy()[0] == 0 * 4 + 1 * 5 + 2 * 6 + 3 * 7


def test_opencl_gets_the_integer_dot_product_that_its_extension_guarantees():
    ib = tir.ir_builder.create()
    x, total = ib.argument("x", (8,), "int8"), ib.argument("total", (1,), "int32")
    total[0] = tir.call("dot4", x.vload(0, "int8x4"), x.vload(4, "int8x4"), total[0])
    source = cw.build(ib.function(), None, "opencl -integer_dot_product=1").get_source()
    assert "dot_4x8packed_ss_int(as_uint(" in source
