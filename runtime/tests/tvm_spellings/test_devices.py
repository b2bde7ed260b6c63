import numpy as np
import pytest

import crosswarp as cw


@pytest.mark.parametrize(
    ("name", "kind"), [("cpu", "cpu"), ("gpu", "cuda"), ("cuda", "cuda"), ("cl", "opencl"), ("vulkan", "vulkan")]
)
def test_a_device_is_the_one_that_the_fixture_gives(tvm, name, kind):
    dev = getattr(tvm, name)(0)
    assert dev == cw.device(kind) == tvm.context(name, 0)
    assert cw.device(kind).exist
    assert tvm.runtime.enabled(name)
    assert (dev.device_id, dev.warp_size) == (0, dev.capabilities.thread_warp_size)


@pytest.mark.parametrize(("name", "index", "why"), [("metal", 0, "no metal back end"), ("vulkan", 99, "vulkan:99")])
def test_an_absent_device_says_so_and_takes_no_work(tvm, name, index, why):
    dev = getattr(tvm, name)(index)
    assert dev.exist is False
    for use in (lambda: tvm.nd.array([1], dev), lambda: tvm.nd.empty((1,), ctx=dev), lambda: dev.sync()):
        with pytest.raises(cw.DeviceError, match=why):
            use()


def test_a_misspelled_kind_is_an_error(tvm):
    assert not tvm.module.enabled("rocm")
    with pytest.raises(cw.Error, match="cudda"):
        tvm.device("cudda")


def test_only_cuda_devices_have_a_compute_version(tvm):
    nvcc = tvm.contrib.nvcc
    assert nvcc.have_int8(cw.device("cuda").compute_version)
    assert [nvcc.have_int8(each) for each in ("6.0", "6.1", "10.0")] == [False, True, True]
    assert [nvcc.have_fp16(each) for each in ("5.2", "5.3")] == [False, True]
    with pytest.raises(cw.ArgumentError, match="only a CUDA device"):
        _ = tvm.cpu().compute_version


def test_arrays_move_between_devices(tvm):
    moved = tvm.nd.array(np.float32([1, 2])).copyto(tvm.vulkan(0))
    assert moved.ctx == tvm.vulkan(0)
    assert moved.copyto(tvm.nd.empty((4 / 2,))).asnumpy().tolist() == [1, 2]


def test_targets_take_and_give_tvm_s_attributes(tvm):
    with tvm.target.Target("vulkan -model=v1 -supports_int8=0 -max_num_threads=128", host="llvm"):
        target = tvm.target.current_target()
    assert (target.target_name, target.max_num_threads) == ("vulkan", 128)
    assert [target.attrs[f"supports_{name}"] for name in ("int8", "8bit_buffer", "16bit_buffer")] == [0, 0, 1]
    assert tvm.target.cuda(options="-libs=cublas").libs == ("cublas",)
    assert tvm.target.mali().keys[0] == "mali"
