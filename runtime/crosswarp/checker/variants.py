"""The ways in which one module must be right: each width of subgroup, and for CUDA each architecture."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from crosswarp.checker import cuda_launch
from crosswarp.checker.as_cuda import as_cuda, lower_for_check
from crosswarp.checker.cuda_launch import WARP_SIZES
from crosswarp.checker.driver import EngineDriver, runs_as_spirv
from crosswarp.engine import cuda_c
from crosswarp.engine.cuda_c.command import HARDWARE_WIDTH
from crosswarp.engine.errors import NotCheckable
from crosswarp.errors import ArgumentError, CompileError, Error, UnsupportedError
from crosswarp.kernel.compiled import CompiledKernel, from_tir
from crosswarp.passes import pipeline
from crosswarp.runtime.host_plan import HostPlan
from crosswarp.runtime.plan import Plan
from crosswarp.target.registry import backends
from crosswarp.tir.evaluate import evaluate_size
from crosswarp.tir.recursion import deep_recursion
from crosswarp.tir.stmt import Barrier, Shuffle, Subgroup
from crosswarp.tir.visit import kernels_of, walk_stmts


def widths_of(plan: Plan) -> list[int]:
    """The target's own comes first, so that it is the one that findings name."""
    own, is_spirv = plan.target.capabilities.thread_warp_size, runs_as_spirv(plan.target)
    fixed = next(filter(None, (kernel.fixed_width for kernel in plan.kernels)), None)
    if not isinstance(plan, HostPlan):
        fixed = fixed if is_spirv else HARDWARE_WIDTH
    elif any(_is_for_one_warp(stmt) for stmt in walk_stmts(plan.func.body)):
        fixed = own
    elif not is_spirv or not _has_hooks(plan):
        fixed = None  # The compiler chose the width, and can choose again.
    first = own if own > 1 else HARDWARE_WIDTH
    widths = [fixed] if fixed else sorted({first, *WARP_SIZES}, key=lambda width: (width != first, width))
    return widths if is_spirv else list(dict.fromkeys(map(cuda_launch.emulated_width, widths)))


def _is_for_one_warp(stmt: object) -> bool:
    if isinstance(stmt, Subgroup):
        return stmt.width is None
    return isinstance(stmt, Shuffle) or (isinstance(stmt, Barrier) and stmt.scope == "warp")


def _has_hooks(plan: Plan) -> bool:
    return plan.options.postprocess is not None or plan.options.compile is not None


def plan_at(plan: Plan, width: int) -> Plan:
    """The module's own plan, unless the compiler would have given other code for this width."""
    if not isinstance(plan, HostPlan):
        return plan
    offered, options = plan.target.capabilities, plan.options
    target = plan.target.with_attrs(thread_warp_size=width)
    if not runs_as_spirv(target):
        if options.postprocess is not None and target.kind.language.name != "cuda":
            raise ArgumentError(
                f"the checker runs a {target.kind} module as CUDA, so it cannot see what postprocess did to the "
                f"source of `{plan.name}`; check a build without it"
            )
        return as_cuda(lower_for_check(plan.func, target, options), target, options)
    adapts = (offered.subgroup_barrier or offered.subgroup_shuffle) and not _has_hooks(plan)
    if not adapts or width == offered.thread_warp_size:
        return plan
    backend = backends(target.kind)[0]
    with deep_recursion():
        lowered = pipeline.lower(plan.func, target, options, backend.passes)
        kernels = [from_tir(k, backend.emit(k, target, options), (), target, options) for k in kernels_of(lowered)]
    return HostPlan(plan.func, lowered, kernels, target, options)


@dataclass
class Architectures:
    wanted: Sequence[int]
    """The first is the one that findings name."""
    left_out: dict[int, Error] = field(default_factory=dict)
    differ: bool = False

    def with_other_code(self, plan: Plan, width: int) -> Iterator[int]:
        """One for each code that the plan's kernels compile to."""
        codes: dict[tuple[bytes, ...], int] = {}
        depends = any(cuda_c.depends_on_architecture(kernel.source) for kernel in plan.kernels)
        for each in (each for each in self.wanted if each not in self.left_out):
            try:
                for kernel in plan.kernels:
                    _refuse_shared_memory(kernel, each)
                codes.setdefault(_code(plan, width, each) if depends else (), each)
            except (CompileError, NotCheckable, UnsupportedError) as error:
                self.leave_out(each, error)
        self.differ |= len(codes) > 1
        return iter(codes.values())

    def leave_out(self, architecture: int, error: Error) -> None:
        """Once there is none left, raises the error of the first for which the kernel builds, or else of the first."""
        self.left_out[architecture] = error
        if len(self.left_out) == len(self.wanted):
            raise min((self.left_out[each] for each in self.wanted), key=lambda each: isinstance(each, CompileError))


def _code(plan: Plan, width: int, architecture: int) -> tuple[bytes, ...]:
    driver = EngineDriver(width=width, architecture=architecture)
    sources = [driver.translated(kernel) for kernel in plan.kernels]
    return tuple(re.sub(rb"(?m)^\.(target|version) .*", b"", source.binary) for source in sources)


def _refuse_shared_memory(kernel: CompiledKernel, architecture: int) -> None:
    name, most = "max_shared_memory_per_block", cuda_launch.most_shared_bytes(architecture)
    for need in kernel.needs:
        if need.capability == name and need.amount is not None and (wanted := evaluate_size(need.amount, {})) > most:
            message = f"kernel `{kernel.name}` needs {wanted} bytes of shared memory, but sm_{architecture} has {most}"
            raise UnsupportedError(name, message)
