import numpy as np
import pytest

import crosswarp as cw
from crosswarp import testing, tir


def counting(target):
    """Each thread takes `x` turns of a loop, and the first eight take more, with a fence or an order in each."""
    ib = tir.ir_builder.create()
    x, y = ib.argument("x", (32,), "int32"), ib.argument("y", (32,), "float32")
    tx = ib.thread("threadIdx.x", 32)
    counts = ib.allocate("float32", (32,), "counts", scope="shared")
    counts[tx] = 0
    with ib.for_range(0, x[tx]):
        ib.fence("acq_rel", "block")
        counts[tx] += 1
    with ib.if_scope(tx < 8):
        with ib.for_range(0, x[31] + 2):
            ib.atomic("exchange", counts, tx, counts[tx] + 10, order="release")
        ib.atomic("max", counts, 0, (tx + 100).astype("float32"), order="acq_rel")
    y[tx] = counts[tx]
    return cw.build(ib.function(), None, target)


def test_subgroups_that_meet_different_numbers_of_fences_all_finish():
    dev, turns = cw.device("vulkan"), np.arange(31, -1, -1, dtype="int32") // 4
    expected = np.concatenate([[107], turns[1:8] + 20, turns[8:]])
    testing.assert_conforms(counting(dev.target), dev, [turns], lambda _: expected, exact=True)


def test_a_kernel_built_for_a_sound_driver_is_refused_on_a_faulty_one():
    dev = cw.device("vulkan -sound_fences=0")
    with pytest.raises(cw.UnsupportedError, match="sound_fences"):
        counting("vulkan -sound_fences=1")(cw.nd.empty((32,), "int32", dev), cw.nd.empty((32,), "float32", dev))
