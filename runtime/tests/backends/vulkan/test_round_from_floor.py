import os
import subprocess
import sys

import numpy as np
import pytest

import crosswarp as cw
from crosswarp import te

FUNCTIONS = ("floor", "ceil", "trunc", "round")


def hard_values(dtype):
    """Zeros, ties, the ends of the integer types and of `dtype`, and the neighbours of each."""
    info, powers = np.finfo(dtype), 2.0 ** np.arange(-2, 66)
    with np.errstate(over="ignore"):
        sizes = np.concatenate([[0, 0.3, 0.7, info.max, np.inf, np.nan], *(powers + x for x in (0, -0.5, 0.5, 1, 1.5))])
        sizes = sizes.astype(dtype)
        sizes = np.concatenate([sizes, *(np.nextafter(sizes, np.array(end, dtype)) for end in (0, np.inf))])
    sizes[sizes < info.tiny] = 0  # A device may flush denormals.
    return np.resize(np.concatenate([sizes, -sizes]), 4096)


@pytest.mark.parametrize("lanes", [1, 4])
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_each_function_gives_numpys_bits(dtype, lanes):
    dev, values = cw.device("vulkan"), hard_values(dtype)
    if not dev.capabilities.get(dtype, True):
        pytest.skip(f"the device has no {dtype}")
    ib = cw.tir.ir_builder.create()
    x, y = ib.argument("x", values.shape, dtype), ib.argument("y", (len(FUNCTIONS), values.size), dtype)
    start = (ib.thread("blockIdx.x", values.size // (32 * lanes)) * 32 + ib.thread("threadIdx.x", 32)) * lanes
    for row, name in enumerate(FUNCTIONS):
        y[row, start] = getattr(te, name)(x.vload(start, f"{dtype}x{lanes}"))
    result = cw.nd.empty((len(FUNCTIONS), values.size), dtype, dev)
    cw.build(ib.function("whole"), None, dev.target)(cw.nd.array(values, dev), result)
    numbers = ~np.isnan(values)
    for name, actual in zip(FUNCTIONS, result.numpy(), strict=True):
        expected = getattr(np, name)(values)
        np.testing.assert_array_equal(actual, expected, name)
        np.testing.assert_array_equal(np.signbit(actual[numbers]), np.signbit(expected[numbers]), name)


@pytest.mark.parametrize("name", ["sin", "cos", "tan"])
def test_a_float64_angle_of_more_than_2_to_the_24_quadrants(name):
    dev, values = cw.device("vulkan"), np.linspace(2.0**24, 2.0**26, 64)
    if not dev.capabilities.float64:
        pytest.skip("the device has no float64")
    ib = cw.tir.ir_builder.create()
    x, i = ib.argument("x", values.shape, "float64"), ib.thread("threadIdx.x", values.size)
    x[i] = getattr(te, name)(x[i])
    array = cw.nd.array(values, dev)
    cw.build(ib.function("angle"), None, dev.target)(array)
    np.testing.assert_array_max_ulp(array.numpy(), getattr(np, name)(values), 8)


def test_lavapipe_at_its_widest():
    """Without AVX-512, every type meets the fault there. With it, float64 still does."""
    if "llvmpipe" not in cw.device("vulkan").name:
        pytest.skip("only lavapipe can change its width")
    # Mesa's cache would hand back code that was compiled for another width.
    variables = os.environ | {"LP_NATIVE_VECTOR_WIDTH": "512", "MESA_SHADER_CACHE_DISABLE": "true"}
    command = [sys.executable, "-m", "pytest", "-q", f"{__file__}::test_each_function_gives_numpys_bits"]
    done = subprocess.run(command, env=variables, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "6 passed" in done.stdout
