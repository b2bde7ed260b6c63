"""From a schedule or a hand-written function to a module."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from crosswarp.argument_types import checked
from crosswarp.backends.interface import backend_of
from crosswarp.build_cache import Builds, Lowered
from crosswarp.errors import ArgumentError, CompileError
from crosswarp.kernel.compiled import Code, CompiledKernel, from_tir
from crosswarp.passes import pipeline
from crosswarp.passes.infer_needs import infer_needs
from crosswarp.runtime.events import observers
from crosswarp.runtime.host_plan import HostPlan
from crosswarp.runtime.module import Module
from crosswarp.target.needs import Fit, Need, amounts, refuse_kernels, unmet, worst
from crosswarp.target.options import BuildOptions
from crosswarp.target.target import Target
from crosswarp.te.lower import schedule_to_tir
from crosswarp.te.schedule import Schedule
from crosswarp.tir.recursion import deep_recursion
from crosswarp.tir.stmt import Kernel, PrimFunc
from crosswarp.tir.visit import kernels_of


@checked
def build(
    s_or_func: Schedule | PrimFunc,
    args: Sequence[object] | None = None,
    target: str | Target | None = None,
    name: str = "main",
    options: BuildOptions | None = None,
) -> Module:
    """Compiles a schedule with its arguments, or a hand-written function. The default target is the current one."""
    chosen = Target.current() if target is None else Target(target)
    if chosen is None:
        raise ArgumentError("build needs a target, such as 'cuda' or dev.target")
    options = _checked(options)
    with deep_recursion():
        return _announced(_compile(_function(s_or_func, args, name), chosen, options))


def rebuilt_for(plan: HostPlan, target: Target) -> HostPlan:
    """The same function and schedule for other capabilities. No observer is told."""
    with deep_recursion():
        return _compile(plan.func, target, plan.options)


def _compile(func: PrimFunc, chosen: Target, options: BuildOptions) -> HostPlan:
    builds = Builds(func, chosen, options)
    lowered = builds.lowered(lambda target: _with_needs(_run_passes(func, target, options), target))
    _require(lowered, chosen)
    codes = builds.emitted(lambda target: _emit(lowered.plan, target, options))
    return _plan(func, lowered, codes, chosen, options)


@checked
def lower(
    s: Schedule | PrimFunc,
    args: Sequence[object] | None = None,
    name: str = "main",
    target: str | Target | None = None,
    options: BuildOptions | None = None,
) -> PrimFunc:
    """Printable TIR: the schedule's loops, or with a target the kernels after all its passes."""
    with deep_recursion():
        func = _function(s, args, name)
        return func if target is None else _run_passes(func, Target(target), _checked(options))


def _checked(options: object) -> BuildOptions:
    if options is None:
        return BuildOptions()
    if not isinstance(options, BuildOptions):
        raise ArgumentError(f"the options are a cw.BuildOptions, not {options!r}")
    return options


def _run_passes(func: PrimFunc, target: Target, options: BuildOptions) -> PrimFunc:
    return pipeline.lower(func, target, options, backend_of(target.kind).passes)


def _function(source: Schedule | PrimFunc, args: Sequence[object] | None, name: str) -> PrimFunc:
    if isinstance(source, PrimFunc):
        if args:
            raise ArgumentError(f"`{source.name}` has its own parameters, so give None for the arguments")
        return source if name == "main" else replace(source, name=name)
    if not isinstance(source, Schedule):
        raise ArgumentError(f"only a schedule or a function from tir.ir_builder can be lowered, not {source!r}")
    if not isinstance(args, list | tuple):
        raise ArgumentError(f"a schedule needs the list of its arguments, such as [A, B], not {args!r}")
    return schedule_to_tir(source, args, name)


def assemble(func: PrimFunc, plan: PrimFunc, target: Target, options: BuildOptions) -> Module:
    """The module for `plan`, which is `func` lowered for the target."""
    lowered = _with_needs(plan, target)
    _require(lowered, target)
    return _announced(_plan(func, lowered, _emit(plan, target, options), target, options))


def _with_needs(plan: PrimFunc, target: Target) -> Lowered:
    backend = backend_of(target.kind)

    def needs(kernel: Kernel) -> tuple[Need, ...]:
        relied_on = (
            Need(name) for name, meets in backend.faults.items() if meets(kernel) and target.capabilities[name]
        )
        return *infer_needs(kernel), *backend.needs(kernel), *relied_on

    return Lowered(plan, list(map(needs, kernels_of(plan))))


def _require(lowered: Lowered, target: Target) -> None:
    lacks = [worst(unmet(needs, target.capabilities, {})) for needs in lowered.needs]
    if any(lacks):
        names = (kernel.name for kernel in kernels_of(lowered.plan))
        refuse_kernels(list(map(Fit, names, map(amounts, lowered.needs), lacks)), f"target `{target}`")


def _emit(plan: PrimFunc, target: Target, options: BuildOptions) -> list[Code]:
    return [backend_of(target.kind).emit(kernel, target, options) for kernel in kernels_of(plan)]


def _plan(func: PrimFunc, lowered: Lowered, codes: Sequence[Code], target: Target, options: BuildOptions) -> HostPlan:
    parts = zip(kernels_of(lowered.plan), codes, lowered.needs, strict=True)
    kernels = [_after_hooks(from_tir(*each, target, options)) for each in parts]
    return HostPlan(func, lowered.plan, kernels, target, options)


def _announced(plan: HostPlan) -> Module:
    module = Module(plan)
    for observer in observers:
        observer.built(module)
    return module


def _hook(name: str, hook: Callable[[str], object], source: str, *wanted: type) -> Any:
    result = hook(source)
    if not isinstance(result, wanted):
        raise ArgumentError(f"BuildOptions.{name} must return {wanted[0].__name__}, not {type(result).__name__}")
    return result


def _after_hooks(kernel: CompiledKernel) -> CompiledKernel:
    code, options = kernel.code, kernel.options
    if options.postprocess is not None:
        source = _hook("postprocess", options.postprocess, code.source, str)
        if source != code.source and code.binary is not None and options.compile is None:
            raise CompileError(
                f"`postprocess` changed the source of `{kernel.name}`, but {kernel.target.kind} loads a binary, not "
                "that text. Give `compile` as well; for SPIR-V, one that runs `spirv-as --target-env vulkan1.1`."
            )
        code = replace(code, source=source)
    if options.compile is not None:
        code = replace(code, binary=bytes(_hook("compile", options.compile, code.source, bytes, bytearray)))
    return replace(kernel, code=code)
