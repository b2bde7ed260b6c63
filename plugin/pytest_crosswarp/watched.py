"""Give each test the launches that it made through the libraries of --watch."""

from collections.abc import Generator
from importlib.util import find_spec
from typing import Any

import pytest

from crosswarp.errors import Error, KernelFault
from crosswarp.report.model import BROKEN, Failure, Result, to_plain
from crosswarp.watching import Tally, Watch
from pytest_crosswarp.active import entries
from pytest_crosswarp.explain import failure_text


def start(config: pytest.Config, libraries: list[str]) -> None:
    watch = Watch(libraries).__enter__()
    config.add_cleanup(watch.__exit__)
    config.pluginmanager.register(Watched(watch), "crosswarp-watched")


class Watched:
    """Adds `crosswarp_watched` to a test's reports. What is launched in collection goes to the first test."""

    def __init__(self, watch: Watch) -> None:
        self._watch = watch
        self._judged: list[Error] = []

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self) -> None:
        for name in self._watch.libraries:
            if find_spec(name) is None:
                raise pytest.UsageError(f"--watch={name} needs the package {name}, which is not installed")

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if call.when == "setup" and report.passed:  # A fault that a fixture has caught fails the test itself.
            return report
        error, tallies = call.excinfo.value if call.excinfo else None, self._watch.tallies()
        fresh = [fault for tally in tallies for fault in tally.faults if fault not in self._judged]
        if caught := [fault for fault in fresh if fault is not error]:
            _fail(report, "\n\n".join(dict.fromkeys(map(str, caught))))
        self._judged += fresh
        if tallies:
            report.crosswarp_watched = [_plain(item, report, error, each) for each in tallies]  # type: ignore[attr-defined]
        if call.when == "teardown":
            self._watch.forget()
            self._judged.clear()
        return report


def _fail(report: pytest.TestReport, text: str) -> None:
    if report.failed:
        report.sections.append(("raised by the checker, and caught", text))
    elif not (report.skipped and hasattr(report, "wasxfail")):
        report.outcome, report.longrepr = "failed", f"{text}\n\nThe checker raised this, and the test caught it."
        vars(report).pop("wasxfail", None)


def _plain(item: pytest.Item, report: pytest.TestReport, error: BaseException | None, tally: Tally) -> Any:
    result = Result(item.nodeid, item.path.stem.removeprefix("test_"), tally.device.id, report.outcome)
    result.launches, result.checks = tally.launches, tally.checks
    if hasattr(report, "wasxfail"):
        result.outcome, result.reason = "xfailed" if report.skipped else "xpassed", report.wasxfail
    elif report.skipped and isinstance(report.longrepr, tuple):
        result.reason = report.longrepr[2].removeprefix("Skipped: ")
    cause = tally.faults[0] if tally.faults else error
    message = f"{type(cause).__name__}: {cause}" if cause else report.longreprtext
    matched = entries[-1].run().outcomes.expect(report, result, tally.device, message)
    if result.outcome in BROKEN:
        findings = [finding for each in tally.faults if isinstance(each, KernelFault) for finding in each.findings]
        result.failure = Failure(failure_text(report), tally.kernels, list(dict.fromkeys(map(str, findings))))
    return {"device": to_plain(tally.device), "result": to_plain(result), "expected": matched}
