"""What the drivers of the C-family targets have in common."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import crosswarp as cw
from crosswarp.runtime.driver import VIEW_ALIGNMENT


@pytest.fixture(params=["opencl", "cpu"])
def device(request):
    return cw.device(request.param)


def test_a_view_of_a_view_is_part_of_the_whole(device):
    driver, page = device._driver, VIEW_ALIGNMENT
    whole = driver.allocate(4 * page)
    driver.write(whole, np.zeros(4 * page, "uint8"))
    driver.write(driver.view(driver.view(whole, page, 3 * page), page, 3), np.array([1, 2, 3], "uint8"))
    driver.view(whole, 4 * page, 0)
    driver.read(whole, host := np.empty(4 * page, "uint8"))
    assert list(np.flatnonzero(host) - 2 * page) == [0, 1, 2]


def test_calls_that_alternate_or_overlap_keep_their_own_arguments(device, scaling):
    scale, x = cw.build(scaling, None, device.target), cw.nd.array(np.ones(3, "float32"), device)

    def results(factor):
        y = cw.nd.empty((3,), "float32", device)
        seen = set()
        for _ in range(50):
            scale(x, y.copyfrom(np.zeros(3, "float32")), factor)
            seen.update(y.numpy())
        return seen

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(results, [2.0, 3.0, 4.0])) == [{2}, {3}, {4}]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (cw.BuildOptions(postprocess=lambda text: text.replace("* factor", "* missing")), "(?s)scale_kernel0.*missing"),
        (cw.BuildOptions(postprocess=lambda text: text.replace("scale_kernel0", "other")), "scale_kernel0"),
        (cw.BuildOptions(compile=lambda text: b"not a program" * 99), "scale_kernel0"),
    ],
    ids=["source", "entry", "binary"],
)
def test_a_refused_kernel_is_a_compile_error_with_the_log(device, scaling, options, message):
    x = cw.nd.empty((1,), "float32", device)
    with pytest.raises(cw.CompileError, match=message):
        cw.build(scaling, None, device.target, options=options)(x, x, 1.0)


def test_fast_math_leaves_the_denormals_of_the_process_alone(device, scaling):
    x = cw.nd.array(np.array([3], "float32"), device)
    cw.build(scaling, None, device.target, options=cw.BuildOptions(fast_math=True))(x, x, 2.0)
    assert x.numpy()[0] == 6
    assert (np.array([1], "uint32").view("float32") * np.float32(2)).view("uint32")[0] == 2
