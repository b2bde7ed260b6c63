"""What a run says of the checker's work."""

import zipfile
from xml.etree import ElementTree

import numpy as np
import pytest

KERNEL = "kernel void k(global int* a, int n) { a[get_global_id(0)] += n; }"


def test_a_run_counts_its_checks_and_suspects_a_wrong_driver(project):
    (project.path / "k.cl").write_text(KERNEL)
    project.write("""
        def added(dev, blocks):
            a = cw.nd.array(np.arange(1000, dtype="int32"), dev)
            cw.load_kernel("k.cl")(blocks, 1, a, 5)
            return a

        def test_counts(dev, monkeypatch):
            added(dev, 4)
            with cw.checker.checking(False):
                added(dev, 4)
            monkeypatch.setenv("CROSSWARP_CHECK_BUDGET", "200")
            added(dev, 1000), added(dev, 1000)

        def test_crashing_driver(dev, monkeypatch):
            monkeypatch.setattr(dev._driver, "record", lambda dispatches: os.abort)
            added(dev, 4)

        def test_wrong_reference(dev):
            a = added(dev, 1000)
            np.testing.assert_array_equal(a.numpy(), np.arange(1000) + 4)

        def test_wrong_driver(dev, monkeypatch):
            monkeypatch.setattr(dev._driver, "record", lambda dispatches: lambda: None)
            a = added(dev, 1000)
            np.testing.assert_array_equal(a.numpy(), np.arange(1000) + 5)
    """)
    run = project.run("-n1", "--junitxml=junit.xml", "--conformance-html=page.html", targets="opencl:0")
    table = ["launches *| 7", "checked in full *| 4", "checked in part *| 2", "not checked *| 1"]
    gaps = ["* 2 checked in part: *CROSSWARP_CHECK_BUDGET, which is 200", "* 1 not checked: checking was off"]
    run.stdout.fnmatch_lines([*table, *gaps])
    assert "1 not checked: checking was off" in (project.path / "page.html").read_text("utf-8")
    case = ElementTree.parse(project.path / "junit.xml").find(".//testcase[@name='test_counts[opencl:0]']")
    properties = {each.get("name"): each.get("value") for each in case.iter("property")}
    assert [properties[name] for name in ("checked_in_full", "checked_in_part", "not_checked")] == ["1", "2", "1"]

    innocent, guilty = (run.results[f"test_wrong_{who}[opencl:0]"]["failure"] for who in ("reference", "driver"))
    assert ("suspect" in innocent["text"], innocent["driver_report"]) == (False, None)
    assert "The driver is the suspect" in guilty["text"]
    with zipfile.ZipFile(guilty["driver_report"]) as archive:
        readme, files = archive.read("README.txt").decode(), {archive.read(name): name for name in archive.namelist()}
    before, after = (files[(np.arange(1000, dtype="int32") + n).tobytes()] for n in (0, 5))
    assert f"argument 0, int32[] a: {before}, which must become {after}\n  argument 1, int32 n: 5" in readme
    assert run.report["devices"][0]["driver"] in readme
    assert any(KERNEL.encode() in content for content in files)
    assert "reproduce.py" in files.values()


def test_a_test_that_uses_nothing_of_the_plugin_is_checked(project):
    (project.path / "k.cl").write_text(KERNEL)
    (project.path / "test_plain.py").write_text(
        "import numpy as np, crosswarp as cw\n"
        "def test_it(): cw.load_kernel('k.cl')(5, 1, cw.nd.array(np.zeros(4, 'int32'), cw.device('opencl')), 5)\n"
    )
    project.pytester.runpytest_subprocess().stdout.fnmatch_lines(["*KernelFault: out-of-bounds*", "*1 failed*"])


@pytest.mark.parametrize(("setting", "reused"), [("on", 2), ("off", 0)])
def test_launches_that_did_not_run_again_are_counted_apart(project, setting, reused):
    (project.path / "k.cl").write_text(KERNEL)
    project.write("""
        def test_thrice(dev):
            for _ in range(3):
                a = cw.nd.array(np.arange(4, dtype="int32"), dev)
                cw.load_kernel("k.cl")(4, 1, a, 5)
                assert a.numpy().tolist() == [5, 6, 7, 8]
    """)
    run = project.run(f"--reuse-launches={setting}", targets="opencl:0")
    run.stdout.fnmatch_lines(["checked in full *| 3", f"verdicts reused *| {reused}", "*1 passed*"])
