"""The values that an expression may have, for each element of an array."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from crosswarp.conformance.floats import is_float
from crosswarp.errors import UnsupportedError

Array = np.ndarray[Any, Any]


def wider(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The type in which references and bounds are computed."""
    if not is_float(dtype):
        return dtype
    return np.dtype(np.float64 if dtype.itemsize < 8 else np.longdouble)


def has_wider(dtype: np.dtype[Any]) -> bool:
    """Not for float64 on Windows and on Apple's processors, where `longdouble` is float64 too."""
    return wider(dtype).itemsize > dtype.itemsize


def require_wider(dtype: np.dtype[Any], what: str) -> None:
    if not has_wider(dtype):
        raise UnsupportedError(
            "longdouble", f"no bound on {what} in {dtype} can be derived here, since NumPy has no wider float"
        )


@dataclass(frozen=True)
class Interval:
    """From `low` to `high`, which have one shape and type. False is below True, and -0.0 below 0.0.

    Both are NaN where the value surely is. From minus to plus infinity stands for anything, NaN too.
    """

    low: Array
    high: Array

    @staticmethod
    def point(value: Any) -> Interval:
        array = np.asarray(value)
        return Interval(array, array)

    @property
    def is_point(self) -> bool:
        """Known without a look at the elements."""
        return self.low is self.high

    @property
    def ends(self) -> tuple[Array, ...]:
        return (self.low,) if self.is_point else (self.low, self.high)

    @property
    def magnitude(self) -> Array:
        return np.asarray(reduce(np.maximum, map(np.abs, self.ends)))

    @property
    def least_magnitude(self) -> Array:
        return np.where(self.holds(0), 0, np.minimum(abs(self.low), abs(self.high)))

    @property
    def uncertain(self) -> Array:
        return np.asarray(False if self.is_point else self.low < self.high)

    @property
    def unbounded(self) -> Array:
        if self.is_point:
            return np.asarray(False)
        least, most = _extremes(self.low.dtype)
        return np.asarray((self.low == least) & (self.high == most))

    def holds(self, value: Any) -> Array:
        return np.asarray((self.low <= value) & (value <= self.high))

    def map(self, change: Callable[[Array], Any]) -> Interval:
        """For a change that keeps the order of values."""
        if self.is_point:
            return Interval.point(change(self.low))
        return Interval(np.asarray(change(self.low)), np.asarray(change(self.high)))

    def collapsed(self) -> Interval:
        """A point if it can be one, since points are quicker."""
        if self.is_point or not np.array_equal(self.low, self.high):
            return self
        if self.low.dtype.kind == "f" and not np.array_equal(np.signbit(self.low), np.signbit(self.high)):
            return self
        return Interval.point(self.low)

    def replaced(self, where: Array | np.bool_, other: Interval) -> Interval:
        if self.is_point and other.is_point:
            return Interval.point(np.where(where, other.low, self.low))
        return Interval(np.where(where, other.low, self.low), np.where(where, other.high, self.high))

    def or_anything(self, where: Array | np.bool_) -> Interval:
        if not np.any(where):
            return self
        return self.replaced(where, Interval(*_extremes(self.low.dtype)))

    def or_either_zero(self) -> Interval:
        """For a zero whose sign is not known."""
        if self.low.dtype.kind != "f" or all(end.all() for end in self.ends):
            return self
        return Interval(np.where(self.low == 0, -0.0, self.low), np.where(self.high == 0, 0.0, self.high))

    def widened(self, error: Any) -> Interval:
        """Infinite ends stay where they are, as do zeros that have no error."""
        low, high = self.low - error, -(-self.high - error)
        if not (np.isfinite(low).all() and np.isfinite(high).all()):
            low, high = np.where(np.isinf(self.low), self.low, low), np.where(np.isinf(self.high), self.high, high)
        return Interval(np.asarray(low), np.asarray(high))


def _extremes(dtype: np.dtype[Any]) -> tuple[Array, Array]:
    if dtype.kind in "iu":
        return np.asarray(np.iinfo(dtype).min, dtype), np.asarray(np.iinfo(dtype).max, dtype)
    least, most = (-np.inf, np.inf) if is_float(dtype) else (False, True)
    return np.asarray(least, dtype), np.asarray(most, dtype)


def hull(*values: Array) -> Interval:
    """The least interval that holds them all."""
    if len(values) == 1:
        return Interval.point(values[0])
    low, high = np.asarray(reduce(np.minimum, values)), np.asarray(reduce(np.maximum, values))
    if low.dtype.kind != "f":
        return Interval(low, high)
    if not (low.all() and high.all()):
        signs = [np.signbit(value) for value in values]
        low = np.where(low == 0, np.where(reduce(np.logical_or, signs), -0.0, 0.0), low)
        high = np.where(high == 0, np.where(reduce(np.logical_and, signs), -0.0, 0.0), high)
    some_nan = np.isnan(low)
    if not some_nan.any():
        return Interval(low, high)
    return Interval(low, high).or_anything(some_nan & ~reduce(np.logical_and, map(np.isnan, values)))


def outward_sum(a: Interval, b: Interval) -> Interval:
    """Holds the exact sums, even where the type of the ends cannot, as for 1 + 1e-30."""

    def rounded(x: Array, y: Array, way: float) -> Array:
        total = x + y
        part = total - x
        lost = (x - (total - part)) + (y - part)  # Knuth's two-sum.
        return np.where(np.sign(lost) == np.sign(way), np.nextafter(total, way), total)

    return Interval(rounded(a.low, b.low, -np.inf), rounded(a.high, b.high, np.inf))


def choose(condition: Interval, then: Interval, otherwise: Interval) -> Interval:
    chosen = otherwise.replaced(condition.low, then)
    if not condition.uncertain.any():
        return chosen
    return chosen.replaced(condition.uncertain, hull(*then.ends, *otherwise.ends))
