"""What `install` gives to crosswarp's own objects, through `crosswarp.extension.extend`.

Subclasses would not do: a program is also handed objects that it did not make, such as a schedule's stages and the
`dev` fixture. Each member here is new, or takes more than before, so code written for crosswarp runs as it did.
"""

import warnings
from operator import attrgetter
from typing import Any
from weakref import WeakKeyDictionary

import crosswarp as cw
from crosswarp import te, tir
from crosswarp.tir.ir_builder import BufferView
from crosswarp_tvm import devices, operators, targets
from crosswarp_tvm.arguments import Function, missing, renamed, with_whole_extents

_time_evaluator = cw.Module.time_evaluator
_bound: WeakKeyDictionary[te.Stage, dict[str, te.IterVar]] = WeakKeyDictionary()


def _aliases(**paths: str) -> dict[str, property]:
    return {name: property(attrgetter(path)) for name, path in paths.items()}


def _timer(module: cw.Module, name: str, dev: Any, number: int = 10, repeat: int = 1, min_repeat_ms: int = 0) -> Any:
    def measure(*args: object) -> Any:
        calls = number
        while True:
            timing = _time_evaluator(module, name, dev, calls, repeat)(*args)
            if timing.mean * calls * 1000 >= min_repeat_ms:
                return timing
            calls *= 2

    return measure if min_repeat_ms else _time_evaluator(module, name, dev, number, repeat)


def _function(module: cw.Module, name: str) -> cw.Module:
    if name != module.entry_name:
        raise cw.ArgumentError(f"this module has no function `{name}`; its entry is `{module.entry_name}`")
    return module


def _shape(view: BufferView) -> Any:
    if view.origin is not None:
        raise missing("`shape` for the operand of a tensor intrinsic")
    return view.buffer.shape


def _bind(stage: te.Stage, ivar: te.IterVar, thread_ivar: te.IterVar) -> None:
    """TVM lets a stage bind one thread axis twice, and then computes only where the two loops' positions are equal."""
    tag, taken = getattr(thread_ivar, "thread_tag", ""), _bound.setdefault(stage, {})
    if tag not in taken or tag == "vthread" or not any(leaf is ivar for leaf in stage.leaf_iter_vars):
        te.Stage.bind(stage, ivar, thread_ivar)
        taken[tag] = ivar
    elif taken[tag] is not ivar:
        warnings.warn(
            f"stage `{stage.name}` binds `{taken[tag].name}` to {tag} already, so each runs all of `{ivar.name}`",
            stacklevel=2,
        )


def _flat_index(store: tir.Store) -> Any:
    index, *others = store.indices or (tir.const(0),)
    for extent, other in zip(store.buffer.shape[1:], others, strict=False):
        index = index * extent + other
    return index


def _arithmetic(method: str, name: str, swapped: bool) -> Function:
    def apply(tensor: te.Tensor, other: Any) -> Any:
        if tensor.ndim == 0 and isinstance(other, tir.Expr | te.IterVar):  # In an expression, it is its element.
            return getattr(tensor(), method)(other)
        return operators.TOP[name](*((other, tensor) if swapped else (tensor, other)))

    return apply


MEMBERS: dict[type, dict[str, Any]] = {
    cw.Device: {
        "exist": property(lambda dev: True),
        "compute_version": property(devices.compute_version),
        **_aliases(
            device_id="target.device_index",
            device_name="name",
            warp_size="capabilities.thread_warp_size",
            max_threads_per_block="capabilities.max_threads_per_block",
            max_shared_memory_per_block="capabilities.max_shared_memory_per_block",
        ),
    },
    cw.nd.NDArray: {"copyto": devices.copyto, **_aliases(asnumpy="numpy", ctx="device", context="device")},
    cw.Module: {
        "imported_modules": property(lambda module: [module]),
        "__getitem__": _function,
        "get_function": _function,
        "entry_func": property(lambda module: module),
        "time_evaluator": renamed(_timer, "self func_name ctx"),
    },
    cw.Target: {
        "__init__": targets.init_without_model,
        "attrs": property(targets.attrs),
        **_aliases(
            target_name="kind.name",
            max_num_threads="capabilities.max_threads_per_block",
            thread_warp_size="capabilities.thread_warp_size",
        ),
    },
    te.Stage: {"split": with_whole_extents(te.Stage.split), "bind": _bind},
    te.Schedule: {"normalize": lambda schedule: schedule},
    te.Tensor: {
        "astype": operators.TOP["cast"],
        "__neg__": operators.TOP["negative"],
        **{
            f"__{side}{sign}__": _arithmetic(f"__{side}{sign}__", name, swapped=bool(side))
            for sign, name in {"add": "add", "sub": "subtract", "mul": "multiply", "truediv": "divide"}.items()
            for side in ("", "r")
        },
    },
    BufferView: {"shape": property(_shape)},
    tir.Seq: {"__getitem__": lambda sequence, position: sequence.stmts[position], **_aliases(seq="stmts")},
    tir.If: _aliases(then_case="then", else_case="otherwise"),
    tir.Store: {"index": property(_flat_index)},
    tir.Pragma: _aliases(bounds="value"),
}
