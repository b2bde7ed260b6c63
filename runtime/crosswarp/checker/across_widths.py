"""Check a module at each width of subgroup that it must be right for."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from crosswarp.checker import spirv_driver
from crosswarp.checker.as_cuda import AsCuda, CheckedRun, lower_for_check
from crosswarp.checker.copies import Arguments
from crosswarp.checker.program import HARDWARE_WARP_SIZE, WARP_SIZES, emulated_width
from crosswarp.checker.spirv_driver import SEEDS, SpirvDriver
from crosswarp.checker.width_dependence import Outputs, WidthDependence
from crosswarp.engine.findings import TRUNCATED, Finding
from crosswarp.engine.launch import WIDTHS, Source
from crosswarp.errors import ArgumentError, KernelFault
from crosswarp.kernel.compiled import from_tir
from crosswarp.passes import pipeline
from crosswarp.runtime.array import NDArray
from crosswarp.runtime.device import Device
from crosswarp.runtime.host_plan import HostPlan
from crosswarp.runtime.module import Module
from crosswarp.runtime.plan import Plan
from crosswarp.runtime.single_launch import SingleLaunch
from crosswarp.spirv.grammar import Op
from crosswarp.spirv.instructions import decode
from crosswarp.target.registry import backends
from crosswarp.tir.recursion import deep_recursion
from crosswarp.tir.stmt import Barrier, Shuffle
from crosswarp.tir.visit import kernels_of, walk_stmts


@dataclass(frozen=True)
class CheckResult:
    """The verdict of `cw.check`. It is true only with no findings, and its `str()` is a report."""

    name: str
    findings: tuple[Finding, ...]
    warp_sizes: tuple[int, ...]
    """The widths that the verdict holds for. Those that give the same kernels share one run."""
    sources: Mapping[tuple[str, int], str]
    """The text whose lines a finding cites, by its `kernel` and `warp_size`."""
    truncated: bool = False
    """Whether a launch had faults at more than 256 places. It was ended there, so `findings` lacks the rest."""

    def __bool__(self) -> bool:
        return not self.findings

    def __str__(self) -> str:
        count = f"{len(self.findings) or 'no'} finding{'s' * (len(self.findings) != 1)}"
        widths = f"warp width{'s' * (len(self.warp_sizes) > 1)} {', '.join(map(str, self.warp_sizes))}"
        heading = f"{count} in `{self.name}` at {widths}" + f"; {TRUNCATED}" * self.truncated
        return "\n\n".join([heading, *map(str, self.findings)])

    __repr__ = __str__


def check(module: Module, *args: object, warp_size: int | None = None, alias: bool = False) -> CheckResult:
    """Runs the module in the checker, on copies of these NumPy arrays and numbers, at the warp widths 4 to 64.

    A kernel that fixes its width is checked at that alone, unless `warp_size` names another. With `alias`, arrays that
    share memory do so in the check too.
    """
    if not isinstance(module, Module):
        raise ArgumentError(f"check takes a module from cw.build or Kernel.bind, not {type(module).__name__}")
    plan, is_spirv = module.plan, spirv_driver.takes(module.target)
    allowed = WIDTHS if is_spirv else WARP_SIZES
    if warp_size is not None and (not isinstance(warp_size, int | np.integer) or warp_size not in allowed):
        raise ArgumentError(f"warp_size must be one of {', '.join(map(str, allowed))}, not {warp_size!r}")
    if isinstance(plan, SingleLaunch):
        # A launch of its own, so that the user's `__device__` variables stay as they are.
        plan, resolved = SingleLaunch(plan.kernel).resolve(args)
        args = tuple(resolved)
    widths = _widths(plan) if warp_size is None else [int(warp_size)]
    arguments, seen = Arguments(plan.parameters, args, bool(alias)), _Seen()
    (_check_spirv if is_spirv else _check_as_cuda)(plan, arguments, widths, seen)
    ran_at = sorted(set(widths if is_spirv else map(emulated_width, widths)))
    return CheckResult(module.entry_name, tuple(seen.findings.values()), tuple(ran_at), seen.sources, seen.truncated)


@dataclass
class _Seen:
    findings: dict[object, Finding] = field(default_factory=dict)
    sources: dict[tuple[str, int], str] = field(default_factory=dict)
    truncated: bool = False

    def add(self, findings: Iterable[Finding], is_same_code: bool = True) -> None:
        """A fault that shows at several widths is kept for the first. Lines move where the code is lowered again."""
        for finding in findings:
            places = sorted((each.action, each.text, (each.line or 0) * is_same_code) for each in finding.steps)
            self.findings.setdefault((finding.kind, finding.kernel, finding.buffer, *places), finding)


def _widths(plan: Plan) -> list[int]:
    """The target's own comes first, so that it is the one that findings name."""
    own = plan.target.capabilities.thread_warp_size
    fixed = next(filter(None, (kernel.fixed_width for kernel in plan.kernels)), None)
    if not isinstance(plan, HostPlan):
        fixed = fixed if spirv_driver.takes(plan.target) else HARDWARE_WARP_SIZE
    elif any(_is_for_one_warp(stmt) for stmt in walk_stmts(plan.func.body)):
        fixed = own
    elif not spirv_driver.takes(plan.target) or not _has_hooks(plan):
        fixed = None  # The compiler chose the width, and can choose again.
    first = own if own > 1 else HARDWARE_WARP_SIZE
    return [fixed] if fixed else sorted({first, *WARP_SIZES}, key=lambda width: (width != first, width))


def _is_for_one_warp(stmt: object) -> bool:
    return isinstance(stmt, Shuffle) or (isinstance(stmt, Barrier) and stmt.scope == "warp")


def _has_hooks(plan: Plan) -> bool:
    return plan.options.postprocess is not None or plan.options.compile is not None


def _check_as_cuda(plan: Plan, arguments: Arguments, widths: Sequence[int], seen: _Seen) -> None:
    if plan.options.postprocess is not None and plan.target.kind.language.name != "cuda":
        raise ArgumentError(
            f"the checker runs a {plan.target.kind} module as CUDA, so it cannot see what postprocess did to the "
            f"source of `{plan.name}`; check a build without it"
        )
    fingerprints = set()
    for width in widths:
        target = plan.target.with_attrs(thread_warp_size=width)
        if isinstance(plan, HostPlan):
            as_cuda = AsCuda(lower_for_check(plan.func, target, plan.options), target, plan.options)
            if as_cuda.fingerprint in fingerprints:
                continue
            fingerprints.add(as_cuda.fingerprint)
            run: CheckedRun = as_cuda
            seen.sources |= {(each.name, each.warp_size): each.source for each in as_cuda.programs.values()}
        else:
            run, seen.sources[plan.name, width] = CheckedRun(plan, target), plan.kernels[0].source
        seen.add(run.findings(arguments), not isinstance(plan, HostPlan))
        seen.truncated |= run.truncated


def _check_spirv(module_plan: Plan, arguments: Arguments, widths: Sequence[int], seen: _Seen) -> None:
    dependence: WidthDependence | None = None
    for_any_width = set()
    for width, plan in _plans(module_plan, widths):
        code = tuple((kernel.code, kernel.block, str(kernel.grid)) for kernel in plan.kernels)
        if code in for_any_width:
            continue
        orders: list[Outputs] = []
        for seed in SEEDS:
            driver = SpirvDriver(width=width, seed=seed)
            try:
                arrays = _run(plan, arguments, driver)
            except KernelFault as fault:
                seen.add(fault.findings, plan is module_plan and not any(each.fixed_width for each in plan.kernels))
                seen.truncated |= fault._note == TRUNCATED
                break
            orders += [_outputs(arrays)] if driver.uses_width and widths[1:] else []
        seen.sources |= {(kernel.name, at): kernel.source for kernel, at in driver.widths.items()}
        if not driver.uses_width:
            for_any_width.add(code)
        elif orders and not seen.findings:
            again = partial(_run_again, plan, arguments, width)
            name = plan.kernels[-1].name
            dependence = dependence or WidthDependence(
                name, arguments, _float_bits(map(driver.load, driver.widths)), again
            )
            dependence.add(width, orders)
    if dependence and not seen.findings:
        seen.add(dependence.findings())
        for each in seen.findings.values():
            seen.sources.setdefault((each.kernel, each.warp_size), module_plan.kernels[-1].source)


def _plans(plan: Plan, widths: Sequence[int]) -> Iterator[tuple[int, Plan]]:
    """The module's own plan, but for a width that the compiler would have given other code."""
    offered = plan.target.capabilities
    adapts = (offered.subgroup_barrier or offered.subgroup_shuffle) and not _has_hooks(plan)
    for width in widths:
        if not (isinstance(plan, HostPlan) and adapts) or width == offered.thread_warp_size:
            yield width, plan
            continue
        target, options = plan.target.with_attrs(thread_warp_size=width), plan.options
        backend = backends(target.kind)[0]
        with deep_recursion():
            lowered = pipeline.lower(plan.func, target, options, backend.passes)
            kernels = [from_tir(k, backend.emit(k, target, options), (), target, options) for k in kernels_of(lowered)]
        yield width, HostPlan(plan.func, lowered, kernels, target, options)


def _run(plan: Plan, arguments: Arguments, driver: SpirvDriver, changed: Outputs | None = None) -> list[object]:
    dev = Device("checker", plan.target, driver)
    args = arguments.on(dev, changed)
    (SingleLaunch(plan.kernel, device=dev) if isinstance(plan, SingleLaunch) else plan).record(args).run()
    return args


def _run_again(plan: Plan, arguments: Arguments, width: int, changed: Outputs) -> Outputs:
    return _outputs(_run(plan, arguments, SpirvDriver(width=width), changed))


def _outputs(args: Sequence[object]) -> Outputs:
    """Any array may be one, whatever `bind` was told."""
    return {position: arg.numpy() for position, arg in enumerate(args) if isinstance(arg, NDArray)}


def _float_bits(sources: Iterable[Source]) -> int:
    types = (each for source in sources for each in decode(source.binary) if each.opcode == Op.TypeFloat)
    return max(min((each.operands[1] for each in types), default=64), 16)
