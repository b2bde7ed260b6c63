import pytest
from hypothesis import HealthCheck, settings

import crosswarp as cw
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
