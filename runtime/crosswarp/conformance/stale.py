"""What to fill outputs with, to see whether a kernel's result depends on what they held before its launch."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from crosswarp.conformance.floats import finfo, is_float
from crosswarp.conformance.interval import Array
from crosswarp.runtime.host_plan import HostPlan
from crosswarp.runtime.module import Module
from crosswarp.te.tensor import ExternOp, PlaceholderOp, Tensor
from crosswarp.tir.accesses import buffers_read
from crosswarp.tir.buffer import Buffer
from crosswarp.tir.stmt import PrimFunc

Fill = Callable[[np.dtype[Any]], Array]
"""Gives values that are repeated over an output."""

NOTE = (
    "This was a further launch on the same inputs, with each output first filled with {}. The first launch was right, "
    "so the kernel reads an output before writing it, or its result changes from launch to launch."
)


def _extremes(dtype: np.dtype[Any]) -> Array:
    """The largest, the least and zero. Of integers, the first two differ in every bit."""
    if dtype.kind == "b":
        return np.array([True, False, False])
    info = finfo(dtype) if is_float(dtype) else np.iinfo(dtype)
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


def fills_at(module: Module, positions: Sequence[int]) -> Mapping[str, Fill]:
    """For the outputs at these positions among the parameters."""
    params = module.plan.func.params if isinstance(module.plan, HostPlan) else ()
    outputs = [each for position, each in enumerate(params) if position in positions and isinstance(each, Buffer)]
    return fills(module, outputs) if positions else {}


@lru_cache(16)
def _storages_read(lowered: PrimFunc) -> set[Buffer]:
    return {buffer.storage for buffer in buffers_read(lowered.body)}


def fills(module: Module, outputs: Iterable[Buffer]) -> Mapping[str, Fill]:
    """One for each further launch. The sentinel is not enough: `fmaxf` drops a NaN, and so does any comparison."""
    if not (isinstance(plan := module.plan, HostPlan) and is_as_compiled(module)):
        return _EACH
    read = _storages_read(plan.lowered)
    places = dict(zip(plan.func.params, plan.lowered.params, strict=True))
    suspects = [output for output in outputs if places[output] in read]
    if not suspects:
        return {}
    # The compiler treats all elements of a computed tensor alike, so one launch can try every value.
    computed = (isinstance(each, Tensor) and not isinstance(each.op, ExternOp | PlaceholderOp) for each in suspects)
    return _MIXED if all(computed) else _EACH
