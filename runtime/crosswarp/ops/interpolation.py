"""The filters that read a signal between its samples. Each gives the weight of a sample at a distance."""

import math
from collections.abc import Collection
from numbers import Real

from crosswarp import te
from crosswarp.errors import ArgumentError
from crosswarp.tir.construct import select
from crosswarp.tir.expr import Expr

METHODS = ("nearest", "linear", "cubic")


def check_choice(who: str, what: str, given: object, choices: Collection[str]) -> None:
    if not isinstance(given, str) or given not in choices:
        raise ArgumentError(f"the {what} of {who} is one of {', '.join(choices)}, not {given!r}")


class Filter:
    def __init__(self, who: str, method: str, cubic_coefficient: object) -> None:
        check_choice(who, "method", method, METHODS)
        if not isinstance(cubic_coefficient, Real) or not math.isfinite(cubic_coefficient):
            raise ArgumentError(f"the cubic_coefficient of {who} is a finite number, not {cubic_coefficient!r}")
        self._a: float = float(cubic_coefficient)
        self.radius: int = METHODS.index(method)
        """Samples at this distance and beyond have no weight. It is 0 where the nearest one is copied."""

    def weight(self, distance: Expr, is_near: Expr | bool) -> Expr:
        """For a distance up to the radius. `is_near` says that it is at most 1, which a caller may know exactly."""
        if self.radius == 1:
            return 1 - distance
        # Keys's cubics, in factors, so that they are exactly zero at whole distances.
        near = (distance - 1) * (((self._a + 2) * distance - 1) * distance - 1)
        far = self._a * (distance - 1) * (distance - 2) * (distance - 2)
        return select(te.const(is_near) if isinstance(is_near, bool) else is_near, near, far)
