"""Hold a module that has no definition to its reference: a kernel as people write it, which may work in place."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from crosswarp.conformance import stale
from crosswarp.conformance.call import Call
from crosswarp.conformance.comparison import Comparison, Mismatch, difference, publish
from crosswarp.conformance.estimate import Estimate, Estimator, Precision, Results
from crosswarp.conformance.evidence import Answers, Evidence, of_inputs, of_reference
from crosswarp.conformance.floats import finfo, is_float
from crosswarp.conformance.guarded import launch_guarded
from crosswarp.conformance.interval import Array
from crosswarp.errors import ArgumentError
from crosswarp.kernel.signature import Parameter
from crosswarp.runtime.device import Device
from crosswarp.runtime.module import Module

_COARSER = "If the kernel is meant to compute less precisely, say so with precision=."
_WORST = (
    "This device takes the worst case that its API allows, which an estimate knows nothing of. "
    "For a bound that does, give definition=."
)


class Ordinary:
    def __init__(
        self, module: Module, inputs: Sequence[Any], reference: Callable[..., Any], exact: bool, precision: object
    ) -> None:
        if not callable(reference):
            raise ArgumentError(f"the reference must be a function of the inputs, not {type(reference).__name__}")
        self._call, self._reference, self._exact = Call(module, inputs), reference, exact
        self._precision = None if precision is None else Precision.stated(precision)
        stated = self._call.stated(reference, self._call.widened())
        self._expected = _compared(stated)
        self._shapes = {param: self._expected.get(param, self._call.values.get(param, ...)).shape for param in stated}

    @cached_property
    def _estimates(self) -> Mapping[Parameter, Estimate]:
        call = self._call
        dtypes = {param: call.dtype_of(param) for param in self._expected}
        if self._exact or not (call.floats or any(map(is_float, dtypes.values()))):
            return {}
        arrays = [call.dtype_of(each).name for each in call.module.plan.parameters if each.role == "array"]
        return Estimator(
            lambda floats: _compared(call.stated(self._reference, floats)),
            call.widened(),
            self._expected,
            self._precision or Precision.usual(arrays),
        ).estimates(dtypes)

    def conform(self, dev: Device) -> list[Array]:
        __tracebackhide__ = True
        module, values = self._call.module, self._call.values
        params = module.plan.parameters
        actual = launch_guarded(module, dev, params, values, self._shapes)
        self._hold(actual, dev)
        fresh = [position for position, param in enumerate(params) if param in self._shapes and param not in values]
        for name, fill in stale.fills_at(module, fresh).items():
            again = launch_guarded(module, dev, params, values, self._shapes, fill)
            if any(again[param].tobytes() != actual[param].tobytes() for param in self._expected):
                self._hold(again, dev, stale.NOTE.format(name))
        for param, estimate in self._estimates.items():
            zeros = np.zeros_like(actual[param])
            if _rounded(self._expected[param], zeros.dtype).any() and not self._compare(param, zeros).wrong:
                raise ArgumentError(
                    f"the bound on `{param.name}` would accept all zeros, so this test proves nothing. "
                    f"It was estimated from the reference, {estimate.account}"
                )
        for param, expected in self._expected.items():
            publish(Evidence(param.name, expected.size, self._answers(param)))
        return list(actual.values())

    def accounts(self) -> list[str]:
        return [self._account(param) for param in self._estimates]

    def _account(self, param: Parameter) -> str:
        return f"The bound on `{param.name}` was estimated from the reference, {self._estimates[param].account}"

    def _hold(self, actual: Results, dev: Device, note: str = "") -> None:
        __tracebackhide__ = True
        for param in self._expected:
            publish(comparison := self._compare(param, actual[param]))
            if comparison.wrong:
                account = (
                    [self._account(param), _WORST if dev.target.worst_case else _COARSER]
                    if param in self._estimates
                    else []
                )
                raise Mismatch(comparison, note or "\n".join(account))

    def _compare(self, param: Parameter, actual: Array) -> Comparison:
        expected, name = self._expected[param], f"`{param.name}`"
        if (estimate := self._estimates.get(param)) is None:
            return Comparison(actual, _rounded(expected, actual.dtype), 0, name)
        with np.errstate(all="ignore"):
            bound = np.where(difference(actual, expected) < 0, estimate.below, estimate.above)
            if is_float(actual.dtype):
                # What may be past the type's range may overflow, or in 8 bits saturate.
                most, wide = float(finfo(actual.dtype).max), actual.astype(expected.dtype)
                at_end = abs(wide) >= most if actual.itemsize == 1 else np.isinf(wide)
                overflows = (abs(expected) + bound > most) & at_end & (np.sign(wide) == np.sign(expected))
                expected = np.where(overflows, wide, expected)
        return Comparison(actual, expected, np.where(np.isfinite(expected), bound, 0), name)

    def _answers(self, param: Parameter) -> Answers:
        values, estimate = self._call.values, self._estimates.get(param)
        read = {id(value): each.name for each, value in values.items() if each not in self._shapes}
        arrays = {read[id(each)]: each for each in values.values() if id(each) in read and _is_numeric(each)}
        rounded = _rounded(self._expected[param], self._call.dtype_of(param))
        answers = of_inputs(arrays) | of_reference(param.name, rounded)
        doubt = estimate and estimate.doubt and f"the bound on `{param.name}` {estimate.doubt}"
        is_idle = all(
            each in values and not self._compare(each, values[each]).wrong and values[each].size
            for each in self._expected
        )
        return answers | {"bound": doubt or None, "idle": "a kernel that did nothing would pass" if is_idle else None}


def _is_numeric(value: object) -> bool:
    return isinstance(value, np.ndarray) and (value.dtype.kind in "biu" or is_float(value.dtype))


def _compared(stated: Mapping[Parameter, Array | None]) -> dict[Parameter, Array]:
    return {param: each for param, each in stated.items() if each is not None}


def _rounded(expected: Array, dtype: np.dtype[Any]) -> Array:
    with np.errstate(all="ignore"):
        return expected.astype(dtype) if is_float(dtype) else expected
