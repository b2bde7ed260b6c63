"""Run device tests in a process that can be replaced, so that a crash or a hang costs one test.

The child is a fork made before the first test, which costs nothing and sees all that collection saw. Once this
process has loaded a driver or run a test itself, the child is a new Python that collects again.
"""

import dataclasses
import math
import sys
import tempfile
import time
import uuid
from collections.abc import Generator, Iterator, Sequence
from pathlib import Path
from typing import Any

import pytest

from crosswarp.processes.child import SessionChild, can_fork, describe_exit, flush_output
from crosswarp.report.model import Checks, KernelSource
from pytest_crosswarp import coverage_relay, options, pytest_internals
from pytest_crosswarp.activity import latest_kernels
from pytest_crosswarp.isolation_child import Briefing, Invocation, Order, call_runner, collect_and_serve, serve
from pytest_crosswarp.outcomes import Loss, Outcomes, Phase, bare_report
from pytest_crosswarp.placement import device_of

# syrupy and pytest-benchmark keep what these see in memory until the session ends.
_FIXTURES_THAT_STAY = {"snapshot", "benchmark"}
_TIME_TO_DUMP_STACK = 0.3
_TIME_TO_TEAR_DOWN_WHEN_INTERRUPTED = 3.0


def is_wanted(config: pytest.Config) -> bool:
    if sys.platform == "win32" and config.getoption("crosswarp_device_isolation") == "on":
        raise pytest.UsageError("--device-isolation=on is not supported on Windows; leave it out, or use WSL")
    debugging = config.getoption("usepdb", False) or config.getoption("trace", False)
    default = "off" if debugging or config.getoption("setupplan", False) else "on"
    return sys.platform != "win32" and (config.getoption("crosswarp_device_isolation") or default) == "on"


def isolated(items: Sequence[pytest.Item]) -> set[pytest.Item]:
    """Device tests, and those that share a file or one of the project's wider fixtures with them."""
    ties = {item: {item.path, *_wide_fixtures(item)} for item in items}
    shared = {tie for item in items if device_of(item) for tie in ties[item]}
    while (wider := shared.union(*(each for each in ties.values() if each & shared))) != shared:
        shared = wider
    return {
        item
        for item in items
        if ties[item] & shared and _FIXTURES_THAT_STAY.isdisjoint(getattr(item, "fixturenames", ()))
    }


def _wide_fixtures(item: pytest.Item) -> Iterator[object]:
    for definitions in pytest_internals.fixtures_of(item).values():
        for each in definitions:
            module = getattr(each.func, "__module__", None) or ""
            if each.scope in ("package", "session") and module.rpartition(".")[2].endswith("conftest"):
                yield each


class StaleScopes:
    """Each process skips the other's tests, and so may still hold the fixtures of a folder that the run has left."""

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        call_runner(item.config, "pytest_runtest_teardown", item=item, nextitem=item)


@dataclasses.dataclass
class _Progress:
    """How far the child has come with a test."""

    began: float
    deadline: float
    started: bool = False
    finished: bool = False
    phases: set[str] = dataclasses.field(default_factory=set)
    launches: int = 0
    checks: Checks = dataclasses.field(default_factory=Checks)
    kernels: list[KernelSource] = dataclasses.field(default_factory=list)


class Isolation:
    def __init__(self, session: pytest.Session, outcomes: Outcomes, selection: object) -> None:
        self._session, self._config, self._outcomes, self._selection = session, session.config, outcomes, selection
        self._isolated = isolated(session.items)
        self._positions = {item: position for position, item in enumerate(session.items)}
        self._process: SessionChild | None = None
        self._untouched = True
        self._latest: pytest.Item | None = None
        self._folder = tempfile.TemporaryDirectory(prefix="crosswarp-")
        self._config.add_cleanup(self._folder.cleanup)
        option = self._config.getoption
        live_logs = option("log_cli_level", None) is not None or (
            self._config.pluginmanager.has_plugin("logging") and self._config.getini("log_cli")
        )
        in_step = option("capture", "no") in ("no", "tee-sys") or option("setupshow", False) or live_logs
        self._briefing = Briefing(Path(self._folder.name, "stack"), None, bool(in_step))

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtestloop(self) -> Generator[None, object, object]:
        try:
            return (yield)
        except KeyboardInterrupt:
            if self._process is not None:
                self._process.interrupt()
                self._retire(_TIME_TO_TEAR_DOWN_WHEN_INTERRUPTED)
            raise
        finally:
            self._report_teardown(self._retire(self._timeout(None) or math.inf))

    # Outside every other wrapper, so that a fork inherits nothing that was set up for one test.
    @pytest.hookimpl(wrapper=True, tryfirst=True, specname="pytest_runtest_protocol")
    def pytest_runtest_protocol_prepare(self, item: pytest.Item) -> Generator[None, object, object]:
        self._latest = item
        if self._process is not None and self._process.status() is not None:
            self._report_teardown(self._retire(_TIME_TO_TEAR_DOWN_WHEN_INTERRUPTED))
        if self._process is None and (item in self._isolated or (self._untouched and can_fork())):
            self._start()
        self._untouched &= item in self._isolated
        return (yield)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> bool | None:
        if item not in self._isolated or self._process is None:
            return None
        timeout, began = self._timeout(item) if device_of(item) else 0, time.monotonic()
        progress = _Progress(began, began + timeout + _TIME_TO_DUMP_STACK if timeout else math.inf)
        following = None if nextitem is None else self._positions.get(nextitem)
        try:
            self._process.send(Order(self._positions[item], following, timeout, self._session.testsfailed))
            while self._handle(item, progress, *self._receive(progress.deadline)):
                pass
        except TimeoutError:
            self._lose(item, progress, f"no end after {timeout:g} s (see --device-timeout)")
        except pytest.fail.Exception as error:
            # From pytest-timeout, whose alarm is set in this process too.
            self._lose(item, progress, str(error))
        except EOFError:
            self._lose(item, progress, None)
        return True

    def _timeout(self, item: pytest.Item | None) -> float:
        if item is not None and (mark := item.get_closest_marker("device_timeout")):
            return options.marked_timeout(item, mark)
        given: float | None = self._config.getoption("crosswarp_device_timeout")
        return options.DEFAULT_TIMEOUT if given is None else given

    def _start(self) -> None:
        briefing = dataclasses.replace(self._briefing, coverage=coverage_relay.settings())
        briefing.stack_file.write_text("")
        # Made here, so that every child uses the same.
        temporary = pytest_internals.base_temporary_folder(self._config) or Path(self._folder.name)
        if self._untouched and can_fork():
            self._process = SessionChild(serve, self._session, briefing, [*self._session.items], fork=True)
        else:
            self._process = SessionChild(collect_and_serve, self._invocation(briefing, temporary))
        try:
            self._receive(math.inf)
        except EOFError:
            process, self._process = self._process, None
            pytest.exit(
                f"the process for device tests {describe_exit(process.end(1))} before its first test; "
                "see why with --device-isolation=off",
                pytest.ExitCode.INTERNAL_ERROR,
            )

    def _invocation(self, briefing: Briefing, temporary: Path) -> Invocation:
        config, params = self._config, self._config.invocation_params
        alone = {"workerid": "master", "workercount": 1, "testrunuid": uuid.uuid4().hex}
        settings = {
            "numprocesses": None,
            "dist": "no",
            "tx": [],
            "distload": False,
            "looponfail": False,
            "lf": False,
            "cacheclear": False,
            "stepwise": False,
            "log_file_mode": "a",
            "debug": None,
            "loadgroup": config.getoption("loadgroup", False),
            "basetemp": str(temporary / f"crosswarp-{uuid.uuid4().hex[:8]}"),
        }
        return Invocation(
            params.dir,
            ["--no-cov"] * bool(config.getoption("cov_source", None)) + [*map(str, params.args)],
            settings,
            {**getattr(config, "workerinput", alone), "crosswarp": self._selection, "crosswarp_child": True},
            [item.nodeid for item in self._session.items],
            briefing,
        )

    def _receive(self, deadline: float) -> tuple[Any, ...]:
        assert self._process is not None
        message: tuple[Any, ...] = self._process.receive(deadline - time.monotonic())
        return message

    def _handle(self, item: pytest.Item, progress: _Progress, event: str, *details: Any) -> bool:
        """Returns whether the test goes on."""
        match event, details:
            case "start", _:
                progress.started = True
                item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
            case "report", (data,):
                report = self._config.hook.pytest_report_from_serializable(config=self._config, data=data)
                if type(report) is pytest.TestReport:
                    progress.phases.add(report.when)
                item.ihook.pytest_runtest_logreport(report=report)
            case "finish", _:
                progress.finished = True
                item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
            case "warning", (message, when, nodeid):
                arguments = {"warning_message": message, "when": when, "nodeid": nodeid, "location": None}
                item.ihook.pytest_warning_recorded.call_historic(kwargs=arguments)
            case "progress", (launches, checks, kernels):
                progress.launches, progress.checks = launches, checks
                progress.kernels = latest_kernels(progress.kernels, kernels)
            case "debugging", _:
                progress.deadline = math.inf
            case "coverage", (data,):
                coverage_relay.absorb(data)
            case "unknown", _:
                reason = "a new process did not collect this test; give its parameters ids that are the same each time"
                self._report_loss(item, progress, Loss("failed", reason, "", 0, Checks(), []), [])
                return False
            case "done", (device_died, stop, fail):
                self._session.shouldstop = self._session.shouldstop or stop
                self._session.shouldfail = self._session.shouldfail or fail
                if device_died:
                    self._retire(_TIME_TO_TEAR_DOWN_WHEN_INTERRUPTED)
                return False
            case "exit", (reason, code):
                pytest.exit(reason, code)
            case "interrupt", _:
                self._retire(_TIME_TO_TEAR_DOWN_WHEN_INTERRUPTED)
                raise KeyboardInterrupt
            case _:
                raise RuntimeError(f"in the process for device tests:\n{details[0]}")
        if self._briefing.in_step and event in ("start", "report", "finish") and self._process is not None:
            flush_output()
            self._process.send("go on")
        if event == "progress" and time.monotonic() >= progress.deadline:
            raise TimeoutError
        return True

    def _lose(self, item: pytest.Item, progress: _Progress, timed_out: str | None) -> None:
        assert self._process is not None
        process, self._process = self._process, None
        status = process.end(0 if timed_out else 1)
        stack = self._stack()
        outcome, reason = ("timeout", timed_out) if timed_out else ("crashed", f"its process {describe_exit(status)}")
        # A fork wrote to our own capture files.
        output = zip(("stdout", "stderr"), pytest_internals.captured_output(self._config), strict=True)
        sections = [(f"Captured {name} call", text) for name, text in output if text]
        loss = Loss(outcome, reason, stack, progress.launches, progress.checks, progress.kernels)
        self._report_loss(item, progress, loss, sections)

    def _report_loss(self, item: pytest.Item, progress: _Progress, loss: Loss, sections: list[tuple[str, str]]) -> None:
        when: Phase = "teardown" if "call" in progress.phases else "call"
        report = self._outcomes.lost(item, when, loss, time.monotonic() - progress.began)
        report.sections += sections
        if not progress.started:
            item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        item.ihook.pytest_runtest_logreport(report=report)
        if when == "call":
            closing = bare_report(item, "teardown")
            if hasattr(report, "crosswarp"):
                closing.crosswarp = report.crosswarp  # type: ignore[attr-defined]
            item.ihook.pytest_runtest_logreport(report=closing)
        if not progress.finished:
            item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)

    def _retire(self, patience: float) -> str | None:
        """Lets the child tear down its fixtures, and ends it. Returns how it was lost, if it did not get that far."""
        if self._process is None:
            return None
        deadline, ended, hung = time.monotonic() + patience, False, False
        try:
            self._process.send(None)
            while not ended:
                match self._receive(deadline):
                    case "coverage", data:
                        coverage_relay.absorb(data)
                    case "error", text:
                        self._report_teardown(text)
                    case ("ended",):
                        ended = True
                if not ended and time.monotonic() >= deadline:
                    raise TimeoutError
        except TimeoutError:
            hung = True
        except EOFError:
            pass
        finally:
            process, self._process = self._process, None
            status = process.end(0 if ended or hung else 1)
        if ended:
            return None
        fate = f"had no end after {patience:g} s (see --device-timeout)" if hung else describe_exit(status)
        return f"it {fate}\n{self._stack()}".strip()

    def _report_teardown(self, failure: str | None) -> None:
        """As pytest does for a session's fixtures, this falls to the latest test. Only a report gets through xdist."""
        if failure is not None and self._latest is not None:
            text = f"In the process for device tests, after its last test: {failure}"
            report = bare_report(self._latest, "teardown", text)
            report.crosswarp_note = "The process for device tests failed after its last test."  # type: ignore[attr-defined]
            self._latest.ihook.pytest_runtest_logreport(report=report)

    def _stack(self) -> str:
        return _without_pytest(self._briefing.stack_file.read_text(errors="replace"))


def _without_pytest(stack: str) -> str:
    """The frames of a faulthandler dump, down to where pytest takes over."""
    kept, hiding = [], False
    for line in stack.splitlines():
        hiding = line.startswith("  ") and (hiding or pytest_internals.is_pytest_frame(line))
        if not hiding and not line.startswith("Extension modules"):
            kept.append(line)
    return "\n".join(kept).strip()
