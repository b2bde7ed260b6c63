"""Check in the CUDA emulator: a `.cu` file, or a plan that is lowered as its target would and then printed as CUDA."""

from collections.abc import Sequence

from crosswarp.checker.copies import Arguments
from crosswarp.checker.driver import EmulatedDriver
from crosswarp.checker.program import Program, cuda_emitter, cuda_target, program_of, with_portable_barriers
from crosswarp.engine.findings import TRUNCATED, Finding
from crosswarp.errors import KernelFault
from crosswarp.kernel.compiled import Code, CompiledKernel, from_tir
from crosswarp.passes import pipeline
from crosswarp.passes.pipeline import LEGALIZATION
from crosswarp.runtime.device import Device
from crosswarp.runtime.host_plan import HostPlan
from crosswarp.runtime.plan import Plan
from crosswarp.runtime.single_launch import SingleLaunch
from crosswarp.target.options import BuildOptions
from crosswarp.target.target import Target
from crosswarp.tir.recursion import deep_recursion
from crosswarp.tir.stmt import PrimFunc
from crosswarp.tir.visit import kernels_of

_FIRST_LEGALIZATION = pipeline.PASSES.index(LEGALIZATION[0])


def lower_for_check(func: PrimFunc, target: Target, options: BuildOptions) -> PrimFunc:
    """The plan with the target's own barriers and threads, before anything is spelled in its language."""
    with deep_recursion():
        return pipeline.lower(func, target, options, pipeline.PASSES[:_FIRST_LEGALIZATION])


def check_plan(plan: PrimFunc, target: Target, options: BuildOptions, args: Sequence[object]) -> tuple[Finding, ...]:
    """Checks what `lower_for_check` gave, or a change of it, at the target's warp width."""
    run = AsCuda(plan, target, options)
    return run.findings(Arguments(run.plan.parameters, args))


class CheckedRun(EmulatedDriver):
    """A device of its own for one plan, which checks every launch."""

    def __init__(self, plan: Plan, target: Target) -> None:
        super().__init__()
        self.plan, self._target = plan, target
        self.truncated = False

    @property
    def _is_checking(self) -> bool:
        return True

    def findings(self, arguments: Arguments) -> tuple[Finding, ...]:
        dev = Device("checker", self._target, self)
        plan = SingleLaunch(self.plan.kernel, device=dev) if isinstance(self.plan, SingleLaunch) else self.plan
        try:
            plan.record(arguments.on(dev)).run()
        except KernelFault as fault:
            self.truncated = fault._note == TRUNCATED
            return fault.findings
        return ()


class AsCuda(CheckedRun):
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
