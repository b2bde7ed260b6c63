"""Find the sums and products of a definition whose bound may be wider than a term, and what feeds them."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from crosswarp.conformance.floats import finfo
from crosswarp.conformance.region import simple_operation
from crosswarp.conformance.rounding import gamma
from crosswarp.conformance.trial import Inputs, Parameter, Trial
from crosswarp.te.tensor import ComputeOp, Tensor, producers_first, tensors_read
from crosswarp.tir.evaluate import evaluate_size
from crosswarp.tir.expr import Call, Cast, Compare, Const, Expr, Load, Reinterpret
from crosswarp.tir.visit import walk_exprs

_MANY_ELEMENTS = 512


def hidden_terms(length: int, tensor: Tensor) -> float:
    """How many terms of average size the bound spans on each side, whatever the data, unless the sum is exact."""
    with np.errstate(all="ignore"):
        return length * float(gamma(length - 1, tensor.dtype.numpy))


def is_long(trial: Trial, tensor: Tensor, length: int) -> bool:
    """Among many elements, some lose a term that is larger than most. A single one may lose a small term."""
    elements = math.prod(evaluate_size(extent, trial.sizes) for extent in tensor.shape)
    return elements > 0 and hidden_terms(length, tensor) > (1 / 4 if elements >= _MANY_ELEMENTS else 1 / 64)


def operation_of(tensor: Tensor) -> str:
    reduction = tensor.op.reduction if isinstance(tensor.op, ComputeOp) else None
    return "" if reduction is None else simple_operation(reduction, tensor.value_index)


def candidates(trial: Trial) -> list[Tensor]:
    """Those that are long by their axes, or whose length takes a look at the data."""
    found = (t for t in sources(trial.bounded.values()) if t.dtype.is_float and operation_of(t) in ("add", "mul"))
    return [tensor for tensor in found if (length := _length(trial, tensor)) is None or is_long(trial, tensor, length)]


def is_endless(trial: Trial, tensor: Tensor) -> bool:
    """Whether it has more terms than its type can count."""
    return (_length(trial, tensor) or 0) >= 2 << int(finfo(tensor.dtype.numpy).nmant)


def _length(trial: Trial, tensor: Tensor) -> int | None:
    extents = [axis.range.extent for axis in tensor.op.reduce_axis]
    if any(extent.reads_memory or not extent.variables <= trial.sizes.keys() for extent in extents):
        return None
    return math.prod(max(evaluate_size(extent, trial.sizes), 0) for extent in extents)


def sources(tensors: Iterable[Tensor]) -> list[Tensor]:
    """These and all that they are computed from."""
    return [tensor for op in producers_first(each.op for each in tensors) for tensor in op.outputs]


def _nodes(tensors: Iterable[Tensor]) -> Iterator[Expr]:
    return walk_exprs(*(expr for each in sources(tensors) if isinstance(each.op, ComputeOp) for expr in each.op.exprs))


def has_exponential(tensor: Tensor) -> bool:
    return any(isinstance(node, Call) and node.name in ("exp", "exp2", "sigmoid") for node in _nodes([tensor]))


def replaceable(trial: Trial, inputs: Inputs, tensors: Iterable[Tensor]) -> list[Parameter]:
    """The arrays of floats that feed these tensors, but none that gives an index or meets a threshold.

    Coarse numbers tie, and a kernel may break a tie in another way than its definition.
    """
    deciding: list[Expr] = []
    for node in _nodes(trial.bounded.values()):
        match node:
            case Load(_, indices):
                deciding += indices
            case Cast(value, dtype) | Reinterpret(value, dtype) if value.dtype.is_float and not dtype.is_float:
                deciding.append(value)
    for node in _nodes(tensors := list(tensors)):
        if isinstance(node, Compare) and node.a.dtype.is_float and node.a is not node.b:
            against_zero = any(isinstance(side, Const) and not side.value for side in node.children)
            deciding += () if against_zero else node.children
    free = set(sources(tensors)) - set(sources(tensors_read(*deciding)))
    return [p for p, value in inputs.items() if trial.twins[p] in free and p.dtype.is_float and np.size(value) > 1]
