"""A persistent LSTM, in the spellings of TVM before 0.7. Its sizes are floats, as `/` left them after Python 2.

python -m crosswarp_tvm lstm.py [TARGET ...]
"""

import argparse

import numpy as np
import tvm
from tvm.contrib import nvcc

parser = argparse.ArgumentParser()
parser.add_argument("targets", nargs="*", default=["cuda", "opencl", "vulkan"])
parser.add_argument("--steps", type=int, default=128)
parser.add_argument("--hidden", type=int, default=576, help="a multiple of 24")
args = parser.parse_args()
hidden, rows, columns = args.hidden, 8, 24
blocks = hidden / columns


@tvm.register_func
def tvm_callback_cuda_postproc(code):
    return "// A persistent LSTM\n" + code


@tvm.register_func
def tvm_callback_cuda_compile(code):
    return nvcc.compile_cuda(code, target="ptx")


steps = tvm.var("steps")
shape = (steps, 1, hidden)
Xi2h = tvm.placeholder((steps, 1, 4, hidden), name="Xi2h")
Wh2h = tvm.placeholder((4, hidden, hidden), name="Wh2h")
h = tvm.placeholder(shape, name="h")
c = tvm.placeholder(shape, name="c")
init_h = tvm.compute((1, 1, hidden), lambda *i: 0.0, name="init_h")
init_c = tvm.compute((1, 1, hidden), lambda *i: 0.0, name="init_c")
k = tvm.reduce_axis((0, hidden), name="k")
h2h = tvm.compute(Xi2h.shape, lambda t, i, x, j: tvm.sum(h[t - 1, i, k] * Wh2h[x, j, k], axis=k), name="h2h")
gates = tvm.compute(Xi2h.shape, lambda *i: Xi2h(*i) + h2h(*i), name="gates")
admit = tvm.compute(shape, lambda t, i, j: tvm.sigmoid(gates[t, i, 0, j]), name="admit")
candidate = tvm.compute(shape, lambda t, i, j: tvm.tanh(gates[t, i, 1, j]), name="candidate")
keep = tvm.compute(shape, lambda t, i, j: tvm.sigmoid(gates[t, i, 2, j]), name="keep")
show = tvm.compute(shape, lambda t, i, j: tvm.sigmoid(gates[t, i, 3, j]), name="show")
next_c = tvm.compute(
    shape, lambda t, i, j: keep[t, i, j] * c[t - 1, i, j] + admit[t, i, j] * candidate[t, i, j], name="next_c"
)
next_h = tvm.compute(shape, lambda *i: show(*i) * tvm.tanh(next_c(*i)), name="next_h")
update_h = tvm.compute(shape, lambda *i: next_h(*i), name="update_h")
update_c = tvm.compute(shape, lambda *i: next_c(*i), name="update_c")
all_h, all_c = tvm.scan([init_h, init_c], [update_h, update_c], [h, c], inputs=[Xi2h], name="lstm")

s = tvm.create_schedule(all_h.op)
for tensor in (gates, admit, candidate, keep, show):
    s[tensor].compute_inline()
block_x = tvm.thread_axis((0, blocks), "blockIdx.x")
thread_y = tvm.thread_axis((0, rows), "threadIdx.y")
thread_x = tvm.thread_axis((0, columns), "threadIdx.x")
s[all_h.op].env_threads([block_x, thread_y, thread_x])

# The weights stay in registers for all the steps; the states of the last step go through shared memory.
WL = s.cache_read(Wh2h, "local", [h2h])
s[WL].compute_at(s[all_h], thread_x)
s[WL].unroll(WL.op.axis[0])
s[WL].unroll(WL.op.axis[2])
HS = s.cache_read(h, "shared", [h2h])
CS = s.cache_read(c, "shared", [next_c])
s[HS].compute_at(s[all_h], s[all_h].op.scan_axis)
s[CS].compute_at(s[all_h], s[all_h].op.scan_axis)
_, part = s[HS].split(HS.op.axis[2], factor=rows * columns)
ty, tx = s[HS].split(part, nparts=rows)
s[HS].bind(ty, thread_y)
s[HS].bind(tx, thread_x)

ko, _ = s[h2h].split(k, nparts=rows)
partial = s.rfactor(h2h, ko)
s[h2h].bind(s[h2h].op.reduce_axis[0], thread_y)
s[partial].compute_at(s[h2h], s[h2h].op.reduce_axis[0])

for tensor in (init_h, init_c, update_h, update_c):
    bx, units = s[tensor].split(tensor.op.axis[2], nparts=blocks)
    tx, _ = s[tensor].split(units, nparts=columns)
    s[tensor].bind(bx, block_x)
    s[tensor].bind(tx, thread_x)
for tensor in (next_h, next_c, update_h, update_c):
    s[tensor].set_store_predicate(thread_y.equal(0))

np.random.seed(0)
x_np = np.random.normal(size=(args.steps, 1, 4, hidden)).astype("float32")
w_np = (np.random.normal(size=(4, hidden, hidden)) / np.sqrt(hidden)).astype("float32")
h_np, c_np = np.zeros((2, args.steps, 1, hidden))
for t in range(1, args.steps):
    g = x_np[t, 0] + np.dot(w_np, h_np[t - 1, 0])
    opened = 1 / (1 + np.exp(-g))
    c_np[t] = opened[2] * c_np[t - 1] + opened[0] * np.tanh(g[1])
    h_np[t] = opened[3] * np.tanh(c_np[t])

for target in args.targets:
    ctx = tvm.gpu(0) if target == "cuda" else tvm.context(target, 0)
    if not ctx.exist:
        print(f"{target}: no device")
        continue
    with tvm.build_config(detect_global_barrier=True, auto_unroll_max_step=128, unroll_explicit=False):
        func = tvm.build(s, [Xi2h, Wh2h, all_h, all_c], target)
    states = [tvm.nd.empty(h_np.shape, "float32", ctx=ctx) for _ in range(2)]
    timer = func.time_evaluator(func.entry_name, ctx, number=1)
    seconds = timer(tvm.nd.array(x_np, ctx), tvm.nd.array(w_np, ctx), *states).mean
    tvm.testing.assert_allclose(states[0].asnumpy(), h_np, atol=1e-5)
    tvm.testing.assert_allclose(states[1].asnumpy(), c_np, atol=1e-5)
    print(f"{target}: correct, {seconds * 1e3:.3g} ms")
