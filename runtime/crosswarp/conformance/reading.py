"""Ways to read a definition's sums and products of floats, to ask what its bound can and cannot tell."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from crosswarp.conformance import reductions
from crosswarp.conformance.floats import finfo, is_float
from crosswarp.conformance.interval import Array, Interval, hull, wider
from crosswarp.conformance.rounding import Float, Rounding, ulp
from crosswarp.te.tensor import Tensor

_FLOAT64 = np.dtype(np.float64)
_SLIGHT_SHARE = 1 / 32


@dataclass(frozen=True)
class _Terms:
    """For each element of a reduction. A term counts if the result would change without it."""

    count: Array
    least: Array
    magnitude: Array


@dataclass(frozen=True)
class Reading:
    """
    - `plain`: the bound for a test's own data.
    - `sparse`: the same, but a product that is zero is charged no rounding.
    - `lenient`: with room for a kernel that takes another way, as a running mean does, and so rounds at every step.
    - `ideal`: with no rounding to speak of.
    - `rough`: with room only for a slight share of a term, as a reference in a narrow type needs.
    - `nudged`: `subject` is off by its least term, up in one element and down in the next.
    - `counted`: `subject` is the number of its terms that count.
    """

    way: Literal["plain", "sparse", "lenient", "ideal", "rough", "nudged", "counted"] = "plain"
    subject: Tensor | None = None

    def contraction(
        self, tensor: Tensor, factors: Sequence[Interval], kept: int, count: int, rounding: Rounding
    ) -> Interval | None:
        dtype = tensor.dtype.numpy
        if self.way == "plain" or not is_float(dtype):
            return reductions.contraction(factors, kept, count, dtype, rounding)
        sizes = [np.asarray(factor.magnitude, np.float64) for factor in factors]
        terms = _Terms(
            reductions._einsum([(size > 0).astype(np.float64) for size in sizes], kept),
            np.asarray(math.prod(size.min(initial=np.inf, where=size > 0) for size in sizes)),
            reductions._einsum(sizes, kept) if self.way in ("lenient", "rough") else np.asarray(0),
        )
        result = reductions.contraction(factors, kept, int(terms.count.max()), self._type(dtype), rounding)
        return result and self._changed(tensor, result, terms, count)

    def fold(self, tensor: Tensor, name: str, values: Interval, rounding: Rounding) -> Interval:
        """The sum or product along the last axis."""
        dtype = tensor.dtype.numpy
        result = (reductions.total if name == "add" else reductions.product)(values, self._type(dtype), rounding)
        if self.way in ("plain", "sparse"):
            return result
        # A factor moves a product by a share of it.
        sizes = values.magnitude if name == "add" else abs(values.magnitude - 1) * result.magnitude[..., None]
        counts = sizes > finfo(dtype).smallest_subnormal if name == "add" else values.magnitude != 1
        magnitude = sizes.sum(-1, where=np.isfinite(sizes))
        terms = _Terms(counts.sum(-1), sizes.min(-1, initial=np.inf, where=counts), magnitude)
        return self._changed(tensor, result, terms, values.low.shape[-1])

    def _type(self, dtype: Float) -> Float:
        return _FLOAT64 if self.way in ("ideal", "rough") else dtype

    def _changed(self, tensor: Tensor, result: Interval, terms: _Terms, length: int) -> Interval:
        dtype = tensor.dtype.numpy
        match self.way:
            case "lenient":
                result = result.widened(2 * math.sqrt(length) * float(finfo(dtype).eps) * terms.magnitude)
            case "rough":
                share = _SLIGHT_SHARE * terms.magnitude / np.maximum(terms.count, 1)
                result = result.widened(share + ulp(result.magnitude, dtype) / 2)
            case "nudged" if tensor is self.subject:
                signs = np.where(np.indices(result.low.shape).sum(0) % 2, 1, -1)
                step = np.where(terms.count > 0, signs * terms.least, 0)
                result = hull(*(end + step for end in result.ends))
            case "counted" if tensor is self.subject:
                result = Interval.point(terms.count)
        return result.map(lambda end: np.asarray(end, wider(dtype)))


PLAIN, SPARSE = Reading(), Reading("sparse")


@dataclass(frozen=True)
class Unrounded(Rounding):
    """Exact arithmetic, which is what a reference in a wider type comes close to."""

    def nearest(self, exact: Interval, dtype: Float) -> Interval:
        return exact.map(lambda end: np.asarray(end, wider(dtype)))

    def within(self, exact: Interval, limit: float, dtype: Float) -> Interval:
        return exact
