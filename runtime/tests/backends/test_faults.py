"""A workaround is for the driver that has the fault, and for a target whose driver is not known."""

import numpy as np
import pytest

import crosswarp as cw
from crosswarp import te

KERNELS = {
    "sound_float16_round_trips": ("vulkan", "float32", lambda x: x.astype("float16").astype("float32")),
    "sound_widened_comparisons": ("vulkan", "int32", lambda x: (x.astype("int64") < 12).astype("int32")),
    "sound_rounding_functions": ("vulkan", "float32", te.trunc),
    "sound_vector_functions": ("opencl", "float32", te.sin),
}


def build(capability, options="", value=None):
    kind, dtype, affected = KERNELS[capability]
    x = te.placeholder((4,), dtype)
    y = te.compute((4,), lambda i: (value or affected)(x[i]))
    s = te.create_schedule(y.op)
    s[y].vectorize(y.op.axis[0])
    return cw.build(s, [x, y], f"{kind} {options}")


@pytest.mark.parametrize("capability", KERNELS)
def test_only_a_target_that_lacks_the_capability_gets_the_workaround(capability):
    unknown, faulty, sound = (build(capability, each) for each in ("", f"-{capability}=0", f"-{capability}=1"))
    assert unknown.get_source() == faulty.get_source() != sound.get_source()
    unaffected = build(capability, f"-{capability}=1", lambda x: x + x)
    needing = [
        capability in {need.capability for need in each.kernels[0].needs} for each in (faulty, sound, unaffected)
    ]
    assert needing == [False, True, False]


@pytest.mark.parametrize("capability", KERNELS)
def test_a_kernel_built_for_a_sound_driver_is_refused_on_a_faulty_one(capability):
    kind, dtype, _ = KERNELS[capability]
    dev = cw.device(f"{kind} -{capability}=0")
    arrays = [cw.nd.array(np.ones(4, dtype), dev) for _ in range(2)]
    with pytest.raises(cw.UnsupportedError, match=capability):
        build(capability, f"-{capability}=1")(*arrays)


@pytest.mark.parametrize(
    ("kind", "driver", "lacking"),
    [
        ("vulkan", "llvmpipe", {"sound_widened_comparisons", "sound_rounding_functions"}),
        ("opencl", "Portable", {"sound_vector_functions"}),
    ],
)
def test_a_driver_states_its_own_faults_alone(kind, driver, lacking):
    found = [dev for dev in cw.devices(kind) if driver in dev.driver]
    if not found:
        pytest.skip(f"there is no {driver} device")
    assert {name for name in KERNELS if found[0].capabilities.get(name) is False} == lacking
