"""Resize a tensor, one axis after the other.

Positions in the source are fractions of whole numbers, and are kept so. Which elements a result reads, and which way a
tie goes, is then the same on every device and for every length.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from numbers import Real
from typing import Any

from crosswarp import te
from crosswarp.errors import ArgumentError
from crosswarp.ops.interpolation import Filter, check_choice
from crosswarp.ops.shapes import (
    ANY,
    FLOATS,
    Axes,
    Extent,
    Position,
    axes_of,
    check_tensor,
    define,
    is_negative,
    replaced,
    same_size,
    size_of,
    widened,
    working_type,
)
from crosswarp.tir.construct import ceildiv, select
from crosswarp.tir.dtype import INT32, INT64
from crosswarp.tir.expr import Const, Expr
from crosswarp.tir.ir_builder import as_tuple

Span = Sequence[float | Fraction] | None

_ALIGNMENTS = ("half_pixel", "corners", "asymmetric")
_ROUNDINGS: dict[str, Callable[[Expr, Expr], Expr]] = {
    "half_up": lambda p, q: (2 * p + q) // (2 * q),
    "half_down": lambda p, q: (2 * p + q - 1) // (2 * q),
    "down": lambda p, q: p // q,
    "up": lambda p, q: (p + q - 1) // q,
}
_FINEST = 2**26
"""The largest denominator of a bound of a box. Any float32 from 1/8 up has one so small."""


@dataclass(frozen=True)
class _Walk:
    """Element `i` of the result lies at `(first + i * step) / unit` in the source."""

    first: Expr
    step: Expr
    unit: Expr

    def numerator(self, i: Expr) -> Expr:
        return self.first + i.astype(self.unit.dtype) * self.step


def _bounds(span: Span) -> tuple[Fraction, Fraction]:
    given = as_tuple(span)
    if len(given) != 2 or not all(isinstance(end, Real) and math.isfinite(end) for end in given):
        raise ArgumentError(f"the box of resize has None or two finite numbers for each axis, not {span!r}")
    start, stop = (Fraction(e if isinstance(e, Fraction) else float(e)).limit_denominator(_FINEST) for e in given)
    if start >= stop:
        raise ArgumentError(f"the box of resize must start before it stops, unlike {span!r}")
    return start, stop


def _walk(extent: Expr, size: Expr, alignment: str, span: Span) -> _Walk:
    def terms(start: int, length: Any, one: int, count: Any, gaps: Any) -> tuple[Any, ...]:
        """The span is in parts, of which `one` make an element."""
        if alignment == "half_pixel":
            return count * (2 * start - one) + length, 2 * length, 2 * count * one
        if alignment == "corners":
            return gaps * start, length - one, gaps * one
        return count * start, length, count * one

    if span is None and not (isinstance(extent, Const) and isinstance(size, Const)):
        return _Walk(*map(size_of, terms(0, extent, 1, te.max(size, 1), te.max(size - 1, 1))))
    if not isinstance(size, Const):
        raise ArgumentError(f"resize takes a box only along axes whose new size is constant, unlike `{size}`")
    start, stop = (Fraction(0), Fraction(int(extent))) if span is None else _bounds(span)  # type: ignore[call-overload]
    one, count = math.lcm(start.denominator, stop.denominator), int(size.value)
    whole = terms(int(start * one), int((stop - start) * one), one, max(count, 1), max(count - 1, 1))
    first, step, unit = (x // math.gcd(*whole) for x in whole)
    largest = 4 * (abs(first) + (count + 4) * (abs(step) + unit))
    if largest >= 2**63:
        raise ArgumentError(f"the box {span!r} of resize is too fine or too large for positions of 64 bits")
    return _Walk(*(te.const(x, INT32 if largest < 2**31 else INT64) for x in (first, step, unit)))


def _element(x: te.Tensor, at: Position, axis: int, index: Expr) -> Expr:
    """Beyond either end, the element at that end."""
    extent = x.shape[axis]
    return x(*replaced(at, axis, te.max(te.min(index, extent - 1), 0).astype(extent.dtype)))


def _nearest(x: te.Tensor, axis: int, size: Expr, walk: _Walk, rounding: str) -> te.Tensor:
    def element(at: Position) -> Expr:
        index = _ROUNDINGS[rounding](walk.numerator(at[axis]), walk.unit)
        return te.if_then_else(x.shape[axis] > 0, _element(x, at, axis, index), te.const(0, x.dtype))

    return define("nearest", replaced(x.shape, axis, size), element)


def _filtered(
    x: te.Tensor, axis: int, size: Expr, walk: _Walk, shape: Filter, antialias: bool, exclude_outside: bool
) -> te.Tensor:
    """In the working type."""
    extent, dtype = x.shape[axis], working_type(x.dtype)
    width = te.max(walk.step, walk.unit) if antialias else walk.unit
    is_stretched = not same_size(width, walk.unit)
    reach = size_of(ceildiv(shape.radius * width, walk.unit)) if is_stretched else te.const(shape.radius)
    reach = te.const(reach.value) if isinstance(reach, Const) else reach

    def tap(i: Expr, number: Extent) -> tuple[Expr, Expr, Expr]:
        """Where it reads, whether it counts, and its weight."""
        centre, offset = walk.numerator(i), number + 1 - reach
        index, gap = centre // walk.unit + offset, abs(offset * walk.unit - centre % walk.unit)
        counts = (gap < shape.radius * width) & ((index >= 0) & (index < extent) if exclude_outside else extent > 0)
        return index, counts, shape.weight(gap.astype(dtype) / width.astype(dtype), gap <= width)

    def total(term: Callable[[Extent], Expr]) -> Expr:
        if is_stretched:
            k = te.reduce_axis((0, 2 * reach), name="tap")
            return te.sum(term(k.var), axis=k)
        return sum(map(term, range(1, 2 * shape.radius)), term(0))

    def weighted(at: Position, number: Extent) -> Expr:
        index, counts, weight = tap(at[axis], number)
        return te.if_then_else(counts, weight * widened(_element(x, at, axis, index)), te.const(0, dtype))

    sums = define("filtered", replaced(x.shape, axis, size), lambda at: total(lambda number: weighted(at, number)))
    if not (is_stretched or exclude_outside):
        return sums
    weights = define("weights", (size,), lambda at: total(lambda number: select(*tap(at[0], number)[1:], 0)))
    return define("normalized", sums.shape, lambda at: select(extent > 0, sums(*at) / weights(at[axis]), 0))


def resize(
    x: te.Tensor,
    size: Extent | Sequence[Extent],
    method: str = "linear",
    axes: Axes = None,
    alignment: str = "half_pixel",
    box: Sequence[Span] | None = None,
    antialias: bool = False,
    exclude_outside: bool = False,
    rounding: str = "half_up",
    cubic_coefficient: float = -0.75,
) -> te.Tensor:
    """Gives `axes`, by default the last ones, the extents `size`. The methods are nearest, linear and cubic.

    From `n` elements to `m`, element `i` lies at `(i + 0.5) * n / m - 0.5` with the alignment half_pixel, at
    `i * (n - 1) / (m - 1)` with corners, and at `i * n / m` with asymmetric. `box` has None or `(start, stop)` for each
    axis, and takes that part of it for the whole; the bounds need not be whole. `antialias` widens the filter by the
    step of an axis that shrinks. The ends of an axis go on for ever, unless `exclude_outside` shares their weight among
    the elements inside. For nearest, `rounding` is half_up, half_down, down or up.
    """
    shape = Filter("resize", method, cubic_coefficient)
    check_choice("resize", "alignment", alignment, _ALIGNMENTS)
    check_choice("resize", "rounding", rounding, _ROUNDINGS)
    sizes = [size_of(each) for each in as_tuple(size)]
    check_tensor("resize", x, FLOATS if shape.radius else ANY, len(sizes))
    resized = axes_of("resize", range(-len(sizes), 0) if axes is None else axes, x.ndim)
    spans = [None] * len(sizes) if box is None else as_tuple(box)
    if not len(sizes) == len(resized) == len(spans):
        raise ArgumentError(f"resize takes as many sizes as axes and sides of a box, not {size}, {axes} and {box}")
    if antialias and not shape.radius:
        raise ArgumentError("resize has no antialias for the method nearest; use linear or cubic")
    y = x
    for axis, new, span in zip(resized, sizes, spans, strict=True):
        if is_negative(new) or (same_size(x.shape[axis], 0) and not same_size(new, 0)):
            raise ArgumentError(f"resize cannot give axis {axis} of `{x!r}` the extent {new}")
        if span is None and same_size(new, x.shape[axis]):
            continue
        walk = _walk(x.shape[axis], new, alignment, span)
        if shape.radius:
            y = _filtered(y, axis, new, walk, shape, antialias, exclude_outside)
        else:
            y = _nearest(y, axis, new, walk, rounding)
    return define("resize", y.shape, lambda at: y(*at).astype(x.dtype))
