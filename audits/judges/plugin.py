"""`pytest --judges=NAMES`: a judge's complaint fails the test that it concerns.

Tests run in worker processes. Each has judges of its own, and their counts travel back on the test reports.
"""

import pkgutil
import tempfile
from collections import Counter
from collections.abc import Generator
from contextlib import ExitStack
from pathlib import Path

import pytest

# Named, not imported: a run without judges pays nothing for them.
JUDGES = {
    "spirv-val": "audits.judges.compilers:SpirvVal",
    "spirv-barriers": "audits.judges.compilers:SpirvBarriers",
    "nvrtc": "audits.judges.compilers:Nvrtc",
    "oclgrind": "audits.judges.drivers:Oclgrind",
    "engine": "audits.judges.engine:Engine",
    "vulkan-layers": "audits.judges.drivers:ValidationLayers",
}
_LINES_SHOWN = 40


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--judges", metavar="NAMES", help=f"outside judges, separated by commas: {', '.join(JUDGES)}")


def pytest_configure(config: pytest.Config) -> None:
    if (names := config.getoption("judges")) is not None:
        config.pluginmanager.register(Panel(names.split(","), config), "judges")


class Panel:
    def __init__(self, names: list[str], config: pytest.Config) -> None:
        from audits.judges.judge import Judge, Unavailable
        from crosswarp.runtime.observe import observing

        stack = ExitStack()
        config.add_cleanup(stack.close)
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="judges-")))
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        self._judges: dict[str, Judge] = {}
        for name in dict.fromkeys(names):
            if name not in JUDGES:
                raise pytest.UsageError(f"unknown judge {name!r}; there are {', '.join(JUDGES)}")
            judge = self._judges[name] = pkgutil.resolve_name(JUDGES[name])(folder)
            try:
                judge.prepare(patch)
            except Unavailable as error:
                raise pytest.UsageError(f"the judge {name} needs {error}; scripts/run installs it") from None
            stack.enter_context(observing(judge))
        self._unreported: dict[str, tuple[int, int, int]] = {}
        self._passed_over: Counter[str] = Counter()
        self._judged: Counter[str] = Counter()
        self._complaints: Counter[str] = Counter()

    def _judging(self) -> Generator[None, None, None]:
        """Wraps one phase of a test."""
        __tracebackhide__ = True
        try:
            return (yield)
        finally:
            lines = []
            for name, judge in self._judges.items():
                judged, complaints = judge.verdict()
                self._unreported[name], judge.passed_over = (judged, len(complaints), judge.passed_over), 0
                for complaint in complaints:
                    lines += f"{name}: {complaint}".splitlines()
            if lines:
                more = [f"and {len(lines) - _LINES_SHOWN} more lines"] if len(lines) > _LINES_SHOWN else []
                pytest.fail("\n".join(lines[:_LINES_SHOWN] + more), pytrace=False)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_setup(self) -> Generator[None, None, None]:
        yield from self._judging()

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_call(self) -> Generator[None, None, None]:
        yield from self._judging()

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_teardown(self) -> Generator[None, None, None]:
        yield from self._judging()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        vars(report)["verdicts"], self._unreported = self._unreported, {}
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        for name, (judged, complaints, passed_over) in getattr(report, "verdicts", {}).items():
            self._judged[name] += judged
            self._complaints[name] += complaints
            self._passed_over[name] += passed_over

    def _satisfied(self, name: str) -> bool:
        # Complaints count here too, since an xfail mark can excuse the test that they failed.
        return self._judged[name] > 0 and not self._complaints[name]

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        passed = session.exitstatus == pytest.ExitCode.OK and not session.config.option.collectonly
        if passed and not all(map(self._satisfied, self._judges)):
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        terminalreporter.section("outside judges")
        for name, judge in self._judges.items():
            if self._judged[name]:
                line = f"{name}: {self._judged[name]} {judge.unit} judged, {self._complaints[name]} complaints"
            else:
                line = f"{name}: judged nothing, which fails the run"
            if self._passed_over[name]:
                line += f"; {self._passed_over[name]} not judged, since {judge.why_passed_over}"
            terminalreporter.line(line, red=not self._satisfied(name))
