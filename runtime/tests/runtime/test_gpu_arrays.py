"""Arrays to and from CuPy and PyTorch. These need an NVIDIA GPU."""

import gc
from types import SimpleNamespace

import numpy as np
import pytest

import crosswarp as cw
from crosswarp.tir.dtype import SCALAR_NAMES

VALUES = np.arange(24, dtype="float32").reshape(4, 6)
LAYOUTS = {
    "contiguous": lambda x: x,
    "transposed": lambda x: x.T,
    "strided": lambda x: x[1:, ::2],
    "scalar": lambda x: x[1, 2, ...],
    "empty": lambda x: x[:0],
}
layouts = pytest.mark.parametrize("arrange", LAYOUTS.values(), ids=LAYOUTS)

# Slow enough that work which does not wait for it sees the old value.
LATE_FILL = """
extern "C" __global__ void late_fill(float* x) {
    for (long long start = clock64(); clock64() - start < 200000000;) {}
    x[threadIdx.x] = 5;
}
"""


@pytest.fixture(scope="module")
def cupy():
    return pytest.importorskip("cupy", reason="needs CuPy and an NVIDIA GPU")


@pytest.fixture(scope="module")
def gpu(cupy):
    if (dev := cw.device("cuda")).emulated:
        pytest.skip("needs an NVIDIA GPU")
    return dev


@pytest.fixture(scope="module")
def torch(gpu):
    torch = pytest.importorskip("torch", reason="needs PyTorch")
    if not torch.cuda.is_available():
        pytest.skip("needs a PyTorch that was built for CUDA")
    return torch


def only(source, *names):
    return SimpleNamespace(owner=source, **{name: getattr(source, name) for name in names})


PROTOCOLS = {
    "cupy": lambda x: x,
    "dlpack": lambda x: only(x, "__dlpack__", "__dlpack_device__"),
    "interface": lambda x: only(x, "__cuda_array_interface__"),
}
protocols = pytest.mark.parametrize("offer", PROTOCOLS.values(), ids=PROTOCOLS)


@protocols
@pytest.mark.parametrize("arrange", [*LAYOUTS.values(), lambda x: x[::-1]], ids=[*LAYOUTS, "reversed"])
def test_a_cupy_array_of_any_layout_is_copied(cupy, gpu, offer, arrange):
    source = offer(arrange(cupy.asarray(VALUES)))
    for dev in (gpu, None):
        np.testing.assert_array_equal(cw.nd.array(source, dev).numpy(), arrange(VALUES), strict=True)


@layouts
def test_a_torch_tensor_of_any_layout_is_copied(torch, gpu, arrange):
    for place in ("cuda", "cpu"):
        source = arrange(torch.from_numpy(VALUES).to(place))
        np.testing.assert_array_equal(cw.nd.array(source, gpu).numpy(), arrange(VALUES), strict=True)


def test_a_torch_tensor_that_cannot_be_read_is_an_argument_error(torch, gpu):
    with pytest.raises(cw.ArgumentError, match="detach"):
        cw.nd.array(torch.ones(2, device="cuda", requires_grad=True), gpu)
    with pytest.raises(cw.ArgumentError, match="bfloat16"):
        cw.nd.array(torch.ones(2, device="cuda", dtype=torch.bfloat16), gpu)


@protocols
def test_a_source_is_read_after_the_stream_that_fills_it(cupy, gpu, offer):
    source, stream = cupy.zeros(32, "float32"), cupy.cuda.Stream(non_blocking=True)
    gpu.sync()
    with stream:
        cupy.RawKernel(LATE_FILL, "late_fill")((1,), (32,), (source,))
    assert cw.nd.array(offer(source), gpu).numpy().tolist() == [5] * 32


@pytest.mark.parametrize("shape", [(), (0,), (2, 3)])
def test_every_type_and_shape_is_exported(cupy, gpu, shape):
    for dtype in SCALAR_NAMES:
        host = (np.arange(int(np.prod(shape))).reshape(shape) + 1).astype(dtype)
        np.testing.assert_array_equal(cupy.from_dlpack(cw.nd.array(host, gpu)).get(), host, strict=True)


@pytest.mark.parametrize("library", ["cupy", "torch"])
def test_the_gpu_s_memory_is_shared_with_kernels(request, gpu, scaling, library):
    from_dlpack = request.getfixturevalue(library).from_dlpack
    x, y = cw.nd.empty(3, "float32", gpu), cw.nd.empty(3, "float32", gpu)
    assert x.__dlpack_device__() == (2, 0)
    result = from_dlpack(y)
    from_dlpack(x)[:] = 3
    cw.build(scaling, None, gpu.target)(x, y, 2.0)
    assert result.tolist() == [6, 6, 6]


def test_a_consumer_on_its_own_stream_sees_earlier_launches(cupy, gpu):
    array, stream = cw.nd.array(np.zeros(32, "float32"), gpu), cupy.cuda.Stream(non_blocking=True)
    # On the default stream, as crosswarp's own launches are.
    cupy.RawKernel(LATE_FILL, "late_fill")((1,), (32,), (cupy.from_dlpack(array),))
    with stream:
        assert cupy.from_dlpack(array).get().tolist() == [5] * 32


def test_shared_memory_lives_as_long_as_its_consumer(cupy, gpu):
    gc.collect()
    used = cupy.get_default_memory_pool().used_bytes
    before = used()
    shared = cupy.from_dlpack(cw.nd.array(VALUES, gpu))
    gc.collect()
    assert used() >= before + VALUES.nbytes
    np.testing.assert_array_equal(shared.get(), VALUES)
    del shared
    assert used() == before


def test_a_copy_that_is_asked_for_is_one(cupy, gpu):
    array = cw.nd.array(VALUES, gpu)
    for copy in (cupy.from_dlpack(array, copy=True), np.from_dlpack(array, device="cpu")):
        assert copy.tolist() == VALUES.tolist()
        copy.fill(0)
    np.testing.assert_array_equal(array.numpy(), VALUES)
