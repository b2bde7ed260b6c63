import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest

import crosswarp as cw
from crosswarp import te, testing, tir
from crosswarp.tir.float_formats import NARROW_FLOATS


def elementwise(formula, dtype, *scalars):
    x = te.placeholder((64,), dtype, name="x")
    y = te.compute((64,), lambda i: formula(x[i]), name="y")
    return te.create_schedule(y.op), [x, *scalars, y]


def test_ml_dtypes_is_imported_only_once_it_is_needed():
    code = "import sys, crosswarp as cw; cw.te.placeholder((1,)); assert 'ml_dtypes' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("dtype", NARROW_FLOATS)
@pytest.mark.parametrize("max_version", [None, (1, 0)])
def test_dlpack_lends_them_under_their_own_codes(dtype, max_version):
    host = testing.special_data((3, 20), dtype)
    array = cw.nd.array(host)

    class Lender:
        __dlpack_device__ = array.__dlpack_device__

        def __dlpack__(self, **options):
            return array.__dlpack__(max_version=max_version)

    with pytest.raises((BufferError, RuntimeError), match="dtype"):  # NumPy does not take them for integers.
        np.from_dlpack(Lender())
    back = cw.nd.array(Lender()).numpy()
    assert (back.dtype, back.tobytes()) == (host.dtype, host.tobytes())


def test_a_saved_module_keeps_its_types_and_takes_a_narrow_scalar(tmp_path):
    scale = te.var("scale", "bfloat16")
    cw.build(*elementwise(lambda x: x.astype("bfloat16") * scale, "float8_e4m3fn", scale), "cpu").save(tmp_path / "m")
    x, y = testing.integer_data(64, "float8_e4m3fn"), cw.nd.empty(64, "bfloat16")
    cw.load_module(tmp_path / "m")(cw.nd.array(x), 1.5, y)
    assert y.numpy().tolist() == (1.5 * x.astype("float32")).tolist()


def test_eight_bit_floats_are_only_stored():
    x = te.var("x", "float8_e5m2")
    with pytest.raises(cw.ScheduleError, match="`mul` does not take `x`, since float8_e5m2 is for storage"):
        x * 2
    assert (x * te.var("y", "bfloat16")).dtype == "float32"
    assert [float(tir.max_value(each)) for each in ("float8_e4m3fn", "float8_e4m3fnuz", x.dtype)] == [448, 240, np.inf]


@pytest.mark.parametrize("dtype", NARROW_FLOATS)
def test_the_bound_of_a_cast_allows_only_the_nearest(dtype):
    dev, info = cw.device("cpu"), ml_dtypes.finfo(dtype)
    definition = elementwise(lambda x: x.astype(dtype), "float32")
    data = testing.random_data(64, "float32", -100, 100)
    testing.assert_conforms(cw.build(*definition, "cpu"), dev, [testing.special_data(64)], lambda x: x)
    too_large = cw.build(*elementwise(lambda x: (x * (1 + float(info.eps) / 4)).astype(dtype), "float32"), "cpu")
    with pytest.raises(AssertionError, match="times its bound|where none is allowed"):
        testing.assert_conforms(too_large, dev, [data], lambda x: x, definition=definition[1])


def test_a_cast_that_saturates_fails_where_it_should_give_nan():
    saturating = cw.build(*elementwise(lambda x: te.min(x, 448).astype("float8_e4m3fn"), "float32"), "cpu")
    _, definition = elementwise(lambda x: x.astype("float8_e4m3fn"), "float32")
    data = np.linspace(1, 500, 64, dtype="float32")
    with pytest.raises(AssertionError, match=f"{np.count_nonzero(data > 464)} of"):
        testing.assert_conforms(saturating, cw.device("cpu"), [data], lambda x: x, definition=definition)
