"""Reductions of intervals, in whatever order a schedule may take the terms."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np

from crosswarp.conformance.floats import finfo, is_float, width
from crosswarp.conformance.interval import Array, Interval, hull, require_wider, wider
from crosswarp.conformance.rounding import Float, Rounding, gamma

_FLOAT64 = np.dtype(np.float64)


def _quantum(values: Array, axis: int | None = None) -> Array:
    """The largest power of two that divides them all."""
    plain = np.where(np.isfinite(values), values, 0).astype(np.float64)
    fractions, exponents = np.frexp(plain)
    digits = np.ldexp(fractions, 53).astype(np.int64)
    units = np.where(plain == 0, np.inf, np.ldexp((digits & -digits).astype(np.float64), exponents - 53))
    return np.asarray(units.min(axis, initial=np.inf))


def _sums_exactly(magnitude: Array, quantum: Array, dtype: Float, rounding: Rounding) -> Array:
    """Whether every partial sum is a multiple of `quantum` that the type holds."""
    info = finfo(dtype)
    fits = (magnitude < np.ldexp(quantum, info.nmant + 1)) & (magnitude <= info.max)
    return np.asarray(fits & (quantum >= rounding.underflow(dtype)))


def total(terms: Interval, dtype: Float, rounding: Rounding) -> Interval:
    """The sum along the last axis."""
    sums = terms.map(lambda end: end.sum(-1))
    sizes = terms.magnitude
    magnitude, count = sizes.sum(-1, where=np.isfinite(sizes)), np.count_nonzero(sizes, axis=-1)
    if np.isinf(magnitude).any():
        require_wider(dtype, "a sum that may overflow")
    relative = rounding.gamma(count - 1, dtype) + gamma(count - 1, wider(dtype))
    error = relative * magnitude
    if width(dtype) in rounding.flushing:
        error = error + count * rounding.underflow(dtype)
    certain = ~np.broadcast_to(terms.uncertain, sizes.shape).any(-1)
    if certain.any():
        error = np.where(certain & _sums_exactly(magnitude, _quantum(terms.low, -1), dtype, rounding), 0, error)
    result = sums.widened(error)
    largest = finfo(dtype).max
    if (magnitude + error > largest).any():
        # In the worst order, all the terms of one sign come first.
        rises = np.maximum(terms.high, 0).sum(-1) + error > largest
        falls = np.minimum(terms.low, 0).sum(-1) - error < -largest
        result = rounding.overflowing(result, dtype)
        if rounding.rounds_either_way(dtype):
            # A partial sum may stop at the largest float, and the terms of the other sign are taken from that.
            floor = largest + np.minimum(terms.low, 0).sum(-1) - error
            ceiling = np.maximum(terms.high, 0).sum(-1) + error - largest
            result = Interval(
                np.where(rises & (sums.low < np.inf), np.minimum(result.low, floor), result.low),
                np.where(falls & (sums.high > -np.inf), np.maximum(result.high, ceiling), result.high),
            )
        result = Interval(
            np.where(falls & ~np.isnan(result.low), -np.inf, result.low),
            np.where(rises & ~np.isnan(result.high), np.inf, result.high),
        )
    return hull(result.low, result.high).or_either_zero().collapsed()


def contraction(
    factors: Sequence[Interval], kept: int, count: int, dtype: Float, rounding: Rounding
) -> Interval | None:
    """The sum of the factors' product, over `count` positions of all but the first `kept` axes, without forming it.

    None where a value is or may become too large, which takes a look at each term.
    """
    sizes = [float(factor.magnitude.max(initial=0)) for factor in factors]
    largest_part = math.prod(max(size, 1) for size in sizes)
    if not is_float(dtype):
        if not all(factor.is_point for factor in factors):
            return None
        # Magnitudes say nothing of the least integer, whose own wraps around.
        largest_part = math.prod(max(-int(f.low.min(initial=0)), int(f.low.max(initial=1))) for f in factors)
        through = _FLOAT64 if largest_part * count < 2**53 else np.dtype(np.int64)
        return Interval.point(_einsum([f.low.astype(through) for f in factors], kept).astype(np.int64).astype(dtype))
    largest = float(finfo(dtype).max)
    if not (all(map(math.isfinite, sizes)) and 2 * largest_part < largest):
        return None
    middles = [np.asarray(f.low if f.is_point else f.low / 2 + f.high / 2, np.float64) for f in factors]
    radii = [np.maximum(f.high - m, m - f.low).astype(np.float64) for f, m in zip(factors, middles, strict=True)]
    magnitudes = [abs(middle) + radius for middle, radius in zip(middles, radii, strict=True)]
    magnitude = _einsum(magnitudes, kept)
    roundings = count + len(factors) - 2
    error = (rounding.gamma(roundings, dtype) + gamma(roundings + 2, _FLOAT64)) * magnitude
    error = error + 2 * count * len(factors) * rounding.underflow(dtype) * (largest_part if len(factors) > 2 else 1)
    inexact = [position for position, radius in enumerate(radii) if radius.any()]
    for position in inexact:
        error = error + _einsum([*magnitudes[:position], radii[position], *magnitudes[position + 1 :]], kept)
    if not inexact:
        quanta = [_quantum(middle) for middle in middles]
        # With more than two factors, a part of a product can be too small or too long though the whole is not.
        smallest = math.prod(min(float(quantum), 1) for quantum in quanta)
        if len(factors) <= 2 or smallest >= rounding.underflow(dtype):
            error = np.where(_sums_exactly(magnitude, reduce(np.multiply, quanta), dtype, rounding), 0, error)
    error = np.where(magnitude == 0, 0, error) if min(sizes) == 0 or dtype.itemsize < 8 else error
    if np.isfinite(error).all() and (magnitude + error > largest).any():
        return None
    return Interval.point(_einsum(middles, kept).astype(wider(dtype))).widened(error).or_either_zero().collapsed()


def _einsum(arrays: Sequence[Array], kept: int) -> Array:
    """The arrays have one rank. Along an axis of length one, an array is the same everywhere."""
    shape = np.broadcast_shapes(*(array.shape for array in arrays))
    operands: list[Any] = []
    for array in arrays:
        operands += [array.squeeze(), [axis for axis, extent in enumerate(array.shape) if extent != 1]]
    result = np.einsum(*operands, [axis for axis in range(kept) if shape[axis] != 1], optimize="greedy")
    return np.asarray(result).reshape(shape[:kept])


def product(terms: Interval, dtype: Float, rounding: Rounding) -> Interval:
    """The product along the last axis."""
    info, count = finfo(dtype), terms.low.shape[-1]
    most = terms.magnitude
    unsigned = np.broadcast_to(terms.uncertain & terms.holds(0), most.shape)
    least = terms.least_magnitude
    plain = np.isfinite(most) & (most > 0)
    relative = rounding.gamma(count - 1, dtype) + gamma(count, wider(dtype))
    # In the worst orders, all the large factors come first, or all the small ones.
    peak = np.maximum(most, 1).prod(-1, where=plain) * (1 + np.minimum(relative, np.expm1(count * float(info.eps))))
    trough = np.minimum(least, 1).prod(-1, where=plain) * (1 - np.minimum(relative, 0.5))
    if np.isinf(peak).any():
        require_wider(dtype, "a product that may overflow")
    odd_parts = np.where(plain, most / _quantum(most[..., None], -1), 1).prod(-1)
    exact = (odd_parts < 2.0 ** (info.nmant + 1)) & (least == most).all(-1)
    relative, lost = (
        np.where(exact, 0, relative),
        np.where(trough < info.tiny, count * rounding.underflow(dtype) * peak, 0),
    )
    low, high = least.prod(-1), most.prod(-1)
    ordinary = np.isfinite(high) & (high > 0)
    low = np.where(ordinary, np.maximum(low * (1 - relative) - lost, 0), low)
    if rounding.rounds_either_way(dtype):
        # A partial product may stop at the largest float, and the small factors then take from that.
        stopped = np.maximum(info.max * trough * (1 - relative), 0)
        low = np.where((peak > info.max) & np.isfinite(least).all(-1), np.minimum(low, stopped), low)
    high = np.where(
        peak > info.max, np.inf, np.where(ordinary | ((high == 0) & plain.all(-1)), high * (1 + relative) + lost, high)
    )
    sign = np.where(np.signbit(terms.low).sum(-1) % 2, -1, 1)
    result = hull(sign * low, sign * high).or_either_zero()
    result = result.replaced(unsigned.any(-1), hull(-high, high))
    may_vanish, may_overflow = (trough < info.tiny) | (least == 0).any(-1), (peak > info.max) | np.isinf(most).any(-1)
    return result.or_anything(may_vanish & may_overflow).collapsed()


def extreme(name: str, terms: Interval) -> Interval:
    """The `min` or `max` along the last axis."""
    result = terms.map(lambda end: getattr(end, name)(-1)).or_either_zero()
    if terms.low.dtype.kind != "f" or terms.is_point:
        return result
    return result.or_anything(terms.unbounded.any(-1))


Combine = Callable[[Sequence[Interval], Sequence[Interval], Rounding], list[Interval]]


def tree(terms: Sequence[Interval], combine: Combine, rounding: Rounding) -> list[Interval]:
    """Any other reduction along the last axis, by combining neighbours.

    If the combiner does not round, the order cannot matter. If it does, a step that joins two runs of m terms is
    charged m roundings, as many as adding the second run term by term would take.
    """
    run = 1
    while (count := terms[0].low.shape[-1]) > 1:
        left, right = ([_along(term, slice(first, count - count % 2, 2)) for term in terms] for first in (0, 1))
        joined = combine(left, right, replace(rounding, repeats=2 * run))
        spread = partial(np.broadcast_to, shape=left[0].low.shape)
        odd = slice(count - count % 2, None)
        terms = [followed_by(new.map(spread), _along(old, odd)) for new, old in zip(joined, terms, strict=True)]
        run *= 2
    return [_along(term, 0) for term in terms]


def _along(value: Interval, where: slice | int) -> Interval:
    return value.map(lambda end: end[..., where])


def followed_by(first: Interval, second: Interval) -> Interval:
    """Joined along the last axis. `second` broadcasts along the others."""

    def join(a: Array, b: Array) -> Array:
        return np.concatenate([a, np.broadcast_to(b, (*a.shape[:-1], b.shape[-1] if b.ndim else 1))], axis=-1)

    if first.is_point and second.is_point:
        return Interval.point(join(first.low, second.low))
    return Interval(join(first.low, second.low), join(first.high, second.high))
