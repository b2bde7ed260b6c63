"""Remove or weaken each barrier of each suite kernel in turn, and count who notices: the checker, or comparing results.

    python -m benchmarks.barrier_mutation [--targets cuda,opencl,vulkan] [--atomics] [pytest's arguments, such as -k]

With --atomics, it weakens the scope and the order of each atomic and fence instead.

A change that the checker misses is listed with its place: either the barrier was stronger than it need be, or the
checker has a blind spot.
"""

import argparse
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pytest

import crosswarp as cw
from benchmarks.atomic_weakenings import atomic_mutants
from benchmarks.weakenings import REMOVAL, Mutant, mutants
from crosswarp.checker.driver import EngineDriver
from crosswarp.kernel.compiled import CompiledKernel
from crosswarp.passes.infer_needs import has_unknown_turns
from crosswarp.runtime.array import NDArray
from crosswarp.runtime.host_plan import HostPlan
from crosswarp.runtime.observe import Observer, observing

Mutate = Callable[[CompiledKernel], Iterator[Mutant]]

_REPEATS = 3
"""Comparison gets several tries, since a race need not show each time."""
_NARROWEST, _NARROWEST_IN_CUDA = 1, 4
"""A kernel that does not fix its width must be right for any, and there a subgroup's barrier does the least."""


@dataclass
class Subject:
    """A module with barriers, and the arguments of each call that a test made of it."""

    test: str
    plan: HostPlan
    device: cw.Device | None
    calls: list[list[Any]] = field(default_factory=list)

    @property
    def row(self) -> str:
        return f"{self.device.id} ({self.device.name})" if self.device else "OpenCL with subgroups, on no device"


@dataclass(frozen=True)
class Verdict:
    place: str
    change: str
    by_checker: bool
    by_comparison: bool


class Collector(Observer):
    """Both an observer of launches and a pytest plugin."""

    def __init__(self, mutate: Mutate) -> None:
        self._mutate = mutate
        self.subjects: dict[tuple[str, str], Subject] = {}
        self._test = ""

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self._test = nodeid

    def launching(self, module: cw.Module, args: Sequence[object], device: cw.Device, launches: int) -> None:
        if not isinstance(module.plan, HostPlan):
            return
        key = device.id, module.get_source()
        if key in self.subjects or any(any(self._mutate(kernel)) for kernel in module.kernels):
            subject = self.subjects.setdefault(key, Subject(self._test, module.plan, device))
            call: list[Any] = [arg.numpy() if isinstance(arg, NDArray) else arg for arg in args]
            if not any(all(map(np.array_equal, call, earlier)) for earlier in subject.calls):
                subject.calls.append(call)


def in_opencl_with_subgroups(subject: Subject) -> Iterator[Subject]:
    """PoCL has no subgroups, so its kernels never have their barrier."""
    width = subject.plan.target.capabilities.thread_warp_size
    target = cw.Target("opencl").with_attrs(thread_warp_size=width, subgroup_barrier=True, subgroup_shuffle=True)
    try:
        module = cw.build(subject.plan.func, None, target, options=subject.plan.options)
    except cw.UnsupportedError:
        return
    if "sub_group_barrier" in module.get_source() and isinstance(module.plan, HostPlan):
        yield replace(subject, plan=module.plan, device=None)


def _results(plan: HostPlan, subject: Subject, dev: cw.Device) -> list[bytes]:
    results = []
    for call in subject.calls:
        args = [cw.nd.array(arg, dev) if isinstance(arg, np.ndarray) else arg for arg in call]
        plan.record(args).run()
        results += [arg.numpy().tobytes() for arg in args if isinstance(arg, NDArray)]
    return results


def _kinds(plan: HostPlan, subject: Subject) -> set[str]:
    narrowest = _NARROWEST_IN_CUDA if plan.target.kind.name == "cuda" else _NARROWEST
    width = next(filter(None, (kernel.fixed_width for kernel in plan.kernels)), narrowest)
    try:
        _results(plan, subject, cw.Device("checker", plan.target, EngineDriver(width=width)))
    except cw.KernelFault as fault:
        return {finding.kind for finding in fault.findings}
    return set()


def judge(subject: Subject, mutate: Mutate = mutants) -> Iterator[Verdict]:
    plan, dev = subject.plan, subject.device
    if _kinds(plan, subject):
        raise SystemExit(f"{subject.test} has a finding with all its barriers, so weakening one shows nothing")
    dev = dev if mutate is mutants else None  # No driver here would show that a fence is missing.
    right = dev and _results(plan, subject, dev)
    for kernel in plan.kernels:
        for site, change, mutant in mutate(kernel):
            kernels = [mutant if other is kernel else other for other in plan.kernels]
            changed = HostPlan(plan.func, plan.lowered, kernels, plan.target, plan.options)
            # Without a barrier, a loop on data may never end, and only the checker has a limit.
            tries = range(_REPEATS * (change == REMOVAL and not has_unknown_turns(kernel.tir)))
            differs = bool(dev and any(_results(changed, subject, dev) != right for _ in tries))
            place = f"{subject.test}: {kernel.name}, block {kernel.block}, {site}"
            yield Verdict(place, change, "race" in _kinds(changed, subject), differs)


def _table(verdicts: dict[str, list[Verdict]]) -> Iterator[str]:
    yield "\n| Code for | The change | Changes | Caught by the checker | Caught by comparison |\n|---|---|---|---|---|"
    for row, judged in verdicts.items():
        for change, count in Counter(each.change for each in judged).items():
            own = [each for each in judged if each.change == change]
            compared = sum(each.by_comparison for each in own) if change == REMOVAL else ""
            yield f"| {row} | {change} | {count} | {sum(each.by_checker for each in own)} | {compared} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--targets", default="cuda,opencl,vulkan")
    parser.add_argument("--atomics", action="store_true")
    own, for_pytest = parser.parse_known_args()
    mutate = atomic_mutants if own.atomics else mutants
    collector = Collector(mutate)
    with observing(collector):
        flags = [f"--targets={own.targets}", "--device-isolation=off", "--check-kernels=off", "-q"]
        if pytest.main([*flags, *for_pytest], plugins=[collector]) != pytest.ExitCode.OK:
            raise SystemExit("the suites must pass before their kernels are mutated")
    if not (subjects := list(collector.subjects.values())):
        raise SystemExit("those tests launched no kernel with anything to weaken")
    shaders = [each for each in subjects if each.plan.target.kind.name != "cuda" and not own.atomics]
    with_subgroups = [each for each in shaders if each.plan.target.capabilities.subgroup_barrier]
    subjects += [twin for each in with_subgroups for twin in in_opencl_with_subgroups(each)]
    verdicts: dict[str, list[Verdict]] = {}
    for number, subject in enumerate(subjects, 1):
        print(f"[{number}/{len(subjects)}] {subject.test}", file=sys.stderr)
        for verdict in judge(subject, mutate):
            verdicts.setdefault(subject.row, []).append(verdict)
            if not verdict.by_checker:
                print(f"survivor: {subject.row}: {verdict.place} {verdict.change}", flush=True)
    print("\n".join(_table(verdicts)))


if __name__ == "__main__":
    main()
