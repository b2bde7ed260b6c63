"""Check an operator's arguments, and work out shapes and positions. Any extent may be symbolic."""

import math
from collections.abc import Callable, Iterable, Sequence
from numbers import Integral
from typing import Any

from crosswarp import te
from crosswarp.errors import ArgumentError, ScheduleError
from crosswarp.tir.bounds import Facts
from crosswarp.tir.construct import as_index
from crosswarp.tir.dtype import FLOAT32, DType
from crosswarp.tir.expr import ONE, ZERO, Const, Expr
from crosswarp.tir.ir_builder import as_tuple
from crosswarp.tir.simplify import simplify

Shape = tuple[Expr, ...]
Position = Sequence[Expr]
Extent = int | Expr
Axes = int | Sequence[int] | None

FLOATS = ("float",)
INTEGERS = ("int", "uint")
NUMBERS = (*INTEGERS, "float")
BITS = (*INTEGERS, "bool")
ANY = (*NUMBERS, "bool")


def define(name: str, shape: Iterable[Extent], element: Callable[[Shape], Any]) -> te.Tensor:
    """te.compute, for a function of the whole position."""
    try:
        result: te.Tensor = te.compute(tuple(map(size_of, shape)), lambda *at: element(at), name=name)
    except ScheduleError as mistake:
        raise ArgumentError(f"{name}: {mistake}") from None
    return result


def size_of(extent: Extent) -> Expr:
    """In one form, so that equal extents are the same expression."""
    if not isinstance(extent, Integral | Expr):
        raise ArgumentError(f"an extent must be an integer or a te.var, not {extent!r}")
    size = as_index(extent, "an extent")
    return simplify(size, Facts(size.variables))


def count(shape: Iterable[Extent]) -> Expr:
    return size_of(math.prod(shape, start=ONE))


def is_negative(extent: Extent) -> bool:
    """Whether that is known before the call."""
    size = size_of(extent)
    return isinstance(size, Const) and size.value < 0


def same_size(a: Extent, b: Extent) -> bool:
    """Constants go by value, since those of a tensor with 2^31 elements or more are int64."""
    p, q = size_of(a), size_of(b)
    return p.value == q.value if isinstance(p, Const) and isinstance(q, Const) else p is q


def same_shape(a: Sequence[Expr], b: Sequence[Expr]) -> bool:
    return len(a) == len(b) and all(map(same_size, a, b))


def check_tensor(who: str, x: object, kinds: Sequence[str] = ANY, least_rank: int = 0) -> None:
    if not isinstance(x, te.Tensor):
        raise ArgumentError(f"{who} takes a te tensor, not {type(x).__name__}; make one with te.placeholder")
    if x.dtype.kind not in kinds or x.dtype.lanes > 1:
        raise ArgumentError(f"{who} takes {' or '.join(kinds)} elements, not `{x!r}`; convert it with ops.astype")
    if x.ndim < least_rank:
        raise ArgumentError(f"{who} takes a tensor of at least {least_rank} axes, not `{x!r}`")


def check_one_type(who: str, *tensors: te.Tensor) -> None:
    if len({tensor.dtype for tensor in tensors}) > 1:
        raise ArgumentError(f"{who} takes tensors of one type, not {_listed(tensors)}; convert them with ops.astype")


def _listed(tensors: Iterable[te.Tensor]) -> str:
    return " and ".join(f"`{tensor!r}`" for tensor in tensors)


def axis_of(who: str, axis: object, rank: int) -> int:
    if not isinstance(axis, Integral) or not -rank <= int(axis) < rank:
        raise ArgumentError(f"{who} is given axis {axis!r}, but there are {rank} axes")
    return int(axis) % rank


def axes_of(who: str, axes: Axes, rank: int) -> tuple[int, ...]:
    """In the order given. None means all."""
    found = tuple(range(rank)) if axes is None else tuple(axis_of(who, axis, rank) for axis in as_tuple(axes))
    if len(set(found)) < len(found):
        raise ArgumentError(f"{who} is given an axis twice: {axes}")
    return found


def whole_numbers(who: str, what: str, given: int | Sequence[int], length: int, least: int) -> tuple[int, ...]:
    """One for each of `length` axes. A single number serves them all."""
    values = tuple(given) if isinstance(given, Sequence) else (given,) * length
    if len(values) != length or not all(isinstance(value, Integral) and value >= least for value in values):
        raise ArgumentError(f"the {what} of {who} is one whole number from {least} up, or {length} such, not {given!r}")
    return tuple(map(int, values))


def broadcast_shape(who: str, shapes: Sequence[Shape]) -> Shape:
    """A symbolic extent matches itself and a constant 1."""
    result: list[Expr] = []
    for back in range(max(map(len, shapes), default=0), 0, -1):
        extents = [size_of(shape[-back]) for shape in shapes if len(shape) >= back and not same_size(shape[-back], 1)]
        if not all(same_size(extent, extents[0]) for extent in extents):
            listed = " and ".join(map(str, shapes))
            raise ArgumentError(f"{who} cannot broadcast the shapes {listed}: axis {-back} must be equal, or 1")
        result.append(next(iter(extents), ONE))
    return tuple(result)


def check_broadcasts_to(who: str, x: te.Tensor, shape: Shape) -> None:
    if not same_shape(broadcast_shape(who, [x.shape, shape]), shape):
        raise ArgumentError(f"{who} cannot broadcast `{x!r}` to {shape}")


def broadcast_read(x: te.Tensor, at: Position) -> Expr:
    own = at[len(at) - x.ndim :]
    return x(*(ZERO if same_size(extent, 1) else index for extent, index in zip(x.shape, own, strict=True)))


def replaced(values: Sequence[Expr], axis: int, *new: Expr) -> Shape:
    return (*values[:axis], *new, *values[axis + 1 :])


def ravel(at: Position, shape: Sequence[Extent]) -> Expr:
    flat: Expr = ZERO
    for index, extent in zip(at, shape, strict=True):
        flat = flat * extent + index
    return flat


def unravel(flat: Expr, shape: Sequence[Extent]) -> Shape:
    at: list[Expr] = []
    for extent in reversed(shape[1:]):
        at.insert(0, flat % extent)
        flat = flat // extent
    return (flat, *at) if shape else ()


def working_type(dtype: DType) -> DType:
    """What to compute in: a float of 8 or 16 bits would round at each step."""
    return FLOAT32.with_lanes(dtype.lanes) if dtype.is_float and dtype.bits < 32 else dtype


def widened(value: Expr) -> Expr:
    return value.astype(working_type(value.dtype))
