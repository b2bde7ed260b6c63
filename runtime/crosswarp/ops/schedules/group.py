"""The stages that share a kernel, and how they walk through memory."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from crosswarp import te
from crosswarp.ops.schedules.cost import extents, flat_index
from crosswarp.ops.shapes import size_of
from crosswarp.tir.buffer import Buffer
from crosswarp.tir.expr import ONE, ZERO, Expr, Load, Var
from crosswarp.tir.polynomial import Polynomial


@dataclass(eq=False)
class Member:
    """A stage that is not inlined."""

    op: te.ComputeOp
    group: "Group"
    in_root: dict[Var, Var]
    """The axis of the group's root that each of its own axes goes with."""
    reads: list[Load] = field(default_factory=list)
    """With the inlined stages written out."""
    uses_position: bool = False

    @property
    def is_tile(self) -> bool:
        """Whether it is a template's copy of an operand, which each block may make anew."""
        reductions = [member.op for member in self.group.members if member.op.reduction is not None]
        return self.group.is_template and any(self.op.output(0) in op.input_tensors for op in reductions)

    def _strides(self, axis: te.IterVar) -> list[Expr | None]:
        own = Load(self.op.output(0), tuple(each.var for each in self.op.axis))
        return [_stride(flat_index(access), axis.var) for access in (own, *self.reads)]

    def streams_along(self, axis: te.IterVar) -> bool:
        """Whether each access moves to the next element, or stays, as the axis moves on."""
        varying = any(
            axis.var in each.range.extent.variables | each.range.min.variables for each in self.op.reduce_axis
        )
        return not varying and all(stride is ONE or stride is ZERO for stride in self._strides(axis))

    def crossing_axis(self) -> te.IterVar | None:
        """The axis along which a read streams, where that read leaps along the last axis, as a transposition's does."""
        axes = long_axes(self.op.axis)
        for axis in axes[:-1]:
            for along_last, step in zip(self._strides(axes[-1]), self._strides(axis), strict=True):
                if step is ONE and all(along_last is not short for short in (ONE, ZERO, None)):
                    return axis
        return None

    def last_run(self, axes: Sequence[te.IterVar]) -> list[te.IterVar]:
        """The last of these axes, and as many before it as every access takes for one long axis."""
        start = len(axes)
        inner: te.IterVar | None = None
        for axis in reversed(axes):
            if axis.range.extent is not ONE:
                if inner is not None and not self._continues(axis, inner):
                    break
                inner = axis
            start -= 1
        return list(axes[start:])

    def _continues(self, outer: te.IterVar, inner: te.IterVar) -> bool:
        pairs = zip(self._strides(outer), self._strides(inner), strict=True)
        return not self.uses_position and all(
            step is not None and size_of(step * inner.range.extent) is leap for leap, step in pairs
        )


@dataclass(eq=False)
class Group:
    """One kernel. It stores its root, a row at a time, and the other members give what one row needs.

    A row is one position along the `rows` axes of the root, whose other axes are its columns.
    """

    members: list[Member] = field(default_factory=list)
    """Consumers first, so the root leads."""
    rows: frozenset[Var] | None = None
    """None while the elements are independent. Axes of extent 1 are left out."""
    buffers: set[Buffer] = field(default_factory=set)
    cached_bytes: int = 0
    is_template: bool = False

    @property
    def root(self) -> Member:
        return self.members[0]

    def columns(self, rows: frozenset[Var] | None = None) -> list[te.IterVar]:
        chosen = rows if rows is not None else self.rows or frozenset()
        return [axis for axis in long_axes(self.root.op.axis) if axis.var not in chosen]

    @property
    def ends_in_columns(self) -> bool:
        return any(axis is last for axis in self.columns()[-1:] for last in long_axes(self.root.op.axis)[-1:])

    @property
    def row_lengths(self) -> list[list[Expr]]:
        """The extents of each loop nest that runs for one row."""
        return [extents(self.columns()), *(extents(member.op.reduce_axis) for member in self.members)]


def long_axes(axes: Sequence[te.IterVar]) -> list[te.IterVar]:
    return [axis for axis in axes if axis.range.extent is not ONE]


def _stride(index: Expr, var: Var) -> Expr | None:
    stride, base = Polynomial.of(index).divide(1, [var])
    uneven = any(var in atom.variables for atom in (*stride.atoms, *base.atoms))
    return None if uneven else size_of(stride.to_expr(index.dtype))
