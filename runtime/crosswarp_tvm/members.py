"""What `install` gives to crosswarp's own objects, through `crosswarp.extension.extend`.

Subclasses would not do: a program is also handed objects that it did not make, such as a schedule's stages and the
`dev` fixture. Each member here is new, or takes more than before, so code written for crosswarp runs as it did.
"""

from operator import attrgetter
from typing import Any

import crosswarp as cw
from crosswarp import te, tir
from crosswarp.tir.ir_builder import BufferView
from crosswarp_tvm import devices, operators, targets
from crosswarp_tvm.arguments import Function, missing, renamed, with_whole_extents

_time_evaluator = cw.Module.time_evaluator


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
    te.Stage: {"split": with_whole_extents(te.Stage.split)},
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
}
