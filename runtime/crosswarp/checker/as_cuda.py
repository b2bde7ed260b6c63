"""Write a function as CUDA for the engine, with the barriers and threads that its own target would give it."""

from crosswarp.codegen.emitter import Emitter
from crosswarp.errors import ArgumentError, DeviceError
from crosswarp.kernel.compiled import Code, from_tir
from crosswarp.passes import pipeline
from crosswarp.passes.pipeline import LEGALIZATION
from crosswarp.runtime.host_plan import HostPlan
from crosswarp.target.needs import Need
from crosswarp.target.options import BuildOptions
from crosswarp.target.registry import backends
from crosswarp.target.target import Target
from crosswarp.tir.recursion import deep_recursion
from crosswarp.tir.stmt import Barrier, Kernel, PrimFunc
from crosswarp.tir.visit import kernels_of, walk_stmts

_FIRST_LEGALIZATION = pipeline.PASSES.index(LEGALIZATION[0])


def lower_for_check(func: PrimFunc, target: Target, options: BuildOptions) -> PrimFunc:
    """The plan with the target's own barriers and threads, before anything is spelled in its language."""
    with deep_recursion():
        return pipeline.lower(func, target, options, pipeline.PASSES[:_FIRST_LEGALIZATION])


def as_cuda(plan: PrimFunc, target: Target, options: BuildOptions) -> HostPlan:
    """From what `lower_for_check` gave, or a change of it."""
    is_cuda = target.kind.language.name == "cuda"
    cuda = target if is_cuda else _cuda_target()
    # The checker lies below the back ends, so it asks the registry.
    emitter = backends(cuda.kind)[0].emitter
    emitter = emitter if is_cuda else _with_portable_barriers(emitter)
    postprocess = options.postprocess if is_cuda and options.postprocess else str
    with deep_recursion():
        plan = pipeline.lower(plan, cuda, options, pipeline.PASSES[_FIRST_LEGALIZATION:])
        kernels = [
            from_tir(each, Code(postprocess(emitter(each).source)), _needs(each), cuda, options)
            for each in kernels_of(plan)
        ]
    return HostPlan(plan, plan, kernels, cuda, options)


def _cuda_target() -> Target:
    try:
        return Target("cuda")
    except ArgumentError as error:
        raise DeviceError(f"the checker runs kernels as CUDA, so it needs that back end: {error}") from None


def _needs(kernel: Kernel) -> tuple[Need, ...]:
    is_cooperative = any(isinstance(each, Barrier) and each.scope == "global" for each in walk_stmts(kernel.body))
    return (Need("grid_barrier"),) * is_cooperative


def _with_portable_barriers(emitter: type[Emitter]) -> type[Emitter]:
    """Other languages promise less than CUDA does: a barrier orders global memory only if it says so."""

    def barrier(self: Emitter, barrier: Barrier) -> str:
        if barrier.fences_global or barrier.scope == "global":
            return emitter.barrier(self, barrier)
        return f'asm volatile("cw.bar.shared{".warp" * (barrier.scope == "warp")};")'

    return type(emitter.__name__, (emitter,), {"barrier": barrier})
