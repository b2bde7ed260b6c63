"""A module with its reference and its definition, ready to be run and judged on any data of one set of shapes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from crosswarp.conformance.call import host_array
from crosswarp.conformance.floats import is_float
from crosswarp.conformance.interpreter import Interpreter
from crosswarp.conformance.interval import Array, Interval, wider
from crosswarp.conformance.promises import rounding_for
from crosswarp.conformance.reading import PLAIN, Reading, Unrounded
from crosswarp.conformance.rounding import Rounding
from crosswarp.conformance.verdict import from_own_state
from crosswarp.errors import ArgumentError
from crosswarp.runtime.device import Device
from crosswarp.runtime.module import Module
from crosswarp.te.tensor import ScanOp, Tensor, producers_first
from crosswarp.tir.buffer import Buffer
from crosswarp.tir.expr import Var

Parameter = Buffer | Var
Inputs = dict[Parameter, Any]
Outputs = dict[Buffer, Array]


def expected_of(outputs: Sequence[Buffer], reference: Callable[..., Any], inputs: Inputs) -> Outputs:
    if not outputs:
        raise ArgumentError("the module writes none of its parameters, so there is nothing to compare")
    if not callable(reference):
        raise ArgumentError(f"the reference must be a function of the inputs, not {type(reference).__name__}")
    with np.errstate(all="ignore"):
        result = reference(*(value.astype(wider(value.dtype)) for value in inputs.values()))
    arrays = [np.asarray(host_array(each)) for each in (result if isinstance(result, tuple | list) else [result])]
    if len(arrays) != len(outputs) or not all(array.dtype.kind in "biu" or is_float(array.dtype) for array in arrays):
        names = ", ".join(param.name for param in outputs)
        raise ArgumentError(f"the reference must give one array of numbers for each output: {names}")
    return {
        param: array.astype(wider(param.dtype.numpy)) if param.dtype.is_float else array
        for param, array in zip(outputs, arrays, strict=True)
    }


@dataclass(frozen=True)
class Trial:
    module: Module
    dev: Device
    reference: Callable[..., Any]
    shapes: Mapping[Buffer, tuple[int, ...]]
    """Of the outputs."""
    twins: Mapping[Parameter, Parameter]
    """The definition's tensor or variable for each parameter."""
    bounded: Mapping[Buffer, Tensor]
    """The twins of the outputs that have a bound."""
    sizes: Mapping[Var, Any]
    rounding: Rounding

    def _data(self, inputs: Inputs) -> Inputs:
        return dict([*((self.twins[param], value) for param, value in inputs.items()), *self.sizes.items()])

    def for_outputs(self, inputs: Inputs, actual: Outputs) -> "Trial":
        """With the rounding that these outputs are held to."""
        if not self.bounded:
            return self
        outputs = {tensor: actual[param] for param, tensor in self.bounded.items()}
        with np.errstate(all="ignore"):
            return replace(self, rounding=rounding_for(self.module, self.dev, self._data(inputs), outputs))

    def evaluate(
        self, tensors: Sequence[Tensor], inputs: Inputs, states: Outputs, reading: Reading = PLAIN
    ) -> list[Interval]:
        """Any tensors of the definition. A scan that is an output takes each step from `states`."""
        if not tensors:
            return []
        scans = {tensor: states[param] for param, tensor in self.bounded.items() if isinstance(tensor.op, ScanOp)}
        rounding = Unrounded(self.rounding.language) if reading.way == "ideal" else self.rounding
        # A tensor in a scan's cell has a value only once the scan has.
        ops = producers_first(tensor.op for tensor in self.bounded.values())
        first = [output for op in ops if isinstance(op, ScanOp) for output in op.outputs if output not in tensors]
        results = Interpreter(self._data(inputs), rounding, scans, reading).intervals([*first, *tensors])[len(first) :]
        return [rounding.promised(result, each.dtype.numpy) for each, result in zip(tensors, results, strict=True)]

    def intervals(self, inputs: Inputs, states: Outputs, reading: Reading = PLAIN) -> dict[Buffer, Interval]:
        return dict(zip(self.bounded, self.evaluate([*self.bounded.values()], inputs, states, reading), strict=True))

    def following(self, inputs: Inputs, expected: Outputs, intervals: Mapping[Buffer, Interval]) -> Outputs:
        """The reference, but with each step of a scan taken from the states that gave these intervals."""
        if not any(isinstance(tensor.op, ScanOp) for tensor in self.bounded.values()):
            return expected
        steps = self.intervals(inputs, expected)
        return expected | {param: from_own_state(expected[param], steps[param], intervals[param]) for param in steps}
