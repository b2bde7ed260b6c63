"""The arguments of `assert_conforms` for a module with no definition, for its launch and for its reference."""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from crosswarp.conformance.floats import is_float
from crosswarp.conformance.interval import Array, wider
from crosswarp.errors import ArgumentError
from crosswarp.kernel.signature import Parameter
from crosswarp.runtime.arguments import checked_scalar
from crosswarp.runtime.array import NDArray
from crosswarp.runtime.exchange import is_foreign, on_host
from crosswarp.runtime.module import Module
from crosswarp.runtime.plan import Plan

Stated = dict[Parameter, Array | None]
"""What a reference gives for each array that the kernel may write. None is for one that is not compared."""


def host_array(value: Any) -> Any:
    """Another library's array as NumPy's, and anything else as it is."""
    if isinstance(value, NDArray):
        return value.numpy()
    return on_host(value) if is_foreign(value) else value


def _torch_of(values: Iterable[Any]) -> Any:
    """PyTorch, if any of these is its tensor."""
    torch = sys.modules.get("torch")
    return torch if torch and any(isinstance(each, torch.Tensor) for each in values) else None


def _for_torch(torch: Any, value: Array | np.generic, is_array: bool) -> Any:
    """It has nothing wider than float64."""
    array = np.array(value, np.float64 if value.dtype == np.longdouble else None)
    return torch.from_numpy(array) if is_array else array.item()


def in_library_of(inputs: object, reference: Callable[..., Any]) -> Callable[..., Any]:
    """A function of NumPy's arrays, though the reference takes PyTorch's where the inputs have those."""
    if not (isinstance(inputs, list | tuple) and callable(reference) and (torch := _torch_of(inputs))):
        return reference
    return lambda *args: reference(*(_for_torch(torch, each, isinstance(each, np.ndarray)) for each in args))


class Call:
    def __init__(self, module: Module, inputs: Sequence[Any]) -> None:
        plan = module.plan
        self._blanks: dict[int, Array] = {}
        """What stands for each `...`. This and the next are by the ids of the arrays in `_args`."""
        self._origins: dict[int, Any] = {}
        self._args: list[Any] = []
        for arg in _for_every_parameter(plan, inputs):
            self._args.append(self._taken(plan.parameters[_position(plan, self._args)], arg, plan.name))
        resolved, flat = plan.resolve(self._args)
        self.module = module if resolved is plan else Module(resolved)
        self.values: dict[Parameter, Any] = {}
        """For each parameter of `module` that is given one. Parameters that share memory have the same object."""
        written = {id(self._origins.get(id(v), v)) for p, v in zip(resolved.parameters, flat, strict=True) if p.written}
        shared: dict[int, Array] = {}
        for param, value in zip(resolved.parameters, flat, strict=True):
            if id(value) in self._blanks:
                if param.role != "array":
                    raise ArgumentError(f"`...` stands for an output, but `{param.name}` is not an array")
            elif param.role == "array":
                array, origin = _checked_array(plan.name, param, value), id(self._origins.get(id(value)))
                self.values[param] = shared.setdefault(origin, array) if origin in written else array
            else:
                self.values[param] = value
        self._passed = [arg for arg in self._args if id(arg) not in self._blanks]
        self._torch = _torch_of(self._origins.values())
        self.floats: list[Array] = []
        """Each float array and number that the reference gets, in its own type."""
        _mapped(self._passed, lambda leaf: self.floats.extend([np.asarray(leaf)] if self._is_float(leaf) else []), True)

    def _taken(self, param: Parameter, arg: Any, name: str) -> Any:
        if param.role == "array":
            return self._own(np.asarray(arg) if isinstance(arg, np.generic) else arg)
        arg = _mapped(arg, self._own, False)
        if param.nbytes:
            is_vector = param.dtype != "uint8" and isinstance(arg, tuple | list)
            what = f"an item of input `{param.name}` of `{name}`"
            is_flat = is_vector and all(np.isscalar(each) for each in arg)
            return np.array([checked_scalar(what, param.dtype, each) for each in arg]) if is_flat else arg
        arg = arg[()] if isinstance(arg, np.ndarray) and not arg.ndim else arg
        is_number = np.isscalar(arg) and not param.is_sampler
        return checked_scalar(f"input `{param.name}` of `{name}`", param.dtype, arg) if is_number else arg

    def _own(self, leaf: Any) -> Any:
        """An array becomes a new object, by which it is known once the plan has taken the structures apart."""
        if leaf is ...:
            blank = np.empty(1, np.float32)
            return self._blanks.setdefault(id(blank), blank)
        if not isinstance(host := host_array(leaf), np.ndarray):
            return leaf
        self._origins[id(array := np.asarray(host, order="C").view())] = leaf
        return array

    def _is_float(self, leaf: Any) -> bool:
        is_numeric = isinstance(leaf, float | np.generic | np.ndarray)
        return is_numeric and id(leaf) not in self._blanks and is_float(np.asarray(leaf).dtype)

    def widened(self) -> list[Array]:
        """`floats`, as the reference usually gets them. PyTorch has nothing wider than float64."""
        return [each.astype(np.float64 if self._torch else self._wide(each)) for each in self.floats]

    def _wide(self, values: Array) -> np.dtype[Any]:
        # A number in a structure comes as Python's float, which must not make every result a longdouble.
        has_doubles = any(each.dtype == "float64" for each in self.module.plan.parameters)
        return wider(values.dtype) if values.ndim or has_doubles else np.dtype(np.float64)

    def stated(self, reference: Callable[..., Any], floats: Sequence[Array]) -> Stated:
        """Calls the reference with these in place of `floats`. It gets copies, so it may work in place too."""
        others = iter(floats)
        with np.errstate(all="ignore"):
            result = reference(*_mapped(self._passed, lambda leaf: self._for_reference(leaf, others), True))
        stated = {param: None if each is None else np.asarray(host_array(each)) for param, each in self._named(result)}
        if not (arrays := [each for each in stated.values() if each is not None]) or any(
            each.dtype.kind not in "biu" and not is_float(each.dtype) for each in arrays
        ):
            raise self._misfit()
        return {param: self._fitted(param, stated[param]) for param in self.module.plan.parameters if param in stated}

    def _for_reference(self, leaf: Any, floats: Iterator[Array]) -> Any:
        if id(leaf) in self._blanks:
            return None
        value = next(floats) if self._is_float(leaf) else leaf
        if not isinstance(value, np.ndarray | np.generic):
            return value
        is_array = isinstance(leaf, np.ndarray)
        if self._torch and value.dtype.kind != "V":
            return _for_torch(self._torch, value, is_array)
        return np.array(value) if is_array else np.asarray(value)[()]

    def _named(self, result: Any) -> list[tuple[Parameter, Any]]:
        arrays = [each for each in self.module.plan.parameters if each.role == "array"]
        if not isinstance(result, Mapping):
            results = result if isinstance(result, tuple | list) else [result]
            if len(results) != len(outputs := self._outputs()):
                raise self._misfit()
            return list(zip(outputs, results, strict=True))
        by_name = {each.name: each for each in arrays}
        if unknown := [name for name in result if name not in by_name]:
            raise ArgumentError(f"the reference gives {unknown[0]!r}, but the arrays are {', '.join(by_name)}")
        if missing := [each.name for each in arrays if each not in self.values and each.name not in result]:
            raise ArgumentError(f"the reference must give `{missing[0]}`, since the inputs have no array for it")
        return [(by_name[name], each) for name, each in result.items()]

    def _outputs(self) -> list[Parameter]:
        arrays = (each for each in self.module.plan.parameters if each.role == "array")
        return [each for each in arrays if each.written or each not in self.values]

    def _misfit(self) -> ArgumentError:
        if not (outputs := self._outputs()):
            return ArgumentError("the module writes none of its parameters, so there is nothing to compare")
        return ArgumentError(
            "the reference must give one array of numbers for each output: "
            f"{', '.join(each.name for each in outputs)}; or a dict of the arrays that change, by name"
        )

    def _fitted(self, param: Parameter, array: Array | None) -> Array | None:
        start = self.values.get(param)
        if array is None:
            if start is None:
                raise ArgumentError(f"the reference gives None for `{param.name}`, so the inputs must have its array")
            return None
        if start is not None and start.size != array.size:
            raise ArgumentError(f"`{param.name}` has shape {start.shape}, but its reference has {array.shape}")
        if start is not None and start.dtype.names:
            raise ArgumentError(f"to compare `{param.name}`, give it as an array of numbers, not of records")
        dtype = self.dtype_of(param)
        array = array.astype(wider(dtype)) if is_float(dtype) else array
        return array if start is None else array.reshape(start.shape)

    def dtype_of(self, param: Parameter) -> np.dtype[Any]:
        dtype: np.dtype[Any] = self.values[param].dtype if param in self.values else param.dtype.numpy
        return dtype


def _is_shader(plan: Plan) -> bool:
    return any(kernel.signature.layout is not None for kernel in plan.kernels)


def _position(plan: Plan, earlier: Sequence[Any]) -> int:
    """Of the parameter that the next argument is for. One argument of a shader may fill several."""
    return len(plan.resolve(earlier)[1] if _is_shader(plan) else earlier)


def _for_every_parameter(plan: Plan, inputs: Sequence[Any]) -> list[Any]:
    """A list that leaves out the outputs gets `...` for them."""
    params = plan.parameters
    if isinstance(inputs, list | tuple):
        with suppress(ArgumentError):
            if _position(plan, inputs) == len(params):
                return list(inputs)
        args: list[Any] = []
        rest = list(inputs)
        while (position := _position(plan, args)) < len(params) and (params[position].written or rest):
            args.append(... if params[position].written else rest.pop(0))
        if position == len(params) and not rest:
            return args
    raise ArgumentError(
        f"give a list with a value for each input of `{plan.name}`: "
        f"{', '.join(each.name for each in params if not each.written)}; or, if it reads an output too, "
        f"for each parameter: {', '.join(each.name for each in params)}"
    )


def _checked_array(name: str, param: Parameter, value: Any) -> Array:
    if isinstance(value, np.ndarray):
        # So does C pass them to a `void*` or a `char*`.
        is_bytes = param.shape is None and param.dtype in ("uint8", "int8")
        as_bytes = is_bytes and (is_float(value.dtype) or value.dtype.names) and not value.dtype.hasobject
        if as_bytes or any(value.dtype == each.numpy for each in (param.dtype, *param.views)):
            return value
    found = value.dtype if isinstance(value, np.ndarray) else type(value).__name__
    raise ArgumentError(f"input `{param.name}` of `{name}` must be a NumPy array of {param.dtype.element}, not {found}")


def _mapped(arg: Any, change: Callable[[Any], Any], retypes: bool) -> Any:
    """A structure with each number and array changed. Unless it `retypes`, a record keeps its numbers and layout."""
    if isinstance(arg, Mapping):
        return {key: _mapped(value, change, retypes) for key, value in arg.items()}
    if isinstance(arg, tuple | list):
        items = [_mapped(each, change, retypes) for each in arg]
        return getattr(type(arg), "_make", type(arg))(items)
    if not (isinstance(arg, np.ndarray | np.void) and arg.dtype.names and not arg.ndim):
        return change(arg)
    names = arg.dtype.names
    record = np.empty((), [(name, object) for name in names]) if retypes else np.asarray(arg).copy()
    for name in names:
        field = np.asarray(arg)[name]
        if field.dtype.hasobject and field.ndim:
            field = field.copy()
            for index in np.ndindex(field.shape):
                field[index] = _mapped(field[index], change, retypes)
            record[name][() if retypes else ...] = field
        elif retypes or field.dtype.hasobject:
            record[name][()] = _mapped(field if field.ndim else field[()], change, retypes)
    return record[()]
