"""Name the passes that prove little, and fail them under --strict-verdicts."""

import hashlib
from collections.abc import Generator, Hashable, Sequence
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pytest

from crosswarp import Device, Module
from crosswarp.conformance.comparison import listening
from crosswarp.conformance.evidence import Evidence, of_contents, weaknesses
from crosswarp.runtime.array import NDArray
from crosswarp.runtime.observe import Observer, observing
from pytest_crosswarp.placement import device_of

_ADVICE = (
    "Give each input data of its own, as with random_data(shape, seed=1), and choose data on which the output varies. "
    'If the test is meant so, mark it @pytest.mark.allow_weak("why").'
)


class WeakPass(AssertionError):
    """The failure of a weak pass under --strict-verdicts."""


class _Ledger(Observer):
    """One test's comparisons, each with the kernels that were launched last before it."""

    def __init__(self, on_device: bool) -> None:
        self._on_device = on_device
        self._latest: Module | None = None
        self._digests: WeakKeyDictionary[NDArray, bytes] = WeakKeyDictionary()
        """Of the arrays that still hold what the host gave them."""
        self._inputs: dict[str, bytes] = {}
        self.records: list[tuple[Hashable, Evidence]] = []
        self.note = ""
        """For the reports, where a test that finds its device itself has no result."""

    def copying(self, array: NDArray, host: np.ndarray[Any, Any]) -> None:
        if host.size > 1:
            self._digests[array] = (
                hashlib.sha1(host.tobytes(), usedforsecurity=False).digest() + host.dtype.str.encode()
            )

    def launching(self, module: Module, args: Sequence[object], device: Device, launches: int) -> None:
        self._latest, self._inputs = module, {}
        for param, array in zip(module.plan.parameters, args, strict=True):
            if isinstance(array, NDArray) and (param.written or param.role == "scalar"):  # Or given by its address.
                self._digests.pop(array, None)
            elif isinstance(array, NDArray) and array in self._digests:
                self._inputs[param.name] = self._digests[array]

    def hear(self, record: object) -> None:
        if isinstance(record, Evidence) and (self._on_device or self._latest):
            if not record.output:  # The test launched the kernel itself, so only here are its inputs known.
                record = replace(record, answers=record.answers | of_contents(self._inputs))
            kernels = self._latest.kernels if self._latest else ()
            self.records.append((tuple(kernel.source for kernel in kernels), record))


_LEDGER = pytest.StashKey[_Ledger]()


def weaknesses_of(item: pytest.Item) -> list[str]:
    return weaknesses(item.stash[_LEDGER].records) if _LEDGER in item.stash else []


def allowance_of(item: pytest.Item) -> str | None:
    """The reason of the test's `allow_weak` mark."""
    mark = item.get_closest_marker("allow_weak")
    return mark and (" ".join(map(str, [*mark.args, *mark.kwargs.values()])) or "no reason given")


class WeakPasses:
    def __init__(self, config: pytest.Config) -> None:
        self._strict = config.getoption("crosswarp_strict_verdicts")

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        ledger = item.stash[_LEDGER] = _Ledger(device_of(item) is not None)
        try:
            with observing(ledger), listening(ledger.hear):
                return (yield)
        finally:
            del item.stash[_LEDGER]

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None]:
        __tracebackhide__ = True
        yield
        if allowance_of(item) or not (reasons := "; ".join(weaknesses_of(item))):
            return
        if device_of(item) is None:
            item.stash[_LEDGER].note = f"Weak pass: {item.nodeid}: {reasons}"
            item.user_properties.append(("weak", reasons))
        if self._strict:
            raise WeakPass(f"--strict-verdicts fails a weak pass: {reasons}\n{_ADVICE}")

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        # An xfail mark expects the test's own failure, and the test passed.
        if call.excinfo and isinstance(call.excinfo.value, WeakPass) and hasattr(report, "wasxfail"):
            report.outcome = "failed"
            del report.wasxfail
        if report.when == "call" and _LEDGER in item.stash and (note := item.stash[_LEDGER].note):
            report.crosswarp_note = note  # type: ignore[attr-defined]
        return report
