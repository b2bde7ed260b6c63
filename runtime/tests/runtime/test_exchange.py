"""Other libraries' arrays, as far as that shows without a GPU. `test_gpu_arrays.py` has the rest."""

import gc
import sys
import weakref
from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import pytest

import crosswarp as cw
from crosswarp.tir.dtype import SCALAR_NAMES

VALUES = np.arange(12, dtype="int32").reshape(3, 4)[:, ::2].T


def producer(place, export=VALUES.__dlpack__):
    return SimpleNamespace(__dlpack_device__=lambda: (place, 0), __dlpack__=export)


def test_a_strided_dlpack_tensor_is_copied_in_order():
    np.testing.assert_array_equal(cw.nd.array(producer(1)).numpy(), VALUES)


@pytest.mark.parametrize("place", [2, 10], ids=["cuda", "rocm"])
def test_without_cupy_a_tensor_on_a_device_is_asked_for_a_copy(place, monkeypatch):
    def export(*, dl_device=None, **options):
        assert dl_device == (1, 0)
        return VALUES.__dlpack__(**options)

    monkeypatch.setitem(sys.modules, "cupy", None)
    np.testing.assert_array_equal(cw.nd.array(producer(place, export)).numpy(), VALUES)


@pytest.mark.parametrize(
    ("source", "way_out"),
    [
        (producer(2, lambda stream=None: None), r"crosswarp\[cuda\]"),
        (SimpleNamespace(__cuda_array_interface__={}), r"crosswarp\[cuda\]"),
        (producer(10, lambda stream=None: None), "copy it to the host first"),
    ],
)
def test_a_tensor_that_cannot_be_read_says_what_to_do(source, way_out, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(cw.ArgumentError, match=way_out):
        cw.nd.array(source)


@pytest.mark.parametrize(
    ("source", "reader"), [(producer(2), "from_dlpack"), (SimpleNamespace(__cuda_array_interface__={}), "asarray")]
)
def test_a_gpu_s_array_is_read_after_all_of_its_streams(source, reader, monkeypatch):
    memory, gpu = np.zeros_like(VALUES), nullcontext()
    gpu.synchronize = lambda: np.copyto(memory, VALUES)
    view = SimpleNamespace(device=gpu, get=memory.copy)
    monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace(ndarray=np.ndarray, **{reader: lambda source: view}))
    np.testing.assert_array_equal(cw.nd.array(source).numpy(), VALUES)


@pytest.mark.parametrize("shape", [(), (0,), (2, 3)])
def test_every_type_and_shape_is_exported(shape):
    for dtype in SCALAR_NAMES:
        host = (np.arange(int(np.prod(shape))).reshape(shape) + 1).astype(dtype)
        np.testing.assert_array_equal(np.from_dlpack(cw.nd.array(host)), host, strict=True)


def test_the_host_s_memory_is_shared_with_kernels(scale):
    x, y = cw.nd.empty(3), cw.nd.empty(3)
    result = np.from_dlpack(y)
    np.from_dlpack(x)[:] = [1, 2, 3]
    scale(x, y, 2.0)
    assert result.tolist() == [2, 4, 6]


def test_shared_memory_lives_as_long_as_its_consumer():
    array = cw.nd.array([1, 2])
    memory, shared = weakref.ref(array._memory.base), np.from_dlpack(array)
    del array
    gc.collect()
    assert memory() is not None
    del shared
    assert memory() is None


def test_a_copy_that_is_asked_for_is_one():
    array = cw.nd.array([1, 2])
    np.from_dlpack(array, copy=True)[0] = 7
    assert array.numpy().tolist() == [1, 2]


def test_a_device_that_cannot_share_gives_only_a_copy_on_the_host():
    array = cw.nd.array(VALUES, cw.device("opencl"))
    with pytest.raises(BufferError, match="opencl:0 cannot share its memory through DLPack"):
        np.from_dlpack(array)
    with pytest.raises(BufferError, match="only as a copy on the host"):
        np.from_dlpack(array, device="cpu", copy=False)
    np.testing.assert_array_equal(np.from_dlpack(array, device="cpu"), VALUES)


def test_the_host_s_memory_is_not_passed_off_as_a_gpu_s():
    with pytest.raises(BufferError, match="only as a copy on the host"):
        cw.nd.array([1]).__dlpack__(dl_device=(2, 0))
