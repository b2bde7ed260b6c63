"""What to fill outputs with, to see whether a kernel's result depends on what they held before its launch."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from crosswarp.conformance.interval import Array
from crosswarp.runtime.host_plan import HostPlan
from crosswarp.runtime.module import Module
from crosswarp.te.tensor import ExternOp, PlaceholderOp, Tensor
from crosswarp.tir.accesses import buffers_read
from crosswarp.tir.buffer import Buffer

Fill = Callable[[np.dtype[Any]], Array]
"""Gives values that are repeated over an output."""


def _extremes(dtype: np.dtype[Any]) -> Array:
    """The largest, the least and zero. Of integers, the first two differ in every bit."""
    if dtype.kind == "b":
        return np.array([True, False, False])
    info = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
    return np.array([info.max, info.min, 0], dtype)


_EACH: dict[str, Fill] = {
    "the largest number of its type": lambda dtype: _extremes(dtype)[:1],
    "the least number of its type": lambda dtype: _extremes(dtype)[1:2],
    "zeros": lambda dtype: _extremes(dtype)[2:],
}
_MIXED: dict[str, Fill] = {"the largest number of its type, the least and zero in turn": _extremes}


def is_as_compiled(module: Module) -> bool:
    """Whether its TIR says all that it does."""
    plan = module.plan
    return isinstance(plan, HostPlan) and not (plan.options.postprocess or plan.options.compile)


def fills(module: Module, outputs: Iterable[Buffer]) -> Mapping[str, Fill]:
    """One for each further launch. The sentinel is not enough: `fmaxf` drops a NaN, and so does any comparison."""
    if not (isinstance(plan := module.plan, HostPlan) and is_as_compiled(module)):
        return _EACH
    read = {buffer.storage for buffer in buffers_read(plan.lowered.body)}
    places = dict(zip(plan.func.params, plan.lowered.params, strict=True))
    suspects = [output for output in outputs if places[output] in read]
    if not suspects:
        return {}
    # The compiler treats all elements of a computed tensor alike, so one launch can try every value.
    computed = (isinstance(each, Tensor) and not isinstance(each.op, ExternOp | PlaceholderOp) for each in suspects)
    return _MIXED if all(computed) else _EACH
