"""Derivatives of element-wise computations.

They have the values of forward mode, and are computed beside the function, with no tape. But the chain rule is
multiplied out from the result's end, so that the derivatives by N inputs share their factors and grow linearly in N.

Each rule reuses the node's own value where it can. Expressions are interned, so the derivatives then share their
common parts with one another, and one kernel evaluates each part once.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from crosswarp.errors import ScheduleError
from crosswarp.te.define import compute
from crosswarp.te.inlining import Inliner
from crosswarp.te.tensor import ComputeOp, Operation, Tensor, producers_first, tensors_read
from crosswarp.tir.construct import call, const, if_then_else, select
from crosswarp.tir.expr import Binary, Call, Cast, Choice, Const, Expr, IfThenElse, Load
from crosswarp.tir.ir_builder import as_tuple
from crosswarp.tir.recursion import deep_recursion
from crosswarp.tir.visit import walk_exprs

Partial = Callable[..., Expr | int] | None
"""The derivative by one operand, given the result `y` and the operands. None where it is zero."""


def _sign(x: Expr) -> Expr:
    return select(x > 0, const(1, x.dtype), select(x < 0, const(-1, x.dtype), x - x))


_STEPS = ("floor", "ceil", "trunc", "round")
_PARTIALS: dict[str, tuple[Partial, ...]] = {
    "add": (lambda y, a, b: 1, lambda y, a, b: 1),
    "sub": (lambda y, a, b: 1, lambda y, a, b: -1),
    "mul": (lambda y, a, b: b, lambda y, a, b: a),
    "div": (lambda y, a, b: 1 / b, lambda y, a, b: -y / b),
    "floordiv": (None, None),
    "floormod": (lambda y, a, b: 1, lambda y, a, b: -(a // b)),
    "truncmod": (lambda y, a, b: 1, lambda y, a, b: -call("round", (a - y) / b)),
    **dict.fromkeys(_STEPS, (None,)),
    "neg": (lambda y, x: -1,),
    "abs": (lambda y, x: _sign(x),),
    "copysign": (lambda y, a, b: _sign(a) * call("copysign", 1, b), None),
    "fma": (lambda y, a, b, c: b, lambda y, a, b, c: a, lambda y, a, b, c: 1),
    "pow": (
        lambda y, a, b: select(b.equal(0), 0, b * call("pow", a, b - 1)),
        lambda y, a, b: select(y.equal(0), 0, y * call("log", a)),
    ),
    "atan2": (lambda y, a, b: b / (a * a + b * b), lambda y, a, b: -a / (a * a + b * b)),
    "hypot": (lambda y, a, b: a / y, lambda y, a, b: b / y),
    "sqrt": (lambda y, x: 0.5 / y,),
    "rsqrt": (lambda y, x: -0.5 * y / x,),
    "exp": (lambda y, x: y,),
    "exp2": (lambda y, x: y * math.log(2),),
    "expm1": (lambda y, x: call("exp", x),),
    "log": (lambda y, x: 1 / x,),
    "log2": (lambda y, x: 1 / math.log(2) / x,),
    "log10": (lambda y, x: 1 / math.log(10) / x,),
    "log1p": (lambda y, x: 1 / (1 + x),),
    "sigmoid": (lambda y, x: y * (1 - y),),
    "erf": (lambda y, x: call("exp", -x * x) * (2 / math.sqrt(math.pi)),),
    "sin": (lambda y, x: call("cos", x),),
    "cos": (lambda y, x: -call("sin", x),),
    "tan": (lambda y, x: 1 + y * y,),
    "asin": (lambda y, x: call("rsqrt", (1 - x) * (1 + x)),),
    "acos": (lambda y, x: -call("rsqrt", (1 - x) * (1 + x)),),
    "atan": (lambda y, x: 1 / (1 + x * x),),
    "sinh": (lambda y, x: call("cosh", x),),
    "cosh": (lambda y, x: call("sinh", x),),
    "tanh": (lambda y, x: 1 - y * y,),
    "asinh": (lambda y, x: 1 / call("hypot", x, 1),),
    "acosh": (lambda y, x: call("rsqrt", x - 1) * call("rsqrt", x + 1),),
    "atanh": (lambda y, x: 1 / ((1 - x) * (1 + x)),),
}


def derivatives(out: Tensor, wrt: Tensor | Sequence[Tensor]) -> Any:
    """For each tensor of `wrt`, the derivative of each element of `out` by the one element of it that it reads.

    They have the shape of `out`, also for a tensor that is broadcast, and are the outputs of one operation. A
    sequence gives a tuple, and one tensor gives one. Conditions, comparisons and integers count as constants.
    """
    inputs: tuple[Tensor, ...] = as_tuple(wrt)
    for tensor in (out, *inputs):
        if not isinstance(tensor, Tensor) or not tensor.dtype.is_float:
            raise ScheduleError(f"derivatives are of, and by, tensors of floats, and `{tensor!r}` is not one")
    if not inputs:
        raise ScheduleError(f"give the tensors by which to differentiate `{out.name}`")

    def gradient(*position: Expr) -> list[Expr]:
        slopes = _Slopes(inputs).of(*_written_out(out, [out(*position)], inputs))
        reads = [_only_read(slopes.keys(), tensor, out) for tensor in inputs]
        found = [const(0, out.dtype) if read is None else slopes[read].astype(out.dtype) for read in reads]
        return _written_out(out, found, inputs, through=True)

    with deep_recursion():
        tensors = as_tuple(compute(out.shape, gradient, name=f"{out.name}.grad"))
    return tensors if isinstance(wrt, Sequence) else tensors[0]


def _written_out(out: Tensor, exprs: Sequence[Expr], inputs: Sequence[Tensor], through: bool = False) -> list[Expr]:
    """Each tensor that depends on an input is replaced by its definition; an input itself only if `through`."""
    depends: set[Operation] = set()
    inliner = Inliner()
    for op in producers_first(tensor.op for tensor in tensors_read(*exprs)):
        if any(tensor.op in depends or tensor in inputs for tensor in op.input_tensors):
            depends.add(op)
            if isinstance(op, ComputeOp) and op.reduction is None:
                for tensor in (tensor for tensor in op.outputs if through or tensor not in inputs):
                    inliner.add(op, tensor.value_index)
    written = inliner.written_out(exprs, out.name)
    for tensor in () if through else tensors_read(*written):
        if tensor.op in depends and tensor not in inputs:
            _elementwise_op(tensor)  # Which it is not, or it would be written out.
    return written


def _elementwise_op(tensor: Tensor) -> ComputeOp:
    op = tensor.op
    if not isinstance(op, ComputeOp) or op.reduction is not None:
        kind = "a reduction" if isinstance(op, ComputeOp) else "not from te.compute"
        raise ScheduleError(f"`{tensor.name}` is {kind}, and only element-wise operations have derivatives")
    return op


def _only_read(found: Iterable[Load], tensor: Tensor, out: Tensor) -> Load | None:
    reads = [load for load in found if load.buffer is tensor]
    if len(reads) > 1:
        raise ScheduleError(
            f"`{out.name}` is not element-wise in `{tensor.name}`: it reads `{reads[0]}` and `{reads[1]}`"
        )
    return reads[0] if reads else None


class _Slopes:
    """Derivatives by the elements of the inputs. One that is absent is a zero, which no NaN beside it can spoil."""

    def __init__(self, inputs: Sequence[Tensor]) -> None:
        self._inputs = inputs
        self._varying: dict[Expr, bool] = {}
        self._known: dict[Expr, dict[Load, Expr]] = {}

    def _varies(self, node: Expr) -> bool:
        if node not in self._varying:
            is_input = isinstance(node, Load) and node.buffer in self._inputs
            self._varying[node] = is_input or any(map(self._varies, node.children))
        return self._varying[node]

    def of(self, value: Expr) -> dict[Load, Expr]:
        if value not in self._known:
            self._known[value] = self._sweep(value)
        return self._known[value]

    def _sweep(self, value: Expr) -> dict[Load, Expr]:
        """From the result down to the reads and the branches, each node after all that use it."""
        weights = {value: const(1, value.dtype)}
        slopes: dict[Load, Expr] = {}
        for node in reversed(list(walk_exprs(value))):
            if node not in weights or not node.dtype.is_float or not self._varies(node):
                continue
            if (ends := self._through_end(node)) is not None:
                for read, slope in ends.items():
                    _add(slopes, read, _weighted(weights[node], slope))
                continue
            for operand, partial in zip(node.children, _partials(node), strict=True):
                if partial is not None and self._varies(operand):
                    _add(weights, operand, _times(partial(node, *node.children), weights[node]))
        return slopes

    def _through_end(self, node: Expr) -> dict[Load, Expr] | None:
        """The node's own derivatives, if it is a read or a branch. Each arm is swept apart, and stays an arm."""
        match node:
            case Load(Tensor() as tensor, indices) if tensor in self._inputs:
                earlier = producers_first(each.op for each in tensor.op.input_tensors)
                if not any(each.op in earlier for each in self._inputs):
                    return {node: const(1, node.dtype)}
                definition = _elementwise_op(tensor).element(tensor.value_index, indices)
                inner = self.of(*_written_out(tensor, [definition], self._inputs))
                return {**inner, node: const(1, node.dtype)}
            case Load():
                return {}
            # At a tie, all of the derivative goes to the second operand, so that relu has the slope 0 at 0.
            case Binary("min" | "max" as op, a, b):
                return self._of_choice(select, a < b if op == "min" else a > b, a, b)
            case Choice(condition, a, b):
                return self._of_choice(if_then_else if isinstance(node, IfThenElse) else select, condition, a, b)
        return None

    def _of_choice(self, choose: Callable[..., Expr], condition: Expr, a: Expr, b: Expr) -> dict[Load, Expr]:
        then, otherwise = self.of(a), self.of(b)
        return {read: choose(condition, then.get(read, 0), otherwise.get(read, 0)) for read in {**then, **otherwise}}


def _partials(node: Expr) -> tuple[Partial, ...]:
    match node:
        case Cast():
            return (lambda y, x: 1,)
        case Binary(name) | Call(name) if name in _PARTIALS:
            return _PARTIALS[name]
    raise ScheduleError(f"`{getattr(node, 'name', type(node).__name__.lower())}` has no derivative, in `{node}`")


def _add(totals: dict[Any, Expr], key: Expr, term: Expr) -> None:
    totals[key] = totals[key] + term if key in totals else term


def _times(factor: Expr | int, other: Expr) -> Expr:
    if isinstance(factor, int):
        return other if factor == 1 else -other
    if other is const(1, other.dtype):
        return factor
    return other if factor is const(1, factor.dtype) else factor * other


def _weighted(weight: Expr, slope: Expr) -> Expr:
    """An arm that does not read the element gives zero, even under an infinite weight, as in `sqrt(max(x, 0))`."""
    product = _times(weight, slope)
    choices = (node for node in walk_exprs(slope) if isinstance(node, Choice))
    if isinstance(weight, Const) or not any(arm is const(0, arm.dtype) for x in choices for arm in x.children[1:]):
        return product
    return select(slope.equal(0), 0, product)
