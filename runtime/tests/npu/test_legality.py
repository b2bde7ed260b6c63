import numpy as np
import pytest

import crosswarp as cw
import crosswarp_npu as npu
from crosswarp import te


def test_a_scratchpad_can_be_filled_and_no_more(increment):
    module = increment().staged("buffer0").build("npu -max_buffer0_bytes=256")
    np.testing.assert_array_equal(increment.run(module), np.arange(32) + 1)
    with pytest.raises(cw.ScheduleError, match=r"buffer0 overflows: it has 255 bytes, and needs 256 for `x.*`y"):
        increment().staged("buffer0").build("npu -max_buffer0_bytes=255")
    with pytest.raises(cw.UnsupportedError, match="max_buffer0_bytes = 256"):
        increment.run(module, "npu -max_buffer0_bytes=255")


def test_an_unscheduled_computation_is_unsupported(increment):
    with pytest.raises(cw.UnsupportedError, match="computes on host memory"):
        increment().build()


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"load": False}, "`vector.add` would compute on `x` in host memory"),
        ({"load": False, "tensorize": False}, "computes on `x` in host memory"),
        ({"tensorize": False}, "tensorize its stage"),
        ({"scope": "acc"}, "stage it through one of buffer0"),
    ],
)
def test_a_mistake_in_staging_is_named(increment, options, complaint):
    with pytest.raises(cw.ScheduleError, match=complaint):
        increment().staged(**options).build()


def test_a_type_that_the_machine_lacks_is_unsupported(increment):
    with pytest.raises(cw.UnsupportedError, match="computes in int16, but this npu has float16 and float32"):
        increment(dtype="int16").staged().build()
    with pytest.raises(cw.ArgumentError, match="cannot widen int8 to float32"):
        increment().staged().build("npu -narrow=int8")


def test_another_loop_nest_than_the_intrinsic_s_is_shown_beside_it(increment):
    program = increment().staged(tensorize=False)
    program.s[program.inner].tensorize(program.inner.op.axis[0], npu.vector("add", 32, "float32", immediate=2))
    with pytest.raises(cw.ScheduleError, match=r"loop nest: .* \+ 1.0\n +intrinsic: .* \+ 2.0"):
        program.build()


def test_cores_share_no_scratchpad(increment):
    program = increment().staged()
    stage = program.s[program.y]
    stage.bind(stage.split(program.y.op.axis[0], nparts=4)[0], te.thread_axis("blockIdx.x"))
    with pytest.raises(cw.ScheduleError, match="each has its own buffer1, so `y.buffer1` must be computed inside"):
        program.build()


def test_other_targets_refuse_its_scopes(increment):
    with pytest.raises(cw.ScheduleError, match="the scopes of opencl are global, shared, local"):
        increment().staged().build("opencl")


def test_an_output_cannot_live_in_a_scratchpad(increment):
    program = increment()
    program.s[program.y].set_scope("buffer0")
    with pytest.raises(cw.ScheduleError, match="is an output, so it cannot live in buffer0"):
        program.build()
