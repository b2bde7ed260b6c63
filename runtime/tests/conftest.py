import pytest
from hypothesis import HealthCheck, settings

import crosswarp as cw
from crosswarp import tir
from crosswarp.passes.pipeline import verifying_each_pass

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _verify_each_pass():
    with verifying_each_pass():
        yield


@pytest.fixture
def emulator():
    """For a test of what only the checker sees. A GPU would hide the fault, or die of it."""
    if not cw.device("cuda").emulated:
        pytest.skip("a GPU has the emulator's place; set CUDA_VISIBLE_DEVICES empty")


@pytest.fixture(scope="session")
def scaling():
    """y = x * factor, for any length."""
    ib = tir.ir_builder.create()
    n = tir.expr.Scalar("n")
    x, y, factor = ib.argument("x", (n,)), ib.argument("y", (n,)), ib.scalar("factor", "float32")
    i = ib.thread("blockIdx.x", n)
    y[i] = x[i] * factor
    return ib.function("scale")


@pytest.fixture
def scale(scaling):
    return cw.build(scaling, None, "cpu")
