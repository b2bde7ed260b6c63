"""Keep tests written for TVM from passing without having run. Where a device is missing, they return early."""

from collections.abc import Generator
from typing import Any

import pytest

from crosswarp.extension import on_launch
from crosswarp_tvm.devices import refusals


class IdleTests:
    def __init__(self) -> None:
        self._passed = self._proved_nothing = False

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self) -> Generator[None]:
        __tracebackhide__ = True
        refusals.clear()
        launched: set[str] = set()
        with on_launch(lambda module: launched.add(module.entry_name)):
            yield
        if refusals and not launched:
            reason = f"launched no kernel, having found no {' or '.join(dict.fromkeys(refusals))}"
            raise pytest.skip.Exception(reason, _use_item_location=True)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._passed |= report.when == "call" and report.passed

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        config = session.config
        ran = not (config.option.collectonly or config.getoption("setuponly", False) or hasattr(config, "workerinput"))
        if ran and session.testscollected and session.exitstatus == pytest.ExitCode.OK and not self._passed:
            session.exitstatus, self._proved_nothing = pytest.ExitCode.NO_TESTS_COLLECTED, True

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._proved_nothing:
            terminalreporter.line("The exit status is 5, since no test passed.")
