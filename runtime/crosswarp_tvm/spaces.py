"""autotvm's search spaces. Nothing is tuned, so each choice is the first of its space until a template sets it."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from crosswarp import ArgumentError, te
from crosswarp_tvm.arguments import missing, pick


@dataclass
class SplitEntity:
    size: list[int]
    """The extent of each loop, the outermost first. That one follows from the others, and may be -1."""

    def apply(self, sch: te.Schedule, op: Any, axis: te.IterVar) -> list[te.IterVar]:
        loops = []
        for level in range(1, len(self.size)):
            outer, axis = sch[op].split(axis, math.prod(self.size[level:]))
            loops.append(outer)
        return [*loops, axis]


@dataclass
class ReorderEntity:
    perm: list[int]

    def apply(self, sch: te.Schedule, op: Any, axes: Sequence[te.IterVar]) -> list[te.IterVar]:
        order = [axes[position] for position in self.perm]
        sch[op].reorder(*order)
        return order


@dataclass
class AnnotateEntity:
    anns: list[str]

    def apply(self, sch: te.Schedule, op: Any, axes: Sequence[te.IterVar], **limits: Any) -> None:
        """The limits only prune a search."""
        marks = {"none": lambda axis: None, "unroll": sch[op].unroll, "vec": sch[op].vectorize}
        for annotation, axis in zip(self.anns, axes, strict=True):
            pick("annotation", annotation, marks)(axis)


@dataclass
class OtherOptionEntity:
    val: Any


@dataclass(eq=False)
class VirtualAxis:
    """A loop that a space speaks of before there is a schedule."""

    length: int | None
    """None if it is symbolic, or depends on a choice."""


def _axis(var: Any) -> VirtualAxis:
    if isinstance(var, VirtualAxis):
        return var
    extent = var
    if isinstance(var, te.IterVar):
        extent = None if var.dom is None else var.dom.extent
    return VirtualAxis(None if extent is None or getattr(extent, "variables", None) else int(extent))


def _divisors(length: int) -> list[int]:
    return sorted(
        {each for low in range(1, math.isqrt(length) + 1) if length % low == 0 for each in (low, length // low)}
    )


def _splits(length: int, policy: str, num_outputs: int, max_factor: int, no_tail: bool) -> Iterator[list[int]]:
    powers = [1 << bit for bit in range(length.bit_length())]
    policies = {"factors": _divisors(length), "power2": powers, "verbose": sorted({*_divisors(length), *powers})}
    factors = [each for each in pick("split policy", policy, policies) if each <= max_factor]
    for inner in itertools.product(factors, repeat=num_outputs - 1):
        if length % math.prod(inner) == 0 or (not no_tail and math.prod(inner) < length):
            yield [-1, *reversed(inner)]


class FallbackConfigEntity:
    axis = reduce_axis = staticmethod(_axis)

    def __init__(self) -> None:
        self.is_fallback, self.flop = True, 0
        self._entities: dict[str, Any] = {}
        self._lengths: dict[str, int | None] = {}

    def __getitem__(self, name: str) -> Any:
        return self._entities[name]

    def __setitem__(self, name: str, entity: Any) -> None:
        self._entities[name] = entity

    def __contains__(self, name: str) -> bool:
        return name in self._entities

    def define_split(
        self,
        name: str,
        axis: Any,
        policy: str = "factors",
        *,
        num_outputs: int = 0,
        filter: Callable[[SplitEntity], bool] = lambda entity: True,
        candidate: Sequence[Sequence[int]] = (),
        max_factor: int = 1 << 31,
        no_tail: bool | None = None,
    ) -> list[VirtualAxis]:
        length = self._lengths[name] = _axis(axis).length
        if policy != "candidate" and num_outputs < 1:
            raise ArgumentError(f"the split `{name}` needs `num_outputs`, the number of loops to make")
        exact = policy == "factors" if no_tail is None else no_tail
        sizes = candidate if policy == "candidate" else _splits(length or 1, policy, num_outputs, max_factor, exact)
        first = next((entity for size in sizes if filter(entity := SplitEntity(list(size)))), None)
        if first is None and name not in self:
            raise ArgumentError(f"no split `{name}` of {length or 'a symbolic extent'} passes its filter")
        return [VirtualAxis(None) for _ in self._entities.setdefault(name, first).size]

    def define_knob(self, name: str, candidate: Sequence[Any]) -> None:
        self._entities.setdefault(name, OtherOptionEntity(candidate[0]))

    def define_reorder(self, name: str, axes: Sequence[Any], policy: str, candidate: Sequence[Any] = ()) -> None:
        firsts = dict.fromkeys(("identity", "all"), axes) | {"candidate": next(iter(candidate), ())}
        places = [*map(id, axes)]
        order = [places.index(id(axis)) for axis in pick("reorder policy", policy, firsts)]
        self._entities.setdefault(name, ReorderEntity(order))

    def define_annotate(self, name: str, axes: Sequence[Any], policy: str) -> None:
        if not policy.startswith("try_"):
            raise missing(f"annotation policy {policy!r}")
        self._entities.setdefault(name, AnnotateEntity(["none"] * len(axes)))

    def fallback_split(self, name: str, constraints: Sequence[int]) -> None:
        """From the innermost loop out, each gets the largest divisor of what is left within its limit; -1 is none."""
        left, size = self._lengths.get(name), []
        if left is None or len(constraints) != len(self[name].size):
            raise ArgumentError(f"fallback_split takes a limit for each loop of `{name}`, a split of a constant extent")
        for limit in reversed(constraints):
            size.append(max(each for each in _divisors(left) if each <= limit or limit == -1))
            left //= size[-1]
        if left != 1:
            raise ArgumentError(f"`{name}` cannot split {self._lengths[name]} into loops of at most {constraints}")
        self[name] = SplitEntity(size[::-1])

    def add_flop(self, flop: Any) -> None:
        self.flop += flop
