import json
from xml.etree import ElementTree

import pytest

from crosswarp.cli import main

TESTS = """
    def add(dev, x, y):
        a, b = (te.placeholder(x.shape, name=name) for name in "ab")
        c = te.compute(x.shape, lambda i: a[i] + b[i], name="c")
        testing.assert_conforms(cw.build(te.create_schedule(c.op), [a, b, c], dev.target), dev, [x, y], np.add)

    def launched(dev, x, y):
        a, b = (te.placeholder(x.shape, name=name) for name in "ab")
        c = te.compute(x.shape, lambda i: a[i] + b[i], name="c")
        arrays = [cw.nd.array(each, dev) for each in (x, y, x)]
        cw.build(te.create_schedule(c.op), [a, b, c], dev.target)(*arrays)
        return arrays[2].numpy()

    X, Y, ONES = testing.random_data(64), testing.random_data(64, seed=1), np.ones(64, "float32")

    def test_twins(dev): add(dev, X, testing.random_data(64))
    def test_nan(dev): add(dev, X * np.nan, Y)
    def test_constant(dev): add(dev, X, -X)
    def test_allclose(dev): testing.assert_allclose(doubled(dev, ONES), 2 * ONES)
    def test_beside_another_kernel(dev): add(dev, X, X), testing.assert_allclose(doubled(dev, X), 2 * X)
    def test_beside_another_weak_one(dev): add(dev, X, X), add(dev, X, -X)
    def test_beside_other_numbers(dev): add(dev, X, -X), testing.assert_allclose([1, 2], [1, 2])
    def test_launched_twins(dev): testing.assert_allclose(launched(dev, X, X.copy()), X + X)
    def test_reported(dev): add(dev, X, Y), testing.report_weak("no thread had to wait")
    def test_own_device(): add(cw.device("cpu"), X, X)

    def test_launched(dev): testing.assert_allclose(launched(dev, X, Y), X + Y)
    def test_strong(dev): add(dev, X, Y)
    def test_edge_cases(dev): add(dev, X, X), add(dev, X, Y), add(dev, X, -X)
    def test_one_element(dev): add(dev, X[:1], X[:1])
    def test_no_kernel(): testing.assert_allclose(ONES, ONES)

    @pytest.mark.allow_weak("x - x is zero")
    def test_meant(dev): add(dev, X, -X)
"""
WEAK = {
    "test_twins": "the inputs `a` and `b` are identical",
    "test_nan": "the reference for `c` is all NaN",
    "test_constant": "the reference for `c` is all one value, 0.0",
    "test_allclose": "the reference is all one value, 2.0",
    "test_beside_another_kernel": "are identical",
    "test_beside_another_weak_one": "all one value",
    "test_reported": "no thread had to wait",
    "test_beside_other_numbers": "all one value",
    "test_launched_twins": "the inputs `a` and `b` are identical",
    "test_own_device": "are identical",
}


@pytest.mark.parametrize("how", ["--device-isolation=on", "-n1"])
def test_weak_passes_are_named_in_every_report(project, capsys, how):
    project.write(TESTS)
    run = project.run(how, "--junitxml=junit.xml", targets="fake:0")
    run.assert_outcomes(passed=16)
    assert main(["report", "report.json", "report.json", "--html", "merged.html"]) == 0
    for text in (run.stdout.str().partition("launches")[2], capsys.readouterr().out):
        listed = {line.partition("::")[2].split()[0].rstrip(":"): line for line in text.splitlines() if "::" in line}
        assert listed.keys() == WEAK.keys()
        assert all(why in listed[name] for name, why in WEAK.items())
    page = (project.path / "merged.html").read_text().partition("<script")[0]
    assert all(why in page for why in [*WEAK.values(), "x - x is zero"])
    cases = ElementTree.parse(project.path / "junit.xml").iter("testcase")
    marked = {case.get("name").partition("[")[0] for case in cases if case.find(".//*[@name='weak']") is not None}
    assert marked == {*WEAK, "test_meant"}
    assert run.results["test_meant[fake:0]"]["weak_allowed"] == "x - x is zero"
    assert "test_own_device" in json.dumps(run.report["notes"])


def test_strict_verdicts_fails_them_and_no_others(project):
    project.write(TESTS)
    run = project.run("--strict-verdicts", targets="fake:0")
    assert {line.partition("::")[2].split()[0].partition("[")[0] for line in run.outlines if "FAILED" in line} == {
        *WEAK
    }
    result = run.results["test_twins[fake:0]"]
    assert WEAK["test_twins"] in result["reason"]
    assert "--strict-verdicts" in result["failure"]["command"]


def test_a_known_failure_does_not_excuse_one(project):
    tests = """
    @testing.known_failing_targets("fake")
    def test_marked(dev): add(dev, X, X)
    def test_listed(dev): add(dev, X, X)
    """
    project.write(TESTS.partition("    def test_twins")[0] + tests)
    (project.path / "known.toml").write_text('format = 1\n[[expect]]\ntest = "test_listed"\nreason = "a driver bug"\n')
    project.run("--strict-verdicts", "--expectations=known.toml", targets="fake:0").assert_outcomes(failed=2)


def test_a_run_with_no_device_test_and_no_option_names_them_too(project):
    project.write(TESTS.partition("    def test_twins")[0] + "    def test_it(): add(cw.device('cpu'), X, X)")
    project.pytester.runpytest_subprocess().stdout.fnmatch_lines(["Weak pass: test_it.py::test_it: *identical*"])
