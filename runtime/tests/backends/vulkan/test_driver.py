import gc
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

import crosswarp as cw
from crosswarp import te, tir
from crosswarp.runtime.driver import VIEW_ALIGNMENT, Dispatch
from crosswarp.spirv.disassemble import disassemble

ARANGE = np.arange(64, dtype="int32")


@pytest.fixture(autouse=True)
def _unwatched():
    """The checker reads each call's arrays first, and that wait would hide a driver's mistakes of order."""
    with cw.checker.checking(False):
        yield


@pytest.fixture
def vulkan():
    return cw.device("vulkan")


@pytest.fixture
def calls(monkeypatch):
    """The names of the Vulkan functions that memory is managed with, as they are called."""
    from crosswarp.backends.vulkan.driver import api, memory

    class Spy:
        def __getattr__(self, name):
            made.append(name)
            return getattr(lib, name)

    made, lib = [], api.lib
    for module in (api, memory):
        monkeypatch.setattr(module, "lib", Spy())
    return made


def increment(text="vulkan", dtype="int32", **options):
    ib = tir.ir_builder.create()
    a = ib.argument("a", (64,), dtype)
    tx = ib.thread("threadIdx.x", 64)
    a[tx] = a[tx] + 17
    return cw.build(ib.function(), None, text, options=cw.BuildOptions(**options))


def python(code, **environment):
    done = subprocess.run([sys.executable, "-c", code], env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_recording_runs_as_often_as_it_is_called_and_in_order(vulkan):
    from crosswarp.backends.vulkan.driver.context import MOST_IN_FLIGHT

    module, a = increment(), cw.nd.array(ARANGE, vulkan)
    for _ in range(MOST_IN_FLIGHT + 5):
        module(a)
    assert vulkan._driver._context._in_flight == 5
    np.testing.assert_array_equal(a.numpy(), ARANGE + 17 * (MOST_IN_FLIGHT + 5))


@pytest.mark.parametrize("count", [1, 40], ids=["push constants", "uniform buffer"])
def test_each_step_of_a_host_loop_has_its_own_scalars_and_sees_the_last(vulkan, count):
    ib = tir.ir_builder.create()
    scalars = [ib.scalar(f"s{i}") for i in range(count)]
    out = ib.argument("out", (6, 4), "int32")
    with ib.for_range(1, 6, "t") as t:
        bx = ib.thread("blockIdx.x", 4)
        out[t, bx] = out[t - 1, 3 - bx] + t * sum(scalar * (i + 1) for i, scalar in enumerate(scalars))
    right = np.zeros((6, 4), "int32")
    right[0] = 1, 2, 3, 4
    array = cw.nd.array(right, vulkan)
    cw.build(ib.function(), None, "vulkan")(*range(1, count + 1), array)
    for t in range(1, 6):
        right[t] = right[t - 1, ::-1] + t * sum(i * i for i in range(1, count + 1))
    np.testing.assert_array_equal(array.numpy(), right)


@pytest.mark.parametrize("staged", [False, True], ids=["mapped", "staged"])
@pytest.mark.parametrize("coherent", [False, True], ids=["flushed", "coherent"])
def test_views_and_copies_in_each_kind_of_memory(vulkan, monkeypatch, calls, staged, coherent):
    from crosswarp.backends.vulkan.driver import memory
    from crosswarp.backends.vulkan.driver.driver import VulkanDriver

    driver = VulkanDriver(vulkan._driver._physical)
    driver._placement = memory.ON_DEVICE if staged else memory.ON_HOST
    monkeypatch.setattr(memory, "STAGING_BYTES", 1000)
    if not coherent:
        monkeypatch.setattr(memory, "COHERENT", 0)
    start = np.random.default_rng(0).integers(0, 200, VIEW_ALIGNMENT + 301, np.uint8)
    whole = driver.allocate(start.size)
    view = driver.view(whole, VIEW_ALIGNMENT, ARANGE.nbytes)
    driver.write(whole, start)
    driver.write(view, ARANGE.view(np.uint8))
    (kernel,) = increment().kernels
    driver.record([Dispatch(kernel, driver.load(kernel), (1, 1, 1), (view,), ())])()
    result = np.empty_like(start)
    driver.read(whole, result)
    start[VIEW_ALIGNMENT:][: ARANGE.nbytes] = (ARANGE + 17).view(np.uint8)
    np.testing.assert_array_equal(result, start)
    assert calls.count("vkCmdCopyBuffer") == (5 + 1 + 5 if staged else 0)
    if not coherent:
        assert {"vkFlushMappedMemoryRanges", "vkInvalidateMappedMemoryRanges"} <= set(calls)


def test_an_empty_array_can_be_bound(vulkan):
    ib = tir.ir_builder.create()
    n = ib.scalar("n")
    a, out = ib.argument("a", (n,), "int32"), ib.argument("out", (1,), "int32")
    ib.thread("threadIdx.x", 1)
    out[0] = 7
    with ib.for_range(0, n) as i:
        out[0] = out[0] + a[i]
    result = cw.nd.empty(1, "int32", vulkan)
    cw.build(ib.function(), None, "vulkan")(0, cw.nd.empty(0, "int32", vulkan), result)
    assert result.numpy() == 7


def test_objects_dropped_in_flight_are_destroyed_only_after_the_work(vulkan, calls):
    module, a = increment(), cw.nd.array(ARANGE, vulkan)
    gc.collect()
    vulkan.sync()
    module(a)
    calls.clear()
    del module, a
    gc.collect()
    assert calls == []
    vulkan.sync()
    assert calls.count("vkDestroyBuffer") == calls.count("vkFreeMemory") == calls.count("vkDestroyDescriptorPool") == 1


def test_threads_can_share_a_device(vulkan):
    def work(module):
        for _ in range(20):
            a = cw.nd.array(ARANGE, vulkan)
            module(a)
            module(a)
            np.testing.assert_array_equal(a.numpy(), ARANGE + 34)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(work, [increment() for _ in range(3)]))


def test_the_process_can_end_with_work_in_flight_and_freed_memory_poisoned():
    code = f"""
import runpy
test = runpy.run_path({__file__!r})
a = test["cw"].nd.array(test["ARANGE"], test["cw"].device("vulkan"))
module = test["increment"]()
module(a)
print(a.numpy()[1])
for _ in range(200):
    module(a)
"""
    assert python(code, MALLOC_PERTURB_="165") == "18\n"


def test_the_reported_loop_limit_is_where_the_driver_cuts_loops_short(vulkan):
    ib = tir.ir_builder.create()
    count, out = ib.argument("count", (1,), "int32"), ib.argument("out", (1,), "int32")
    ib.thread("threadIdx.x", 1)
    with ib.for_range(0, count[0]):
        out[0] = out[0] + 1
    # Straight to the driver, past the check that refuses such a call.
    driver, (kernel,) = vulkan._driver, cw.build(ib.function(), None, "vulkan").kernels
    arrays = [cw.nd.array(np.array([value], "int32"), vulkan) for value in (1_000_000, 0)]
    driver.record([Dispatch(kernel, driver.load(kernel), (1, 1, 1), tuple(a._memory for a in arrays), ())])()
    assert arrays[1].numpy()[0] == min(1_000_000, vulkan.capabilities.max_loop_iterations)


def test_a_module_gets_the_float_controls_of_the_device_that_it_runs_on(vulkan):
    from crosswarp.backends.vulkan.loading import binary_to_load

    device = replace(vulkan.capabilities, denormal_widths="32", signed_zero_inf_nan_widths="", round_to_even_widths="")

    def loaded(text, **options):
        return disassemble(binary_to_load(increment(text, "float32", **options).kernels[0], device))

    assert "DenormPreserve 32" in loaded("vulkan")
    assert "Preserve" not in loaded("vulkan", fast_math=True)
    assert "Preserve" not in loaded("vulkan:0 -signed_zero_inf_nan_widths=32 -denormal_widths=''")


def changed(profile, **facts):
    return replace(profile, facts=profile.facts | facts)


@pytest.mark.parametrize(
    ("missing", "lost"),
    [
        ("storageBuffer8BitAccess", {"int8"}),
        ("storageBuffer16BitAccess", {"int16", "float16"}),
        ("shaderFloat16", {"float16"}),
        (
            "computeFullSubgroups",
            {f"subgroup_{each}" for each in ("barrier", "shuffle", "vote", "ballot", "arithmetic")},
        ),
    ],
)
def test_a_capability_needs_all_its_features(vulkan, missing, lost):
    assert dict(changed(vulkan._driver.describe(), **{missing: False}).capabilities) == {
        **vulkan.capabilities,
        **dict.fromkeys(lost, False),
    }


@pytest.fixture
def moltenvk(vulkan):
    """Gives the real device with the properties that MoltenVK's source reports for a vendor's GPU."""
    return lambda vendor: changed(
        vulkan._driver.describe(),
        shaderFloat64=False,
        vendorID=vendor,
        driverID="VK_DRIVER_ID_MOLTENVK",
        minSubgroupSize=4,
        maxSubgroupSize=32,
        requiredSubgroupSizeStages=False,
        roundingModeIndependence="VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_NONE",
        shaderRoundingModeRTEFloat16=True,
        shaderRoundingModeRTEFloat32=True,
        shaderRoundingModeRTEFloat64=False,
    )


APPLE, INTEL = 0x106B, 0x8086


@pytest.mark.parametrize(("vendor", "offered"), [(APPLE, True), (INTEL, False)], ids=["Apple", "Intel"])
def test_moltenvk_has_subgroups_where_metal_keeps_their_size(moltenvk, vendor, offered):
    capabilities = moltenvk(vendor).capabilities
    assert capabilities.subgroup_barrier is capabilities.subgroup_shuffle is offered


def test_a_shuffle_runs_where_its_size_cannot_be_required(vulkan, moltenvk, monkeypatch):
    monkeypatch.setattr(vulkan._driver._physical, "profile", moltenvk(APPLE))
    a, k = te.placeholder((1, 64), "int32"), te.reduce_axis((0, 64))
    total = te.compute((1,), lambda i: te.sum(a[i, k], axis=k))
    s = te.create_schedule(total.op)
    s[total].bind(k, te.thread_axis("threadIdx.x"))
    out = cw.nd.empty(1, "int32", vulkan)
    module = cw.build(s, [a, total], vulkan.target, options=cw.BuildOptions(allreduce="shuffle"))
    module(cw.nd.array(ARANGE[None], vulkan), out)
    assert out.numpy()[0] == ARANGE.sum()


def test_widths_that_round_together_leave_out_only_a_type_that_the_device_lacks(moltenvk):
    assert moltenvk(APPLE).capabilities.round_to_even_widths == "16,32"
    assert changed(moltenvk(APPLE), shaderFloat64=True).capabilities.round_to_even_widths == ""


def test_rewritten_source_is_assembled_or_refused_but_never_ignored(vulkan, tmp_path):
    def rewrite(source):
        return source.replace("OpConstant %int32 17", "OpConstant %int32 5")

    def assemble(source):
        path = tmp_path / "kernel.spv"
        subprocess.run(["spirv-as", "--target-env", "vulkan1.1", "-o", path, "-"], input=source.encode(), check=True)
        return path.read_bytes()

    a = cw.nd.array(ARANGE, vulkan)
    with pytest.raises(cw.CompileError, match="postprocess.*spirv-as"):
        increment(postprocess=rewrite)(a)
    with pytest.raises(cw.CompileError, match="not SPIR-V"):
        increment(compile=str.encode)(a)
    with pytest.raises(cw.CompileError, match="no compute entry point `main`"):
        increment(postprocess=lambda source: source.replace('"main"', '"other"'), compile=assemble)(a)
    increment(postprocess=str)(a)
    increment(postprocess=rewrite, compile=assemble)(a)
    np.testing.assert_array_equal(a.numpy(), ARANGE + 17 + 5)


def test_no_driver_loads_on_import_and_each_missing_part_is_named(tmp_path):
    code = """
import sys
from unittest import mock
from crosswarp import DeviceError
from crosswarp.backends.vulkan import backend
assert "vulkan" not in sys.modules

def reason():
    try:
        backend.discover()
    except DeviceError as error:
        print(error)

with mock.patch.dict(sys.modules, vulkan=None):
    reason()
with mock.patch("builtins.__import__", side_effect=OSError):
    reason()
reason()
"""
    nothing = str(tmp_path / "none.json")
    package, loader, driver = python(code, VK_DRIVER_FILES=nothing, VK_ICD_FILENAMES=nothing).splitlines()
    assert "pip install 'crosswarp[vulkan]'" in package
    assert "loader (libvulkan) was not found" in loader
    assert "apt install libvulkan1 mesa-vulkan-drivers" in loader
    assert "no Vulkan driver works here" in driver
