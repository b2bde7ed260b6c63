"""Tensor intrinsics: hand-written statements that stand in for a loop nest which computes the same."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from crosswarp.argument_types import checked
from crosswarp.errors import ScheduleError
from crosswarp.te.callbacks import parameter_names
from crosswarp.te.reduction import Reduce
from crosswarp.te.tensor import ComputeOp, Operation, Tensor
from crosswarp.tir.bounds import Facts
from crosswarp.tir.buffer import Buffer
from crosswarp.tir.expr import ZERO, Const, Expr, Load, Var
from crosswarp.tir.ir_builder import BufferView, as_tuple
from crosswarp.tir.simplify import simplify
from crosswarp.tir.stmt import Stmt
from crosswarp.tir.visit import combine, refresh, substitute


@dataclass(frozen=True, eq=False)
class TensorIntrin:
    """From `te.decl_tensor_intrin`, for `Stage.tensorize`."""

    name: str
    op: ComputeOp
    fcompute: Callable[[list[BufferView], list[BufferView]], Any]
    scopes: Mapping[Tensor, str]
    by_block: bool = False


@checked
def decl_tensor_intrin(
    op: Operation,
    fcompute: Callable[[list[BufferView], list[BufferView]], Any],
    name: str = "tensor_intrin",
    binds: Mapping[Tensor, Buffer | str] | None = None,
    by_block: bool = False,
) -> TensorIntrin:
    """`op` says what the intrinsic computes, and `fcompute(ins, outs)` how, given windows on the real buffers.

    That gives a statement, or for a reduction `(body, reset, update)`: the whole of it, setting the output to the
    identity (may be None), and accumulating into the output. `binds` can require a tensor to be in a scope. One thread
    runs the statements for a stage in shared memory, unless they are for all to run together, `by_block`.
    """
    if not isinstance(op, ComputeOp):
        raise ScheduleError(f"intrinsic `{name}` must be described by the `op` of a te.compute, not by {op!r}")
    parameter_names(fcompute, 2, f"intrinsic `{name}` is computed from `ins` and `outs`")
    if not all(isinstance(key, Tensor) and isinstance(bind, Buffer | str) for key, bind in (binds or {}).items()):
        raise ScheduleError(f"intrinsic `{name}` binds tensors to scopes or buffers, not {binds!r}")
    scopes = {tensor: bind if isinstance(bind, str) else bind.scope for tensor, bind in (binds or {}).items()}
    for tensor in scopes:
        if tensor not in (*op.input_tensors, *op.outputs):
            raise ScheduleError(f"intrinsic `{name}` binds `{tensor.name}`, which it neither reads nor writes")
    return TensorIntrin(name, op, fcompute, scopes, by_block)


class Mismatch(Exception):
    """How a loop nest differs from an intrinsic."""


@dataclass(frozen=True)
class Replacement:
    body: Stmt | None
    reset: Stmt | None = None
    update: Stmt | None = None


def instantiate(
    intrinsic: TensorIntrin,
    spatial: Mapping[Var, Expr],
    reducing: Mapping[Var, Expr],
    targets: Sequence[Load],
    values: Sequence[Expr],
    facts: Facts,
) -> Replacement:
    """The intrinsic's statements for loops (with these extents) that compute `values` into `targets`."""
    op = intrinsic.op
    renamed: dict[Var, Expr] = {}
    for loops, axes, what in ((spatial, op.axis, "output"), (reducing, op.reduce_axis, "reduction")):
        ours = {var: extent for var, extent in loops.items() if not _is_one(extent)}
        theirs = [axis for axis in axes if not _is_one(axis.range.extent)]
        have, want = [str(extent) for extent in ours.values()], [str(axis.range.extent) for axis in theirs]
        if have != want:
            raise Mismatch(
                f"its {what} loops have the extents ({', '.join(have)}), the intrinsic's ({', '.join(want)})"
            )
        renamed |= {axis.var: axis.range.min for axis in axes}
        renamed |= {axis.var: axis.range.min + var for axis, var in zip(theirs, ours, strict=True)}
    matcher = _Matcher(frozenset((*spatial, *reducing)), facts)
    position = tuple(renamed[axis.var] for axis in op.axis)
    if len(values) != len(op.body):
        raise Mismatch(f"it has {len(values)} outputs, the intrinsic {len(op.body)}")
    for value, target, pattern, output in zip(values, targets, op.body, op.outputs, strict=True):
        expected = substitute(pattern, renamed)
        if not (matcher.same(value, expected) and matcher.same(target, Load(output, position))):
            raise Mismatch(
                f"they differ:\n  loop nest: {simplify(target, facts)} = {_shown(value, facts)}\n"
                f"  intrinsic: {Load(output, position)} = {_shown(expected, facts)}"
            )
    for tensor, scope in intrinsic.scopes.items():
        if (buffer := matcher.windows[tensor].buffer).scope != scope:
            raise Mismatch(f"`{buffer.name}` is in {buffer.scope} memory, and the intrinsic takes it in {scope}")
    ins, outs = ([matcher.windows[tensor] for tensor in tensors] for tensors in (op.input_tensors, op.outputs))
    parts = as_tuple(intrinsic.fcompute(ins, outs))
    usable = len(parts) in (1, 3) and (parts[0] is not None or (len(parts) == 3 and op.reduction is not None))
    if not usable or not all(part is None or isinstance(part, Stmt) for part in parts):
        raise Mismatch("the intrinsic's function must give a statement, or (body, reset, update)")
    return Replacement(*(None if part is None else refresh(part) for part in parts))


def _is_one(extent: Expr) -> bool:
    return isinstance(extent, Const) and extent.value == 1


def _shown(value: Expr, facts: Facts) -> str:
    if not isinstance(value, Reduce):
        return str(simplify(value, facts))
    sources = ", ".join(str(simplify(source, facts)) for source in value.source)
    init = f", init={simplify(value.init[value.value_index], facts)}" if value.init else ""
    return f"reduce({sources}, by={value.combiner.results[value.value_index]}, where={value.condition}{init})"


class _Matcher:
    def __init__(self, inner: frozenset[Var], facts: Facts) -> None:
        self._inner, self._facts = inner, facts
        self.windows: dict[Buffer, BufferView] = {}

    def same(self, actual: Expr, pattern: Expr) -> bool:
        if type(actual) is not type(pattern) or actual.dtype is not pattern.dtype:
            return False
        if isinstance(actual, Load) and isinstance(pattern, Load):
            return self._same_access(actual, pattern)
        if len(actual.children) != len(pattern.children):
            return False
        if isinstance(actual, Reduce) and isinstance(pattern, Reduce):
            ours, theirs = actual.combiner, pattern.combiner
            rules = zip(
                (*ours.results, *ours.identity),
                (*combine(theirs, ours.left, ours.right), *theirs.identity),
                strict=True,
            )
            if len(actual.init) != len(pattern.init) or any(a is not b for a, b in rules):
                return False
        elif pattern.with_children(actual.children) is not actual:
            return False
        return all(self.same(a, b) for a, b in zip(actual.children, pattern.children, strict=True))

    def _same_access(self, actual: Load, pattern: Load) -> bool:
        """The pattern's axes are the last ones of the real buffer, at an offset that the loops do not move."""
        rank = len(actual.indices)
        padded = [ZERO] * rank + list(pattern.indices)
        offsets, surplus = padded[len(padded) - rank :], padded[: len(padded) - rank]
        origin = tuple(
            simplify(index - offset, self._facts) for index, offset in zip(actual.indices, offsets, strict=True)
        )
        if any(self._inner & expr.variables for expr in (*origin, *surplus)):
            return False
        window = self.windows.setdefault(pattern.buffer, BufferView(actual.buffer, origin))
        return window.buffer is actual.buffer and all(a is b for a, b in zip(window.origin or (), origin, strict=True))
