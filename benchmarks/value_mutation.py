"""Plant faults in the suites' lowered kernels, and count how many the suites catch.

    python -m benchmarks.value_mutation [--seed N] [pytest's arguments, such as a suite or -k]

Each test is run again for each kind of fault that its kernels can have, at one place drawn by the seed. It runs on the
emulated CUDA device as it does by default, where a stray access is a finding rather than a crash.
"""

import argparse
import inspect
import sys
from collections import Counter
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, replace
from random import Random
from typing import Any
from unittest import mock

import pytest

import crosswarp as cw
from crosswarp.passes import pipeline
from crosswarp.passes.context import Context, Pass
from crosswarp.tir.bounds import Facts, walk_with_facts
from crosswarp.tir.buffer import LOCAL
from crosswarp.tir.construct import const
from crosswarp.tir.expr import Binary, Const, Expr, IfThenElse, Load
from crosswarp.tir.stmt import NOTHING, For, If, Kernel, PrimFunc, Stmt, Store
from crosswarp.tir.visit import (
    kernels_of,
    loads,
    map_inner_stmts,
    map_kernels,
    map_own_exprs,
    own_exprs,
    rewriter,
    walk_exprs,
)

Fault = Callable[[Stmt, Facts], Iterator[Stmt]]
"""Gives each faulty form of one statement."""


def _with(stmt: Stmt, old: Expr, new: Expr) -> Stmt:
    return map_own_exprs(stmt, rewriter(lambda expr: new if expr is old else expr))


def _accumulates(store: Store) -> bool:
    return any(load.buffer is store.buffer for load in loads(store.value))


def loop_one_short(stmt: Stmt, facts: Facts) -> Iterator[Stmt]:
    if isinstance(stmt, For):
        yield replace(stmt, extent=stmt.extent - 1)


def dropped_guard(stmt: Stmt, facts: Facts) -> Iterator[Stmt]:
    if isinstance(stmt, If) and stmt.otherwise is NOTHING:
        yield stmt.then
    for expr in walk_exprs(*own_exprs(stmt)):
        if isinstance(expr, IfThenElse) and not expr.condition.reads_memory and expr.then.reads_memory:
            yield _with(stmt, expr, expr.then)


def wrong_identity(stmt: Stmt, facts: Facts) -> Iterator[Stmt]:
    if isinstance(stmt, Store) and isinstance(stmt.value, Const) and stmt.buffer.scope == LOCAL:
        yield replace(stmt, value=const(int(stmt.value.value == 0), stmt.value.dtype))


def swapped_indices(stmt: Stmt, facts: Facts) -> Iterator[Stmt]:
    for load in loads(*own_exprs(stmt)):
        if len(load.indices) > 1 and load.indices[-1] is not load.indices[-2]:
            yield _with(stmt, load, Load(load.buffer, (*load.indices[:-2], load.indices[-1], load.indices[-2])))


def truncating_division(stmt: Stmt, facts: Facts) -> Iterator[Stmt]:
    for expr in walk_exprs(*own_exprs(stmt)):
        # Of positions, which are not negative where they are used, the two divisions are the same.
        match expr:
            case Binary("floordiv" | "floormod", a, b) if expr.reads_memory and expr.dtype.kind == "int":
                if min(facts.bounds(a)[0], facts.bounds(b)[0]) < 0:
                    yield _with(stmt, expr, Binary(expr.op.replace("floor", "trunc"), expr.a, expr.b))


def float16_accumulation(stmt: Stmt, facts: Facts) -> Iterator[Stmt]:
    match stmt:
        case Store(value=Binary("add" | "mul") as total) if total.dtype in ("float32", "float64") and _accumulates(
            stmt
        ):
            yield replace(stmt, value=total.astype("float16").astype(total.dtype))


FAULTS: tuple[Fault, ...] = (
    loop_one_short,
    dropped_guard,
    wrong_identity,
    swapped_indices,
    truncating_division,
    float16_accumulation,
)


@dataclass(frozen=True)
class Site:
    build: int
    """Which of the test's builds it is in."""
    number: int
    """Among that build's mutants of this kind."""
    description: str


@dataclass(frozen=True)
class Outcome:
    fault: str
    suite: str
    description: str
    caught: bool


def _mutants(plan: PrimFunc, fault: Fault) -> Iterator[tuple[Kernel, Stmt, Stmt]]:
    for kernel in kernels_of(plan):
        for stmt, facts in walk_with_facts(kernel.body, Facts.of(kernel)):
            yield from ((kernel, stmt, faulty) for faulty in fault(stmt, facts))


def _planted(plan: PrimFunc, kernel: Kernel, old: Stmt, new: Stmt) -> PrimFunc:
    def swap(stmt: Stmt) -> Stmt:
        return new if stmt is old else map_inner_stmts(stmt, swap)

    return map_kernels(plan, lambda each: replace(each, body=swap(each.body)) if each is kernel else each)


def _intercepting(see: Callable[[int, PrimFunc], PrimFunc]) -> Any:
    """Hands each build to `see` once its barriers are placed, while its accesses still have their axes."""
    for name, module in list(sys.modules.items()):
        if name.startswith("crosswarp_suites"):  # A suite keeps its builds for its next cases.
            for cached in (each for each in vars(module).values() if hasattr(each, "cache_clear")):
                cached.cache_clear()
    lower, builds = pipeline.lower, iter(range(1 << 30))

    def intercept(plan: PrimFunc, context: Context) -> PrimFunc:
        return see(next(builds), plan)

    def lower_through(
        func: PrimFunc, target: Any, options: Any, passes: tuple[Pass, ...] = pipeline.PASSES
    ) -> PrimFunc:
        if pipeline.LOOPS[0] in passes:
            at = passes.index(pipeline.LOOPS[0])
            passes = (*passes[:at], intercept, *passes[at:])
        return lower(func, target, options, passes)

    return mock.patch.object(pipeline, "lower", lower_through)


class Mutator:
    """A pytest plugin."""

    def __init__(self, seed: int) -> None:
        self._seed = seed
        self.outcomes: list[Outcome] = []

    @pytest.hookimpl(wrapper=True)
    def pytest_pyfunc_call(self, pyfuncitem: pytest.Function) -> Generator[None, object, object]:
        sites: dict[Fault, list[Site]] = {fault: [] for fault in FAULTS}

        def survey(build: int, plan: PrimFunc) -> PrimFunc:
            for fault, found in sites.items():
                for number, (kernel, old, new) in enumerate(_mutants(plan, fault)):
                    before, after = (str(stmt).partition("\n")[0][:160] for stmt in (old, new))
                    found.append(Site(build, number, f"{kernel.name}: `{before}` -> `{after}`"))
            return plan

        with _intercepting(survey):
            result = yield
        for fault, found in sites.items():
            if found:
                self._try(pyfuncitem, fault, Random(f"{self._seed}/{pyfuncitem.name}/{fault.__name__}").choice(found))
        return result

    def _try(self, test: pytest.Function, fault: Fault, site: Site) -> None:
        planted = []

        def plant(build: int, plan: PrimFunc) -> PrimFunc:
            if build != site.build:
                return plan
            planted.append(list(_mutants(plan, fault))[site.number])
            return _planted(plan, *planted[0])

        try:
            with _intercepting(plant):
                test.obj(**{name: test.funcargs[name] for name in inspect.signature(test.obj).parameters})
            caught = False
        except (AssertionError, cw.KernelFault):
            caught = True
        if not planted:
            raise SystemExit(f"{test.nodeid} did not build its kernels again, so no fault could be planted")
        kind, suite = fault.__name__.replace("_", " "), test.path.stem.removeprefix("test_")
        self.outcomes.append(Outcome(kind, suite, f"{test.nodeid}: {fault.__name__} in {site.description}", caught))


def _print_table(heading: str, outcomes: list[tuple[str, bool]]) -> None:
    planted, caught = Counter(name for name, _ in outcomes), Counter(name for name, was in outcomes if was)
    rows = [(name, count, caught[name]) for name, count in sorted(planted.items())]
    print(f"\n| {heading} | Planted | Caught |\n|---|---|---|")
    for name, count, found in [*rows, ("all", planted.total(), caught.total())]:
        print(f"| {name} | {count} | {found} ({found / count:.1%}) |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seed", type=int, default=0)
    own, for_pytest = parser.parse_known_args()
    mutator = Mutator(own.seed)
    status = pytest.main(["--targets=cuda", "--device-isolation=off", "-q", *for_pytest], plugins=[mutator])
    print(*(f"survivor: {each.description}" for each in mutator.outcomes if not each.caught), sep="\n")
    if status != pytest.ExitCode.OK or not mutator.outcomes:
        raise SystemExit("the tests must pass, and have kernels, for the count to mean anything")
    _print_table("Fault", [(each.fault, each.caught) for each in mutator.outcomes])
    _print_table("Suite", [(each.suite, each.caught) for each in mutator.outcomes])


if __name__ == "__main__":
    main()
