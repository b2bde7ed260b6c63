"""Hold an output to its reference, with as much room as its interval gives."""

from typing import Any

import numpy as np

from crosswarp.conformance.comparison import Comparison, Mismatch, difference
from crosswarp.conformance.floats import is_float
from crosswarp.conformance.interval import Array, Interval, wider
from crosswarp.errors import ArgumentError

_ADVICE = "use data on which less can be lost, such as testing.integer_data, or a narrower range"


def _with_slack(interval: Interval, expected: Array) -> Interval:
    """Room for the reference's own rounding, which is far below the device's."""
    if interval.low.dtype.kind != "f":
        return interval
    width = interval.high - interval.low
    slack = width / 2**10 + 8 * np.finfo(interval.low.dtype).eps * abs(expected)
    return interval.widened(np.where(np.isfinite(slack), slack, 0))


def _allows(interval: Interval, values: Array) -> Array:
    if not is_float(values.dtype):
        return interval.holds(values)
    return np.asarray(interval.holds(values) | (np.isnan(values) & (np.isnan(interval.low) | interval.unbounded)))


def agrees(interval: Interval, expected: Array) -> Array:
    """Where the reference lies in the interval."""
    with np.errstate(all="ignore"):
        return _allows(_with_slack(interval, expected), expected)


def from_own_state(expected: Array, reference_steps: Interval, device_steps: Interval) -> Array:
    """What to expect of a scan whose state has drifted from the reference's.

    Where the definition's step takes the reference's earlier states to the reference's value, it is the reference's
    step too, and is taken from the device's earlier states instead. Elsewhere the reference's value stands.
    """
    with np.errstate(all="ignore"):
        low, high = device_steps.low, device_steps.high
        middle = low / 2 + high / 2 if low.dtype.kind == "f" else low
        moved = np.where(np.isfinite(middle), middle, np.clip(expected, low, high))
        return np.where(agrees(reference_steps, expected) & ~_allows(device_steps, expected), moved, expected)


def rounded_to(expected: Array, dtype: np.dtype[Any]) -> Array:
    with np.errstate(all="ignore"):
        return expected.astype(dtype) if is_float(dtype) else expected


def judge(name: str, actual: Array, expected: Array, interval: Interval | None) -> None:
    __tracebackhide__ = True
    hold(name, actual, expected, interval)
    refuse_vacuous(name, rounded_to(expected, actual.dtype), interval)


def hold(name: str, actual: Array, expected: Array, interval: Interval | None) -> None:
    """Without an interval, the output must be the reference, rounded to its type."""
    __tracebackhide__ = True
    compare(name, actual, expected, interval).check()
    if interval is not None and is_float(actual.dtype):
        with np.errstate(all="ignore"):
            _check_zeros(name, actual, rounded_to(expected, actual.dtype), interval)


def compare(name: str, actual: Array, expected: Array, interval: Interval | None) -> Comparison:
    rounded = rounded_to(expected, actual.dtype)
    if interval is None:
        return Comparison(actual, rounded, 0, name)
    with np.errstate(all="ignore"):
        # NaN and infinities have no distance to a number, so they are allowed outright or not at all.
        distance = np.asarray(abs(difference(actual, expected)), np.float64)
        odd = ~np.isfinite(distance)
        same = (actual == rounded) | (np.isnan(actual) & np.isnan(rounded))
        allowed = odd & (same | (agrees(interval, expected) & _allows(interval, actual)))
        bound = _bound(actual, expected, interval)
        bound = np.where(actual == rounded, np.fmax(bound, distance), bound)
        return Comparison(
            actual, np.where(allowed, actual, expected) if allowed.any() else expected, np.where(odd, 0, bound), name
        )


def _bound(actual: Array, expected: Array, interval: Interval) -> Array:
    """How far the interval reaches from the reference, on the side where the output is. Never more than its width."""
    if not is_float(actual.dtype):
        reach = np.where(
            difference(actual, expected) < 0, difference(expected, interval.low), difference(interval.high, expected)
        )
        return np.asarray(np.nan_to_num(np.clip(reach, 0, difference(interval.high, interval.low))), np.float64)
    low, high, value = (np.asarray(array, wider(actual.dtype)) for array in (interval.low, interval.high, expected))
    centre = np.clip(value, low, high)
    reach = np.where(actual < value, centre - low, high - centre)
    # A reference that its own rounding put just outside is measured from where it is.
    near = _with_slack(interval, expected).holds(expected) & (reach > 0)
    reach = np.where(near, np.where(actual < value, value - low, high - value), reach)
    return np.where(np.isnan(reach), 0, reach).astype(np.float64)


def _check_zeros(name: str, actual: Array, expected: Array, interval: Interval) -> None:
    """A zero's sign counts where the definition leaves no doubt of it, and the reference has the same."""
    __tracebackhide__ = True
    sign = np.signbit(expected)
    settled = (interval.magnitude == 0) & (np.signbit(interval.low) == sign) & (np.signbit(interval.high) == sign)
    wrong = settled & (expected == 0) & (np.signbit(actual) != sign)
    if wrong.any():
        got, wanted = (np.where(wrong, np.copysign(1, values), 0) for values in (actual, expected))
        raise Mismatch(Comparison(got, wanted, name=f"the signs of the zeros of {name}"))


def refuse_vacuous(name: str, expected: Array, interval: Interval | None) -> None:
    __tracebackhide__ = True
    if interval is None:
        return
    nonzero = expected != 0
    if nonzero.any() and (interval.holds(0) | ~nonzero).all():
        raise ArgumentError(f"the bound on {name} would accept all zeros, so this test proves nothing; {_ADVICE}")
    if is_float(expected.dtype):
        finite = np.isfinite(expected)
        unbounded = np.count_nonzero(finite & interval.unbounded)
        if 2 * unbounded > np.count_nonzero(finite):
            raise ArgumentError(
                f"{unbounded} of the {expected.size} elements of {name} have no bound, since on the way to them a "
                f"value may overflow, leave a function's domain or be divided by zero; {_ADVICE}"
            )
