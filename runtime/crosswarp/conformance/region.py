"""The intervals of a `te.compute`, over a box of its positions."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np

from crosswarp.conformance import arithmetic, reductions
from crosswarp.conformance.floats import is_float
from crosswarp.conformance.interval import Array, Interval, choose, hull, wider
from crosswarp.conformance.reading import Reading
from crosswarp.conformance.rounding import Rounding
from crosswarp.te.reduction import Reduce
from crosswarp.te.tensor import ComputeOp
from crosswarp.tir.buffer import Buffer
from crosswarp.tir.construct import cast, const, if_then_else
from crosswarp.tir.dtype import FLOAT32
from crosswarp.tir.expr import TRUE, Binary, Cast, Choice, Const, Expr, Load, Var
from crosswarp.tir.visit import walk_exprs

_MOST_ELEMENTS = 2**20
"""Of one intermediate array, unless a single position needs more."""

Read = Callable[[Buffer, range], tuple[Interval, int]]
"""Gives at least these rows of a tensor, and the number of the first row given."""


class _TooLargeError(Exception):
    def __init__(self, axis: int, pieces: int) -> None:
        self.axis, self.pieces = axis, pieces


def compute(
    op: ComputeOp,
    box: Sequence[range],
    scalars: Mapping[Var, Interval],
    read: Read,
    rounding: Rounding,
    reading: Reading,
) -> list[Interval]:
    """One interval for each output. The box is cut into pieces if it takes too much memory."""
    shape = tuple(map(len, box))
    if not math.prod(shape):
        return [Interval.point(np.empty(shape, wider(tensor.dtype.numpy))) for tensor in op.outputs]
    try:
        values = _Region(op, box, scalars, read, rounding, reading).outputs()
        return [value.collapsed().map(lambda end: np.broadcast_to(end, shape)) for value in values]
    except _TooLargeError as error:
        axis, step = error.axis, -(-shape[error.axis] // error.pieces)
    pieces = [
        compute(op, [*box[:axis], box[axis][start : start + step], *box[axis + 1 :]], scalars, read, rounding, reading)
        for start in range(0, shape[axis], step)
    ]
    return [
        Interval(
            np.concatenate([p.low for p in parts], axis), np.concatenate([p.high for p in parts], axis)
        ).collapsed()
        for parts in zip(*pieces, strict=True)
    ]


class _Region:
    """Each variable lies along an array axis of its own, so an expression is only as large as the axes that it uses."""

    def __init__(
        self,
        op: ComputeOp,
        box: Sequence[range],
        scalars: Mapping[Var, Interval],
        read: Read,
        rounding: Rounding,
        reading: Reading,
    ) -> None:
        self._op, self._read, self._rounding, self._reading = op, read, rounding, reading
        self._kept, self._rank = len(box), len(box) + len(op.reduce_axis)
        self._known: dict[Expr, Interval] = dict(scalars.items())
        for position, (axis, span) in enumerate(zip(op.axis, box, strict=True)):
            self._known[axis.var] = Interval.point(self._along(position, span, axis.var))

    def _along(self, position: int, span: range, var: Var) -> Array:
        shape = [len(span) if axis == position else 1 for axis in range(self._rank)]
        return np.arange(span.start, span.stop, dtype=var.dtype.numpy).reshape(shape)

    def _fit(self, *shapes: tuple[int, ...]) -> tuple[int, ...]:
        shape = np.broadcast_shapes((1,) * self._rank, *shapes)
        if (size := math.prod(shape)) > _MOST_ELEMENTS and max(shape[: self._kept], default=1) > 1:
            raise _TooLargeError(int(np.argmax(shape[: self._kept])), -(-size // _MOST_ELEMENTS))
        return shape

    def _value(self, expr: Expr) -> Interval:
        known = self._known
        for node in walk_exprs(expr):
            if node not in known:
                args = [known[child] for child in node.children]
                self._fit(*(arg.low.shape for arg in args))
                is_load = isinstance(node, Load)
                known[node] = self._load(node.buffer, args) if is_load else arithmetic.apply(node, args, self._rounding)  # type: ignore[attr-defined]
        return known[expr]

    def _load(self, tensor: Buffer, indices: Sequence[Interval]) -> Interval:
        """An index that is out of range reads the nearest element, since a guard is bound to drop the value."""
        rows = range(int(indices[0].low.min()), int(indices[0].high.max()) + 1) if indices else range(0)
        source, first = self._read(tensor, rows)
        if not source.low.size:
            return Interval.point(np.zeros((), source.low.dtype))

        def gather(ends: Sequence[Array]) -> Interval:
            shifted = [end - first if axis == 0 and first else end for axis, end in enumerate(ends)]
            places = tuple(np.clip(end, 0, size - 1) for end, size in zip(shifted, source.low.shape, strict=True))
            return source.map(lambda end: end[places])

        value = gather([index.low for index in indices])
        if all(index.is_point for index in indices):
            return value
        # An index that could be either of two neighbours reads one of them. Any less certain one may read anything.
        doubt = sum(index.high.astype(np.float64) - index.low for index in indices)
        value = hull(*value.ends, *gather([index.high for index in indices]).ends)
        return value.replaced(np.asarray(doubt > 1), hull(source.low.min(), source.high.max())).or_anything(
            np.asarray(doubt > 1) & np.isnan(source.low).any()
        )

    def outputs(self) -> list[Interval]:
        reduction = self._op.reduction
        if reduction is None:
            return [self._value(body) for body in self._op.body]
        extents, present = [], reduction.condition
        for position, axis in enumerate(reduction.axis, self._kept):
            start, extent = self._value(axis.range.min), self._value(axis.range.extent)
            extents.append(max(int(extent.high.max()), 0))
            steps = self._along(position, range(extents[-1]), axis.var)
            self._fit(start.low.shape, steps.shape)
            self._known[axis.var] = start.map(partial(np.add, steps))
            if extent.low.min() < extents[-1]:
                step = Var("step", axis.var.dtype)
                self._known[step] = Interval.point(steps)
                present &= step < axis.range.extent
            if not extents[-1]:
                return [self._value(start) for start in reduction.init or reduction.combiner.identity]
        names = [simple_operation(reduction, member) for member in range(len(reduction.source))]
        if all(names):
            return [self._simple(name, reduction, member, present, extents) for member, name in enumerate(names)]
        return self._general(reduction, present, extents)

    def _terms(self, reduction: Reduce, members: Sequence[int], present: Expr, extents: list[int]) -> list[Interval]:
        """All the terms along one last axis, with the identity for those that are absent. It or the init ends them."""
        identities = [self._value(reduction.combiner.identity[member]) for member in members]
        values = [self._value(reduction.source[member]) for member in members]
        mask = self._value(present)
        starts = [self._value(reduction.init[member]) for member in members] if reduction.init else identities
        shape = self._fit(tuple(extents), mask.low.shape, *(value.low.shape for value in (*values, *starts)))
        if present is not TRUE:
            values = [choose(mask, value, identity) for value, identity in zip(values, identities, strict=True)]
        return [
            reductions.followed_by(
                value.map(lambda end: np.broadcast_to(end, shape).reshape(*shape[: self._kept], -1)),
                start.map(lambda end: end.reshape(*end.shape[: self._kept], 1)),
            )
            for value, start in zip(values, starts, strict=True)
        ]

    def _allow_for_matrix_units(self, term: Expr) -> None:
        match term:
            case Binary("mul", Cast(a), Cast(b)) if a.dtype is b.dtype and a.dtype in self._rounding.on_matrix_units:
                loose = self._rounding.in_a_matrix_unit()
                self._known |= {factor: loose.flushed(self._value(factor), a.dtype.numpy) for factor in term.children}
                self._rounding = loose

    def _simple(self, name: str, reduction: Reduce, member: int, present: Expr, extents: list[int]) -> Interval:
        source, identity = reduction.source[member], reduction.combiner.identity[member]
        dtype, tensor = source.dtype.numpy, self._op.outputs[member]
        if name == "add" and source.dtype is FLOAT32:
            self._allow_for_matrix_units(source)
        if name == "add" and isinstance(identity, Const) and not identity.value and not reduction.init:
            factors = [self._value(factor) for factor in _factors(if_then_else(present, source, identity))]
            shapes = [self._fit(factor.low.shape) for factor in factors]
            whole = np.broadcast_shapes(*shapes)
            if len(factors) > 1 and list(whole[self._kept :]) == extents:
                factors = [f.map(partial(np.broadcast_to, shape=s)) for f, s in zip(factors, shapes, strict=True)]
                result = self._reading.contraction(tensor, factors, self._kept, math.prod(extents), self._rounding)
                if result is not None:
                    return result
        (terms,) = self._terms(reduction, [member], present, extents)
        if name in ("min", "max"):
            return reductions.extreme(name, terms)
        if is_float(dtype):
            return self._reading.fold(tensor, name, terms, self._rounding)
        node = reduction.combiner.results[member]
        return reductions.tree([terms], lambda a, b, r: [arithmetic.apply(node, [*a, *b], r)], self._rounding)[0]

    def _general(self, reduction: Reduce, present: Expr, extents: list[int]) -> list[Interval]:
        combiner = reduction.combiner

        def combine(left: Sequence[Interval], right: Sequence[Interval], rounding: Rounding) -> list[Interval]:
            known: dict[Expr, Interval] = dict(zip((*combiner.left, *combiner.right), (*left, *right), strict=True))
            for node in walk_exprs(*combiner.results):
                if node.variables.isdisjoint((*combiner.left, *combiner.right)):
                    known[node] = self._value(node).map(lambda end: end.reshape(()))
                elif node not in known:
                    known[node] = arithmetic.apply(node, [known[child] for child in node.children], rounding)
            return [known[result] for result in combiner.results]

        terms = self._terms(reduction, range(len(reduction.source)), present, extents)
        return reductions.tree(terms, combine, self._rounding)


def simple_operation(reduction: Reduce, member: int) -> str:
    """The operation that alone combines this member, if it is one with a rule of its own."""
    combiner = reduction.combiner
    match combiner.results[member]:
        case Binary("add" | "mul" | "min" | "max" as op, a, b):
            return op if {a, b} == {combiner.left[member], combiner.right[member]} else ""
    return ""


def _factors(term: Expr) -> list[Expr]:
    """A condition under which the term is zero becomes a factor too."""
    match term:
        case Binary("mul", a, b):
            return [*_factors(a), *_factors(b)]
        case Choice(condition, Binary("mul") | Choice() as then, otherwise) if otherwise is const(0, term.dtype):
            return [cast(condition, term.dtype), *_factors(then)]
    return [term]
