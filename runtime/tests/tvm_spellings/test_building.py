import numpy as np
import pytest

import crosswarp as cw
from crosswarp.runtime.observe import Observer, observing


@pytest.fixture
def tripled(tvm):
    A = tvm.placeholder((16 / 2,), name="A")
    B = tvm.compute(A.shape, lambda i: A[i] * 3, name="B")
    s = tvm.create_schedule(B.op)
    s[B].bind(s[B].split(B.op.axis[0], factor=8 / 2)[0], tvm.thread_axis((0, 4 / 2), "threadIdx.x"))
    return s, [A, B]


def test_cuda_is_built_for_the_device_that_is_there(tvm, tripled):
    assert tvm.build(*tripled, "cuda").target.capabilities.grid_barrier
    assert not tvm.build(*tripled, "cuda -grid_barrier=0").target.capabilities.grid_barrier


def test_a_fraction_is_no_extent(tvm, tripled):
    s, (_, B) = tripled
    with pytest.raises(cw.ScheduleError, match="must be an integer"):
        s[B].split(s[B].leaf_iter_vars[1], factor=5 / 2)


def test_the_callbacks_rewrite_then_compile_cuda_alone(tvm, tripled):
    compiled = []

    @tvm.register_func
    def tvm_callback_cuda_postproc(code):
        return code.replace("3.0f", "5.0f")

    @tvm.register_func("tvm_callback_cuda_compile", override=True)
    def compile_it(code):
        compiled.append(code)
        return tvm.contrib.nvcc.compile_cuda(code, target="ptx")

    (kernel,) = tvm.build(*tripled, "cuda").kernels
    assert "5.0f" in compiled[0]
    assert kernel.code.binary.startswith(b"\x7fELF")
    assert "3.0f" in tvm.build(*tripled, "opencl").imported_modules[0].get_source()


@pytest.mark.parametrize(
    "settings",
    [
        lambda tvm, steps: tvm.build_config(auto_unroll_max_step=steps, auto_unroll_min_depth=0),
        lambda tvm, steps: tvm.transform.PassContext(
            opt_level=3,
            config={
                "tir.UnrollLoop": {"auto_max_step": steps, "auto_max_depth": 8, "explicit_unroll": True},
                "tir.detect_global_barrier": True,
            },
        ),
    ],
    ids=["build_config", "PassContext"],
)
def test_unroll_settings_hold_inside_their_block(tvm, tripled, settings):
    def loops():
        return tvm.build(*tripled, "opencl").get_source().count("for (")

    with settings(tvm, 4):
        assert loops() == 0
        with settings(tvm, 3):
            assert loops() == 1
    assert loops() == 1


def test_what_cannot_be_honoured_is_named(tvm, tripled):
    with pytest.raises(cw.ArgumentError, match="add_lower_pass"):
        tvm.transform.PassContext(config={"tir.add_lower_pass": []}).__enter__()
    with pytest.raises(cw.ArgumentError, match="tvm_callback_metal_compile"):
        tvm.register_func("tvm_callback_metal_compile")
    with pytest.raises(cw.ArgumentError, match="binds"):
        tvm.build(*tripled, "cuda", binds={tripled[1][0]: tvm.decl_buffer((8,))})


def test_a_lowered_function_keeps_its_name_and_is_timed_for_long_enough(tvm, tripled):
    module, dev = tvm.build(tvm.lower(*tripled, name="triple"), target="vulkan"), tvm.vulkan()
    arrays = tvm.nd.array(np.arange(8, dtype="float32"), dev), tvm.nd.empty((8,), device=dev)
    module["triple"](*arrays)
    assert arrays[1].numpy().tolist() == [*range(0, 24, 3)]
    with observing(calls := Calls()):
        timing = module.time_evaluator("triple", ctx=dev, number=1, min_repeat_ms=20)(*arrays)
    assert timing.mean * calls.count >= 0.02


class Calls(Observer):
    count = 0

    def launching(self, *details):
        self.count += 1
