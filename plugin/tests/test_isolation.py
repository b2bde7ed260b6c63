import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from xml.etree import ElementTree

import pytest

MORTAL = """
    import ctypes, subprocess

    def test_segfault(dev):
        doubled(dev, np.ones(3, "float32"))
        print("last words")
        ctypes.string_at(0)

    @pytest.mark.device_timeout(1)
    def test_endless(dev):
        Path("pids").write_text(f"{os.getpid()} {subprocess.Popen(['sleep', '100']).pid}")
        while True: time.sleep(1)

    @pytest.mark.parametrize("i", range(20))
    def test_good(dev, i): pass
"""


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def has_ended(pid):
    try:
        os.kill(int(pid), 0)
        # A container may have no init to collect orphans.
        return sys.platform == "linux" and ") Z " in Path(f"/proc/{pid}/stat").read_text()
    except (ProcessLookupError, FileNotFoundError):
        return True


def assert_all_end(pids: Path):
    wait_for(lambda: all(map(has_ended, pids.read_text().split())))


def comparable(report):
    return {**report, "results": [{**each, "duration": 0, "failure": None} for each in report["results"]]}


def test_a_crash_or_a_hang_costs_one_test_however_the_run_is_spread(project):
    project.write(MORTAL)
    serial = project.run("--junitxml=junit.xml", targets="fake:0")
    good = {f"test_good[{i}-fake:0]": "passed" for i in range(20)}
    assert serial.outcomes == {"test_segfault[fake:0]": "crashed", "test_endless[fake:0]": "timeout", **good}
    serial.assert_outcomes(passed=20, failed=2)
    serial.stdout.fnmatch_lines(
        ["crashed on fake:0: *SIGSEGV*", "* in test_segfault", "last words", "* in test_endless"]
    )
    crashed = serial.results["test_segfault[fake:0]"]
    assert (crashed["launches"], len(crashed["failure"]["kernels"])) == (1, 1)
    assert_all_end(project.path / "pids")
    case = ElementTree.parse(project.path / "junit.xml").find(".//testcase")
    properties = {each.get("name"): each.get("value") for each in case.iter("property")}
    assert properties.items() >= {"device": "fake:0", "outcome": "crashed", "launches": "1"}.items()
    # Each worker has a hash seed of its own.
    spread = project.run(
        "--dist=load", "--tx=popen//env:PYTHONHASHSEED=1", "--tx=popen//env:PYTHONHASHSEED=2", targets="fake:0"
    )
    assert comparable(spread.report) == comparable(serial.report)
    assert_all_end(project.path / "pids")


@pytest.mark.parametrize(
    ("ending", "args", "message"),
    [
        ("os.abort()", [], "it *SIGABRT*"),
        ("time.sleep(100)", ["--device-timeout=1"], "it had no end after 1 s*"),
        ("1 / 0", ["-n1"], "Traceback*"),
    ],
)
def test_a_fault_in_the_last_teardown_fails_the_run(project, ending, args, message):
    project.write(f"""
        @pytest.fixture(scope="session")
        def context():
            yield
            {ending}
        def test_device(dev, context): pass
    """)
    project.write("def test_plain(): pass", "test_later")
    run = project.run(*args, targets="fake:0")
    run.assert_outcomes(passed=2, errors=1)
    assert run.ret == pytest.ExitCode.TESTS_FAILED
    assert run.report["notes"] == ["The process for device tests failed after its last test."]
    run.stdout.fnmatch_lines([f"In the process for device tests, after its last test: {message}"])


def test_a_process_that_has_loaded_a_driver_is_never_forked(project):
    project.write("""
        cw.devices("fake")
        collected_in = os.getpid()
        def test_dies(dev): os._exit(3)
        def test_collected_anew(dev, tmp_path): assert collected_in == os.getpid()
    """)
    run = project.run(targets="fake:0")
    assert run.outcomes == {"test_dies[fake:0]": "crashed", "test_collected_anew[fake:0]": "passed"}
    assert run.stdout.str().count("test session starts") == 1


def test_a_watchdog_of_the_projects_own_hangs_no_fork(project, monkeypatch):
    monkeypatch.setenv("CROSSWARP_DISCOVERY_TIMEOUT", "10")
    project.write("""
        import faulthandler, sys
        faulthandler.dump_traceback_later(600, file=sys.__stderr__)
        def test_passes(dev): pass
        def test_fails(dev): assert False
    """)
    run = project.run("--device-timeout=10", targets="fake:0")
    assert run.outcomes == {"test_passes[fake:0]": "passed", "test_fails[fake:0]": "failed"}


def test_a_dead_context_costs_the_test_that_killed_it(project):
    project.write("""
        from fake_backend import FakeDriver
        def test_kills(dev):
            doubled(dev, np.ones(3, "float32"))
            FakeDriver.dead = True
        def test_next(dev): dev.sync()
    """)
    assert project.run(targets="fake:0").outcomes == {"test_kills[fake:0]": "crashed", "test_next[fake:0]": "passed"}


@pytest.mark.parametrize(("args", "sent"), [([], signal.SIGINT), (["-n1"], signal.SIGINT), ([], signal.SIGKILL)])
def test_an_interrupted_run_leaves_a_whole_report_and_no_process(project, args, sent):
    project.write("""
        import signal, subprocess
        def test_first(dev): pass
        def test_deaf(dev):
            signal.signal(signal.SIGINT, signal.SIG_IGN)
            time.sleep(0.3)
            Path("draft").write_text(f"{os.getpid()} {subprocess.Popen(['sleep', '100']).pid}")
            Path("draft").rename("pids")
            time.sleep(100)
    """)
    command = [sys.executable, "-m", "pytest", "--targets=fake:0", "--conformance-json=r.json", *args]
    with subprocess.Popen(
        command, start_new_session=True, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    ) as process:
        try:
            wait_for((project.path / "pids").exists)
        finally:
            os.killpg(process.pid, sent)
        process.wait(60)
    assert_all_end(project.path / "pids")
    if sent == signal.SIGINT:
        report = json.loads((project.path / "r.json").read_text())
        assert not report["complete"]
        assert [each["nodeid"] for each in report["results"]] == ["test_it.py::test_first[fake:0]"]


def test_pytest_behaves_as_usual_around_the_child(project):
    project.pytester.makeconftest("""
        import os, pytest
        os.environ["MAIN"] = str(os.getpid())

        @pytest.fixture(scope="session")
        def server():
            print("server up")
            yield
            print("server down")
    """)
    project.write("def test_plain(): assert os.environ['MAIN'] == str(os.getpid())", "test_a")
    project.write("def test_shares_a_fixture(server): pass", "test_b")
    project.write("""
        import warnings
        seen = []
        def test_device(dev, server):
            seen.append(dev.id)
            warnings.warn("careful")
        def test_same_file(): assert seen == ["fake:0"]
        def test_fails(dev): assert [1, 2] == [1, 3]
        def test_never_reached(dev): pass
    """)
    run = project.run("-s", "-x", targets="fake:0")
    run.assert_outcomes(passed=4, failed=1, warnings=1)
    run.stdout.fnmatch_lines(
        ["test_b.py server up", "*server down", "*At index 1 diff: 2 != 3", "The run stopped early*"]
    )
    assert run.stdout.str().count("server up") == 1


def test_coverage_sees_device_tests(project):
    (project.path / "measured.py").write_text("def used():\n    return 1\n\ndef unused():\n    return 2\n")
    project.write("import measured\ndef test_it(dev): assert measured.used()")
    run = project.run("-p", "pytest_cov.plugin", "--cov=measured", "--cov-report=term-missing", targets="fake:0")
    run.stdout.fnmatch_lines(["measured.py * 4 * 1 * 75% * 5"])


def test_the_debugger_reaches_the_failing_frame(project):
    project.write("def test_it(dev): assert False")
    command = [sys.executable, "-m", "pytest", "--targets=fake:0", "--pdb"]
    project.pytester.run(*command, stdin=b"p dev.name\nc\n", timeout=60).stdout.fnmatch_lines(["*'Big Chip'"])


def test_workers_share_the_cores_and_take_turns_on_a_gpu(project, monkeypatch):
    from pytest_crosswarp.sharing import THREAD_VARIABLES

    for name in THREAD_VARIABLES:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("LP_NUM_THREADS", "7")
    project.write("""
        from threadpoolctl import threadpool_info
        @pytest.mark.parametrize("i", range(4))
        def test_it(dev, i):
            share = max(1, len(os.sched_getaffinity(0)) // 2)
            assert (os.environ["POCL_MAX_PTHREAD_COUNT"], os.environ["LP_NUM_THREADS"]) == (str(share), "7")
            assert all(pool["num_threads"] <= share for pool in threadpool_info())
            os.mkdir("busy")
            time.sleep(0.2)
            os.rmdir("busy")
    """)
    project.run("-n2", "--workers-per-gpu=1", targets="fake:0").assert_outcomes(passed=4)
