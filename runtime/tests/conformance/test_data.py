import numpy as np
import pytest

import crosswarp as cw
from crosswarp.conformance.data import integer_data, random_data, special_data, special_values
from crosswarp.tir.dtype import SCALAR_NAMES


@pytest.mark.parametrize("dtype", SCALAR_NAMES)
@pytest.mark.parametrize("generate", [random_data, integer_data, special_data])
def test_data_is_seeded_signed_and_asymmetric(generate, dtype):
    data = generate((9, 9), dtype)
    assert (data.shape, data.dtype) == ((9, 9), dtype)
    assert data.tobytes() == generate((9, 9), dtype).tobytes()
    assert data.tobytes() not in (generate((9, 9), dtype, seed=1).tobytes(), data.T.tobytes())
    assert (data < 0).any() == (data.dtype.kind in "if")
    assert [generate(shape, dtype).shape for shape in ((), 0, (2, 0))] == [(), (0,), (2, 0)]


def test_data_keeps_to_its_range():
    assert set(random_data(99, "int8", -2, 1).tolist()) == {-2, -1, 0, 1}
    assert set(integer_data(99, "float16", limit=2).tolist()) == {-2, -1, 1, 2}
    assert np.isfinite(random_data(99, "float64", -1.7e308, 1.7e308)).all()
    assert random_data(3, "int8x4").shape == (3, 4)
    for bad in (lambda: random_data(1, "uint8", -1), lambda: random_data(1, low=2), lambda: integer_data(1, limit=0)):
        with pytest.raises(cw.ArgumentError):
            bad()


def test_special_data_holds_every_special_value():
    bits = set(special_values("float32").view("uint32").tolist())
    assert bits >= {0, 1, 0x007FFFFF, 0x7F7FFFFF, 0x7F800000, 0x7FC00000, 0x80000000, 0xFF800000}
    assert bits <= set(special_data(42).view("uint32").tolist())
    assert {-(2**63), -1, 0, 2**63 - 1} <= set(special_values("int64").tolist())
