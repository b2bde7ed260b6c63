import pytest

from crosswarp import ArgumentError, DeviceError
from crosswarp.cli import main
from crosswarp.runtime.profile import fleet
from pytest_crosswarp.selection import select


def test_profiles_are_columns_of_their_own_and_a_failure_can_be_run_again(project):
    project.write(
        """
        def test_wide(dev):
            assert doubled(dev, np.ones(4, "int64")).tolist() == [2] * 4

        @testing.parametrize_targets("vulkan -profile=apple")
        def test_own(dev):
            assert not dev.simulated
        """
    )
    run = project.run("--junitxml=junit.xml", targets="vulkan -profile=mali;vulkan -profile=adreno")
    assert run.outcomes == {
        "test_wide[vulkan:simulated-mali]": "passed",
        "test_wide[vulkan:simulated-adreno]": "xfailed",
        "test_own[vulkan:simulated-apple]": "failed",
    }
    assert [(each["profile"], each["simulated"]) for each in run.report["devices"]] == [
        (name, True) for name in ("mali", "adreno", "apple")
    ]
    assert "Arm Mali-G710 (simulated)" in (project.path / "junit.xml").read_text()
    assert "--targets=vulkan -profile=apple" in run.results["test_own[vulkan:simulated-apple]"]["failure"]["command"]


def test_the_fleet_takes_options_and_the_worst_case():
    devices = select("fleet -int64=0", worst_case=True).devices
    assert [each.profile for each in devices] == [each.name for each in fleet()]
    assert all(each.id.endswith("-worst-case+int64=0") and "-worst_case=1" in each.target for each in devices)


def test_a_profile_is_no_hardware():
    with pytest.raises(DeviceError, match="--require-hardware leaves out .*cuda:simulated-sm_90"):
        select("cuda -profile=sm_90", require_hardware=True)


def test_two_files_of_one_name_are_not_taken_for_one_device(tmp_path):
    for folder in "ab":
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "gpu.json").write_text('{"major": 8, "minor": 0}')
    with pytest.raises(ArgumentError, match="two profiles are called `gpu`"):
        select(f"cuda -profile={tmp_path}/a/gpu.json;cuda -profile={tmp_path}/b/gpu.json")


def test_an_exported_device_and_a_twin_have_the_real_one_s_capabilities(tmp_path, capsys):
    assert main(["devices", "vulkan", "--export", str(tmp_path)]) == 0
    path = min(tmp_path.iterdir())
    assert f"-profile={path}" in capsys.readouterr().out
    real, exported, twin = select(f"vulkan:0;vulkan -profile={path};vulkan:0 -worst_case=2").devices
    assert real.capabilities == exported.capabilities == twin.capabilities
    assert (real.simulated, exported.simulated, twin.simulated) == (False, True, True)
    assert twin.id == "vulkan:simulated-0-worst-case-2"
