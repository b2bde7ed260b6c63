"""`--compilers`, with a stand-in for a vendor's program. runtime/tests/test_vendors.py has the real ones."""

import pytest

KERNELS = """
    def build(name, dtype="float32"):
        a = te.placeholder((1,), dtype, name="a")
        b = te.compute((1,), lambda i: a[i] + a[i], name="b")
        return cw.build(te.create_schedule(b.op), [a, b], "fake", name=name)
"""


def told(run):
    return {each["kernel"].partition("_")[0]: each for each in run.report["compilations"]}


@pytest.fixture(autouse=True)
def own_cache(project, monkeypatch):
    monkeypatch.setenv("CROSSWARP_CACHE_DIR", str(project.path / "cache"))
    monkeypatch.setenv("FAKE_COMPILED", str(project.path / "compiled"))


def test_a_refusal_a_crash_and_a_hang_each_fail_their_own_test_and_no_other(project):
    project.write(
        KERNELS
        + """
    @pytest.mark.parametrize("name", ["refuse", "crash", "hang", "good"])
    def test_it(dev, name):
        build(name)

    def test_wide(dev):
        build("wide", "float64")

    def test_xfails_later(dev):
        build("refuse")
        raise cw.UnsupportedError("int8", "no int8")

    @pytest.mark.xfail
    def test_marked(dev):
        build("refuse")

    def test_fails_itself(dev):
        build("refuse")
        assert 1 == 2
    """
    )
    arguments = "--compilers=shell", "--compiler-timeout=2"
    run = project.run(*arguments, targets="fake:0")
    passed = [name for name, outcome in run.outcomes.items() if outcome != "failed"]
    assert [name.replace("fake:0", "").replace("-", "") for name in passed] == ["test_it[good]", "test_wide[]"]
    assert "assert 1 == 2" in run.results["test_fails_itself[fake:0]"]["reason"]
    for words in ("refused kernel `refuse_kernel0`: not today", "killed by SIGSEGV", "no end after 2 s"):
        assert words in run.stdout.str()
    run.stdout.fnmatch_lines(["*1 compiled, 1 unsupported, 1 refused, 1 timeout, 1 crashed", "*1 needs float64"])
    assert (told(run)["good"]["registers"], len(told(run)["refuse"]["tests"])) == (7, 4)

    def compiled_again(*more):
        (project.path / "compiled").write_text("")
        project.run(*arguments, "-k", "test_it and not hang", *more, targets="fake:0")
        return sorted(name.partition("_")[0] for name in (project.path / "compiled").read_text().split())

    assert compiled_again() == ["crash"]
    assert compiled_again("--compilers=shell:other") == ["crash", "crash", "good", "refuse"]


def test_a_compiler_that_got_no_kernel_or_is_missing_is_no_pass(project):
    project.write(KERNELS + "\n    def test_it():\n        build('wide', 'float64')")
    run = project.run("--compilers=shell", targets=None)
    assert run.ret == pytest.ExitCode.NO_TESTS_COLLECTED
    run.stdout.fnmatch_lines(["shell:chip compiled nothing: each kernel needs what its device lacks."])
    run = project.run("--compilers=shell:absent", targets=None)
    assert run.ret == pytest.ExitCode.USAGE_ERROR
    run.stderr.fnmatch_lines(["*the compiler shell:absent cannot be used: install it"])
