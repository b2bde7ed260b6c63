"""Test data. It is seeded, signed and asymmetric, so that a swapped index or a lost sign changes the result."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crosswarp.conformance.floats import finfo
from crosswarp.errors import ArgumentError
from crosswarp.tir.dtype import DType

Shape = int | Sequence[int]


def random_data(
    shape: Shape, dtype: object = "float32", low: float | None = None, high: float | None = None, seed: int = 0
) -> NDArray[Any]:
    """Uniform from `low` to `high`, both included. By default floats span -1 to 1.25, and integers their whole type."""
    element, extents, generator = _prepare(shape, dtype, seed)
    default = (-1.0, 1.25) if element.is_float else element.limits
    low, high = default[0] if low is None else low, default[1] if high is None else high
    largest = float(finfo(element.numpy).max) if element.is_float else 0
    first, last = (-largest, largest) if element.is_float else element.limits
    if not first <= low <= high <= last or (not element.is_float and math.ceil(low) > high):
        raise ArgumentError(f"{low} to {high} is not a range of {element}, which spans {first} to {last}")
    if not element.is_float:
        return np.asarray(generator.integers(math.ceil(low), math.floor(high), extents, element.numpy, endpoint=True))
    share = generator.random(extents)
    # Scaling the generator's multiples of 2^-53 fills the last bits of a float64.
    return np.asarray(np.clip(low * (1 - share) + high * share, low, high), element.numpy)


def integer_data(shape: Shape, dtype: object = "float32", limit: int = 4, seed: int = 0) -> NDArray[Any]:
    """Whole numbers up to `limit` in size, whose sums are exact in any order. None is zero, so every term counts."""
    element, extents, generator = _prepare(shape, dtype, seed)
    if element.is_bool:
        return random_data(shape, dtype, seed=seed)
    largest = 2 ** (finfo(element.numpy).nmant + 1) if element.is_float else element.limits[1]
    if not 1 <= limit <= largest:
        raise ArgumentError(f"the limit of whole numbers in {element} must be from 1 to {largest}, not {limit}")
    sizes = generator.integers(1, limit, extents, endpoint=True)
    negative = (generator.random(extents) < 0.45) & (element.kind != "uint")
    return np.where(negative, -sizes, sizes).astype(element.numpy)


def special_values(dtype: object = "float32") -> NDArray[Any]:
    """The values at which a type's operations most often go wrong."""
    element = DType(dtype).element
    if element.is_float:
        info = finfo(element.numpy)
        denormals = [info.smallest_subnormal, info.tiny - info.smallest_subnormal]
        sizes = np.array([0, *denormals, info.tiny, 0.5, 1, 1.5, 2.5, info.max, np.inf], element.numpy)
        sizes = sizes[~np.isnan(sizes)]  # Some 8-bit floats have no infinity.
        return np.concatenate([sizes, -sizes, np.array([np.nan], element.numpy)])
    low, high = element.limits
    values = {low, low + 1, -2, -1, 0, 1, 2, high // 2, high // 2 + 1, high - 1, high}
    return np.array(sorted(value for value in values if low <= value <= high), element.numpy)


def special_data(shape: Shape, dtype: object = "float32", seed: int = 0) -> NDArray[Any]:
    """Random data in which up to half of the elements are special values: each of them, where there is room."""
    _, _, generator = _prepare(shape, dtype, seed)
    data, specials = random_data(shape, dtype, seed=seed), special_values(dtype)
    places = generator.permutation(data.size)[: (data.size + 1) // 2]
    data.flat[places] = np.resize(generator.permutation(specials), places.size)
    return data


def _prepare(shape: Shape, dtype: object, seed: int) -> tuple[DType, tuple[int, ...], np.random.Generator]:
    """The lanes of a vector type become the last axis. The shape is part of the seed, so operands differ unasked."""
    full = DType(dtype)
    try:
        extents = tuple(map(int, np.atleast_1d(np.asarray(shape)))) + (() if full.lanes == 1 else (full.lanes,))
    except (TypeError, ValueError):
        raise ArgumentError(f"a shape is one whole number or several, not {shape!r}") from None
    if min((seed, *extents)) < 0:
        raise ArgumentError(f"neither the shape {extents} nor the seed {seed} may be negative")
    return full.element, extents, np.random.default_rng([seed, *extents])
