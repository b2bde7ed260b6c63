"""Remove each barrier of each suite kernel in turn, and count who notices: the checker, or comparing results.

    python benchmarks/barrier_mutation.py [--targets opencl,vulkan] [pytest's arguments, such as a suite or -k]

A removal that the checker misses is listed with its place in the kernel: it is a needless barrier or a blind spot.
"""

import argparse
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pytest

import crosswarp as cw
from crosswarp.backends.interface import backend_of
from crosswarp.build import assemble
from crosswarp.checker.as_cuda import check_plan, lower_for_check
from crosswarp.passes import pipeline
from crosswarp.passes.pipeline import LEGALIZATION
from crosswarp.runtime.array import NDArray
from crosswarp.runtime.host_plan import HostPlan
from crosswarp.runtime.observe import Observer, observing
from crosswarp.tir.recursion import deep_recursion
from crosswarp.tir.stmt import NOTHING, Barrier, Kernel, PrimFunc, Stmt
from crosswarp.tir.visit import kernels_of, map_kernels, rewrite_stmts, walk_stmts

_REPEATS = 3
"""Comparison gets several tries, since a race need not show each time."""


@dataclass
class Subject:
    """A module with barriers, and the arguments of each call that a test made of it."""

    test: str
    module: cw.Module
    device: cw.Device
    calls: list[list[Any]] = field(default_factory=list)


@dataclass(frozen=True)
class Verdict:
    place: str
    by_checker: bool
    by_comparison: bool


class Collector(Observer):
    """Both an observer of launches and a pytest plugin."""

    def __init__(self) -> None:
        self.subjects: dict[tuple[str, str], Subject] = {}
        self._test = ""

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self._test = nodeid

    def launching(self, module: cw.Module, args: Sequence[object], device: cw.Device, launches: int) -> None:
        if any(map(_barriers, kernels_of(module.plan.as_tir()))):
            key = device.id, module.get_source()
            subject = self.subjects.setdefault(key, Subject(self._test, module, device))
            subject.calls.append([arg.numpy() if isinstance(arg, NDArray) else arg for arg in args])


def _barriers(kernel: Kernel) -> list[Barrier]:
    return [stmt for stmt in walk_stmts(kernel.body) if isinstance(stmt, Barrier)]


def mutants(plan: PrimFunc) -> Iterator[tuple[str, PrimFunc]]:
    """The plan without one barrier, for each barrier in its text."""
    for kernel in kernels_of(plan):
        barriers = _barriers(kernel)
        for number, barrier in enumerate(barriers):
            place = f"{kernel.name}, barrier {number + 1} of {len(barriers)} ({barrier.scope})"
            yield place, _without(plan, kernel, number)


def _without(plan: PrimFunc, kernel: Kernel, number: int) -> PrimFunc:
    # By position, since the copies in an unrolled loop are one object.
    positions = iter(range(len(_barriers(kernel))))

    def drop(stmt: Stmt) -> Stmt:
        return NOTHING if isinstance(stmt, Barrier) and next(positions) == number else stmt

    mutant = replace(kernel, body=rewrite_stmts(kernel.body, drop))
    return map_kernels(plan, lambda other: mutant if other is kernel else other)


def _results(module: cw.Module, subject: Subject) -> list[bytes]:
    results = []
    for call in subject.calls:
        args = [cw.nd.array(arg, subject.device) if isinstance(arg, np.ndarray) else arg for arg in call]
        module(*args)
        results += [arg.numpy().tobytes() for arg in args if isinstance(arg, NDArray)]
    return results


def judge(subject: Subject) -> Iterator[Verdict]:
    built = subject.module.plan
    assert isinstance(built, HostPlan)
    func, target, options = built.func, built.target, built.options
    passes = backend_of(target.kind).passes
    last_passes = passes[passes.index(LEGALIZATION[0]) :]

    def has_findings(plan: PrimFunc) -> bool:
        return any(check_plan(plan, target, options, call) for call in subject.calls)

    plan = lower_for_check(func, target, options)
    if has_findings(plan):
        raise SystemExit(f"{subject.test} has a finding with all its barriers, so removing one shows nothing")
    right = _results(subject.module, subject)
    for place, mutant in mutants(plan):
        with deep_recursion():
            module = assemble(func, pipeline.lower(mutant, target, options, last_passes), target, options)
        differs = any(_results(module, subject) != right for _ in range(_REPEATS))
        yield Verdict(f"{subject.test}: {place}", has_findings(mutant), differs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--targets", default="opencl,vulkan")
    own, for_pytest = parser.parse_known_args()
    collector = Collector()
    with observing(collector):
        flags = [f"--targets={own.targets}", "--device-isolation=off", "--check-kernels=off", "-q"]
        if pytest.main([*flags, *for_pytest], plugins=[collector]) != pytest.ExitCode.OK:
            raise SystemExit("the suites must pass before their kernels are mutated")
    if not collector.subjects:
        raise SystemExit("those tests launched no kernel with a barrier")
    verdicts: dict[cw.Device, list[Verdict]] = {}
    for number, subject in enumerate(collector.subjects.values(), 1):
        print(f"[{number}/{len(collector.subjects)}] {subject.test}", file=sys.stderr)
        for verdict in judge(subject):
            verdicts.setdefault(subject.device, []).append(verdict)
            if not verdict.by_checker:
                print(f"survivor: {verdict.place}", flush=True)
    print("\n| Device | Removals | Caught by the checker | Caught by comparison |\n|---|---|---|---|")
    for device, judged in verdicts.items():
        counts = sum(v.by_checker for v in judged), sum(v.by_comparison for v in judged)
        cells = " | ".join(f"{count} ({count / len(judged):.1%})" for count in counts)
        print(f"| {device.id} ({device.name}) | {len(judged)} | {cells} |")


if __name__ == "__main__":
    main()
