import numpy as np
import pytest

import crosswarp as cw
import crosswarp_npu as npu
from crosswarp import te


class Increment:
    """`y = x + 1`, through buffer0 and buffer1."""

    def __init__(self, length=32, dtype="float32"):
        self.x = te.placeholder((length,), dtype, name="x")
        self.y = te.compute((length,), lambda i: self.x[i] + 1, name="y")
        self.s = te.create_schedule(self.y.op)

    def staged(self, scope="buffer1", load=True, tensorize=True):
        self.inner = npu.store(self.s, self.y, scope)
        if load:
            npu.load(self.s, self.x, "buffer0", self.inner)
        if tensorize:
            intrinsic = npu.vector("add", int(self.x.shape[0]), self.x.dtype, immediate=1)
            self.s[self.inner].tensorize(self.inner.op.axis[0], intrinsic)
        return self

    def build(self, text="npu", **options):
        return cw.build(self.s, [self.x, self.y], text, options=cw.BuildOptions(**options))

    @staticmethod
    def run(module, text="npu"):
        dev = cw.device(text)
        y = cw.nd.array(np.zeros(32, "float32"), dev)
        module(cw.nd.array(np.arange(32, dtype="float32"), dev), y)
        return y.numpy()


@pytest.fixture
def increment():
    return Increment
