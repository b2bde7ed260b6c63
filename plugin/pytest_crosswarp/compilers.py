"""`--compilers`: give each test's kernels to GPU vendors' own compilers, and fail the test if one refuses."""

from collections.abc import Generator, Sequence
from dataclasses import replace

import pytest

from crosswarp import Device, Module, vendors
from crosswarp.errors import CompileError, UnsupportedError
from crosswarp.report.compilations import Compilation
from crosswarp.report.model import to_plain
from crosswarp.runtime.observe import Observer, observing
from crosswarp.runtime.plan import Plan
from pytest_crosswarp.placement import case_of, device_of


class VendorRefusal(CompileError):
    """The failure of a test whose kernel a vendor's compiler did not take."""


class Compilers(Observer):
    """It only notes the kernels as they come. An error raised inside a test could be caught there."""

    def __init__(self, config: pytest.Config) -> None:
        self.vendors = vendors.chosen(
            config.getoption("crosswarp_compilers"), config.getoption("crosswarp_compiler_timeout")
        )
        for vendor in self.vendors:
            config.add_cleanup(vendor.close)
        self._waiting: dict[object, Plan] = {}
        self._unreported: list[Compilation] = []

    def built(self, module: Module) -> None:
        codes = tuple((kernel.code, kernel.symbol, kernel.block, kernel.shared_bytes) for kernel in module.kernels)
        self._waiting.setdefault(codes, module.plan)

    def launching(self, module: Module, args: Sequence[object], device: Device, launches: int) -> None:
        """It may have been built for an earlier test, or loaded from a file."""
        self.built(module)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self) -> Generator[None, object, object]:
        with observing(self):
            return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None]:
        __tracebackhide__ = True
        yield from self._judging(item, "call")

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> Generator[None]:
        __tracebackhide__ = True
        yield from self._judging(item, "teardown")

    def _judging(self, item: pytest.Item, when: str) -> Generator[None]:
        """A refusal outranks a skip and an xfail. Any other failure stays, with the refusal beside it."""
        __tracebackhide__ = True
        try:
            yield
        except (UnsupportedError, pytest.skip.Exception, pytest.xfail.Exception):
            if not (complaints := self._complaints(item)):
                raise
        except (Exception, pytest.fail.Exception):
            if complaints := self._complaints(item):
                item.add_report_section(when, "vendors' compilers", complaints)
            raise
        else:
            complaints = self._complaints(item)
        if complaints:
            raise VendorRefusal(complaints)

    def _complaints(self, item: pytest.Item) -> str:
        plans, self._waiting = self._waiting.values(), {}
        test = case_of(item) if device_of(item) else item.nodeid
        made = [replace(each, tests=[test]) for one in self.vendors for plan in plans for each in one.examine(plan)]
        self._unreported += made
        return "\n".join(dict.fromkeys(each.complaint for each in made if each.is_fault))

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        # An xfail mark expects the test's own failure.
        if call.excinfo and isinstance(call.excinfo.value, VendorRefusal) and hasattr(report, "wasxfail"):
            report.outcome = "failed"
            del report.wasxfail
        if self._unreported:
            report.crosswarp_compilations, self._unreported = to_plain(self._unreported), []  # type: ignore[attr-defined]
        return report
