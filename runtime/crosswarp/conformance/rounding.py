"""What a device may do to an exact result."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any

import numpy as np

from crosswarp.conformance.floats import finfo, is_float, is_narrow, width
from crosswarp.conformance.interval import Array, Interval, has_wider, require_wider, wider
from crosswarp.errors import ArgumentError
from crosswarp.target.accuracy import SPIRV_BUILT_INS, promised_divisors, ulp_limit
from crosswarp.target.target import Target
from crosswarp.tir.operations import FUNCTIONS

Float = np.dtype[Any]
_SPIRV = "spirv"
_WIDTHS = frozenset({16, 32, 64})
_DIVISIONS = frozenset({"div", "floordiv", "floormod", "truncmod"})


def ulp(values: Array, dtype: Float) -> Array:
    """The unit in the last place that `dtype` has at each of these more precise values."""
    info = finfo(dtype)
    exponents = np.frexp(np.clip(abs(values), info.tiny, info.max))[1]
    return np.asarray(np.ldexp(wider(dtype).type(1), exponents - 1 - info.nmant))


def gamma(count: Any, dtype: Float) -> Array:
    """The relative error that this many roundings to nearest can add up to."""
    total = np.maximum(count, 0) * float(finfo(dtype).eps) / 2
    return np.where(total < 1, total / (1 - total), np.inf)


def _towards(values: Array, way: float, dtype: Float) -> Array:
    """Rounded up or down. A value that the type holds stays as it is."""
    rounded = values.astype(dtype)
    wrong_side = rounded < values if way > 0 else rounded > values
    return np.where(wrong_side, np.nextafter(rounded, dtype.type(way)), rounded)


def _nearest_narrow(exact: Interval, dtype: Float) -> Interval:
    """In a type without infinities, what is too large becomes NaN. One without -0.0 drops the sign of a zero."""
    low, high = (end.astype(dtype).astype(wider(dtype)) for end in (exact.low, exact.high))
    result = Interval(np.asarray(np.minimum(low, exact.low)), np.asarray(np.maximum(high, exact.high)))
    if not np.signbit(dtype.type(-0.0)):
        result = result.or_either_zero()
    return result.or_anything((np.isnan(low) != np.isnan(high)) | (np.isnan(low) & exact.holds(0))).collapsed()


@dataclass(frozen=True)
class Rounding:
    """Each result is widened to hold the exact one too. That covers a fused multiply-add, and the reference."""

    language: str
    flushing: frozenset[int] = frozenset()
    """The widths of the types whose denormals may count as zero."""
    careless: frozenset[int] = frozenset()
    """The widths of the types for which NaN, infinities and the sign of zero are not promised."""
    fast_math: bool = False
    repeats: int = 1
    """How many roundings each operation stands for."""
    either_way: frozenset[int] = frozenset()
    """The widths of the types in which an inexact result may become either neighbour, and not only the nearest."""
    any_divisor: bool = False
    """Whether a quotient is held to its limit even for the divisors that Vulkan promises nothing for."""
    unexpanded: bool = False
    """Whether it is a user's own shader, whose functions, quotients and remainders are the device's own."""
    on_matrix_units: tuple[str, ...] = ()
    """The types whose products such a unit may add up in float32."""

    def in_a_matrix_unit(self) -> Rounding:
        """PTX promises float32's precision, but no direction of rounding, and nothing of denormal operands."""
        return replace(self, flushing=self.flushing | {16, 32}, either_way=self.either_way | {32})

    @staticmethod
    def of(target: Target, fast_math: bool = False) -> Rounding:
        def lacking(control: str) -> frozenset[int]:
            offered = target.capabilities.get(control)
            return frozenset(bits for bits in _WIDTHS if offered is not None and str(bits) not in str(offered))

        flushing = lacking("denormal_widths") | (set() if target.capabilities.denormals else {32})
        language, either_way = target.kind.language, lacking("round_to_even_widths")
        if fast_math:  # A shader then asks for no float controls.
            either_way = _WIDTHS if language.name == _SPIRV else either_way
            return Rounding(language.name, _WIDTHS, _WIDTHS, fast_math=True, either_way=either_way)
        return Rounding(language.name, flushing, lacking("signed_zero_inf_nan_widths"), either_way=either_way)

    def rounds_either_way(self, dtype: Float) -> bool:
        return 8 * dtype.itemsize in self.either_way and not is_narrow(dtype)

    def gamma(self, count: Any, dtype: Float) -> Array:
        """The relative error that this many of the device's roundings can add up to."""
        return gamma(count * (2 if self.rounds_either_way(dtype) else 1), dtype)

    def unpromised(self, operation: str, operands: Sequence[Interval], dtype: Float) -> Array:
        """Where the API says nothing of the result. Generated code avoids such divisors, but for a plain quotient."""
        native = operation in _DIVISIONS if self.unexpanded else operation == "div" and width(dtype) > 16
        if self.language != _SPIRV or self.any_divisor or not native:
            return np.asarray(False)
        least, most = promised_divisors(dtype)
        smallest, largest = operands[-1].least_magnitude, operands[-1].magnitude
        # Zero and infinity give what IEEE 754 says.
        too_small, too_large = (smallest < least) & (largest > 0), (largest > most) & (smallest <= finfo(dtype).max)
        return np.asarray(too_small | too_large)

    def excuses(self, operation: str, operands: Sequence[Array], actual: Array, exact: Array) -> Array:
        """Where a result is past its limit, but was promised none."""
        unpromised = self.unpromised(operation, list(map(Interval.point, operands)), actual.dtype)
        if not unpromised.any():
            return unpromised
        with np.errstate(all="ignore"):
            within = abs(actual - exact) <= self.limit(operation, actual.dtype) * ulp(exact, actual.dtype)
        return np.asarray(unpromised & ~within)

    def limit(self, operation: str, dtype: Float) -> float:
        if self.fast_math:
            raise ArgumentError(
                f"fast_math promises no accuracy for `{operation}`, so no bound can be derived; "
                "build without it, or use assert_allclose"
            )
        limit = ulp_limit(self.language, operation, dtype)
        if operation in ("div", "sqrt") and not has_wider(dtype):
            limit += 0.5  # The reference is correctly rounded, and no better.
        elif FUNCTIONS.get(operation) and operation != "fma" and limit:
            require_wider(dtype, f"`{operation}`")
        # As in `ulp_limit`, float16 has one rounding of its own, after the error of float32.
        last_rounding = min(limit, 0.5) if dtype.itemsize == 2 or limit <= 0.5 else 0
        is_series = self.language == _SPIRV and operation not in SPIRV_BUILT_INS
        rest = (limit - last_rounding) * (2 if is_series and max(8 * dtype.itemsize, 32) in self.either_way else 1)
        return rest + last_rounding * (2 if self.rounds_either_way(dtype) else 1)

    def underflow(self, dtype: Float) -> float:
        """The most that a result loses by being too small."""
        info = finfo(dtype)
        return float(info.tiny if width(dtype) in self.flushing else info.smallest_subnormal)

    def given(self, data: Any, dtype: Float) -> Interval:
        """Data that is in the device's memory."""
        if not is_float(dtype):
            return Interval.point(np.asarray(data, dtype))
        return self.promised(self.flushed(Interval.point(np.asarray(data, wider(dtype))), dtype), dtype)

    def constant(self, value: float, dtype: Float) -> Interval:
        """One such as 0.1 was rounded on its way into the definition, and the reference has it unrounded."""
        exact = Interval.point(np.asarray(value, wider(dtype)))
        if not is_float(dtype) or not np.isfinite(value):
            return exact
        few_bits = (np.frexp(value)[0] * 2 ** (finfo(dtype).nmant // 3)).is_integer()
        whole = float(value).is_integer() and abs(value) <= 2 ** (finfo(dtype).nmant + 1)
        if not (few_bits or whole or Decimal(str(dtype.type(value))) == Decimal(value)):
            exact = exact.widened(ulp(exact.low, dtype) / 2)
        return self.flushed(exact, dtype)

    def promised(self, value: Interval, dtype: Float) -> Interval:
        if not is_float(dtype) or width(dtype) not in self.careless:
            return value
        return value.or_either_zero().or_anything(~np.isfinite(value.magnitude))

    def flushed(self, value: Interval, dtype: Float) -> Interval:
        if width(dtype) not in self.flushing:
            return value
        tiny = finfo(dtype).tiny
        positive, negative = (value.low > 0) & (value.low < tiny), (value.high < 0) & (value.high > -tiny)
        if not (positive.any() or negative.any()):
            return value
        return Interval(np.where(positive, -0.0, value.low), np.where(negative, 0.0, value.high))

    def nearest(self, exact: Interval, dtype: Float) -> Interval:
        """Correctly rounded. That keeps the order of values, so it is enough to round the ends."""
        if self.repeats > 1:
            return self.overflowing(exact.widened(self.gamma(self.repeats, dtype) * exact.magnitude), dtype)
        low, high = exact.low, exact.high
        if self.rounds_either_way(dtype):
            low, high = _towards(low, -np.inf, dtype), _towards(high, np.inf, dtype)
        elif dtype.itemsize == 8 and has_wider(dtype):
            # The ends have only 11 more bits and were rounded themselves, so a tie may be none.
            down, up = (
                np.where(end == 0, end, np.nextafter(end, way)) for end, way in ((low, -np.inf), (high, np.inf))
            )
            low, high = down.astype(dtype), up.astype(dtype)
        elif is_narrow(dtype):
            return self.flushed(_nearest_narrow(exact, dtype), dtype)
        else:
            low, high = low.astype(dtype), high.astype(dtype)
        low, high = np.minimum(low, exact.low), np.maximum(high, exact.high)
        return self.flushed(Interval(*(np.asarray(end, wider(dtype)) for end in (low, high))).collapsed(), dtype)

    def within(self, exact: Interval, limit: float, dtype: Float) -> Interval:
        """Up to `limit` ULP away, on the same side of zero."""
        if limit <= 0.5:
            return self.nearest(exact, dtype)
        # Just inside an end there may be a power of two, where the unit doubles.
        reach, most = 1 + 4 * limit * float(finfo(dtype).eps), exact.magnitude
        errors = [limit * self.repeats * ulp(np.minimum(abs(end) * reach, most), dtype) for end in exact.ends]
        low = np.where(exact.low == 0, exact.low, exact.low - errors[0])
        high = np.where(exact.high == 0, exact.high, exact.high + errors[-1])
        low, high = (
            np.where(exact.low > 0, np.maximum(low, 0), low),
            np.where(exact.high < 0, -abs(np.minimum(high, 0)), high),
        )
        return self.overflowing(Interval(low, high), dtype)

    def overflowing(self, value: Interval, dtype: Float) -> Interval:
        """Brings values that have their error already into the type's range."""
        largest = finfo(dtype).max
        low, high = (
            np.where(value.low < -largest, -np.inf, value.low),
            np.where(value.high > largest, np.inf, value.high),
        )
        # Just past the largest float, a result can still round to it. Towards zero, any finite one does.
        edge = np.inf if self.rounds_either_way(dtype) else wider(dtype).type(largest) * (1 + float(finfo(dtype).eps))
        low = np.where((low > largest) & (low < edge), largest, low)
        high = np.where((high < -largest) & (high > -edge), -largest, high)
        return self.flushed(Interval(low, high), dtype)
