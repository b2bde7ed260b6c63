"""Draw a case, and run it on devices."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from random import Random
from typing import Any

from crosswarp.build import lower
from crosswarp.checker import check
from crosswarp.errors import KernelFault, ScheduleError, UnsupportedError
from crosswarp.fuzz.case import FEATURES, KINDS, WIDTHS, Case
from crosswarp.fuzz.computations import draw_computation
from crosswarp.fuzz.featured import draw_featured
from crosswarp.fuzz.kernel_case import KernelCase
from crosswarp.fuzz.kernels import draw_kernel
from crosswarp.fuzz.scans import draw_scan
from crosswarp.fuzz.schedules import draw_schedule
from crosswarp.runtime.device import device
from crosswarp.tir.bounds import Facts, inner_facts
from crosswarp.tir.expr import Scalar
from crosswarp.tir.stmt import For, Stmt

_MOST_WORK = 400_000
"""Nested stages that each recompute much of their input multiply, and would find nothing more in their hours."""


@dataclass(frozen=True)
class Outcome:
    target: str
    verdict: str
    """`passed`, `refused` as illegal, `unsupported` by the device, or what went wrong."""
    detail: str = ""

    @property
    def failed(self) -> bool:
        return self.verdict not in ("passed", "refused", "unsupported")


def kind_of(seed: int, number: int, kinds: Sequence[str] = tuple(KINDS)) -> str:
    return Random(f"kind {seed}/{number}").choices(kinds, [KINDS[kind] for kind in kinds])[0]


def draw(seed: int, number: int, kinds: Sequence[str] = tuple(KINDS)) -> Case:
    """The same case for the same arguments, whatever is drawn before it."""
    random, kind = Random(f"{seed}/{number}"), kind_of(seed, number, kinds)
    if kind in FEATURES:
        return draw_featured(random, kind)
    draw_case = {"te": _draw_te, "scan": _draw_scan, "IR": draw_kernel}[kind]
    while _work(case := draw_case(random)) > _MOST_WORK:
        pass
    return replace(case, warp_size=random.choice(WIDTHS), grid_barrier=random.random() < 0.75)


def _draw_te(random: Random) -> Case:
    return draw_schedule(random, draw_computation(random))


def _draw_scan(random: Random) -> Case:
    return draw_schedule(random, draw_scan(random))


def _work(case: Case) -> int:
    namespace: dict[str, Any] = {}
    exec(case.program(), namespace)
    try:
        func = lower(namespace["s"], namespace["args"])
    except Exception:  # The trial meets the same error, and reports it.
        return 0
    facts = Facts()
    for name, size in case.sizes.items():
        if isinstance(namespace[name], Scalar):
            facts = facts.assuming(namespace[name] == size)
    return _statements_run(func.body, facts)


def _statements_run(stmt: Stmt, facts: Facts) -> int:
    inside = sum(_statements_run(*inner) for inner in inner_facts(stmt, facts))
    return max(facts.bounds(stmt.extent)[1], 0) * inside if isinstance(stmt, For) else max(inside, 1)


def run(case: Case, targets: Sequence[str]) -> list[Outcome]:
    """Stops at the first failure. A case that runs nowhere in the emulator is given to the checker all the same."""
    outcomes: list[Outcome] = []
    emulated = [target for target in targets if device(target).emulated]
    namespace: dict[str, Any] = {}
    for target in targets:
        try:
            if namespace.get("args", ()) is not None:  # Lowered once, for all targets.
                exec(case.program(), namespace)
                namespace["s"], namespace["args"] = lower(namespace["s"], namespace["args"]), None
            exec(case.run_on(target_for(case, target)), namespace)
            if not emulated and target == targets[0] and case.kind not in FEATURES:  # Those name their own widths.
                arrays = (*namespace["inputs"], namespace["expected"])
                if findings := check(namespace["module"], *arrays, warp_size=case.warp_size).findings:
                    raise KernelFault(findings)
            outcomes.append(Outcome(target, "passed"))
        except ScheduleError as error:
            # A drawn schedule may break a rule. A drawn kernel breaks none, and no drawn program reads out of bounds.
            if isinstance(case, KernelCase) or "out of bounds" in str(error):
                return [*outcomes, Outcome(target, "wrongly refused", str(error))]
            outcomes.append(Outcome(target, "refused", str(error)))
        except UnsupportedError as error:
            outcomes.append(Outcome(target, "unsupported", error.capability))
        except Exception as error:
            return [*outcomes, Outcome(target, type(error).__name__, str(error))]
    return outcomes


def target_for(case: Case, target: str) -> str:
    """The emulator can take any warp width, and do without its grid barrier. A profile keeps its own."""
    if not device(target).emulated or "-profile=" in target:
        return target
    return f"{target} -thread_warp_size={case.warp_size}{'' if case.grid_barrier else ' -grid_barrier=0'}"
