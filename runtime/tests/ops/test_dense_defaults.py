"""What can be known of dense's speed with no GPU and no clock."""

import math

import numpy as np
import pytest

import crosswarp as cw
from crosswarp import ops, te
from crosswarp.backends.cuda import nvrtc
from crosswarp.checker import count_traffic
from crosswarp.ops.contraction import DENSE, shuffled
from crosswarp.ops.contraction.problem import DenseWorkload
from crosswarp.ops.dispatch import choose
from crosswarp.tune import Config


def build(target, x_shape, w_shape, dtype="float32", transposed=(False, False), **chosen):
    workload = DenseWorkload((x_shape, w_shape), transposed, dtype, "int32" if dtype == "int8" else dtype)
    inputs, problem = workload.example()
    y = choose(DENSE, problem, cw.Target(target), Config(chosen))
    random = np.random.default_rng(0)
    data = [random.integers(-9, 10, [int(n) for n in each.shape]).astype(dtype) for each in inputs]
    return cw.build(ops.schedule([y], target), [*inputs, y], target), data, workload.reference(*data)


# With one core, these small problems get the tiles of large ones.
GPU_DEFAULTS = pytest.mark.parametrize(
    ("cores", "rows", "dtype"),
    [(128, 2, "float32"), (128, 64, "float32"), (128, 64, "int8"), (1, 64, "float32"), (1, 64, "int8")],
)


@GPU_DEFAULTS
def test_gpu_defaults_have_no_bank_conflict_and_no_uncoalesced_access(cores, rows, dtype):
    module, data, out = build(f"cuda -max_resident_blocks={cores}", (rows, 64), (72, 64), dtype)
    counts = count_traffic(module, *data, out)
    assert {"x", "w", "dense"} <= {each.buffer for each in counts}
    assert [each for each in counts if each.bank_conflicts or each.uncoalesced] == []
    if rows == 64:
        assert all(each.widest > data[0].itemsize for each in counts if each.scope == "global")


@GPU_DEFAULTS
def test_gpu_defaults_keep_their_tiles_in_registers(cores, rows, dtype):
    (kernel,) = build(f"cuda -max_resident_blocks={cores}", (2 * rows, 1024), (1000, 1024), dtype)[0].kernels
    report = nvrtc.resource_report(kernel.source)
    assert report.pop("registers") * math.prod(kernel.tir.block) <= 65536 // 2  # Two blocks fit a multiprocessor.
    report.pop("smem", None)
    assert report == {"stack frame": 0, "spill stores": 0, "spill loads": 0}


@pytest.mark.parametrize("dtype", ["float32", "int8"])
def test_the_tiles_of_a_large_problem_are_right_at_ragged_edges(dtype):
    dev = cw.device("cuda -max_resident_blocks=1")
    module, data, expected = build(dev.target, (70, 36), (130, 36), dtype)
    arrays = [cw.nd.array(each, dev) for each in (*data, expected + 1)]
    module(*arrays)
    np.testing.assert_array_equal(arrays[-1].numpy(), expected)
    assert [int(blocks) for blocks in module.kernels[0].tir.grid] == [3, 2, 1]


@pytest.mark.parametrize(
    ("shared_bytes", "cores", "dtype"), [(16384, 128, "float32"), (32768, 128, "float64"), (16384, 1, "float64")]
)
def test_the_default_tiles_fit_a_small_shared_memory(shared_bytes, cores, dtype):
    dev = cw.device(f"vulkan -max_shared_memory_per_block={shared_bytes} -max_resident_blocks={cores}")
    module, data, expected = build(dev.target, (70, 36), (66, 36), dtype)
    arrays = [cw.nd.array(each, dev) for each in (*data, expected + 1)]
    module(*arrays)
    np.testing.assert_array_equal(arrays[-1].numpy(), expected)


def test_the_resource_report_shows_an_array_that_left_the_registers():
    source = """extern "C" __global__ void scatter(int* x) {
        int own[64];
        for (int i = 0; i < 64; ++i) own[x[i]] = i;
        x[0] = own[x[64]];
    }"""
    assert nvrtc.resource_report(source)["stack frame"] >= 256


@pytest.mark.parametrize(
    ("kind", "x_shape", "w_shape", "transposed", "kernels"),
    [
        ("cpu", (3, 1, 20), (3, 128, 20), (False, True), 1),
        ("cpu", (37, 20), (70, 20), (False, True), 2),
        ("cpu", (37, 300), (70, 300), (True, False), 2),
        ("cuda", (38, 21), (70, 21), (True, True), 1),
    ],
)
def test_transposed_operands_are_packed_only_if_they_must_be(kind, x_shape, w_shape, transposed, kernels):
    dev = cw.device(kind)
    module, data, expected = build(dev.target, x_shape, w_shape, transposed=transposed)
    arrays = [cw.nd.array(each, dev) for each in (*data, expected + 1)]
    module(*arrays)
    np.testing.assert_array_equal(arrays[-1].numpy(), expected)
    assert len(module.kernels) == kernels


def run(module, dev, data, expected):
    arrays = [cw.nd.array(each, dev) for each in (*data, expected + 1)]
    module(*arrays)
    return arrays[-1].numpy()


@pytest.mark.parametrize(("dtype", "extreme"), [("int8", -128), ("uint8", 255)])
def test_a_cpu_sums_bytes_in_floats_and_is_exact_past_24_bits(dtype, extreme):
    dev = cw.device("cpu")
    x, w = np.full((33, 2051), extreme, dtype), np.full((7, 2051), extreme, dtype)
    x[:, ::97], w[::2, ::97] = 1, np.arange(22)
    tensors = [te.placeholder(each.shape, dtype) for each in (x, w)]
    with dev.target:
        y = ops.dense(*tensors, out_dtype="int32")
        module = cw.build(ops.schedule([y]), [*tensors, y])
    expected = x.astype("int32") @ w.astype("int32").T
    assert (expected.astype("float32") != expected).any()
    assert "float" in [str(each.dtype)[:5] for each in module.kernels[0].tir.buffers]
    np.testing.assert_array_equal(run(module, dev, [x, w], expected), expected)


@pytest.mark.parametrize(("dtype", "transposed"), [("float32", (False, True)), ("int8", (True, False))])
def test_a_warp_passes_rows_around_at_ragged_edges(dtype, transposed, monkeypatch):
    monkeypatch.setattr(shuffled, "_FEWEST_PRODUCTS", 0)
    dev = cw.device("vulkan")
    if dev.capabilities.device_class != "cpu" or not dev.capabilities.subgroup_shuffle:
        pytest.skip("needs a Vulkan driver for the CPU that shuffles")
    module, data, expected = build(dev.target, (17, 66), (35, 66), dtype, transposed)
    assert "OpGroupNonUniformShuffle" in module.get_source()
    np.testing.assert_array_equal(run(module, dev, data, expected), expected)


@pytest.mark.parametrize("side", [8, 7], ids=["whole_tiles", "ragged"])
def test_a_cpu_stores_no_copy_of_a_convolutions_input_for_each_row_of_the_window(side):
    dev, random = cw.device("cpu"), np.random.default_rng(0)
    x, w = (random.integers(-9, 10, shape).astype("float32") for shape in [(2, 3, side + 2, side), (5, 3, 3, 3)])
    tensors = [te.placeholder(each.shape) for each in (x, w)]
    with dev.target:
        y = ops.conv2d(*tensors, padding=1, dilation=(2, 1))
        module = cw.build(ops.schedule([y]), [*tensors, y])
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)]), (5, 3), (2, 3))
    expected = np.einsum("ncyxij,fcij->nfyx", windows[..., ::2, :], w)
    np.testing.assert_array_equal(run(module, dev, [x, w], expected), expected)
    stored = {buffer.name for kernel in module.kernels for buffer in kernel.tir.buffers}
    assert stored & {"padded", "shifted", "panels"} == ({"padded"} if side == 8 else {"padded", "panels"})


@pytest.mark.parametrize("rows", [40, 37], ids=["whole_tiles", "ragged"])
@pytest.mark.parametrize("kind", ["cpu", "opencl"])
def test_sums_fit_sixteen_registers_of_eight_floats(kind, rows):
    dev, random = cw.device(kind), np.random.default_rng(0)
    x, w = (random.integers(-9, 10, shape).astype("float32") for shape in [(rows, 24), (36, 24)])
    tensors = [te.placeholder(each.shape) for each in (x, w)]
    with dev.target.with_attrs(vector_bytes=32, device_class="cpu") as target:
        y = ops.dense(*tensors)
        module = cw.build(ops.schedule([y]), [*tensors, y], target)
    np.testing.assert_array_equal(run(module, dev, [x, w], x @ w.T), x @ w.T)
    (sums,) = (each for each in module.kernels[-1].tir.allocations if each.dtype.lanes > 1)
    assert sums.dtype == "float32x8"
    assert int(sums.size) <= (12 if kind == "cpu" else 10)


def test_a_convolution_reads_nothing_past_an_input_that_is_shorter_than_its_window():
    x, w = te.placeholder((1, 1, te.var("length"))), te.placeholder((1, 1, 4))
    with cw.Target("opencl -device_class=cpu"):
        y = ops.conv(x, w)
        module = cw.build(ops.schedule([y]), [x, w, y])
    assert not cw.check(module, *(np.ones((1, 1, length), "f") for length in (1, 4, 0))).findings


def test_every_implementation_but_that_of_bytes_takes_float32():
    x, w = te.placeholder((4, 32)), te.placeholder((8, 32))
    with cw.Target("cuda"):
        for each in ops.implementations("dense"):
            if each.library is None and each.name != "dense_int8.gpu":
                assert each.compute(x, w).dtype == "float32"


@pytest.mark.parametrize(("rows", "columns", "depth"), [(40, 1, 32), (1, 40, 32), (40, 2, 1), (40, 0, 32), (40, 3, 0)])
def test_matrix_units_leave_a_lone_row_or_column_to_others(rows, columns, depth):
    dev, random = cw.device("vulkan -profile=amd-rdna4"), np.random.default_rng(0)
    x, w = (random.integers(-9, 10, (size, depth)).astype("int8") for size in (rows, columns))
    tensors, expected = [te.placeholder(each.shape, "int8") for each in (x, w)], np.maximum(x.astype("int32") @ w.T, 0)
    (on_units,) = (each for each in ops.implementations("dense") if each.name == "dense_matrix.gpu")
    for define in (ops.dense, on_units.compute):
        with dev.target:
            y = ops.relu(define(*tensors, out_dtype="int32"))
            module = cw.build(ops.schedule([y]), [*tensors, y])
        np.testing.assert_array_equal(run(module, dev, [x, w], expected), expected)


def test_an_operand_may_be_both_operands():
    x = te.placeholder((64, 16))
    with cw.Target("cuda"):
        y = ops.dense(x, x)
        assert not cw.check(
            cw.build(ops.schedule([y]), [x, y]), np.ones((64, 16), "f"), np.ones((64, 64), "f"), warp_size=32
        ).findings
