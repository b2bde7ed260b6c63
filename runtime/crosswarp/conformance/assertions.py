"""Assertions on what a module computes."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from crosswarp.conformance import long_reductions, stale
from crosswarp.conformance.call import host_array, in_library_of
from crosswarp.conformance.comparison import Comparison, Mismatch, measure, numbers, publish
from crosswarp.conformance.evidence import Evidence, of_inputs, of_reference
from crosswarp.conformance.floats import finfo, is_float, width
from crosswarp.conformance.further_runs import FurtherRuns
from crosswarp.conformance.guarded import launch_guarded
from crosswarp.conformance.interpreter import NO_DEFINITION, involves_floats
from crosswarp.conformance.interval import Array, Interval
from crosswarp.conformance.ordinary import Ordinary
from crosswarp.conformance.promises import usual
from crosswarp.conformance.rounding import Rounding, ulp
from crosswarp.conformance.second_opinion import accuse, driver_is_suspect
from crosswarp.conformance.trial import Inputs, Outputs, Parameter, Trial, expected_of
from crosswarp.conformance.verdict import hold, refuse_vacuous, rounded_to
from crosswarp.errors import ArgumentError
from crosswarp.runtime.arguments import checked_scalar
from crosswarp.runtime.device import Device
from crosswarp.runtime.host_plan import HostPlan
from crosswarp.runtime.module import Module
from crosswarp.runtime.plan import Plan
from crosswarp.te.tensor import ExternOp, PlaceholderOp, Tensor, producers_first
from crosswarp.tir.buffer import Buffer
from crosswarp.tir.evaluate import evaluate_size
from crosswarp.tir.expr import Var


def assert_allclose(actual: ArrayLike, desired: ArrayLike, rtol: float = 1e-7, atol: float = 1e-7) -> None:
    """The shapes are equal, and `|actual - desired| <= atol + rtol * |desired|`. NaN equals NaN."""
    __tracebackhide__ = True
    got, wanted = numbers(actual, "the output"), numbers(desired, "the reference")
    if got.shape != wanted.shape:
        raise AssertionError(f"the output has shape {got.shape}, but its reference has {wanted.shape}")
    for name, tolerance in (("rtol", rtol), ("atol", atol)):
        if np.iscomplexobj(values := numbers(tolerance, name)) or not (values >= 0).all():
            raise ArgumentError(f"{name} must be a number that is not negative, not {tolerance!r}")
    size = abs(wanted.astype(np.result_type(wanted, np.float64)))
    with np.errstate(all="ignore"):
        bound = atol + np.where(np.isfinite(size) & (size > 0), rtol * size, 0)
    Comparison(got, wanted, bound).check()
    boundless = "the tolerance is infinite" if bound.size and np.isinf(bound).all() else None
    publish(Evidence("", wanted.size, of_reference("", wanted) | {"tolerance": boundless}))


def assert_conforms(
    module: Module,
    dev: Device,
    inputs: Sequence[Any],
    reference: Callable[..., Any],
    *,
    definition: Sequence[Tensor | Var] | None = None,
    exact: bool = False,
    precision: str | tuple[str, str] | None = None,
) -> list[Array]:
    """Runs the module and holds its outputs to `reference(*inputs)`, within what rounding allows. Gives the outputs.

    `inputs` are NumPy or DLPack arrays, numbers, structures and None, for the parameters that the module does not
    write. For a kernel that reads an output, give one for every parameter, with `...` for an output that it only
    writes. The reference gets floats in a wider type, and gives an array for each output, or a dict of them by name.
    The bound follows from the module's te definition, or from `definition`, which lists te tensors that match its
    parameters; where it could hide a lost term of a long sum, the module also runs on other data. Without a definition
    the bound is estimated from the reference, for arithmetic in `precision`. `exact` asks for equality.
    """
    __tracebackhide__ = True
    if not isinstance(module, Module) or not isinstance(dev, Device):
        raise ArgumentError(
            f"assert_conforms takes a module from cw.build or Kernel.bind, then a device, not {module!r}, {dev!r}"
        )
    if precision is not None and (exact or definition is not None):
        raise ArgumentError("precision= is for a bound that is estimated, so it goes with neither exact nor definition")
    ordinary = None
    if definition is None and (precision is not None or not _has_definition(module.plan, inputs)):
        ordinary = Ordinary(module, inputs, reference, exact, precision)
    else:
        reference = in_library_of(inputs, reference)
    attempt = ordinary.conform if ordinary else partial(_conform, module, inputs, reference, definition, exact)
    try:
        outputs = attempt(dev)
    except AssertionError as error:
        if driver_is_suspect(dev, attempt):
            accuse(error)
        raise
    for account in ordinary.accounts() if ordinary else ():
        print(account)
    return outputs


def _has_definition(plan: Plan, inputs: object) -> bool:
    """Whether te says all that it computes. It says nothing of what an output holds at first."""
    if not isinstance(plan, HostPlan):
        return False
    outputs = [param for param, each in zip(plan.func.params, plan.parameters, strict=True) if each.written]
    tensors = [param for param in plan.func.params if isinstance(param, Tensor) and _is_computed(param)]
    if not tensors or not all(map(_is_computed, outputs)):
        return False
    is_whole = isinstance(inputs, list | tuple) and len(inputs) == len(plan.parameters)
    ops = producers_first(each.op for each in tensors)
    return not is_whole and not any(isinstance(op, ExternOp) and op.enclosure is None for op in ops)


def _conform(
    module: Module,
    inputs: Sequence[Any],
    reference: Callable[..., Any],
    definition: Sequence[Tensor | Var] | None,
    exact: bool,
    dev: Device,
) -> list[Array]:
    __tracebackhide__ = True
    params = _variables(module.plan)
    written = {param for param, each in zip(params, module.plan.parameters, strict=True) if each.written}
    outputs = [param for param in params if isinstance(param, Buffer) and (param in written or _is_computed(param))]
    given = _checked_inputs(module, [param for param in params if param not in set(outputs)], inputs)
    twins = dict(zip(params, params if definition is None else _checked_definition(params, definition), strict=True))
    bounded = [] if exact else [param for param in outputs if _needs_bound(param, twins[param], params)]

    expected = expected_of(outputs, reference, given)
    shapes = {param: array.shape for param, array in expected.items()}
    actual = launch_guarded(module, dev, params, given, shapes)
    sizes = _sizes({twins[param]: value for param, value in (*given.items(), *actual.items())}) if bounded else {}
    tensors = {param: twin for param in bounded if isinstance(twin := twins[param], Tensor)}
    trial = Trial(module, dev, reference, shapes, twins, tensors, sizes, usual(module, dev)).for_outputs(given, actual)

    intervals, reductions = _hold(trial, given, expected, actual)
    rounded = {param: rounded_to(expected[param], actual[param].dtype) for param in outputs}
    # No data without zeros gives a bound for so many terms, so the further runs must do alone.
    endless = any(long_reductions.is_endless(trial, tensor) for tensor in reductions)
    unpromised = {param: why for param in intervals if (why := _unpromised(param.name, rounded[param], trial))}
    intervals = {param: interval for param, interval in intervals.items() if param not in unpromised}
    if not endless:
        _refuse_vacuous(rounded, intervals)
    for name, fill in stale.fills(module, outputs).items():
        again = launch_guarded(module, dev, params, given, shapes, fill)
        if any(again[param].tobytes() != actual[param].tobytes() for param in outputs):
            try:
                _hold(trial.for_outputs(given, again), given, expected, again)
            except Mismatch as error:
                raise Mismatch(error.comparison, stale.NOTE.format(name)) from None
    is_its_definition = definition is None and stale.is_as_compiled(module)
    further = FurtherRuns(trial, given, expected, actual, is_its_definition)
    doubts = further.doubts(reductions)
    if endless:
        cleared = further.judged - doubts.keys()
        _refuse_vacuous(rounded, {param: intervals[param] for param in intervals if param not in cleared})

    operands = of_inputs({param.name: value for param, value in given.items()})
    terms = "terms", *map(np.shape, given.values())
    for param in outputs:
        answers = operands | of_reference(param.name, rounded[param]) | {terms: doubts.get(param)}
        answers |= {"numbers": unpromised[param]} if param in unpromised else {}
        publish(Evidence(param.name, rounded[param].size, answers))
    return list(actual.values())


def _unpromised(name: str, expected: Array, trial: Trial) -> str | None:
    """Such data proves something on other devices, so here it is a weak pass and not the test's mistake."""
    if not is_float(expected.dtype) or width(expected.dtype) not in trial.rounding.careless:
        return None
    finite = np.isfinite(expected)
    if finite.all() or expected[finite].any():
        return None
    return f"the reference for `{name}` has only NaN and infinities to check, and the device promises neither"


def _hold(
    trial: Trial, inputs: Inputs, expected: Outputs, actual: Outputs
) -> tuple[dict[Buffer, Interval], dict[Tensor, Interval]]:
    """Fails unless the outputs are right. Gives their intervals, and those of the reductions that may be long."""
    __tracebackhide__ = True
    tensors = list(dict.fromkeys([*trial.bounded.values(), *(long := long_reductions.candidates(trial))]))
    results = dict(zip(tensors, trial.evaluate(tensors, inputs, actual), strict=True))
    intervals = {param: results[tensor] for param, tensor in trial.bounded.items()}
    for param, wanted in trial.following(inputs, expected, intervals).items():
        hold(f"`{param.name}`", actual[param], wanted, intervals.get(param))
    return intervals, {tensor: results[tensor] for tensor in long}


def _refuse_vacuous(expected: Outputs, intervals: Mapping[Buffer, Interval]) -> None:
    __tracebackhide__ = True
    for param, interval in intervals.items():
        refuse_vacuous(f"`{param.name}`", expected[param], interval)


def report_weak(reason: str) -> None:
    """Makes the running test's pass a weak one, for a test that can tell by itself that it has proved little."""
    publish(Evidence("", 0, {("reported", str(reason)): str(reason)}))


def measure_ulp(
    dev: Device, operation: str, operands: Sequence[Array], actual: Array, exact: Array
) -> tuple[float, float]:
    """The worst error of one operation of the IR in ULP, and the device's limit. Both go into the report.

    `exact` is in a wider type. A NaN or an infinity that is wrong, or missing, is an infinite error. What the device
    does not promise is left out, such as denormals where they may be flushed.
    """
    actual, exact = numbers(actual, "the result"), numbers(exact, "the exact result")
    if not is_float(actual.dtype) or actual.shape != exact.shape:
        found = f"{actual.dtype}{list(actual.shape)}"
        raise ArgumentError(f"the result must be floats in the shape {exact.shape} of the exact result, not {found}")
    rounding, info = Rounding.of(dev.target), finfo(actual.dtype)
    limit = rounding.limit(operation, actual.dtype)
    with np.errstate(all="ignore"):
        exact = exact.astype(np.result_type(exact, np.float64))
        units, past = ulp(exact, actual.dtype), (abs(exact) - info.max) / ulp(exact, actual.dtype)
        errors = abs(actual - exact) / units
        # Infinity is the float after the largest.
        overflows = np.isinf(actual) & (np.sign(actual) == np.sign(exact)) & (past >= 1 - limit)
        if rounding.rounds_either_way(actual.dtype):  # Towards zero, an overflow stops at the largest float.
            is_finite = reduce(np.logical_and, map(np.isfinite, operands)) if len(operands) else np.isfinite(exact)
            overflows |= (actual == np.copysign(info.max, exact)) & (past > 0) & is_finite
        right = overflows | (actual == exact) | (np.isnan(actual) & np.isnan(exact))
        errors = np.where(right, 0, np.where(np.isfinite(errors), errors, np.inf))
        counted = np.ones(actual.shape, bool)
        if len(operands):
            counted &= ~rounding.excuses(operation, operands, actual, exact)
        if width(actual.dtype) in rounding.flushing:
            for values in operands:
                counted &= ~((values != 0) & (abs(values) < info.tiny))
            counted &= ~((abs(exact) < info.tiny) & (abs(actual) <= info.tiny)) | (exact == 0)
            counted &= ~((actual == 0) & (abs(exact) < 2 * info.tiny)) | (exact == 0)
        if width(actual.dtype) in rounding.careless:
            for values in (*operands, exact):
                counted &= abs(values) <= info.max
    worst = float(errors.max(initial=0, where=counted))
    if not worst and not (counted & (past <= 0)).any():
        raise ArgumentError(f"no result of `{operation}` is an ordinary number, so there is nothing to measure")
    measure(f"{operation} {actual.dtype}", worst, limit, "ULP")
    return worst, limit


def _variables(plan: Plan) -> Sequence[Parameter]:
    """One for each parameter. Those of a function from te are its tensors, which carry their definitions."""
    return plan.func.params if isinstance(plan, HostPlan) else [each.variable() for each in plan.parameters]


def _is_computed(param: Parameter) -> bool:
    return isinstance(param, Tensor) and not isinstance(param.op, PlaceholderOp)


def _names(params: Sequence[Parameter]) -> str:
    return ", ".join(param.name for param in params)


def _checked_inputs(module: Module, params: Sequence[Parameter], inputs: Sequence[Any]) -> dict[Parameter, Any]:
    if not isinstance(inputs, list | tuple) or len(inputs) != len(params):
        raise ArgumentError(
            f"give a list with a value for each input of `{module.entry_name}`: {_names(params)}; "
            "a definition cannot say what an output holds at first"
        )
    given: dict[Parameter, Any] = {}
    for param, value in zip(params, map(host_array, inputs), strict=True):
        what = f"input `{param.name}` of `{module.entry_name}`"
        if any(each.nbytes and each.name == param.name for each in module.plan.parameters):
            given[param] = np.void(value) if isinstance(value, bytes) else np.asarray(value)  # The call checks it.
        elif isinstance(param, Var):
            given[param] = checked_scalar(what, param.dtype, value)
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


def _sizes(data: Inputs) -> dict[Var, Any]:
    """The definition's scalars and symbolic sizes. Checks its shapes."""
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
    return sizes
