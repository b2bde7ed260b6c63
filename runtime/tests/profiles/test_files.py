import json

import pytest

import crosswarp as cw
from crosswarp.runtime.profile import fleet
from crosswarp.screening.elsewhere import chosen_profiles


@pytest.fixture
def target(tmp_path):
    def write(document, kind="vulkan", part="", name="device.json", encoding="utf-8"):
        (tmp_path / name).write_text(json.dumps(document), encoding)
        return cw.Target(kind).with_attrs(profile=f"{tmp_path / name}{part}")

    return write


def limits(**values):
    return {"properties": {"VkPhysicalDeviceProperties": {"limits": values}}}


def features(structure="VkPhysicalDeviceVulkan12Features", **values):
    return {"features": {structure: values}}


def vulkan(*parts, api="1.1.0", uses=None):
    defined = {f"c{i}": part for i, part in enumerate(parts)}
    return {"capabilities": defined, "profiles": {"VP_A": {"api-version": api, "capabilities": uses or list(defined)}}}


def clinfo(*devices):
    return {"platforms": [{"CL_PLATFORM_NAME": "P"}], "devices": [{"online": list(devices)}]}


def sizes(target):
    return tuple(
        target.capabilities[f"max_{name}"] for name in ("threads_per_block", "buffers", "shared_memory_per_block")
    )


def test_what_is_left_out_is_the_minimum_of_the_api_s_version(target):
    assert sizes(target(vulkan())) == (128, 4, 16384)
    assert not target(vulkan()).capabilities.int8
    assert sizes(target(vulkan(api="1.4.0"))) == (256, 4, 16384)
    assert target(vulkan(api="1.4.0")).capabilities.int8
    assert not target(vulkan(features(shaderInt8=False), api="1.4.0")).capabilities.int8
    assert sizes(target(clinfo({}), "opencl")) == (1, 128, 32768)
    assert sizes(target(clinfo({"CL_DEVICE_PROFILE": "EMBEDDED_PROFILE"}), "opencl")) == (1, 32, 1024)
    assert sizes(target({"major": 8, "minor": 6}, "cuda")) == (1024, 512, 49152)


def test_all_parts_hold_but_of_alternatives_only_what_they_share(target):
    a = limits(maxPerStageDescriptorStorageBuffers=16, maxComputeSharedMemorySize=65536) | features(shaderInt64=True)
    b = limits(maxPerStageDescriptorStorageBuffers=8)
    both, either = target(vulkan(a, b), name="a.json"), target(vulkan(a, b, uses=[["c0", "c1"]]), name="b.json")
    assert (sizes(both), both.capabilities.int64) == ((128, 16, 65536), True)
    assert (sizes(either), either.capabilities.int64) == ((128, 8, 16384), False)


@pytest.mark.parametrize(
    "structure",
    [
        {"VkPhysicalDeviceSubgroupProperties": {"supportedOperations": ["VK_SUBGROUP_FEATURE_BASIC_BIT"]}},
        {"VkPhysicalDeviceVulkan11Properties": {"subgroupSupportedOperations": 1, "driverID": None}},
    ],
)
def test_a_fact_is_found_in_a_promoted_structure_too(target, structure):
    ((name, fields),) = structure.items()
    subgroups = {"properties": {name: fields | {"subgroupSize": 16}}}
    full = features("VkPhysicalDeviceSubgroupSizeControlFeaturesEXT", computeFullSubgroups=True)
    found = target(vulkan(subgroups, full)).capabilities
    assert (found.thread_warp_size, found.subgroup_barrier, found.subgroup_shuffle) == (16, True, False)


def test_a_profile_builds_on_one_in_another_file_and_is_chosen_by_name(target):
    target(vulkan(limits(maxPerStageDescriptorStorageBuffers=9)), name="base.json")
    own = {"api-version": "1.1.0", "capabilities": []}
    document = {"capabilities": {}, "profiles": {"VP_B": own | {"profiles": ["VP_A"]}, "VP_C": own}}
    assert [target(document, part=part).capabilities.max_buffers for part in ("#VP_B", "#1")] == [9, 4]
    with pytest.raises(cw.ArgumentError, match=r"more than one profile; .*0 \(VP_B\), 1 \(VP_C\)"):
        cw.device(target(document))


def test_a_driver_s_faults_come_with_its_profile(target):
    def driver(info):
        fields = {"driverID": "VK_DRIVER_ID_MESA_LLVMPIPE", "driverInfo": info}
        return target(vulkan({"properties": {"VkPhysicalDeviceDriverPropertiesKHR": fields}})).capabilities

    assert driver("Mesa 22.3.6").max_loop_iterations == 65535
    assert driver("Mesa 26.2.0 and more").max_loop_iterations > 2**60
    assert not driver("Mesa 22.3.6").sound_rounding_functions


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_that_windows_wrote_is_read(target, encoding):
    device = {"CL_DEVICE_MAX_WORK_GROUP_SIZE": 256, "CL_DEVICE_MAX_WORK_ITEM_SIZES": [64, 64, 64]}
    assert sizes(target(clinfo({}, device), "opencl", "#1", "my gpu.json", encoding))[0] == 64


@pytest.mark.parametrize(
    ("kind", "document", "message"),
    [
        ("vulkan", [], "the file must be an object"),
        ("vulkan", clinfo({}), "`profiles` is missing"),
        ("vulkan", vulkan(api="1.0.68"), "`profiles.VP_A.api-version` is 1.0.68, .* need Vulkan 1.1"),
        ("vulkan", vulkan(uses=["none"]), r"`profiles.VP_A.capabilities\[0\]` names `none`"),
        ("vulkan", vulkan(limits(maxPushConstantsSize="big")), r'c0\..*limits.maxPushConstantsSize` must .* not "big"'),
        ("vulkan", vulkan(limits(maxComputeWorkGroupSize=[1, 0, 1])), r"maxComputeWorkGroupSize\[1\]` must"),
        ("vulkan", vulkan(limits(maxPushConstantSize=256)), "maxPushConstantSize` .* mean `maxPushConstantsSize`"),
        ("vulkan", vulkan(features(shaderInt8="yes")), "shaderInt8` must be true or false"),
        ("vulkan", vulkan({"features": {"shaderInt8": True}}), "features.shaderInt8` must be the name of a structure"),
        ("vulkan", vulkan({"feature": {}}), "did you mean `features`"),
        ("vulkan", {"profiles": {"A": {"api-version": "1.1", "profiles": ["A"]}}}, "build on itself"),
        ("opencl", vulkan(), "`devices` is missing"),
        ("opencl", clinfo(), "holds no device"),
        ("opencl", clinfo({"CL_DEVICE_LOCAL_MEM_SIZE": -1}), r"`devices\[0\].online\[0\].CL_DEVICE_LOCAL_MEM_SIZE`"),
        ("cuda", {"major": 8}, "`minor` is missing"),
        ("cuda", {"major": 8, "minor": 0, "warpSize": 24}, "`warpSize` must be a power of two"),
    ],
)
def test_a_wrong_file_names_the_key(target, kind, document, message):
    with pytest.raises(cw.ArgumentError, match=f"device.json: .*{message}"):
        cw.device(target(document, kind))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("vulkan -profile=adrena", "no built-in profile `adrena`; it has .*adreno"),
        ("cuda -profile=mali", "write `vulkan -profile=mali`"),
        ("vulkan -profile=no/such.json", "cannot read the profile .*such.json"),
        (f"vulkan -profile={__file__}", "is not JSON"),
        ("vulkan -profile=", "-profile takes the name"),
        ("vulkan:0 -profile=mali", "both a device of this machine and a profile"),
        ("cpu -worst_case=1", "cpu devices cannot be simulated"),
    ],
)
def test_a_wrong_target_is_refused(text, message):
    with pytest.raises(cw.ArgumentError, match=message):
        cw.device(text)


@pytest.mark.parametrize("kind", ["opencl", "vulkan"])
def test_an_exported_profile_has_its_driver_s_capabilities(target, kind):
    for dev in cw.devices(kind):
        assert target(dev._driver.describe().document, kind).capabilities == dev.capabilities


def test_every_built_in_profile_has_a_source_and_the_fleet_is_a_spread():
    assert all(each.source and cw.device(each.target).simulated for each in cw.profiles())
    assert len({cw.device(each.target).id for each in cw.profiles()}) == len(cw.profiles())
    assert len(fleet()) >= 10
    assert {each.kind for each in fleet()} == {"cuda", "opencl", "vulkan"}
    assert {each.capabilities.thread_warp_size for each in fleet()} >= {1, 4, 16, 32, 64}


def test_an_architecture_that_is_not_built_in_names_a_profile_too():
    # PTX has acquire and release from sm_70 on.
    older, orin = cw.device("cuda -profile=sm_62"), cw.device("cuda -profile=sm_87")
    assert (older.capabilities.ordered_atomics, orin.capabilities.ordered_atomics) == (False, True)
    assert (orin.id, orin.arch, orin.simulated) == ("cuda:simulated-sm_87", "sm_87", True)
    assert [each.name for each in chosen_profiles(["sm_120,sm_90"])] == ["sm_120", "sm_90"]
    with pytest.raises(cw.ArgumentError, match="no built-in profile `sm_85`; .*sm_87"):
        cw.device("cuda -profile=sm_85")
