"""One comparison of an output with its reference, and the way by which it reaches a report."""

from __future__ import annotations

import reprlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from crosswarp.conformance.evidence import Evidence
from crosswarp.conformance.floats import finfo, is_float
from crosswarp.errors import ArgumentError
from crosswarp.report.model import Measurement


def numbers(values: object, what: str) -> NDArray[Any]:
    """As an array, or an error that names `what` they are."""
    try:
        array = np.asarray(values)
    except ValueError:
        raise ArgumentError(f"{what} must be an array of numbers, but its rows differ in length") from None
    if not np.can_cast(array.dtype, np.clongdouble):
        raise ArgumentError(f"{what} must be an array of numbers that NumPy has a type for, not {reprlib.repr(values)}")
    return array


def difference(a: NDArray[Any], b: NDArray[Any]) -> NDArray[Any]:
    """`a - b` in floats. A 64-bit integer goes by halves, since no float of some machines can hold it."""
    (a, a_rest), (b, b_rest) = (
        (x >> 32 << 32, (x & 0xFFFFFFFF).astype(np.float64)) if x.dtype.kind in "iu" and x.itemsize == 8 else (x, 0)
        for x in (a, b)
    )
    result = np.asarray(np.subtract(a, b, dtype=np.result_type(a, b, np.float64)))
    result += a_rest - b_rest
    return result


class Comparison:
    """An element is right when `|actual - expected| <= bound`, or when both are the same infinity or both NaN.

    `expected` may be more precise than `actual`. It and `bound` broadcast to the shape of `actual`.
    """

    def __init__(self, actual: ArrayLike, expected: ArrayLike, bound: ArrayLike = 0, name: str = "the output") -> None:
        self.name = name
        self.actual: NDArray[Any] = numbers(actual, name)
        expected, bound = numbers(expected, f"the reference for {name}"), numbers(bound, f"the bound on {name}")
        try:
            self.expected: NDArray[Any] = np.broadcast_to(expected, self.actual.shape)
            self.bound: NDArray[np.float64] = np.broadcast_to(np.asarray(bound, np.float64), self.actual.shape)
        except ValueError:
            raise ArgumentError(
                f"{name} has shape {self.actual.shape}, but its reference has {np.shape(expected)} "
                f"and its bound {np.shape(bound)}"
            ) from None

    @cached_property
    def errors(self) -> NDArray[np.float64]:
        """Infinite where only one side is NaN or infinite."""
        actual, expected = self.actual, self.expected
        with np.errstate(all="ignore"):
            errors = abs(difference(actual, expected))
            if not np.isfinite(errors).all():
                same = (actual == expected) | (np.isnan(actual) & np.isnan(expected))
                errors = np.where(same, 0, np.where(np.isnan(errors), np.inf, errors))
            return np.asarray(errors, np.float64)

    @cached_property
    def ratios(self) -> NDArray[np.float64]:
        """Each error over its bound. Above 1 is wrong, as is any error where the bound is NaN or negative."""
        with np.errstate(all="ignore"):
            ratios = self.errors / self.bound
        return np.where(self.errors == 0, 0.0, np.where(ratios >= 0, ratios, np.inf))

    @property
    def error_ratio(self) -> float:
        return float(self.ratios.max(initial=0))

    @property
    def wrong(self) -> int:
        return int(np.count_nonzero(self.ratios > 1))

    @cached_property
    def worst(self) -> Element:
        """The element furthest past its bound. There must be an element."""
        flat = np.argmax(np.where(self.ratios == self.error_ratio, self.errors, -1))
        index = tuple(map(int, np.unravel_index(flat, self.actual.shape)))
        error, expected = float(self.errors[index]), self.expected[index]
        ulp = None
        if is_float(self.actual.dtype) and np.isfinite(error) and np.isfinite(expected):
            info = finfo(self.actual.dtype)
            exponent = max(int(np.frexp(abs(expected * 1.0))[1]) - 1, info.minexp) if expected else info.minexp
            ulp = error / 2.0 ** (exponent - info.nmant)
        return Element(index, self.actual[index], expected, error, float(self.bound[index]), ulp)

    def __str__(self) -> str:
        size = self.actual.size
        if not self.wrong:
            return f"{self.name}: all {size} elements are within their bounds"
        worst, where = self.worst, np.nonzero(np.atleast_1d(self.ratios > 1))
        ulp = "" if worst.ulp is None else f" ({worst.ulp:.4g} ULP)"
        against = (
            f"{self.error_ratio:.3g} times its bound of {worst.bound:.3g}" if worst.bound else "where none is allowed"
        )
        return (
            f"{self.name}: {self.wrong} of {size} elements are wrong ({100 * self.wrong / size:.3g}%), "
            f"within [{', '.join(f'{axis.min()}:{axis.max() + 1}' for axis in where)}] "
            f"of {self.actual.dtype}{list(self.actual.shape)}\n"
            f"  the worst is {list(worst.index)}: got {worst.actual!s}, expected {worst.expected!s}\n"
            f"  an error of {worst.error:.3g}{ulp}, {against}"
        )

    def check(self) -> None:
        """Publishes the comparison, and raises Mismatch if an element is wrong."""
        __tracebackhide__ = True
        publish(self)
        if self.wrong:
            raise Mismatch(self)


@dataclass(frozen=True)
class Element:
    index: tuple[int, ...]
    actual: np.generic
    expected: np.generic
    error: float
    bound: float
    ulp: float | None
    """The error in units of the last place of `expected`, in the type of `actual`. None unless a finite float."""


class Mismatch(AssertionError):
    """From its comparison the plugin draws where the output is wrong, and writes a script that shows it again."""

    def __init__(self, comparison: Comparison, note: str = "") -> None:
        self.comparison = comparison
        super().__init__(comparison, note)

    def __str__(self) -> str:
        return "\n".join(filter(None, map(str, self.args)))


Record = Comparison | Measurement | Evidence
Listener = Callable[[Record], None]
_listeners: list[Listener] = []


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)


def publish(record: Record) -> None:
    for listener in _listeners:
        listener(record)


def measure(name: str, value: float, limit: float | None = None, unit: str = "") -> None:
    """Puts a figure in the running test's result. The HTML report plots each name's largest, by device."""
    publish(Measurement(str(name), float(value), None if limit is None else float(limit), str(unit)))
