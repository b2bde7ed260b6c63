import numpy as np
import pytest

import crosswarp as cw
from crosswarp import te
from crosswarp.extension import extend


@pytest.fixture(autouse=True)
def _forget_extensions(monkeypatch):
    monkeypatch.setattr("crosswarp.members._added", {})


def test_an_extension_reaches_objects_that_exist_already():
    A = te.placeholder((2, 3), name="A")
    extend(te.Tensor, {"rank": property(lambda x: x.ndim), "__rmul__": lambda x, factor: (factor, x.name)})
    assert (A.rank, np.float32(2) * A) == (2, (2, "A"))


@pytest.mark.parametrize("use", ["A + 1", "2 * A", "np.float32(2) * A", "A[0] / A", "-A"])
def test_a_tensor_has_no_arithmetic_of_its_own(use):
    with pytest.raises(TypeError, match="operand type.*'Tensor'"):
        eval(use, {"np": np, "A": te.placeholder((2,))})


def test_a_missing_attribute_is_python_s_usual_error():
    with pytest.raises(AttributeError, match="'Target' object has no attribute 'target_name'"):
        _ = cw.Target("cuda").target_name


@pytest.mark.parametrize(("cls", "name"), [(cw.Timing, "best"), (cw.nd.NDArray, "numpy"), (te.Tensor, "__matmul__")])
def test_a_member_that_would_never_be_asked_is_refused(cls, name):
    with pytest.raises(cw.ArgumentError, match=f"{cls.__name__}.{name}` is not open"):
        extend(cls, {name: print})
