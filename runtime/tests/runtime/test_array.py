import numpy as np
import pytest

import crosswarp as cw
from crosswarp.tir.dtype import SCALAR_NAMES


@pytest.fixture(params=["cpu", "opencl"])
def device(request):
    return cw.device(request.param)


@pytest.mark.parametrize("shape", [(), (0,), (3, 0), (2, 3)])
def test_every_type_and_shape_comes_back_as_it_went(device, shape):
    for dtype in SCALAR_NAMES:
        host = (np.arange(int(np.prod(shape))).reshape(shape) + 1).astype(dtype)
        array = cw.nd.array(host, device)
        assert (array.shape, array.dtype, array.device) == (shape, dtype, device)
        np.testing.assert_array_equal(array.numpy(), host, strict=True)


@pytest.mark.parametrize("arrange", [np.transpose, np.flip, lambda x: x[:, ::2], lambda x: x.astype(">i4")])
def test_the_layout_of_the_source_does_not_matter(device, arrange):
    host = arrange(np.arange(12, dtype="int32").reshape(3, 4))
    np.testing.assert_array_equal(cw.nd.array(host, device).numpy(), host)


def test_an_array_shares_memory_with_neither_its_source_nor_its_copies(device):
    host = np.ones(4, "float32")
    array = cw.nd.array(host, device)
    host[:] = 2
    array.numpy()[:] = 3
    assert list(np.asarray(array)) == [1] * 4
    with pytest.raises(ValueError, match="without a copy"):
        np.asarray(array, copy=False)


def test_an_array_moves_between_devices():
    assert list(cw.nd.array(cw.nd.array([1, 2], cw.device("opencl")), cw.device("cpu")).numpy()) == [1, 2]


def test_the_lanes_of_a_vector_type_are_the_last_axis(device):
    host = np.arange(8, dtype="int8").reshape(2, 4)
    np.testing.assert_array_equal(cw.nd.empty(2, "int8x4", device).copyfrom(host).numpy(), host)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: cw.nd.empty((2, -1)), "negative extent"),
        (lambda: cw.nd.empty((2.5,)), "whole numbers"),
        (lambda: cw.nd.empty((2,), "complex64"), "unknown dtype 'complex64'"),
        (lambda: cw.nd.empty((2,), "float32", "cpu"), "'cpu' is not a device"),
        (lambda: cw.nd.array(["a"]), "unknown dtype"),
        (lambda: cw.nd.array([[1, 2], [3]]), "cannot read this list as an array: .*inhomogeneous"),
        (lambda: cw.nd.empty((2,)).copyfrom([1, [2]]), "cannot read this list as an array"),
        (lambda: cw.nd.empty((2,)).copyfrom(np.ones(3, "float32")), r"shape \(3,\) into one of shape \(2,\)"),
        (lambda: cw.nd.empty((2,), "int32").copyfrom(np.ones(2)), "cannot copy float64 into int32"),
    ],
)
def test_bad_input_is_named(attempt, message):
    with pytest.raises(cw.ArgumentError, match=message):
        attempt()


def test_an_array_larger_than_the_device_takes_is_unsupported(device):
    with pytest.raises(cw.UnsupportedError, match=str(device.capabilities.max_buffer_bytes)) as refusal:
        cw.nd.empty(device.capabilities.max_buffer_bytes + 1, "uint8", device)
    assert refusal.value.capability == "max_buffer_bytes"


def test_an_integer_that_does_not_fit_is_refused_rather_than_wrapped():
    array = cw.nd.empty((2,), "int8", cw.device("cpu")).copyfrom([-128, 127])
    with pytest.raises(cw.ArgumentError, match="cannot copy 300 into int8"):
        array.copyfrom([1, 300])
    assert array.numpy().tolist() == [-128, 127]
