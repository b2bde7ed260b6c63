"""Data on which a long sum or product has a tight bound, made from a test's own and as like it as can be."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from crosswarp.conformance.floats import finfo
from crosswarp.conformance.interval import Array
from crosswarp.conformance.trial import Inputs, Parameter

_LEVELS = (256, 16, 4, 2, 1)
_PERIODS = (1, 2, 3, 5, 7, 11, 17, 23, 37, 53, 79, 131)
"""Primes, so that the places of one run are spread evenly along every axis."""
_NEARLY = 2**-8
_OF_ONE_SIGN = " of one sign"
_VANISHING = -1000.0
"""Its exponential is zero even in float64."""


@dataclass(frozen=True)
class Recipe:
    """`values` replaces the arrays. In each of `period` runs, those of `thinned` keep another share of their places."""

    name: str
    values: Callable[[Array], Array]
    filler: float
    thinned: Sequence[Parameter] = ()
    period: int = 1
    balanced: bool = False

    def data(self, arrays: Inputs, run: int) -> Inputs:
        made = {}
        for param, array in arrays.items():
            values = self.values(np.nan_to_num(array.astype(np.float64), nan=1, posinf=1, neginf=-1))
            if param in self.thinned:
                kept = np.arange(array.size).reshape(array.shape) % self.period == run
                values = np.where(kept, np.where(values == 0, bool(self.filler), values), self.filler)
                values = _balanced(values) if self.balanced else values
            made[param] = values.astype(array.dtype)
        return made

    def with_signs(self, arrays: Inputs) -> "Recipe | None":
        """The same sizes with the signs of `arrays`, if this recipe has taken one of their signs away."""
        made = self.data(arrays, 0)
        if self.filler or not any(_has_both_signs(arrays[p]) and not _has_both_signs(made[p]) for p in arrays):
            return None
        name = self.name.removesuffix(_OF_ONE_SIGN) + " with their own signs"
        return replace(self, name=name, values=lambda values: np.copysign(self.values(values), values))

    def describe(self, arrays: Inputs, run: int) -> str:
        text = f"{_names(arrays)} replaced by {self.name}"
        if self.period == 1:
            return text
        return f"{text}, and {_names(self.thinned)} set to {self.filler:g} but at flat indices {run}::{self.period}"


def _has_both_signs(array: Array) -> bool:
    return bool((array < 0).any() and (array > 0).any())


def _names(params: Mapping[Parameter, Array] | Sequence[Parameter]) -> str:
    return " and ".join(f"`{param.name}`" for param in params)


def groups(arrays: Inputs, among: Sequence[Parameter]) -> list[list[Parameter]]:
    """What to thin out together: one factor of a product is enough, but a difference needs both sides."""
    alike = [[param for param in among if arrays[param].shape == arrays[first].shape] for first in among]
    return [list(group) for group in dict.fromkeys(map(tuple, [*([param] for param in among), *alike]))]


def families(
    arrays: Inputs, feeding: Sequence[Parameter], multiplies: bool, exponential: bool, most_runs: int
) -> Iterator[list[Recipe]]:
    """The likest and cheapest first. In one family, each recipe is tighter than the one before.

    Numbers of one sign come first, since lost terms then cannot cancel, nor hide behind a relu.
    """
    neutral = float(multiplies)
    if not multiplies:
        for signed in (False, True):
            name = "coarsely rounded copies" + ("" if signed else _OF_ONE_SIGN)
            yield [Recipe(name, partial(_coarse, levels=levels, signed=signed), neutral) for levels in _LEVELS]
    level = partial(_coarse, levels=1, signed=False)
    sparse = [
        *[Recipe("equal numbers", level, _VANISHING)] * exponential,
        *[Recipe("small numbers", _small, _VANISHING)] * exponential,
        *[Recipe("twos", partial(_equal, size=2), 1)] * multiplies,
        Recipe("equal numbers", level, 0),
        Recipe("equal numbers of alternating sign", level, 0, balanced=True),
        Recipe("ones", partial(_equal, size=1), 0),
        Recipe("sixteenths", partial(_equal, size=1 / 16), 0),
        *[Recipe("twos", partial(_equal, size=2), 1)] * (not multiplies),
    ]
    for recipe in sparse:
        for group in groups(arrays, feeding):
            extents = [extent for param in group for extent in arrays[param].shape]
            periods = [n for n in _PERIODS if n == 1 or (n <= most_runs and all(extent % n for extent in extents))]
            yield [replace(recipe, thinned=group, period=period) for period in periods]


def _equal(values: Array, size: float) -> Array:
    return np.where(values == 0, 0, size if values.max() > 0 else -size)


def _small(values: Array) -> Array:
    """Their exponentials are alike, but only one is the largest."""
    return np.asarray(abs(values) / (4 * abs(values).max() or 1))


def _coarse(values: Array, levels: int, signed: bool) -> Array:
    """Rounded away from zero to multiples of one power of two, within the largest of them."""
    if values.min() >= 0 and (axes := [axis for axis in range(values.ndim) if _is_near(values.sum(axis), 1, _NEARLY)]):
        return _shares(values, levels, axes[-1])
    side = 1 if values.max() > 0 else -1
    top = abs(values).max() if signed else (side * values).max()
    step = np.ldexp(1.0, np.frexp(top)[1] - 1) / levels
    sizes = np.minimum(np.ceil(abs(values) / step), min(top // step, 2 * levels - 1)) * step
    return np.asarray(sizes * (np.sign(values) if signed else side))


def _shares(weights: Array, levels: int, axis: int) -> Array:
    """Weights that add up to one still do."""
    units, present = 2 ** (levels * weights.shape[axis] - 1).bit_length(), weights > 0
    spare = (units - present.sum(axis, keepdims=True)) / weights.sum(axis, keepdims=True)
    return np.asarray((present + np.diff(np.round(weights.cumsum(axis) * spare), axis=axis, prepend=0)) / units)


def _balanced(values: Array) -> Array:
    """Each row adds up to zero, so that its deviations from the mean are as sparse as it is."""
    place = (values != 0).cumsum(-1)
    odd_one_out = (place == 2) & (place[..., -1:] % 2 == 1)
    return np.asarray(values * np.where(place % 2, 1, np.where(odd_one_out, -2, -1)))


def _is_near(values: Array | np.floating[Any], wanted: float, tolerance: Array | float) -> bool:
    return bool((abs(values - wanted) <= tolerance).all())


def _traits(array: Array) -> set[tuple[str, int | None]]:
    values, tolerance = array.astype(np.float64), max(float(finfo(array.dtype).eps) / 2, 1e-6)
    traits: set[tuple[str, int | None]] = set()
    for axis in (None, *(axis for axis, extent in enumerate(array.shape) if extent > 1)):
        steps = np.diff(values.ravel()) if axis is None else np.diff(values, axis=axis)
        found = {
            "sorted": (steps >= 0).all() or (steps <= 0).all(),
            "normalized": any(_is_near(np.sum(each, axis), 1, _NEARLY) for each in (abs(values), values**2)),
            "centred": _is_near(values.sum(axis), 0, tolerance * abs(values).sum(axis)),
            "standardized": values.min() < 0 and _is_near(np.mean(values**2, axis), 1, _NEARLY),
        }
        traits |= {(name, axis) for name, holds in found.items() if holds}
    return traits


def departure(own: Inputs, further: Inputs, recipe: Recipe) -> str | None:
    """How the further data lacks something of the test's own that a kernel or a reference may count on."""
    for param, array in further.items():
        if lost := _traits(own[param]) - _traits(array):
            return f"`{param.name}` is not {min(name for name, _ in lost)}"
        if not recipe.filler and abs(array).max() > 2 * abs(own[param]).max():
            return f"`{param.name}` has larger numbers"
        if recipe.balanced and not _has_both_signs(own[param]):
            return f"`{param.name}` has both signs"
    return None
