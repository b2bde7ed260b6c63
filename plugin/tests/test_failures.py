import sys

import numpy as np
import pytest

from crosswarp.testing import Comparison
from pytest_crosswarp.explain import picture


@pytest.mark.parametrize("check", ["testing.Comparison({}, want).check()", "np.testing.assert_array_equal({}, want)"])
def test_a_failure_explains_itself_and_its_script_stands_alone(project, check):
    project.write(f"""
        def test_it(dev):
            values = np.arange(8, dtype="float32").reshape(2, 4)
            want = 2 * values
            if dev.id == "fake:0": want[1, 2] += 2**-19
            {check.format("doubled(dev, values)")}
    """)
    run = project.run()
    message = ["*1 of 8 elements are wrong*", "*[[]1, 2[]]: got 12.0, expected 12.000002", "*(2 ULP)*"]
    run.stdout.fnmatch_lines([*message, "  ..x.", "*on the other devices*", "fake:1 (emulated): passed*"])
    failure = run.results["test_it[fake:0]"]["failure"]
    assert failure["picture"]["rows"] == ["....", "..x."]
    assert "double" in failure["kernels"][0]["source"]
    (project.path / "test_it.py").unlink()
    again = project.pytester.run(sys.executable, failure["script_path"])
    again.stderr.fnmatch_lines(message)
    assert again.ret == 1


def test_the_script_for_assert_conforms_shows_the_same_elements(project):
    project.write("""
        def test_it(dev):
            a = te.placeholder((8,), "int32", name="a")
            b = te.compute((8,), lambda i: te.if_then_else(i < 7, a[i], 0), name="b")
            module = cw.build(te.create_schedule(b.op), [a, b], dev.target)
            testing.assert_conforms(module, dev, [np.arange(8, dtype="int32")], lambda x: x)
    """)
    failure = project.run(targets="fake:0").results["test_it[fake:0]"]["failure"]
    (project.path / "test_it.py").unlink()
    again = project.pytester.run(sys.executable, failure["script_path"])
    again.stderr.fnmatch_lines(["*1 of 8 elements are wrong*", "*got 0, expected 7"])


def test_a_race_fails_with_its_findings_unless_the_checker_is_off(project):
    project.write("""
        def test_race(dev):
            a = te.placeholder((64,), "float32", name="a")
            b = te.compute((64,), lambda i: a[63 - i], name="b")
            s, tx = te.create_schedule(b.op), te.thread_axis("threadIdx.x")
            tile = s.cache_read(a, "shared", [b])
            s[b].bind(b.op.axis[0], tx)
            s[tile].compute_at(s[b], b.op.axis[0])
            s[tile].bind(tile.op.axis[0], tx)
            f = cw.build(s, [a, b], dev.target, options=cw.BuildOptions(insert_barriers=False))
            f(cw.nd.array(np.ones(64, "float32"), dev), cw.nd.empty(64, "float32", dev))
    """)
    run = project.run(targets="cuda")
    failure = run.results["test_race[cuda:0]"]["failure"]
    assert any("race" in finding for finding in failure["findings"])
    (project.path / "reproduce.py").write_text(failure["script"])
    project.pytester.run(sys.executable, "reproduce.py").stderr.fnmatch_lines(["*KernelFault*"])
    assert project.run("--check-kernels=off", targets="cuda").ret == 0


@pytest.mark.parametrize(
    ("actual", "expected", "bound", "wrong"),
    [
        ([np.nan, np.inf, -0.0], [np.nan, np.inf, 0.0], 0, 0),
        ([np.nan, np.inf, 1.0], [1.0, -np.inf, np.nan], np.inf, 3),
        ([1.5, 1.5], [1.0, 1.0], [0.5, np.nan], 1),
        ([2**62, -(2**63)], [2**62 + 1, 2**63 - 1], 0, 2),
        ([], [], 0, 0),
    ],
)
def test_a_comparison_counts_what_is_wrong(actual, expected, bound, wrong):
    assert Comparison(actual, expected, bound).wrong == wrong


def test_one_wrong_element_shows_in_the_picture_of_a_large_output():
    actual = np.zeros((1000, 1000))
    actual[999, 0] = np.nan
    rows = picture(Comparison(actual, 0)).rows
    assert rows[-1][0] == "n"
    assert "".join(rows).strip(".") == "n"


def test_the_script_for_a_further_run_shows_that_run_after_any_number_of_launches(project):
    project.write("""
        def sums(used):
            a, k = te.placeholder((2, 384), "float16", name="a"), te.reduce_axis((0, used))
            return [a, te.compute((2,), lambda i: te.sum(a[i, k], axis=k), name="b")]

        def test_it(dev):
            x, (right, wrong) = testing.random_data((2, 384), "float16"), map(sums, (384, 383))
            for args in [right] * 40 + [wrong]:
                module = cw.build(te.create_schedule(args[1].op), args, dev.target)
                testing.assert_conforms(module, dev, [x], lambda a: a.sum(1), definition=right)
    """)
    run = project.run(targets="fake:0")
    run.stdout.fnmatch_lines(["*This was a further run, with `a` replaced by*383]*"])
    (project.path / "test_it.py").unlink()
    again = project.pytester.run(sys.executable, run.results["test_it[fake:0]"]["failure"]["script_path"])
    again.stderr.fnmatch_lines(["*`b`: 1 of 2 elements are wrong*"])
