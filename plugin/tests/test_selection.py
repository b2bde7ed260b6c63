import subprocess
import sys

import pytest

from crosswarp import ArgumentError
from pytest_crosswarp.selection import split_targets


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("cuda,opencl, vulkan:1,", ["cuda", "opencl", "vulkan:1"]),
        ("cuda -libs=a,b", ["cuda -libs=a,b"]),
        ("cuda -libs=a,b; vulkan", ["cuda -libs=a,b", "vulkan"]),
    ],
)
def test_commas_separate_only_plain_targets(text, parts):
    assert split_targets(text) == parts


@pytest.mark.parametrize("text", ["", " ; ", "opencl,cuda -libs=a"])
def test_an_empty_or_ambiguous_list_is_refused(text):
    with pytest.raises(ArgumentError, match="--targets|';'"):
        split_targets(text)


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["--targets=fake,absent", "-n2"], "*`absent` has no device: install the absent driver*"),
        (["--targets=cdua"], "*unknown target 'cdua'; the known targets are *cuda*fake*"),
        (["-o", "crosswarp_targets=fake:2"], "*has only fake:0 ?Big Chip?, fake:1 (emulated)*"),
        (["--targets=fake:1", "--require-hardware"], "*--require-hardware leaves out*fake:1 (emulated)*"),
        (["--targets=fake", "--without-capability=int9"], "*takes int8, *not 'int9'*"),
    ],
)
def test_a_target_that_cannot_be_had_ends_the_run(project, args, message):
    project.write("def test_it(dev): Path('ran').touch()")
    run = project.run(*args, targets=None)
    assert run.ret == pytest.ExitCode.USAGE_ERROR
    run.stderr.fnmatch_lines([message])
    assert not (project.path / "ran").exists()


def test_a_missing_target_can_be_reported_as_not_run(project, monkeypatch):
    monkeypatch.setenv("CROSSWARP_TARGETS", "absent,fake")
    project.write("def test_it(dev): pass")
    run = project.run("--allow-missing-targets", "--require-hardware", targets=None)
    assert (run.ret, run.outcomes) == (0, {"test_it[fake:0]": "passed"})
    run.stdout.fnmatch_lines(["Not run: absent: install the absent driver", "No test that passed on fake:0 launched*"])


def test_columns_keep_their_order_when_only_the_workers_find_devices(project, monkeypatch):
    monkeypatch.setenv("CROSSWARP_TARGETS", "fake")
    project.write("@testing.parametrize_targets('fake:1', 'fake:0')\ndef test_it(dev): pass")
    assert [device["id"] for device in project.run("-n1", targets=None).report["devices"]] == ["fake:0", "fake:1"]


def test_one_device_under_two_targets_is_two_columns(project):
    project.write("""
        def test_it(dev, request):
            assert f"thread_warp_size={dev.capabilities.thread_warp_size}]" in request.node.name
    """)
    run = project.run(targets="fake:0 -thread_warp_size=4;fake:0 -thread_warp_size=64")
    widths = {device["id"]: device["capabilities"]["thread_warp_size"] for device in run.report["devices"]}
    assert widths == {"fake:0+thread_warp_size=4": 4, "fake:0+thread_warp_size=64": 64}
    run.assert_outcomes(passed=2)


def test_a_target_on_which_everything_was_skipped_does_not_look_like_a_pass(project):
    project.write("""
        def test_it(dev):
            if dev.id == "fake:1": pytest.skip("not here")
    """)
    run = project.run()
    run.stdout.fnmatch_lines(["Nothing ran on fake:1 (emulated): every test was skipped (1)."])
    assert run.ret == pytest.ExitCode.NO_TESTS_COLLECTED


def test_an_unused_plugin_imports_nothing_and_changes_nothing(project):
    project.pytester.makepyfile("""
        import sys, pytest

        @pytest.mark.full
        @pytest.mark.parametrize("target", ["cuda", "x86"])
        def test_own_words(target):
            assert not {"crosswarp", "numpy", "rich"} & sys.modules.keys()

        class TestOwnFixtures:
            @pytest.fixture
            def target(self): return "mine"
            def test_it(self, target): assert target == "mine"
    """)
    run = project.pytester.runpytest_subprocess()
    run.assert_outcomes(passed=3)
    run.stdout.no_fnmatch_line("*= crosswarp =*")


def test_a_broken_opencl_driver_does_not_hide_the_others(project, monkeypatch):
    from crosswarp.discovery.icds import LOADERS

    libraries = LOADERS["opencl"].installed()
    if not libraries:
        pytest.skip("no OpenCL driver")
    vendors, broken = project.pytester.mkdir("vendors"), project.path / "libbroken.so"
    source = "__attribute__((constructor)) void load(void) { __builtin_trap(); }"
    subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-o", broken, "-"], input=source, text=True, check=True)
    (vendors / "a.icd").write_text(f"{broken}\n")
    for number, library in enumerate(libraries):  # Not each has a device.
        (vendors / f"b{number}.icd").write_text(f"{library}\n")
    monkeypatch.setenv("OCL_ICD_VENDORS", str(vendors))
    project.write("def test_it(dev): assert cw.nd.array([3], dev).numpy() == [3]")
    run = project.run(targets="opencl")
    assert run.outcomes["test_it[opencl:0]"] == "passed"
    run.stdout.fnmatch_lines(["The opencl driver *libbroken.so * so it was left out."])


def test_a_driver_that_hangs_is_given_up(project, monkeypatch):
    monkeypatch.setenv("FAKE_HANG", "100")
    monkeypatch.setenv("CROSSWARP_DISCOVERY_TIMEOUT", "1")
    project.run(targets="absent").stderr.fnmatch_lines(["*The absent driver hung for 1 s while listing its devices*"])


def test_doctor_says_how_to_get_a_missing_back_end(project):
    run = project.pytester.run(sys.executable, "-m", "crosswarp.cli", "doctor", "cpu", "absent")
    run.stdout.fnmatch_lines(["  ok      cpu:0*", "absent", "  missing install the absent driver"])
    assert run.ret == 1


def test_devices_shows_capabilities_side_by_side(project):
    run = project.pytester.run(sys.executable, "-m", "crosswarp.cli", "devices", "fake")
    run.stdout.fnmatch_lines(["capability *| fake:0 *| (emulated)", "float64 *| yes *| no"])
