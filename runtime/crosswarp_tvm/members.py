"""What `install` adds to crosswarp's own classes.

Subclasses would not do: a program is also handed objects that it did not make, such as a schedule's stages and the
`dev` fixture. Each member here is new, or takes more than before, so code written for crosswarp runs as it did.
"""

import re
from collections.abc import Mapping
from operator import attrgetter
from types import MappingProxyType
from typing import Any

import crosswarp as cw
from crosswarp import te
from crosswarp.tir.ir_builder import BufferView
from crosswarp.tir.operand import Operand
from crosswarp_tvm import devices, operators
from crosswarp_tvm.arguments import Function, missing, renamed, with_whole_extents

_target_init, _target_attrs = cw.Target.__init__, vars(cw.Target)["attrs"].func
_time_evaluator = cw.Module.time_evaluator


def _aliases(**paths: str) -> dict[str, property]:
    return {name: property(attrgetter(path)) for name, path in paths.items()}


def _init(target: cw.Target, text: Any, host: object = None) -> None:
    """The host's part of a function is run by Python, and `-model` only labels TVM's tuning logs."""
    _target_init(target, re.sub(r"\s-model=\S*", "", text) if isinstance(text, str) else text)


def _attrs(target: cw.Target) -> Mapping[str, Any]:
    """TVM tells storing a narrow type from computing in it. Our capabilities cover both."""
    own = _target_attrs(target)
    buffers = {"supports_8bit_buffer": own["int8"], "supports_16bit_buffer": own["int16"] or own["float16"]}
    return MappingProxyType({**own, **buffers})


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
        if tensor.ndim == 0 and isinstance(other, Operand):  # Inside an expression, it is its one element.
            return getattr(tensor(), method)(other)
        return operators.TOP[name](*((other, tensor) if swapped else (tensor, other)))

    return apply


MEMBERS: dict[type, dict[str, Any]] = {
    cw.Device: {
        "exist": True,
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
        "__init__": renamed(_init, "self target"),
        "attrs": property(_attrs),
        **_aliases(
            target_name="kind.name",
            max_num_threads="capabilities.max_threads_per_block",
            thread_warp_size="capabilities.thread_warp_size",
        ),
    },
    te.Stage: {"split": with_whole_extents(te.Stage.split)},
    te.Schedule: {"normalize": lambda schedule: schedule},
    te.Tensor: {
        "__array_ufunc__": None,  # Makes `np.float32(2) * tensor` come to us.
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
