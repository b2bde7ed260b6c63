import pytest

CONFTEST = """\
import sys
assert "pyopencl" not in sys.modules
from pyopencl import enqueue_nd_range_kernel
"""
TESTS = """
import contextlib, pyopencl as cl
from conftest import enqueue_nd_range_kernel

context = cl.Context(cl.get_platforms()[0].get_devices()[:1])
queue = cl.CommandQueue(context)
SOURCE = "__kernel void fill(__global int* x) { x[get_global_id(0)] = 7; }"
kernel = cl.Program(context, SOURCE).build().fill

def fill(n):
    kernel.set_args(buffer := cl.Buffer(context, 0, 16))
    enqueue_nd_range_kernel(queue, kernel, (n,), None).wait()

@pytest.fixture
def filled():
    fill(4)
    yield
    fill(4)

@pytest.fixture
def hushed():
    with contextlib.suppress(Exception):
        fill(5)

def test_right(filled):
    fill(4)

def test_past():
    fill(5)

def test_swallows():
    with contextlib.suppress(Exception):
        fill(5)

def test_swallows_in_a_fixture(hushed):
    pass

def test_skips():
    try:
        fill(5)
    except Exception:
        pytest.skip("no OpenCL")

@pytest.mark.xfail(raises=cw.KernelFault, strict=True)
def test_expected():
    fill(5)

def test_known():
    fill(6)

def test_wrong():
    fill(4)
    assert False

def test_launches_nothing():
    pass
"""


def test_each_test_gets_its_launches_and_findings(project):
    project.write(TESTS)
    (project.path / "conftest.py").write_text(CONFTEST)
    (project.path / "known.toml").write_text('[[expect]]\ntest = "test_known"\nmessage = "bounds"\nreason = "old"')
    reports = "--junitxml=junit.xml", "--conformance-html=page.html"
    run = project.run("--watch=pyopencl", "--expectations=known.toml", "--reuse-launches=off", *reports, targets=None)
    failed = ["test_past", "test_swallows", "test_swallows_in_a_fixture", "test_skips", "test_wrong"]
    xfailed = dict.fromkeys(["test_expected", "test_known"], "xfailed")
    assert run.outcomes == {"test_right": "passed", **xfailed, **dict.fromkeys(failed, "failed")}
    run.assert_outcomes(passed=2, xfailed=2, failed=5)
    assert run.results["test_right"]["checks"] == {"full": 3, "part": {}, "none": {}, "reused": 0}
    for name in failed[:-1]:
        [finding] = run.results[name]["failure"]["findings"]
        assert finding.startswith("out-of-bounds access on global `x[4]`")
    run.stdout.fnmatch_lines(["*the test caught it*", "suite*| pyopencl", "checked in full | 10"])
    assert "x[get_global_id(0)]" in (project.path / "page.html").read_text()
    assert '"checked_in_full" value="3"' in (project.path / "junit.xml").read_text()


def test_a_run_that_watched_nothing_says_so(project):
    project.write("def test_plain(): pass")
    run = project.run("--watch=pyopencl", targets=None)
    assert run.ret == pytest.ExitCode.NO_TESTS_COLLECTED
    run.stdout.fnmatch_lines(["--watch=pyopencl checked nothing*"])


def test_an_unknown_library_is_refused(pytester):
    with pytest.raises(pytest.UsageError, match="'cupy' is not one of pyopencl, triton"):
        pytester.parseconfig("--watch=pyopencl,cupy")


def test_a_run_whose_launches_all_went_unchecked_is_no_success(project):
    project.write("""
import pyopencl as cl

def test_binary():
    context = cl.Context(cl.get_platforms()[0].get_devices()[:1])
    binaries = cl.Program(context, "kernel void k() {}").build().binaries
    cl.Program(context, context.devices, binaries).build().k(cl.CommandQueue(context), (1,), None).wait()
""")
    run = project.run("--watch=pyopencl", targets=None)
    assert run.ret == pytest.ExitCode.NO_TESTS_COLLECTED
    run.stdout.fnmatch_lines(["*no launch that was watched could be checked*"])


@pytest.mark.parametrize(("setting", "reused"), [("on", 2), ("off", 0)])
def test_launches_that_did_not_run_again_are_counted_apart(project, setting, reused):
    project.write("""
import pyopencl as cl
def test_thrice():
    context = cl.Context(cl.get_platforms()[0].get_devices()[:1])
    kernel = cl.Program(context, "__kernel void one(__global int* x) { x[0] = 1; }").build().one
    for _ in range(3):
        buffer = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=bytes(4))
        kernel(cl.CommandQueue(context), (1,), None, buffer).wait()
""")
    run = project.run("--watch=pyopencl", f"--reuse-launches={setting}", targets=None)
    assert run.results["test_thrice"]["checks"] == {"full": 3, "part": {}, "none": {}, "reused": reused}
