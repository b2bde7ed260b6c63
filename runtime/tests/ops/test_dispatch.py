import pytest

import crosswarp as cw
from crosswarp import ops, te


def dense_tir(target, compute, batch, dtype):
    x, w = te.placeholder((batch, 64), dtype, name="x"), te.placeholder((40, 64), dtype, name="w")
    with cw.Target(target):
        y = ops.relu(compute(x, w, out_dtype="int32" if dtype == "int8" else None))
    return str(cw.lower(ops.schedule([y], target), [x, w, y]))


@pytest.mark.parametrize(
    ("text", "batch", "dtype", "name"),
    [
        ("cuda", 31, "float32", "dense_small_batch.gpu"),
        ("vulkan", 32, "float32", "dense_large_batch.gpu"),
        ("opencl -device=mali", 1, "int8", "dense_int8.gpu"),
        ("opencl -device_class=cpu", 128, "float32", "dense_pack.cpu"),
        ("vulkan -device_class=cpu -subgroup_shuffle=1 -thread_warp_size=8", 16384, "float32", "dense_shuffle.cpu"),
        ("vulkan -device_class=cpu -subgroup_shuffle=1 -thread_warp_size=8", 128, "float32", "dense_pack.cpu"),
        ("vulkan -device_class=cpu -subgroup_shuffle=0", 16384, "float32", "dense_pack.cpu"),
        ("llvm", 1, "float32", "dense_nopack.cpu"),
        ("cuda -keys=generic", 128, "float32", "dense_naive.generic"),
    ],
)
def test_dense_is_picked_by_key_shape_and_dtype(text, batch, dtype, name):
    (expected,) = (each for each in ops.implementations("dense", text) if each.name == name)
    assert dense_tir(text, ops.dense, batch, dtype) == dense_tir(text, expected.compute, batch, dtype)


def test_a_target_without_an_implementation_is_unsupported_by_name():
    with pytest.raises(cw.UnsupportedError, match="no implementation of dense") as raised:
        dense_tir("cuda -keys=fpga", ops.dense, 1, "float32")
    assert raised.value.capability == "ops.dense"


def test_bias_and_relu_are_fused_into_the_one_kernel():
    x, w, bias = te.placeholder((64, 64)), te.placeholder((40, 64)), te.placeholder((40,))
    with cw.Target("cuda"):
        y = ops.relu(ops.dense(x, w, bias))
        assert len(cw.build(ops.schedule([y]), [x, w, bias, y]).kernels) == 1


def test_the_tiles_fit_a_small_device():
    x, w = te.placeholder((64, 64)), te.placeholder((40, 64))
    with cw.Target("vulkan -max_threads_per_block=128 -max_shared_memory_per_block=16384"):
        y = ops.dense(x, w)
        assert cw.build(ops.schedule([y]), [x, w, y]).kernels[0].tir.block == (64, 1, 1)


def test_operands_that_do_not_agree_are_named():
    x, w = te.placeholder((4, 8), name="x"), te.placeholder((5, 9), name="w")
    with cw.Target("cuda"), pytest.raises(cw.ArgumentError, match=r"`x: float32\[4, 8\]` by `w: float32\[5, 9\]`"):
        ops.dense(x, w)
    with pytest.raises(cw.ArgumentError, match="with cw.Target"):
        ops.dense(x, x)
