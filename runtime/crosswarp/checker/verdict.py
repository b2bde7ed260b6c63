"""`cw.check`: run one call in each way in which it must be right, and gather the findings."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from crosswarp.checker import cuda_launch
from crosswarp.checker.copies import Arguments
from crosswarp.checker.driver import SEEDS, EngineDriver, print_output, runs_as_spirv
from crosswarp.checker.variants import Architectures, plan_at, widths_of
from crosswarp.checker.width_dependence import Outputs, WidthDependence, float_bits
from crosswarp.engine import allowances, cuda_c
from crosswarp.engine.findings import TRUNCATED, Allowance, Finding
from crosswarp.engine.launch import WIDTHS
from crosswarp.engine.ledger import Ledger, entries_in_force, listed_as_unused, tell
from crosswarp.errors import ArgumentError, KernelFault
from crosswarp.runtime.array import NDArray
from crosswarp.runtime.device import Device
from crosswarp.runtime.module import Module
from crosswarp.runtime.plan import Plan
from crosswarp.runtime.single_launch import SingleLaunch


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
    architectures: tuple[str, ...] = ()
    """For CUDA, those that the verdict holds for, such as `sm_80`. Those that give the same code share one run."""
    left_out: Mapping[str, str] = field(default_factory=dict)
    """Each architecture that was not checked, with the reason."""
    passed_over: tuple[str, ...] = ()
    """The headers that a `.cu` file includes, that are missing, and that its kernel was compiled without."""
    allowed: tuple[Finding, ...] = ()
    """The findings that an allowance covers. They are not among `findings`."""
    unused_allowances: tuple[Allowance, ...] = ()
    """Those that are about this kernel, and matched nothing."""

    def __bool__(self) -> bool:
        return not self.findings

    @property
    def _omissions(self) -> list[str]:
        lines = [f"not checked for {name}: {cuda_launch.gist(reason)}" for name, reason in self.left_out.items()]
        return lines + [f"compiled without the missing {', '.join(self.passed_over)}"] * bool(self.passed_over)

    def __str__(self) -> str:
        count = f"{len(self.findings) or 'no'} finding{'s' * (len(self.findings) != 1)}"
        count += f" and {len(self.allowed)} allowed" * bool(self.allowed)
        widths = f"warp width{'s' * (len(self.warp_sizes) > 1)} {', '.join(map(str, self.warp_sizes))}"
        heading = [f"{count} in `{self.name}` at {widths}" + f"; {TRUNCATED}" * self.truncated]
        heading += self._omissions
        shown = map(str, (*self.findings, *self.allowed))
        return "\n\n".join(["\n".join(heading), *shown, *listed_as_unused(self.unused_allowances)])

    __repr__ = __str__


def check(module: Module, *args: object, warp_size: int | None = None, alias: bool = False) -> CheckResult:
    """Runs the module in the checker, on copies of these NumPy arrays and numbers, at the warp widths 4 to 64.

    A kernel that fixes its width is checked at that alone, unless `warp_size` names another. With `alias`, arrays that
    share memory do so in the check too. CUDA is checked for sm_75, sm_80 and sm_90, unless its target has an `-arch`.
    """
    return check_on(EngineDriver, module, args, warp_size, alias)


def check_on(
    driver: Callable[..., EngineDriver], module: Module, args: Sequence[object], warp_size: int | None, alias: bool
) -> CheckResult:
    """`driver` makes the one for each run."""
    if not isinstance(module, Module):
        raise ArgumentError(f"check takes a module from cw.build or Kernel.bind, not {type(module).__name__}")
    plan, is_cuda = module.plan, module.target.kind.language.name == "cuda"
    allowed = WIDTHS if runs_as_spirv(module.target) else cuda_launch.WARP_SIZES
    if warp_size is not None and (not isinstance(warp_size, int | np.integer) or warp_size not in allowed):
        raise ArgumentError(f"warp_size must be one of {', '.join(map(str, allowed))}, not {warp_size!r}")
    architectures = Architectures(_architectures(plan) if is_cuda else ())
    if isinstance(plan, SingleLaunch):
        # A launch of its own, so that the user's `__device__` variables stay as they are.
        plan, resolved = SingleLaunch(plan.kernel).resolve(args)
        args = tuple(resolved)
    widths = widths_of(plan) if warp_size is None else [int(warp_size)]
    arguments = Arguments(plan.parameters, args, bool(alias), is_cuda and isinstance(plan, SingleLaunch))
    seen = _Check(plan, arguments, architectures, driver, compares=len(widths) > 1)
    for width in widths:
        seen.at_width(width)
    seen.compare_widths()
    left_out = {f"sm_{each}": str(error) for each, error in sorted(architectures.left_out.items())}
    return CheckResult(
        *(module.entry_name, tuple(seen.findings.values()), tuple(sorted(widths)), seen.sources, seen.truncated),
        architectures=tuple(name for each in sorted(architectures.wanted) if (name := f"sm_{each}") not in left_out),
        left_out=left_out,
        allowed=seen.ledger.allowed,
        unused_allowances=seen.ledger.unused,
        passed_over=tuple(name for kernel in plan.kernels if is_cuda for name in cuda_c.passed_over(kernel.source)),
    )


def _architectures(plan: Plan) -> list[int]:
    """The default comes first. PTX names its own."""
    target = plan.device.target if isinstance(plan, SingleLaunch) and plan.device else plan.target
    if any(cuda_c.is_ptx(kernel.source) for kernel in plan.kernels):
        return [cuda_launch.architecture_of_ptx(plan.kernels[0].source)]
    of_profile = target.profile and target.profile.arch
    if "arch" in target.attrs or of_profile:
        return [cuda_launch.architecture(target, of_profile)]
    return sorted(cuda_c.ARCHITECTURES, key=lambda each: each != cuda_c.DEFAULT_ARCHITECTURE)


class _Check:
    def __init__(
        self,
        plan: Plan,
        arguments: Arguments,
        architectures: Architectures,
        driver: Callable[..., EngineDriver],
        compares: bool,
    ) -> None:
        self._driver = driver
        self._plan, self._arguments, self._architectures, self._compares = plan, arguments, architectures, compares
        self.findings: dict[object, Finding] = {}
        self.sources: dict[tuple[str, int], str] = {}
        self.truncated, self.ledger = False, Ledger()
        self._dependence: dict[int | None, WidthDependence] = {}
        """By the architecture."""
        self._for_any_width: set[object] = set()
        self._has_run = False

    def at_width(self, width: int) -> None:
        plan = plan_at(self._plan, width)
        code = tuple((kernel.code, kernel.block, str(kernel.grid)) for kernel in plan.kernels)
        if code in self._for_any_width:
            return
        architectures = self._architectures.with_other_code(plan, width) if self._architectures.wanted else [None]
        uses_width = [self._in_each_order(plan, width, each) for each in architectures]
        if not any(uses_width):
            self._for_any_width.add(code)

    def _in_each_order(self, plan: Plan, width: int, architecture: int | None) -> bool:
        """Gives whether the kernels have a use for the width."""
        orders: list[Outputs] = []
        new_driver = partial(self._driver, width=width, architecture=architecture)
        for seed in SEEDS:
            driver = new_driver(seed=seed)
            driver.ledger = self.ledger
            driver.advises &= not self.findings
            if not self._has_run:
                driver.on_outcome, self._has_run = print_output, True
            try:
                arrays = run(plan, self._arguments, driver)
            except KernelFault as fault:
                name = f"sm_{architecture}" if self._architectures.differ else None
                is_same_code = plan is self._plan and not any(each.fixed_width for each in plan.kernels)
                self._add((replace(each, architecture=name) for each in fault.findings), is_same_code)
                self.truncated |= fault._note == TRUNCATED
                break
            orders += [_outputs(arrays)] if driver.uses_width and self._compares else []
        self.sources |= {(kernel.name, at): kernel.source for kernel, at in driver.widths.items()}
        if orders and not self.findings:
            if architecture not in self._dependence:
                bits = float_bits(driver.load(kernel).source for kernel in driver.widths)
                again = partial(_run_again, plan, self._arguments, new_driver)
                self._dependence[architecture] = WidthDependence(plan.kernels[-1].name, self._arguments, bits, again)
            self._dependence[architecture].add(width, orders)
        return driver.uses_width

    def compare_widths(self) -> None:
        for dependence in () if self.findings else self._dependence.values():
            self._add(self._standing(list(dependence.findings())))
        for each in (*self.findings.values(), *self.ledger.allowed):
            self.sources.setdefault((each.kernel, each.warp_size), self._plan.kernels[-1].source)

    def _standing(self, findings: Sequence[Finding]) -> list[Finding]:
        """Of those that no one launch has, and that the engine has therefore not judged."""
        kernel = self._plan.kernels[-1]
        rules = [rule for file, text in kernel.files.items() for rule in allowances.comments_in(file, text)]
        rules += [rule for rule in entries_in_force() if rule.names_kernel(kernel.name, kernel.files)]
        (judged, used), news = allowances.judge(rules, [(each, ()) for each in findings]), Ledger()
        news.add(judged, used=used)
        self.ledger.join(news)
        tell(news)
        return [each for each in judged if not each.allowance]

    def _add(self, findings: Iterable[Finding], is_same_code: bool = True) -> None:
        """A fault that shows in several runs is kept for the first. Lines move where the code is lowered again."""
        for finding in findings:
            places = sorted((each.action, each.text, (each.line or 0) * is_same_code) for each in finding.steps)
            self.findings.setdefault((finding.kind, finding.kernel, finding.buffer, *places), finding)


def run(plan: Plan, arguments: Arguments, driver: EngineDriver, changed: Outputs | None = None) -> list[object]:
    """Gives the arguments as the call has left them. A finding raises KernelFault."""
    dev = Device("checker", plan.target, driver)
    args = arguments.on(dev, changed)
    (SingleLaunch(plan.kernel, device=dev) if isinstance(plan, SingleLaunch) else plan).record(args).run()
    return args


def _run_again(plan: Plan, arguments: Arguments, new_driver: Callable[[], EngineDriver], changed: Outputs) -> Outputs:
    driver = new_driver()
    driver.advises = False
    return _outputs(run(plan, arguments, driver, changed))


def _outputs(args: Sequence[object]) -> Outputs:
    """Any array may be one, whatever `bind` was told."""
    return {position: arg.numpy() for position, arg in enumerate(args) if isinstance(arg, NDArray)}
