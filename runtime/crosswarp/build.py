"""From a schedule or a hand-written function to a module."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from crosswarp import build_cache
from crosswarp.argument_types import checked
from crosswarp.backends.interface import backend_of
from crosswarp.build_cache import Compiled
from crosswarp.errors import ArgumentError, CompileError
from crosswarp.kernel.compiled import CompiledKernel, from_tir
from crosswarp.passes import pipeline
from crosswarp.passes.infer_needs import infer_needs
from crosswarp.runtime.events import observers
from crosswarp.runtime.host_plan import HostPlan
from crosswarp.runtime.module import Module
from crosswarp.target.needs import Need, require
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
        func = _function(s_or_func, args, name)
        compiled = build_cache.once(
            func, chosen, options, lambda: _emit_all(_run_passes(func, chosen, options), chosen, options)
        )
        return _module(func, compiled, chosen, options)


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
    return _module(func, _emit_all(plan, target, options), target, options)


def _emit_all(plan: PrimFunc, target: Target, options: BuildOptions) -> Compiled:
    return plan, [_emit(kernel, target, options) for kernel in kernels_of(plan)]


def _module(func: PrimFunc, compiled: Compiled, target: Target, options: BuildOptions) -> Module:
    plan, kernels = compiled
    module = Module(HostPlan(func, plan, [_after_hooks(kernel) for kernel in kernels], target, options))
    for observer in observers:
        observer.built(module)
    return module


def _hook(name: str, hook: Callable[[str], object], source: str, *wanted: type) -> Any:
    result = hook(source)
    if not isinstance(result, wanted):
        raise ArgumentError(f"BuildOptions.{name} must return {wanted[0].__name__}, not {type(result).__name__}")
    return result


def _emit(kernel: Kernel, target: Target, options: BuildOptions) -> CompiledKernel:
    backend = backend_of(target.kind)
    relied_on = (Need(name) for name, meets in backend.faults.items() if target.capabilities[name] and meets(kernel))
    needs = (*infer_needs(kernel), *backend.needs(kernel), *relied_on)
    require(needs, target.capabilities, f"kernel `{kernel.name}`", f"target `{target}`", {})
    return from_tir(kernel, backend.emit(kernel, target, options), needs, target, options)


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
