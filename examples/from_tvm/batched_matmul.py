"""Batched vector-matrix products with a transposed result, in the spellings of TVM before 0.7.

python -m crosswarp_tvm batched_matmul.py [TARGET ...]
"""

import argparse

import numpy as np
import tvm

parser = argparse.ArgumentParser()
parser.add_argument("targets", nargs="*", default=["cuda", "opencl", "vulkan", "metal"])
parser.add_argument("--batch", type=int, default=64)
parser.add_argument("--depth", type=int, default=100)
args = parser.parse_args()
features, width = 8, 128

K = tvm.var("K")
A = tvm.placeholder((args.batch, features, 1, K), name="A")
B = tvm.placeholder((args.batch, features, K, width), name="B")
k = tvm.reduce_axis((0, K), name="k")
C = tvm.compute(
    (args.batch, 1, features, width), lambda b, y, f, x: tvm.sum(A[b, f, y, k] * B[b, f, k, x], axis=k), name="C"
)

s = tvm.create_schedule(C.op)
CL = s.cache_write(C, "local")
b, y, f, x = s[C].op.axis
s[C].reorder(b, f, y, x)
by, rows = s[C].split(s[C].fuse(b, f, y), factor=8)
vy, rows = s[C].split(rows, nparts=1)
ty, yi = s[C].split(rows, nparts=8)
bx, columns = s[C].split(x, factor=32)
vx, columns = s[C].split(columns, nparts=1)
tx, xi = s[C].split(columns, nparts=32)
s[C].reorder(by, bx, vy, vx, ty, tx, yi, xi)
s[C].bind(by, tvm.thread_axis("blockIdx.y"))
s[C].bind(bx, tvm.thread_axis("blockIdx.x"))
s[C].bind(vy, tvm.thread_axis((0, 1), "vthread", name="vy"))
s[C].bind(vx, tvm.thread_axis((0, 1), "vthread", name="vx"))
s[C].bind(ty, tvm.thread_axis((0, 8), "threadIdx.y"))
s[C].bind(tx, tvm.thread_axis((0, 32), "threadIdx.x"))
s[CL].compute_at(s[C], tx)
print(tvm.lower(s, [A, B, C], simple_mode=True))

np.random.seed(0)
a_np = np.random.uniform(size=(args.batch, features, 1, args.depth)).astype(A.dtype)
b_np = np.random.uniform(size=(args.batch, features, args.depth, width)).astype(B.dtype)
c_np = np.matmul(a_np.astype("float64"), b_np).transpose(0, 2, 1, 3)

for target in args.targets:
    ctx = tvm.context(target, 0)
    if not ctx.exist:
        print(f"{target}: no device")
        continue
    func = tvm.build(s, [A, B, C], target, target_host="llvm", name="batched_matmul")
    print(func.imported_modules[0].get_source())
    arrays = [tvm.nd.array(each, ctx) for each in (a_np, b_np, np.zeros(c_np.shape, C.dtype))]
    func(*arrays)
    tvm.testing.assert_allclose(arrays[2].asnumpy(), c_np, rtol=1e-5)
    seconds = func.time_evaluator(func.entry_name, ctx, number=1)(*arrays).mean
    print(f"{target}: correct, {seconds * 1e3:.3g} ms")
