"""Which rounding a module's output is held to.

An API promises less than most devices do. A bound that allows all of that can be too wide to prove anything, so it is
used only for an output that needs it.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from crosswarp.conformance.interpreter import Interpreter
from crosswarp.conformance.interval import Array
from crosswarp.conformance.rounding import Rounding
from crosswarp.runtime.device import Device
from crosswarp.runtime.module import Module
from crosswarp.target.matrix_units import units_needed
from crosswarp.te.tensor import ScanOp, Tensor
from crosswarp.tir.buffer import Buffer
from crosswarp.tir.expr import Var


def rounding_for(
    module: Module, dev: Device, data: Mapping[Buffer | Var, Any], outputs: Mapping[Tensor, Array]
) -> Rounding:
    """`outputs` has what the module gave for each tensor of the definition, whose inputs are `data`."""
    strict, loose = usual(module, dev), allowed(module, dev)
    if strict == loose:
        return strict
    states = {tensor: values for tensor, values in outputs.items() if isinstance(tensor.op, ScanOp)}
    intervals = Interpreter(data, strict, states).intervals(list(outputs))
    for values, interval in zip(outputs.values(), intervals, strict=True):
        promised = strict.promised(interval, values.dtype)
        if not (promised.holds(values) | (np.isnan(values) & (np.isnan(promised.low) | promised.unbounded))).all():
            return loose
    return strict


def usual(module: Module, dev: Device) -> Rounding:
    """Results round to nearest, any divisor will do, and OpenCL's float16 keeps to IEEE 754."""
    rounding = Rounding.of(dev.target, module.plan.options.fast_math)
    if dev.target.kind.language.name == "opencl" and not rounding.fast_math:
        rounding = replace(rounding, flushing=rounding.flushing - {16}, careless=frozenset())
    return replace(rounding, either_way=frozenset(), any_divisor=True)


def allowed(module: Module, dev: Device) -> Rounding:
    """A shader is promised only the rounding and the denormals that it asks for."""
    rounding = Rounding.of(dev.target, module.plan.options.fast_math)
    units = units_needed(need for kernel in module.kernels for need in kernel.needs)
    rounding = replace(rounding, on_matrix_units=tuple(sorted({unit.dtype for unit in units if unit.total.is_float})))
    if dev.target.kind.language.name != "spirv":
        return replace(rounding, any_divisor=True)
    unpromised = [dev._driver.unpromised(kernel) for kernel in module.kernels]
    return replace(
        rounding,
        flushing=rounding.flushing.union(*(flushing for _, flushing in unpromised)),
        either_way=rounding.either_way.union(*(either_way for either_way, _ in unpromised)),
        unexpanded=any(kernel.lowered is None for kernel in module.kernels),
    )
