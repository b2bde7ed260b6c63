"""The choices that an implementation leaves open, each with a fallback."""

import itertools
import json
import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from numbers import Real
from typing import Any, TypeVar

from crosswarp.errors import ArgumentError

Choice = TypeVar("Choice")


class Logged(dict[str, Any]):
    """Choices that were read from a tuning log, where an editor may have respelled them."""

    origin = "the tuning log"

    def among(self, name: str, candidates: Sequence[Choice]) -> Choice:
        """The candidate that the log means. The first stands in for a choice that is no longer offered."""
        if name not in self:
            warnings.warn(f"{self.origin} has no `{name}`, so that is {candidates[0]!r}", stacklevel=1)
            return candidates[0]
        readings = self[name], _unquoted(self[name])
        for reading in readings:
            for candidate in candidates:
                if reading == candidate and (isinstance(candidate, bool) or _kind(reading) == _kind(candidate)):
                    return candidate
        complaint = f"{self.origin}: `{name}` cannot be {json.dumps(self[name])}"
        offered = set().union(*map(_kind, candidates))
        if not any(_kind(reading) <= offered for reading in readings):
            raise ArgumentError(f"{complaint}; give one such as {json.dumps(candidates[0])}, or delete that record")
        warnings.warn(f"{complaint} here, so it is {candidates[0]!r}", stacklevel=1)
        return candidates[0]


def _unquoted(value: Any) -> Any:
    if isinstance(value, str):
        with suppress(RecursionError, ValueError):
            value = json.loads(value)
    return tuple(map(_unquoted, value)) if isinstance(value, tuple | list) else value


def _kind(value: Any) -> set[object]:
    """A release may offer other sizes than the one that wrote a log, but not `true` or `-8` in the place of a size."""
    if isinstance(value, tuple):
        return {tuple}.union(*map(_kind, value))
    if isinstance(value, Real) and not isinstance(value, bool):
        return {(value < 0, float(value).is_integer() if isinstance(value, float) else True)}
    return {type(value)}


class Config:
    """One point of a search space. Asking for a value declares its candidates, which is how a tuner learns them."""

    def __init__(self, chosen: Mapping[str, Any] | None = None, lenient: bool = False) -> None:
        """If it is lenient, a choice that is no candidate gives way to the fallback."""
        self._chosen, self._lenient = dict(chosen or {}), lenient
        self._logged = chosen if lenient and isinstance(chosen, Logged) else None
        self.space: dict[str, Sequence[Any]] = {}
        self.values: dict[str, Any] = {}

    def knob(self, name: str, candidates: Sequence[Choice], fallback: Choice) -> Choice:
        """Candidates are numbers, strings, None, or tuples of those, as the log can hold them."""
        self.space[name] = list(dict.fromkeys([fallback, *candidates]))
        value: Choice = self._chosen.get(name, fallback)
        if self._logged is not None:
            value = self._logged.among(name, self.space[name])
        elif value not in self.space[name] and self._lenient:
            value = fallback
        elif value not in self.space[name]:
            raise ArgumentError(f"`{name}` cannot be {value!r}; its candidates are {self.space[name]}")
        # 8.0 equals 8, but only the candidate itself will do as a size.
        self.values[name] = value = self.space[name][self.space[name].index(value)]
        return value

    def split(
        self,
        name: str,
        factors: Sequence[Sequence[int]],
        fallback: tuple[int, ...],
        where: Callable[[tuple[int, ...]], bool] = lambda sizes: True,
        extent: int | None = None,
    ) -> tuple[int, ...]:
        """The extents of an axis' inner loops, each from its `factors`. No tile is twice `extent` or more."""
        fitting = (sizes for sizes in itertools.product(*factors) if extent is None or math.prod(sizes) < 2 * extent)
        return self.knob(name, list(filter(where, fitting)), fallback)
