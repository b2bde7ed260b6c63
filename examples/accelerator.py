"""A tiled int8 GEMM on the emulated scratchpad accelerator, on one core and on four."""

import numpy as np

import crosswarp as cw
import crosswarp_npu as npu
from crosswarp import te

a, b = te.placeholder((64, 128), "int8", name="a"), te.placeholder((32, 128), "int8", name="b")
k = te.reduce_axis((0, 128), name="k")
c = te.compute((64, 32), lambda i, j: te.sum(a[i, k].astype("int16") * b[j, k].astype("int16"), axis=k), name="c")

s = te.create_schedule(c.op)
rows, columns, _, _ = s[c].tile(*c.op.axis, 16, 16)
s[c].bind(rows, te.thread_axis("blockIdx.x"))
total = npu.store(s, c, "acc", "buffer2", at=columns)
step, within = s[total].split(k, 32)
s[total].reorder(step, *total.op.axis, within)
s[total].tensorize(total.op.axis[0], npu.gemm(16, 16, 32, "int8", "int16"))
npu.load(s, a, "buffer0", total, at=(total, step))
npu.load(s, b, "buffer1", total, at=(total, step))

generator = np.random.default_rng(0)
left, right = (generator.integers(-15, 16, (count, 128), "int8") for count in (64, 32))
for cores in (1, 4):
    dev = cw.device(f"npu -narrow=int8 -wide=int16 -cores={cores}")
    gemm = cw.build(s, [a, b, c], dev.target, name="gemm")
    if cores == 1:
        print(*(gemm.get_source(fmt) for fmt in ("ir", "uop", "asm")), sep="\n")
    result = cw.nd.empty((64, 32), "int16", dev)
    gemm(cw.nd.array(left, dev), cw.nd.array(right, dev), result)
    np.testing.assert_array_equal(result.numpy(), left.astype("int64") @ right.T)
    print(f"{cores} of its cores: {npu.cycles()}")
