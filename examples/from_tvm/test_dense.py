"""relu(x @ w.T + bias), tested as with TVM 0.8: TOPI's implementations, and three autotvm templates.

pytest --tvm-compat test_dense.py

DENSE_SHAPE=64,40 sets the number of inputs and outputs.
"""

import os

import numpy as np
import pytest
import tvm
import tvm.testing
import tvm.topi.testing
from tvm import autotvm, te, topi
from tvm.autotvm.task.space import OtherOptionEntity, SplitEntity
from tvm.contrib import nvcc
from tvm.topi.utils import get_const_tuple, traverse_inline

INPUTS, OUTPUTS = map(int, os.environ.get("DENSE_SHAPE", "1024,1000").split(","))


def small_batch_schedule(cfg, s, product):
    """A block for each output, whose threads share the sum."""
    (k,) = product.op.reduce_axis
    cfg.define_split("tile_k", k, num_outputs=2)
    if cfg.is_fallback:
        cfg["tile_k"] = SplitEntity([-1, 64])
    partial = s.rfactor(product, cfg["tile_k"].apply(s, product, k)[1])
    out = s.outputs[0].output(0)
    row, column = s[out].op.axis
    s[out].bind(row, te.thread_axis("blockIdx.y"))
    s[out].bind(column, te.thread_axis("blockIdx.x"))
    s[product].compute_at(s[out], column)
    thread_x = te.thread_axis("threadIdx.x")
    s[product].bind(s[product].op.reduce_axis[0], thread_x)
    s[partial].compute_at(s[product], s[product].op.reduce_axis[0])
    s[out].set_store_predicate(thread_x.var.equal(0))


def tile_output(cfg, s, product):
    """Splits each axis over blocks, virtual threads, threads and a thread's own elements."""
    out, parts = s.outputs[0].output(0), []
    for name, axis in zip("yx", s[out].op.axis, strict=True):
        cfg.define_split(name, axis, num_outputs=4)
        if cfg.is_fallback:
            cfg[name] = SplitEntity([-1, 2, 16, 2])
        parts.append(cfg[name].apply(s, out, axis))
        for loop, tag in zip(parts[-1], (f"blockIdx.{name}", "vthread", f"threadIdx.{name}"), strict=False):
            s[out].bind(loop, te.thread_axis(tag))
    s[out].reorder(*(loop for level in zip(*parts, strict=True) for loop in level))
    s[product].compute_at(s[out], parts[1][2])
    return parts[0][0]


def fetch_together(cfg, stage, lanes):
    row, k = stage.op.axis
    k, vector = stage.split(k, factor=lanes)
    stage.vectorize(vector)
    rest, tx = stage.split(stage.fuse(row, k), factor=cfg["x"].size[2])
    _, ty = stage.split(rest, factor=cfg["y"].size[2])
    stage.bind(ty, te.thread_axis("threadIdx.y"))
    stage.bind(tx, te.thread_axis("threadIdx.x"))


def large_batch_schedule(cfg, s, product):
    """Tiles of both inputs go to double-buffered shared memory, and from there to registers."""
    tile_output(cfg, s, product)
    (k,) = product.op.reduce_axis
    cfg.define_split("tile_k", k, num_outputs=2)
    if cfg.is_fallback:
        cfg.fallback_split("tile_k", [-1, 8])
    ko, ki = cfg["tile_k"].apply(s, product, k)
    s[product].reorder(ko, ki, *s[product].op.axis)
    s[product].unroll(ki)
    for operand in product.op.input_tensors:
        shared = s.cache_read(operand, "shared", [product])
        local = s.cache_read(shared, "local", [product])
        s[shared].compute_at(s[product], ko)
        s[shared].double_buffer()
        fetch_together(cfg, s[shared], 1)
        s[local].compute_at(s[product], ki)


def dot_product():
    x, y = (te.placeholder((4,), "int8", name=name) for name in "xy")
    k = te.reduce_axis((0, 4), name="k")
    z = te.compute((1,), lambda _: te.sum(x[k].astype("int32") * y[k].astype("int32"), axis=k), name="z")

    def instructions(ins, outs):
        def add_to(start):
            ib = tvm.tir.ir_builder.create()
            a, b = (operand.vload(0, "int8x4") for operand in ins)
            ib.emit(outs[0].vstore(0, tvm.tir.call_pure_extern("int32", "__dp4a", a, b, start)))
            return ib.get()

        return add_to(0), outs[0].vstore(0, 0), add_to(outs[0].vload(0))

    binds = {
        tensor: tvm.tir.decl_buffer(tensor.shape, tensor.dtype, tensor.op.name, offset_factor=1, scope=scope)
        for tensor, scope in ((x, "shared"), (y, "shared"), (z, "local"))
    }
    return te.decl_tensor_intrin(z.op, instructions, binds=binds)


def int8_schedule(cfg, s, product):
    """Shared tiles are fetched as vectors, and four products are one instruction."""
    outermost = tile_output(cfg, s, product)
    (k,) = product.op.reduce_axis
    cfg.define_split("tile_k", k, num_outputs=3, filter=lambda split: split.size[-1] == 4)
    cfg.define_knob("auto_unroll_max_step", [0, 64, 512])
    if cfg.is_fallback:
        cfg.fallback_split("tile_k", [-1, 8, 4])
        cfg["auto_unroll_max_step"] = OtherOptionEntity(64)
    ko, quad, ki = cfg["tile_k"].apply(s, product, k)
    s[product].set_scope("local")
    s[product].reorder(ko, quad, *s[product].op.axis, ki)
    s[product].tensorize(ki, dot_product())
    for operand in product.op.input_tensors:
        shared = s.cache_read(operand, "shared", [product])
        s[shared].compute_at(s[product], ko)
        fetch_together(cfg, s[shared], 4)
    s[s.outputs[0]].pragma(outermost, "auto_unroll_max_step", cfg["auto_unroll_max_step"].val)
    s[s.outputs[0]].pragma(outermost, "unroll_explicit", False)


def registered(name, schedule_product):
    @autotvm.register_topi_compute(name)
    def compute(cfg, data, weight, bias, out_dtype):
        batch, depth = get_const_tuple(data.shape)
        cfg.add_flop(2 * batch * depth * OUTPUTS)
        return topi.nn.dense(data, weight, bias, out_dtype)

    @autotvm.register_topi_schedule(name)
    def schedule(cfg, outs):
        s = te.create_schedule([out.op for out in outs])
        traverse_inline(s, outs[0].op, lambda op: op.tag == "dense" and schedule_product(cfg, s, op.output(0)))
        return s

    return compute, schedule


TOPI = {
    "generic": [(topi.nn.dense, topi.generic.schedule_dense)],
    "cpu": [
        (topi.x86.dense_nopack, topi.x86.schedule_dense_nopack),
        (topi.x86.dense_pack, topi.x86.schedule_dense_pack),
    ],
    "gpu": [
        (topi.gpu.dense_small_batch, topi.gpu.schedule_dense_small_batch),
        (topi.gpu.dense_large_batch, topi.gpu.schedule_dense_large_batch),
    ],
    "mali": [(topi.mali.dense, topi.mali.schedule_dense)],
}

batch = tvm.testing.parameter(1, 2, 128)
use_bias = tvm.testing.parameter(True, False, ids=["bias", "plain"])
in_dtype, out_dtype = tvm.testing.parameters(("float32", "float32"), ("int8", "int32"))


@tvm.testing.fixture(cache_return_value=True)
def reference(batch, use_bias, in_dtype, out_dtype):
    random = np.random.RandomState(0)
    low, high = (-128, 127) if in_dtype == "int8" else (-1, 1)
    x = random.uniform(low, high, (batch, INPUTS)).astype(in_dtype)
    w = random.uniform(low, high, (OUTPUTS, INPUTS)).astype(in_dtype)
    bias = random.uniform(low, high, OUTPUTS).astype(out_dtype)
    return x, w, bias, np.maximum(np.dot(x.astype("float64"), w.T) + bias * use_bias, 0)


@pytest.fixture
def check(target, dev, reference, use_bias, in_dtype, out_dtype):
    target = tvm.target.Target(target, host="llvm")
    if in_dtype == "int8" and target.kind.name == "cuda" and not nvcc.have_int8(dev.compute_version):
        pytest.xfail("this GPU has no int8 instructions")
    if in_dtype == "int8" and not target.attrs["supports_int8"]:
        pytest.xfail("this device has no int8")

    def run(compute, schedule):
        *inputs, expected = reference
        X, W, B = (te.placeholder(each.shape, str(each.dtype), name) for each, name in zip(inputs, "XWB", strict=True))
        with target, autotvm.FallbackContext():
            Y = topi.nn.relu(compute(X, W, B if use_bias else None, out_dtype))
            func = tvm.build(schedule([Y]), [X, W, B, Y], target, name="dense")
        y = tvm.nd.array(np.full(get_const_tuple(Y.shape), -1, out_dtype), dev)
        func(*(tvm.nd.array(each, dev) for each in inputs), y)
        tvm.testing.assert_allclose(y.numpy(), expected, rtol=0, atol=1e-4)

    return run


def test_topi(target, check, in_dtype):
    for compute, schedule in tvm.topi.testing.dispatch(target, TOPI):
        check(compute, schedule)
    if in_dtype == "int8" and "gpu" in tvm.target.Target(target).keys:
        check(topi.cuda.dense_int8, topi.cuda.schedule_dense_int8)


@tvm.testing.parametrize_targets("cuda", "opencl", "vulkan")
def test_templates(check, in_dtype):
    check(*registered("small_batch", small_batch_schedule))
    check(*registered("large_batch", large_batch_schedule))
    if in_dtype == "int8":
        check(*registered("int8", int8_schedule))
