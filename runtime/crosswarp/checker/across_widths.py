"""Check a module of any target: lower it as that target would, print it as CUDA, and run that instrumented."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from crosswarp.checker import oclgrind
from crosswarp.checker.driver import EmulatedDriver
from crosswarp.checker.program import (
    HARDWARE_WARP_SIZE,
    WARP_SIZES,
    Program,
    cuda_emitter,
    cuda_target,
    emulated_width,
    program_of,
    with_portable_barriers,
)
from crosswarp.engine.findings import TRUNCATED, Finding
from crosswarp.errors import ArgumentError, KernelFault
from crosswarp.kernel.compiled import Code, CompiledKernel, from_tir
from crosswarp.kernel.signature import Parameter
from crosswarp.passes import pipeline
from crosswarp.passes.pipeline import LEGALIZATION
from crosswarp.runtime.array import NDArray, empty
from crosswarp.runtime.device import Device
from crosswarp.runtime.host_plan import HostPlan
from crosswarp.runtime.module import Module
from crosswarp.runtime.plan import Plan
from crosswarp.runtime.single_launch import SingleLaunch
from crosswarp.target.options import BuildOptions
from crosswarp.target.target import Target
from crosswarp.tir.dtype import DType
from crosswarp.tir.recursion import deep_recursion
from crosswarp.tir.stmt import Barrier, PrimFunc, Shuffle
from crosswarp.tir.visit import kernels_of, walk_stmts

_FIRST_LEGALIZATION = pipeline.PASSES.index(LEGALIZATION[0])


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
        where = "under Oclgrind" if self.warp_sizes == (1,) else f"at {widths}"
        heading = f"{count} in `{self.name}` {where}" + f"; {TRUNCATED}" * self.truncated
        return "\n\n".join([heading, *map(str, self.findings)])

    __repr__ = __str__


def check(module: Module, *args: object, warp_size: int | None = None) -> CheckResult:
    """Runs the module in the checker, on copies of these NumPy arrays and numbers, lowered for each warp width.

    A function with warp barriers of its own is checked at its target's width alone, unless `warp_size` names another.
    """
    if not isinstance(module, Module):
        raise ArgumentError(f"check takes a module from cw.build or Kernel.bind, not {type(module).__name__}")
    if warp_size is not None and (not isinstance(warp_size, int | np.integer) or warp_size not in WARP_SIZES):
        raise ArgumentError(f"warp_size must be one of {', '.join(map(str, WARP_SIZES))}, not {warp_size!r}")
    plan = module.plan
    if plan.options.postprocess is not None and module.target.kind.language.name != "cuda":
        raise ArgumentError(
            f"the checker runs CUDA, so it cannot see what postprocess did to the {module.target.kind} source of "
            f"`{module.entry_name}`; check a build without it"
        )
    if isinstance(plan, SingleLaunch):
        return _check_file(plan, args, HARDWARE_WARP_SIZE if warp_size is None else int(warp_size))
    assert isinstance(plan, HostPlan)
    widths = _widths(plan) if warp_size is None else [int(warp_size)]
    findings: dict[object, Finding] = {}
    sources: dict[tuple[str, int], str] = {}
    seen, truncated = set(), False
    for width in widths:
        target = module.target.with_attrs(thread_warp_size=width)
        as_cuda = AsCuda(lower_for_check(plan.func, target, plan.options), target, plan.options)
        if as_cuda.fingerprint in seen:
            continue
        seen.add(as_cuda.fingerprint)
        sources.update({(program.name, program.warp_size): program.source for program in as_cuda.programs.values()})
        for finding in as_cuda.findings(args):
            places = sorted((step.action, step.text) for step in finding.steps)
            findings.setdefault((finding.kind, finding.kernel, finding.buffer, *places), finding)
        truncated |= as_cuda.truncated
    ran_at = set(map(emulated_width, widths))
    return CheckResult(module.entry_name, tuple(findings.values()), tuple(sorted(ran_at)), sources, truncated)


def _check_file(launch: SingleLaunch, args: Sequence[object], width: int) -> CheckResult:
    name, target = launch.name, launch.target
    if target.kind.language.name == "cuda":
        # A launch of its own, so that the user's `__device__` variables stay as they are.
        run = _CheckedRun(SingleLaunch(launch.kernel), target.with_attrs(thread_warp_size=width))
        findings, truncated = run.findings(args), run.truncated
    elif target.kind.language.name == "opencl":
        # Oclgrind's own word that it has stopped is a finding.
        width, findings, truncated = 1, oclgrind.check(launch, _CheckedRun(launch, target).copies(args)), False
    else:
        raise ArgumentError(f"the checker reads CUDA and OpenCL files, but `{name}` is for {target.kind}")
    return CheckResult(name, findings, (width,), {(name, width): launch.kernel.source}, truncated)


def lower_for_check(func: PrimFunc, target: Target, options: BuildOptions) -> PrimFunc:
    """The plan with the target's own barriers and threads, before anything is spelled in its language."""
    with deep_recursion():
        return pipeline.lower(func, target, options, pipeline.PASSES[:_FIRST_LEGALIZATION])


def check_plan(plan: PrimFunc, target: Target, options: BuildOptions, args: Sequence[object]) -> tuple[Finding, ...]:
    """Checks what `lower_for_check` gave, or a change of it, at the target's warp width."""
    return AsCuda(plan, target, options).findings(args)


def _widths(plan: HostPlan) -> list[int]:
    """The target's own comes first, so that it is the one that findings name."""
    own = plan.target.capabilities.thread_warp_size
    for stmt in walk_stmts(plan.func.body):
        if isinstance(stmt, Shuffle) or (isinstance(stmt, Barrier) and stmt.scope == "warp"):
            return [own]
    return sorted(WARP_SIZES, key=lambda width: width != emulated_width(own))


class _CheckedRun(EmulatedDriver):
    """A device of its own for one plan, which checks every launch."""

    def __init__(self, plan: Plan, target: Target) -> None:
        super().__init__()
        self._plan, self._target = plan, target
        self.truncated = False

    @property
    def _is_checking(self) -> bool:
        return True

    def copies(self, args: Sequence[object]) -> list[object]:
        dev = Device("checker", self._target, self)
        params = self._plan.parameters
        return [*(_copy(arg, param, dev) for arg, param in zip(args, params, strict=False)), *args[len(params) :]]

    def findings(self, args: Sequence[object]) -> tuple[Finding, ...]:
        copies = self.copies(args)
        try:
            self._plan.record(copies).run()
        except KernelFault as fault:
            self.truncated = fault._note == TRUNCATED
            return fault.findings
        return ()


class AsCuda(_CheckedRun):
    """Runs a plan of any target, printed as CUDA."""

    def __init__(self, plan: PrimFunc, target: Target, options: BuildOptions) -> None:
        is_cuda, cuda = target.kind.language.name == "cuda", cuda_target()
        self.programs: dict[CompiledKernel, Program] = {}
        with deep_recursion():
            plan = pipeline.lower(plan, target if is_cuda else cuda, options, pipeline.PASSES[_FIRST_LEGALIZATION:])
            for kernel in kernels_of(plan):
                source = cuda_emitter(kernel).source
                if is_cuda and options.postprocess is not None:
                    source = options.postprocess(source)
                program = program_of(kernel, source, target.capabilities.thread_warp_size)
                compiled = from_tir(kernel, Code(source), (), cuda, options)
                self.programs[compiled] = program if is_cuda else with_portable_barriers(program, kernel)
        self.fingerprint = tuple(
            (program.instrumented_source, kernel.tir.warp_size, kernel.block, str(kernel.grid))
            for kernel, program in self.programs.items()
        )
        super().__init__(HostPlan(plan, plan, list(self.programs), cuda, options), cuda)

    def _program(self, kernel: CompiledKernel) -> Program:
        return self.programs[kernel]


def _copy(arg: object, param: Parameter, dev: Device) -> object:
    if param.role != "array":
        return arg
    if not isinstance(arg, np.ndarray | NDArray):
        raise ArgumentError(f"to check it, argument `{param.name}` must be a NumPy array, not {type(arg).__name__}")
    host = np.asarray(arg)
    lanes = param.dtype.lanes
    if lanes > 1 and host.shape[-1:] == (lanes,):
        return empty(host.shape[:-1], DType(host.dtype).with_lanes(lanes), dev).copyfrom(host)
    return empty(host.shape, host.dtype, dev).copyfrom(host)
