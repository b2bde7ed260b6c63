"""Assertions on what a module computes."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from crosswarp.errors import ArgumentError
from crosswarp.runtime.arguments import _checked_scalar
from crosswarp.runtime.device import Device
from crosswarp.runtime.module import Module
from crosswarp.te.tensor import PlaceholderOp, ScanOp, Tensor
from crosswarp.testing.comparison import Comparison, measure, publish
from crosswarp.testing.evidence import Evidence, of_inputs, of_reference
from crosswarp.testing.guarded import launch_guarded
from crosswarp.testing.interpreter import NO_DEFINITION, Interpreter, involves_floats
from crosswarp.testing.interval import Array, Interval, wider
from crosswarp.testing.rounding import Rounding, ulp
from crosswarp.testing.verdict import from_own_state, judge, rounded_to
from crosswarp.tir.buffer import Buffer
from crosswarp.tir.evaluate import evaluate_size
from crosswarp.tir.expr import Var
from crosswarp.tir.visit import buffers_written

Parameter = Buffer | Var


def assert_allclose(actual: ArrayLike, desired: ArrayLike, rtol: float = 1e-7, atol: float = 1e-7) -> None:
    """The shapes are equal, and `|actual - desired| <= atol + rtol * |desired|`. NaN equals NaN."""
    __tracebackhide__ = True
    got, wanted = np.asarray(actual), np.asarray(desired)
    if got.shape != wanted.shape:
        raise AssertionError(f"the output has shape {got.shape}, but its reference has {wanted.shape}")
    size = abs(wanted.astype(np.float64))
    Comparison(got, wanted, atol + rtol * np.where(np.isfinite(size), size, 0)).check()
    publish(Evidence("", of_reference("", wanted)))


def assert_conforms(
    module: Module,
    dev: Device,
    inputs: Sequence[Any],
    reference: Callable[..., Any],
    *,
    definition: Sequence[Tensor | Var] | None = None,
    exact: bool = False,
) -> list[Array]:
    """Runs the module and holds its outputs to `reference(*inputs)`, within what the device's API allows.

    `inputs` are NumPy arrays and numbers, for the parameters that the module does not write. The reference gets floats
    in a wider type, and gives an array for each output. The bound follows from the module's te definition. For a
    module that has none, `definition` lists te tensors that match its parameters, or `exact` asks for equality.
    Gives the outputs.
    """
    __tracebackhide__ = True
    if not isinstance(module, Module) or not isinstance(dev, Device):
        raise ArgumentError(
            f"assert_conforms takes a module from cw.build or Kernel.bind, then a device, not {module!r}, {dev!r}"
        )
    params = module._func.params
    written = {buffer.storage for buffer in buffers_written(module._func.body)}
    outputs = [param for param in params if isinstance(param, Buffer) and (param in written or _is_computed(param))]
    given = _checked_inputs(module, [param for param in params if param not in set(outputs)], inputs)
    twins = dict(zip(params, params if definition is None else _checked_definition(params, definition), strict=True))
    bounded = [] if exact else [param for param in outputs if _needs_bound(param, twins[param], params)]

    expected = _expected(outputs, reference, list(given.values()))
    actual = dict(
        zip(outputs, launch_guarded(module, dev, given, {p: e.shape for p, e in expected.items()}), strict=True)
    )

    intervals: dict[Buffer, Interval] = {}
    if bounded:
        data = _with_sizes({twins[param]: value for param, value in (*given.items(), *actual.items())})
        tensors = {param: twin for param in bounded if isinstance(twin := twins[param], Tensor)}
        for tensor in (twins[param] for param in outputs):
            del data[tensor]
        rounding = Rounding.of(dev.target, module._options.fast_math)

        def interpret(values: Mapping[Buffer, Array]) -> dict[Buffer, Interval]:
            states = {tensor: values[param] for param, tensor in tensors.items() if isinstance(tensor.op, ScanOp)}
            results = Interpreter(data, rounding, states).intervals(list(tensors.values()))
            return {p: rounding.promised(result, p.dtype.numpy) for p, result in zip(tensors, results, strict=True)}

        intervals = interpret(actual)
        if any(isinstance(tensor.op, ScanOp) for tensor in tensors.values()):
            for param, steps in interpret(expected).items():
                expected[param] = from_own_state(expected[param], steps, intervals[param])
    for param in outputs:
        judge(f"`{param.name}`", actual[param], expected[param], intervals.get(param))
    operands = of_inputs({param.name: value for param, value in given.items()})
    for param in outputs:
        wanted = rounded_to(expected[param], actual[param].dtype)
        publish(Evidence(param.name, operands | of_reference(param.name, wanted)))
    return list(actual.values())


def measure_ulp(
    dev: Device, operation: str, operands: Sequence[Array], actual: Array, exact: Array
) -> tuple[float, float]:
    """The worst error of one operation of the IR in ULP, and the device's limit. Both go into the report.

    `exact` is in a wider type. Results that are not finite do not count, nor do denormals where they may be flushed.
    """
    rounding, info = Rounding.of(dev.target), np.finfo(actual.dtype)
    counted = np.isfinite(actual) & (abs(exact) <= info.max)
    if info.bits in rounding.flushing:
        for values in (*operands, exact):
            counted &= (values == 0) | (abs(values) >= info.tiny)
        counted &= (actual != 0) | (abs(exact) >= 2 * info.tiny)
    if not counted.any():
        raise ArgumentError(f"no result of `{operation}` is an ordinary number, so there is nothing to measure")
    worst = float((abs(actual[counted] - exact[counted]) / ulp(exact[counted], actual.dtype)).max())
    limit = rounding.limit(operation, actual.dtype)
    measure(f"{operation} {actual.dtype}", worst, limit, "ULP")
    return worst, limit


def _is_computed(param: Parameter) -> bool:
    return isinstance(param, Tensor) and not isinstance(param.op, PlaceholderOp)


def _names(params: Sequence[Parameter]) -> str:
    return ", ".join(param.name for param in params)


def _checked_inputs(module: Module, params: Sequence[Parameter], inputs: Sequence[Any]) -> dict[Parameter, Any]:
    if not isinstance(inputs, list | tuple) or len(inputs) != len(params):
        raise ArgumentError(f"give a list with a value for each input of `{module.entry_name}`: {_names(params)}")
    given: dict[Parameter, Any] = {}
    for param, value in zip(params, inputs, strict=True):
        what = f"input `{param.name}` of `{module.entry_name}`"
        if isinstance(param, Var):
            given[param] = _checked_scalar(what, param, value)
        elif isinstance(value, np.ndarray | np.generic) and value.dtype == param.dtype.numpy:
            given[param] = np.asarray(value, order="C")
        else:
            found = value.dtype if isinstance(value, np.ndarray) else type(value).__name__
            raise ArgumentError(f"{what} must be a NumPy array of {param.dtype.element}, not {found}")
    return given


def _checked_definition(params: Sequence[Parameter], definition: Sequence[Tensor | Var]) -> Sequence[Parameter]:
    if not isinstance(definition, list | tuple) or len(definition) != len(params):
        raise ArgumentError(f"the definition must be a list with a te tensor or variable for each of {_names(params)}")
    for param, twin in zip(params, definition, strict=True):
        if not isinstance(twin, Tensor if isinstance(param, Buffer) else Var) or twin.dtype is not param.dtype:
            raise ArgumentError(f"the definition has `{twin!r}` where the module has `{param!r}`")
    return definition


def _needs_bound(param: Buffer, twin: Parameter, params: Sequence[Parameter]) -> bool:
    if isinstance(twin, Tensor) and _is_computed(twin):
        return involves_floats(twin)
    if any(each.dtype.is_float for each in params):
        raise ArgumentError(f"no te definition says how `{param.name}` is computed; {NO_DEFINITION}")
    return False


def _expected(outputs: Sequence[Buffer], reference: Callable[..., Any], inputs: Sequence[Any]) -> dict[Buffer, Array]:
    if not outputs:
        raise ArgumentError("the module writes none of its parameters, so there is nothing to compare")
    if not callable(reference):
        raise ArgumentError(f"the reference must be a function of the inputs, not {type(reference).__name__}")
    with np.errstate(all="ignore"):
        result = reference(*(value.astype(wider(value.dtype)) for value in inputs))
    arrays = [np.asarray(each) for each in (result if isinstance(result, tuple | list) else [result])]
    if len(arrays) != len(outputs) or any(array.dtype.kind not in "biuf" for array in arrays):
        raise ArgumentError(f"the reference must give one array of numbers for each output: {_names(outputs)}")
    return {
        param: array.astype(wider(param.dtype.numpy)) if param.dtype.is_float else array
        for param, array in zip(outputs, arrays, strict=True)
    }


def _with_sizes(data: dict[Parameter, Any]) -> dict[Parameter, Any]:
    """Adds the symbolic sizes of the definition, and checks its shapes."""
    arrays = {tensor: array for tensor, array in data.items() if isinstance(tensor, Buffer)}
    sizes = {var: value for var, value in data.items() if isinstance(var, Var)}
    for tensor, array in arrays.items():
        for extent, size in zip(tensor.shape, array.shape, strict=False):
            if isinstance(extent, Var):
                sizes.setdefault(extent, size)
    for tensor, array in arrays.items():
        bound = all(extent.variables <= sizes.keys() for extent in tensor.shape)
        if (
            not bound
            or tuple(evaluate_size(e, sizes) for e in tensor.shape)
            != array.shape[: array.ndim - (tensor.dtype.lanes > 1)]
        ):
            raise ArgumentError(f"the definition has `{tensor!r}` where the module has shape {array.shape}")
    return {**data, **sizes}  # type: ignore[dict-item]
