"""Watch each device test as it runs, and settle its outcome."""

from collections.abc import Generator
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Literal

import pytest

from crosswarp import Device, device
from crosswarp.conformance.comparison import listening
from crosswarp.errors import DeviceError, UnsupportedError
from crosswarp.report.model import BROKEN, Checks, DeviceInfo, KernelSource, Result, to_plain
from crosswarp.runtime.observe import observing
from pytest_crosswarp.activity import Activity, Announce
from pytest_crosswarp.expectations import Expectation
from pytest_crosswarp.explain import comparison_in, explain
from pytest_crosswarp.marks import arguments_of
from pytest_crosswarp.placement import case_of, device_of, exact_device_of
from pytest_crosswarp.weak import WeakPass, allowance_of, weaknesses_of

Phase = Literal["setup", "call", "teardown"]

_ACTIVITY = pytest.StashKey[Activity]()


@dataclass
class Loss:
    """What is known of a test whose process died or was ended."""

    outcome: str
    reason: str
    stack: str
    launches: int
    checks: Checks
    kernels: list[KernelSource]


class Outcomes:
    """Adds to each report of a device test a `crosswarp` attribute, in plain types so that it can cross processes."""

    def __init__(self) -> None:
        self.expectations: list[Expectation] = []
        self.announce: Announce | None = None
        self.device_died = False

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        column = device_of(item)
        with ExitStack() as stack:
            if column is not None:
                activity = item.stash[_ACTIVITY] = Activity(column.id.partition("+")[0], self.announce)
                stack.callback(item.stash.__delitem__, _ACTIVITY)
                stack.enter_context(observing(activity))
                stack.enter_context(listening(activity.hear))
            return (yield)

    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        for name in arguments_of(item, "capability") if device_of(item) else ():
            if not (exact := exact_device_of(item)).capabilities.get(name):
                raise UnsupportedError(name, f"the test needs {name}, which {exact.label} lacks")

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None]:
        __tracebackhide__ = True
        yield
        # A launch that nobody waited for must fault in this test, not in the next.
        if (activity := item.stash.get(_ACTIVITY, None)) and activity.device:
            activity.device.sync()

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if (column := device_of(item)) is None:
            return report
        activity, error = item.stash[_ACTIVITY], call.excinfo.value if call.excinfo else None
        result = _blank(item, column, report.outcome)
        if call.when == "call" or error:
            result.modules = list(activity.modules.values())
        if isinstance(error, UnsupportedError) and call.when != "teardown":
            report.outcome, report.wasxfail = "skipped", str(error)
            result.capability, result.lacks = error.capability, list(error.lacks)
            result.modules += [list(error.kernels)] * bool(error.kernels)
        if hasattr(report, "wasxfail"):
            result.outcome, result.reason = "xfailed" if report.skipped else "xpassed", report.wasxfail
        elif report.failed and error is None and str(report.longrepr).startswith("[XPASS(strict)]"):
            result.outcome, result.reason = "xpassed", str(report.longrepr).partition("] ")[2]
        elif report.skipped and isinstance(report.longrepr, tuple):
            result.reason = report.longrepr[2].removeprefix("Skipped: ")
        message = f"{type(error).__name__}: {_text(error)}" if error else report.longreprtext
        if error and not result.capability and (cause := _death(error, activity.device, column)):
            self.device_died = True
            if report.failed:
                result.outcome, message = "crashed", f"{column.label} is dead ({cause}) after {message}"
        if result.outcome in BROKEN and (comparison := comparison_in(error)):
            activity.hear(comparison)
        result.launches, result.error_ratio = activity.launches, activity.error_ratio
        result.measurements, result.checks = activity.measurements, activity.checks
        if (result.outcome == "passed" or isinstance(error, WeakPass)) and (reasons := weaknesses_of(item)):
            result.weak, result.weak_allowed = reasons, allowance_of(item)
        matched = self.expect(report, result, column, message)
        if result.outcome in BROKEN:
            trace = None if self.device_died else activity.trace
            result.failure = explain(item, report, column, activity.kernels, error, trace, activity.device)
        _attach(report, result, column, matched)
        return report

    def lost(self, item: pytest.Item, when: Phase, loss: Loss, duration: float) -> pytest.TestReport:
        """The report of a test that could not give one."""
        column = device_of(item)
        message = f"{loss.outcome}{f' on {column.label}' if column else ''}: {loss.reason}"
        report = bare_report(item, when, f"{message}\n\n{loss.stack}".strip(), duration)
        if column is not None:
            result = _blank(item, column, loss.outcome)
            result.launches, result.checks = loss.launches, loss.checks
            matched = self.expect(report, result, column, f"{loss.outcome}: {loss.reason}")
            if result.outcome in BROKEN:
                result.failure = explain(item, report, column, loss.kernels)
            _attach(report, result, column, matched)
        return report

    def expect(self, report: pytest.TestReport, result: Result, column: DeviceInfo, message: str) -> list[int]:
        """Applies the known failures, and returns the lines of those that are about this test."""
        entries = [
            entry
            for entry in self.expectations
            if entry.names_device(column) and entry.names_test([result.nodeid, result.case])
        ]
        if result.outcome in BROKEN:
            result.reason = message.strip().partition("\n")[0][:500]
            # An entry with no message expects the test's own failure, which a weak pass is not.
            excusing = (entry for entry in entries if entry.message or not result.weak)
            if known := next((entry for entry in excusing if entry.names_failure(message)), None):
                report.outcome, report.wasxfail = "skipped", known.reason
                result.outcome, result.reason = "xfailed", known.reason
            elif entries:
                wanted = "\n".join(f"line {entry.line} expects {entry.message!r}: {entry.reason}" for entry in entries)
                report.sections.append(("another failure than the expectations name", wanted))
        elif entries and result.outcome == "passed" and report.when == "call":
            result.outcome, result.reason = "xpassed", entries[0].reason
            report.outcome = "failed"
            report.longrepr = f"[XPASS(strict)] line {entries[0].line} of the expectations: {entries[0].reason}"
        return [entry.line for entry in entries]


def bare_report(item: pytest.Item, when: Phase, failure: str | None = None, duration: float = 0) -> pytest.TestReport:
    keywords = dict.fromkeys(item.keywords, 1)
    outcome: Literal["passed", "failed"] = "passed" if failure is None else "failed"
    return pytest.TestReport(item.nodeid, item.location, keywords, outcome, failure, when, duration=duration)  # type: ignore[arg-type]


def _blank(item: pytest.Item, column: DeviceInfo, outcome: str) -> Result:
    return Result(item.nodeid, item.path.stem.removeprefix("test_"), column.id, outcome, case=case_of(item))


def _attach(report: pytest.TestReport, result: Result, column: DeviceInfo, matched: list[int]) -> None:
    report.crosswarp = {"device": to_plain(column), "result": to_plain(result), "expected": matched}  # type: ignore[attr-defined]


def _text(error: BaseException) -> str:
    try:
        return str(error).strip()
    except Exception:
        return "<unprintable>"


def _death(error: BaseException, used: Device | None, column: DeviceInfo) -> str | None:
    """Why the device takes no more work, as after an illegal access in CUDA, or None if it does."""
    if used is None and not isinstance(error, DeviceError):
        return None
    try:
        (used or device(column.target)).sync()
    except DeviceError as cause:
        return str(cause)
    except Exception:
        # A fault that the device reports once, and then goes on.
        return None
    return None
